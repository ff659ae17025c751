import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks.doctor import alarms
from benchmarks.intervals import clicks
from nbreplay.inspection import duplicates
from tests.helpers import cli, log_l, shared

N = 12_000
ROW = pl.int_range(pl.len())


def clean(seed=0):
    rng = np.random.default_rng(seed)
    columns = {"timestamp": np.arange(N), "age": rng.normal(size=N), "noise": rng.random(N)}
    action = rng.integers(4, size=N)
    outcome = {"action": action, "propensity": 0.25, "reward": rng.random(N) < 0.1 + 0.1 * action}
    return pl.DataFrame(columns | outcome)


def skewed(log):
    rng = np.random.default_rng(1)
    odds = rng.dirichlet([0.25] * 4, N)
    action = (rng.random((N, 1)) > odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    return log.with_columns(action=action, propensity=odds[np.arange(N), action])


def checks(log, **options):
    return {
        each.check for each in nbreplay.inspect(log, **({"features": ["age"]} | options)).findings
    }


FAULTS = [
    ("propensities", lambda log: log.filter((pl.col("action") != 2) | (pl.col("noise") < 0.7))),
    ("propensities", lambda log: log.with_columns(propensity=0.2)),
    (
        "propensities",
        lambda log: log.with_columns(action=pl.col("action") % 2 + 2 * (pl.col("age") > 0)),
    ),
    ("propensities", lambda log: log.drop("propensity")),
    ("support", lambda log: log.with_columns(candidates=[0, 1, 2, 3, 4])),
    ("weights", skewed),
    ("duplicates", lambda log: pl.concat([log, log[::400]]).sort("timestamp")),
    ("duplicates", lambda log: log.with_columns(event_id=ROW.replace(77, 5))),
    ("time", lambda log: log.with_columns(pl.col("timestamp").replace(500, 3))),
    (
        "drift",
        lambda log: log.with_columns(pl.col("reward") & ((ROW < N / 2) | (pl.col("noise") < 0.6))),
    ),
    ("drift", lambda log: log.with_columns(pl.col("age") + ROW / N)),
    (
        "drift",
        lambda log: log.with_columns(
            action=pl.when(ROW < N / 2).then("action").otherwise(3 - pl.col("action"))
        ),
    ),
    ("leak", lambda log: log.with_columns(age=pl.col("reward") + pl.col("age") / 5)),
    ("leak", lambda log: log.with_columns(age=pl.col("reward") & (pl.col("noise") < 0.05))),
    ("leak", lambda log: log.with_columns(age=pl.col("reward") | (pl.col("noise") < 0.7))),
]


@pytest.mark.slow
@pytest.mark.parametrize(("check", "plant"), FAULTS)
def test_a_planted_fault_is_found_and_nothing_else(check, plant):
    assert checks(clean()) == set()
    # A feature that knows the reward also knows something of the action that earned it.
    assert checks(plant(clean())) - {"propensities" if check == "leak" else None} == {check}


def test_duplicates_are_found_in_a_log_too_long_to_watch_whole(monkeypatch):
    monkeypatch.setattr(duplicates, "_WATCHED_ROWS", 1000)
    (finding,) = nbreplay.inspect(pl.concat([clean(), clean()[::10]]).sort("timestamp")).findings
    assert int(finding.message.split()[1].replace(",", "")) == pytest.approx(1200, rel=0.3)


def test_rows_that_are_equal_by_chance_are_no_duplicates():
    assert checks(clean().select("action", "propensity", "reward"), features=None) == set()


@pytest.mark.slow
def test_clean_logs_raise_no_alarm():
    assert sum(bool(alarms(seed)) for seed in range(20)) <= 1


def test_hillstroms_outcomes_are_caught_as_features(tmp_path):
    log, roles = tmp_path / "log.parquet", {"action": "segment", "reward": "visit"}
    nbreplay.import_table(
        shared("data/hillstrom/hillstrom.csv.gz"), log, map=roles, logging="uniform"
    )
    findings = nbreplay.inspect(log, features=["*"]).findings
    assert [each.message.split("'")[1] for each in findings] == ["conversion", "spend"]


def test_it_foretells_the_accepted_rows(simulated):
    log = simulated("linear", rows=20_000, logging="softmax")
    accepted = nbreplay.evaluate(log, "uniform", repeats=10).results[0].accepted
    assert nbreplay.inspect(log).accepted_rows == pytest.approx(accepted, rel=0.07)


@pytest.mark.slow
def test_a_log_of_the_stated_size_finds_the_lift_four_times_in_five():
    rng, lift = np.random.default_rng(0), 1 / (0.2 + 0.8 * 2 / 3) - 1
    rows = nbreplay.inspect(clicks(rng, 50_000, 5, 0.1)[0], lift=lift).rows_needed
    verdicts = [
        nbreplay.evaluate(
            clicks(rng, rows, 5, 0.1)[0], ["logged", "column,name=mine"], estimators="ips"
        )
        .comparisons[0]
        .verdict
        for _ in range(150)
    ]
    assert 0.65 < verdicts.count("better") / 150 < 0.92


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown"])
def test_the_command(save, form):
    path = save(log_l(timestamp=[1, 3, 2, 4], **{"<b>": [1] * 4}).rename({"reward": "Click"}))
    printed = cli("inspect", path, "--map", "reward=click", "--format", form).stdout
    assert "Time runs backwards" in printed
    assert form != "markdown" or "<b>" not in printed
    if form == "json":
        assert json.loads(printed) == nbreplay.inspect(path, map={"reward": "click"}).to_dict()
        assert {"name": "Click", "type": "Int64", "role": "reward"} in json.loads(printed)[
            "columns"
        ]
