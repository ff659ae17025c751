"""Loggers, categories and continuous actions go through all that an evaluation offers."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks.catalogue import Catalogue
from benchmarks.continuous import curved_log
from benchmarks.loggers import two_loggers
from tests.helpers import resumed_to_the_end

WORLD, ROWS = Catalogue(actions=12, categories=3), 6000
CASES = {
    "loggers": (
        two_loggers(0.6, 0, ROWS // 2),
        ["constant,action=0", "constant,action=1"],
        {"estimators": ["balanced-dr", "balanced-snips", "naive-ips", "weighted-dr", "auto"]},
    ),
    "categories": (
        WORLD.log(ROWS, 0),
        ["column,name=mine", "linucb"],
        {
            "estimators": ["offcem", "mips", "sn-mips", "sn-offcem"],
            "items": WORLD.items,
            "map": {"category_propensity": "category_propensity"},
        },
    ),
    "continuous": (
        curved_log(ROWS, 0),
        ["constant,action=0.7", "constant,action=0.1"],
        {"estimators": ["dr", "snips", "ips"], "continuous": (0, 1)},
    ),
}


def case(name):
    log, policies, options = CASES[name]
    log = log.with_columns(user=np.arange(ROWS) % 150, money=3.0 * pl.col("reward"), views=2.0)
    return log, policies, options | {"metrics": ["money", "money/views"], "learn_from": "accepted"}


@pytest.mark.parametrize("name", CASES)
def test_metrics_comparisons_and_reports_agree_with_the_estimates(name, tmp_path):
    log, policies, options = case(name)
    result = nbreplay.evaluate(log, policies, out=tmp_path / "run", **options)
    first, second = result.results
    assert first.metrics["money"].headline.value == pytest.approx(3 * first.headline.value)
    (comparison,), gap = result.comparisons, second.headline.value - first.headline.value
    # Continuous actions are compared under a narrower kernel than they are valued under.
    slack = 0.05 if name == "continuous" else 1e-9
    assert comparison.difference == pytest.approx(gap, abs=slack)
    assert comparison.verdict == "worse"
    trace = pl.read_parquet(tmp_path / "run" / "trace" / "**" / "*.parquet")
    own = trace.filter(policy=first.policy)["value"].mean()
    assert own == pytest.approx(first.headline.value, abs=slack)
    assert first.policy in repr(nbreplay.report(tmp_path / "run"))


@pytest.mark.parametrize("name", CASES)
def test_workers_and_resuming_change_nothing(name, tmp_path, monkeypatch):
    log, policies, options = case(name)
    log.write_parquet(file := tmp_path / "log.parquet")
    expected = nbreplay.evaluate(file, policies, **options).to_dict()
    assert nbreplay.evaluate(file, policies, jobs=2, **options).to_dict() == expected
    monkeypatch.setattr("nbreplay.data.batch_sizes.BATCH_ROWS", 2048)
    resumed, stops = resumed_to_the_end(file, policies, checkpoint=tmp_path / "kept", **options)
    assert stops > 1
    assert resumed.to_dict() == expected


@pytest.mark.parametrize("name", ["loggers", "continuous"])
def test_the_gate_passes_the_same_policy_and_fails_a_worse_one(name, tmp_path):
    log, (good, bad), _ = case(name)
    log.write_parquet(tmp_path / "log.parquet")

    def verdict(policy, **options):
        lines = ["[[check]]", 'name = "it"', 'log = "log.parquet"', f'policy = "{policy}"']
        lines += ['baseline = "baseline"'] + ["continuous = [0, 1]"] * (name == "continuous")
        (config := tmp_path / "nbreplay.toml").write_text("\n".join(lines))
        return nbreplay.check(config, **options).checks[0].verdict

    verdict(good, update=True)
    assert [verdict(good), verdict(bad)] == ["pass", "fail"]
