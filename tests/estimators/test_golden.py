"""Every estimator that other tools have, against their results: on arrays, and from a log."""

import json

import numpy as np
import polars as pl
import pytest

from nbreplay import estimators
from tests.helpers import one, shared

pytestmark = pytest.mark.golden
FILES = ["ope_single.parquet", "ope_positions.parquet"]
OURS = {
    "clipped_ips": "clipped-ips",
    "clipped_dr": "clipped-dr",
    "switch_dr": "switch-dr",
    "dr_optimistic_shrinkage": "dr-shrink",
    "subgaussian_ips": "subgaussian-ips",
    "subgaussian_dr": "subgaussian-dr",
}


def golden(file):
    return json.loads(shared("golden/expected.json").read_text())[file]


def both_ways(file, name, option=None, setting=None):
    log = pl.read_parquet(shared(f"golden/{file}"))
    pi, q = (np.array(log[column].to_list()) for column in ("target_probs", "reward_preds"))
    at = np.arange(len(log)), log["action"].to_numpy()
    arrays = [log["reward"], pi[at] / log["propensity"].to_numpy(), q[at], (pi * q).sum(axis=1)]
    arrays = arrays[3:] if name == "dm" else arrays if "dr" in name else arrays[:2]
    label, extra = (f"{name},{option}={setting}", [setting]) if option else (name, [])
    streamed = one(
        log, "column,name=target_probs", estimators=label, reward_model="column:reward_preds"
    )
    return getattr(estimators, name.replace("-", "_"))(*arrays, *extra), streamed.estimates[label]


@pytest.mark.parametrize("file", FILES)
def test_open_bandit_pipelines_values(file):
    expected = golden(file)["obp"]
    for name in ("ips", "snips", "dm", "dr", "sndr"):
        assert [e.value for e in both_ways(file, name)] == pytest.approx(
            [expected[name]] * 2, abs=1e-12
        )
    for theirs, name in OURS.items():
        for case in expected[theirs]:
            for found in both_ways(file, name, "lambda", case["lambda"]):
                assert found.value == pytest.approx(case["value"], abs=1e-12)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(("key", "largest"), [("wmax_inf", np.inf), ("wmax_50", 50)])
def test_vowpal_wabbits_values_and_interval(file, key, largest):
    expected = golden(file)["vw_estimators"][key]
    for found in both_ways(file, "empirical-likelihood", "max_weight", largest):
        assert found.value == pytest.approx(expected["mle"], abs=1e-9)
    for found in both_ways(file, "cressie-read", "max_weight", largest):
        assert found.value == pytest.approx(expected["cressie_read"], abs=1e-9)
        assert [found.low, found.high] == pytest.approx(expected["cressie_read_interval"], abs=1e-6)
