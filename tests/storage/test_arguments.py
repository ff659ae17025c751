"""numpy's values serve as arguments, and results stay JSON."""

import json
from dataclasses import asdict
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.storage.arguments import plain, plain_arguments
from nbreplay.testing import assert_no_regression
from tests.helpers import one, random_log

LOG = random_log().with_columns(x=pl.col("context").arr.first())


class Scaled:
    columns = ("x",)

    def __init__(self, by, cap):
        self.by, self.cap = by, cap

    def score(self, frame):
        return np.minimum(self.by * frame["x"].to_numpy(), self.cap)


def test_numpys_values_give_the_run_that_pythons_give(tmp_path):
    usual = {"seed": 3, "repeats": 2, "holdout": 0.3, "greedy": True, "features": ["x"]}
    usual |= {"estimators": ["ips", "dr"], "reward_range": [-20.0, 20.0], "against": "uniform"}
    numpy = {name: np.array(value)[()] for name, value in usual.items()}
    usual |= {"action_cost": {1: 0.1}, "clusters": 2}
    numpy |= {"action_cost": {np.int8(1): np.float32(0.1)}, "clusters": np.float64(2)}
    manifests = []
    for name, policies, options in (("a", ["linucb"], usual), ("b", np.array(["linucb"]), numpy)):
        out = tmp_path / name
        found = nbreplay.evaluate(LOG, policies, out=out, save_policy=f"{out}.policy", **options)
        manifests.append(json.loads((out / "manifest.json").read_text()))
        assert json.loads(json.dumps(found.to_dict())) == manifests[-1]["result"]
    assert manifests[0] | {"folder": None} == manifests[1] | {"folder": None}
    served = nbreplay.load_policy(tmp_path / "b.policy", np.str_("linucb"), seed=np.int64(1))
    decision = served.act({"x": np.float32(1)}, candidates=np.array([0, 2]))
    assert json.loads(json.dumps(asdict(decision)))["action"] in (0, 2)


def test_numpys_values_serve_as_parameters(tmp_path):
    made = nbreplay.make_policy("linucb", alpha=np.float32(0.1), intercept=np.True_)
    assert one(LOG, made).policy == "linucb,alpha=0.1,intercept=True"
    found = nbreplay.evaluate(LOG, Scaled(np.int64(2), np.float64("inf")), out=tmp_path / "run")
    assert found.results[0].parameters == {"by": 2, "cap": None}
    json.dumps(found.to_dict(), allow_nan=False)


def test_a_check_and_a_sweep_take_them_too(tmp_path):
    keys = {"seed": np.int64(1), "margin": np.float32(0.1), "features": np.array(["x"])}
    assert_no_regression(LOG, "uniform", tmp_path / "baseline", update=True, **keys)
    assert json.loads((tmp_path / "baseline/baseline.json").read_text())["seed"] == 1
    found = nbreplay.sweep(LOG, "linucb", {"alpha": np.array([0.5, 1])}, seed=np.int64(4))
    assert json.loads(json.dumps(found.to_dict()))["judging"]["seed"] == 5


@pytest.mark.parametrize(
    "option",
    [{"seed": 1.5}, {"seed": None}, {"repeats": "2"}, {"holdout": "0.3"}, {"reward_range": 1}],
    ids=str,
)
def test_an_option_of_the_wrong_type_is_refused(option):
    with pytest.raises(nbreplay.InputError, match=f"{next(iter(option))} must be"):
        one(LOG, "uniform", **option)


def test_any_real_number_is_stored_as_a_float(tmp_path):
    one(LOG, "uniform", holdout=Fraction(1, 4), out=tmp_path / "run")
    assert json.loads((tmp_path / "run/manifest.json").read_text())["options"]["holdout"] == 0.25


def test_tables_are_left_as_they_are():
    records = np.zeros(3, dtype=[("action", int)])
    for table in (LOG, LOG.to_arrow(), {"action": np.arange(3)}, records, np.eye(2)):
        assert plain(table) is table
    both = plain_arguments(lambda first, *, second=0: (first, second))
    converted = both(pl.Series(["a"]), second=(np.int8(1), range(2)))
    assert json.dumps(converted) == '[["a"], [1, [0, 1]]]'
