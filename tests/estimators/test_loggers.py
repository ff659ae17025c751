import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks.loggers import POLICY, two_loggers
from tests.helpers import cli, one, refusal, shared, text_of, values, warned


def test_golden_values():
    expected = json.loads(shared("golden/beyond/expected.json").read_text())["loggers.parquet"]
    expected = expected["peer"] | expected["specification"]
    del expected["ips_confidence_sequence"]
    names = [name.replace("_", "-") for name in expected]
    log = shared("golden/beyond/loggers.parquet")
    found = one(log, "column,name=target_probs", estimators=names, reward_model="column:predicted")
    assert list(values(found).values()) == pytest.approx(list(expected.values()), abs=1e-9)


def test_the_default_is_balanced_where_the_log_allows_and_else_naive():
    log = two_loggers(0.3, 0, 500)
    assert one(log, POLICY).estimator == "balanced-dr"
    log = log.drop("logger_propensities")
    assert one(log, POLICY, map={"logger": "logger"}).estimator == "naive-dr"
    assert one(log, POLICY).estimator == "dr"


def test_the_error_takes_each_loggers_rows_as_fixed():
    """The loggers' rewards differ, and neither's vary."""
    log = pl.DataFrame({"logger": [0, 1] * 2000, "action": 0, "propensity": 1.0})
    log = log.with_columns(reward=pl.col("logger"))
    found = one(log, POLICY, estimators=["naive-ips", "ips"], map={"logger": "logger"})
    naive, usual = (each.high - each.low for each in found.estimates.values())
    assert naive < usual / 10
    assert warned(found, "The loggers disagree: the rows of 0 alone give 0")


def test_balanced_needs_only_one_logger_to_cover_the_policy():
    odds, rng = np.array([[0.5, 0.5], [0.0, 1.0]]), np.random.default_rng(0)
    logger = np.arange(4000) % 2
    action = (rng.random(4000) >= odds[logger, 0]) * 1
    columns = {"logger": logger, "action": action, "propensity": odds[logger, action]}
    log = pl.DataFrame(columns | {"logger_propensities": odds.T[action]})
    found = one(log.with_columns(reward=rng.random(4000) < 0.6 - 0.3 * action), POLICY)
    assert found.headline.low < 0.6 < found.headline.high < 0.65
    assert found.estimates["ips"].value is None


def test_the_lists_may_be_in_any_order_of_the_loggers():
    log = two_loggers(0.3, 0, 500)
    turned = log.with_columns(pl.col("logger_propensities").arr.reverse())
    assert values(one(turned, POLICY)) == pytest.approx(values(one(log, POLICY)))


def test_weighted_has_no_value_with_few_rewarded_rows():
    found = one(two_loggers(0.02, 0), POLICY, estimators=["naive-ips", "weighted-ips"])
    assert found.estimates["weighted-ips"].value is None
    assert warned(found, "weighted-ips has no value")


def test_refusals_name_what_the_log_lacks(tmp_path):
    log, file = two_loggers(0.3, 0, 200), tmp_path / "log.parquet"
    log.drop("logger_propensities").write_parquet(file)
    asking = ("evaluate", file, "-p", POLICY, "--estimator")
    assert "--map logger=COLUMN" in refusal(*asking, "naive-ips")
    assert "logger_propensities" in refusal(*asking, "balanced-ips")
    wrong = pl.when(pl.int_range(400) == 7).then(0.3).otherwise("propensity")
    log.with_columns(propensity=wrong).write_parquet(file)
    assert "the row's own logger" in refusal(*asking, "balanced-ips")


def test_inspect_reports_each_logger_apart(tmp_path):
    log = two_loggers(0.3, 0).with_row_index("timestamp").drop("logger_propensities")
    lying = pl.when(pl.col("logger") == "skewed").then(0.2).otherwise("propensity")
    found = nbreplay.inspect(log.with_columns(propensity=lying), map={"logger": "logger"})
    assert [(each.name, each.rows) for each in found.loggers] == [("even", 5000), ("skewed", 5000)]
    assert "Logger 'skewed': The propensities disagree" in text_of(found._findings().rows)
    assert "Logger 'even'" not in repr(found)
    assert any("different periods" in each.message for each in found.findings)


def test_an_import_remembers_the_loggers(tmp_path):
    log = two_loggers(0.3, 0, 200)
    as_text = pl.Series([json.dumps(each) for each in log["logger_propensities"].to_list()])
    log.with_columns(logger_propensities=as_text).write_csv(tmp_path / "log.csv")
    assert not cli("import", "table", tmp_path / "log.csv", "-o", tmp_path / "l.parquet").exit_code
    assert values(one(tmp_path / "l.parquet", POLICY)) == pytest.approx(values(one(log, POLICY)))


def test_a_baseline_from_before_these_roles_reads_the_log_without_them(tmp_path):
    two_loggers(0.3, 0, 500).write_parquet(tmp_path / "log.parquet")
    lines = ["[[check]]", 'name = "it"', 'log = "log.parquet"', f'policy = "{POLICY}"']
    lines += ['baseline = "baseline"']
    config = tmp_path / "nbreplay.toml"
    config.write_text("\n".join([*lines, 'map = { logger_propensities = "" }']))
    recorded = nbreplay.check(config, update=True).checks[0]
    config.write_text("\n".join(lines))
    checked = nbreplay.check(config).checks[0]
    assert (checked.verdict, checked.value) == ("pass", recorded.value)
