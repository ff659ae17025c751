"""A check judges the policy that was meant, and `logged` is what the log earned."""

import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.gate.check import run_checks
from nbreplay.gate.config import make_check
from tests.helpers import random_log

LOG = random_log(3000).with_columns(event_id=pl.int_range(3000))


@pytest.fixture
def check(tmp_path):
    def run(update=False, log=LOG, **keys):
        keys |= {"name": "a", "log": log, "baseline": tmp_path / "baseline"}
        return run_checks([make_check(keys, typed=False)], update).checks[0]

    return run


def train(policies, file, sign=1):
    log = random_log(1000, seed=1).with_columns(pl.col("reward") * sign)
    nbreplay.evaluate(log, policies, learn_from="all", estimators="ips", save_policy=file)


@pytest.mark.parametrize("name", ["linucb", "linucb,ridge=3.0", "champion"])
def test_the_loaded_policy_is_judged(check, tmp_path, name):
    policies = {"plain": "uniform", "champion": "linucb,ridge=3"}
    keys = {"policy": name, "load_policy": tmp_path / "file", "frozen": True, "repeats": 1}
    train(policies, tmp_path / "file")
    assert check(update=True, **keys).policy == "champion"
    train(policies, tmp_path / "file", sign=-1)
    assert check(**keys).verdict == "fail"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"policy": "lints"}, "and no 'lints'"),
        ({"policy": "uniform"}, "and no 'uniform'"),
        ({"policy": "linucb,ridge=1"}, "and no 'linucb,ridge=1'"),
        ({"decisions": "model.csv"}, "both decisions and a load_policy"),
    ],
)
def test_a_loaded_policy_is_never_passed_over(check, tmp_path, keys, words):
    train("linucb,ridge=3", tmp_path / "file")
    with pytest.raises(nbreplay.InputError, match=words):
        check(update=True, load_policy=tmp_path / "file", **keys)


def test_wrong_propensities_do_not_make_a_policy_pass_for_the_logger(check, tmp_path):
    action = (np.arange(3000) % 5 > 0).astype(int)
    log = pl.DataFrame({"action": action, "reward": action, "propensity": 0.5})
    assert check(update=True, log=log, policy="logged").value == pytest.approx(0.8)
    file = tmp_path / "baseline/baseline.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"value": 0.5}))
    found = check(log=log, policy="uniform")
    assert found.baseline_value == pytest.approx(0.8)
    assert (found.verdict, found.difference) == ("fail", pytest.approx(-0.3, abs=0.03))
    blind = {"log": log, "estimators": "ips", "undecided": "pass"}
    check(update=True, policy="logged", **blind)
    assert check(policy="uniform", **blind).exit_code == 3
