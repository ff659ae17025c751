"""A run on disk: whole or absent, never lost, and readable by later releases."""

import json
import shlex
from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.sources.fingerprint import column_digests
from nbreplay.data.sources.opening import open_source
from nbreplay.reports.database import VIEWS
from tests.environment import ROOT
from tests.helpers import cli, random_log, refusal

STORED = ROOT / "tests/data/stored/run-format-1"


class Failing:
    columns = ("user",)

    def __init__(self, error):
        self.error, self.calls = error, 0

    def score(self, frame):
        self.calls += 1
        if self.calls > 1:
            raise self.error
        return np.zeros(frame.height)


def test_writing_a_run_changes_no_result(tmp_path):
    log, policies = random_log(users=30), ["linucb", "lints", "uniform", "logged"]
    plain = nbreplay.evaluate(log, policies, repeats=2)
    assert nbreplay.evaluate(log, policies, repeats=2, out=tmp_path / "run") == plain
    assert json.loads((tmp_path / "run/manifest.json").read_text())["result"] == plain.to_dict()


def test_the_trace_gives_the_estimates_to_a_client_without_nbreplay(tmp_path):
    (result,) = nbreplay.evaluate(random_log(), "lints", out=tmp_path / "run").results
    found = duckdb.sql(
        "SELECT avg(value), avg(reward * probability / propensity), count_if(accepted) "
        f"FROM '{tmp_path}/run/trace/*.parquet'"
    ).fetchall()[0]
    dr, ips = (result.estimates[name].value for name in ("dr", "ips"))
    assert found == pytest.approx((dr, ips, result.accepted))


def test_a_run_is_replaced_only_by_force_and_other_files_stay(save, tmp_path):
    command = ("evaluate", save(random_log()), "--out", run := tmp_path / "run", "-p", "uniform")
    assert cli(*command, "-p", "linucb").exit_code == 0
    (run / "notes.txt").write_text("mine")
    assert "--force" in refusal(*command)
    assert cli(*command, "--force").exit_code == 0
    assert (run / "notes.txt").read_text() == "mine"
    assert [file.name for file in (run / "trace").iterdir()] == ["0.parquet"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.parquet", "run"]


def test_no_input_and_no_other_folder_is_ever_replaced(save, tmp_path):
    log, force = save(random_log(), "logs/log.parquet"), ("-p", "uniform", "--force", "--out")
    assert "is not a run" in refusal("evaluate", log, *force, log.parent)
    assert "also an input" in refusal("evaluate", log, *force, log)
    assert "inside the input" in refusal("evaluate", log.parent, *force, log.parent / "run")
    cli("evaluate", log, *force, run := tmp_path / "run")
    assert "holds an input" in refusal("evaluate", run / "log.parquet", *force, run)
    assert "also an input" in refusal("query", run, "SELECT 1", "-o", run / "log.parquet")
    assert "also an input" in refusal("report", run, "--html", run / "manifest.json")


@pytest.mark.slow
@pytest.mark.parametrize("error", [ValueError("no"), KeyboardInterrupt()])
def test_a_run_that_stops_leaves_the_earlier_one(error, tmp_path):
    log, run = random_log(rows=40_000, users=5), tmp_path / "run"
    nbreplay.evaluate(log.head(100), "uniform", out=run)
    with pytest.raises((nbreplay.InputError, KeyboardInterrupt)):
        nbreplay.evaluate(log, Failing(error), out=run, force=True)
    assert list(tmp_path.iterdir()) == [run]
    assert nbreplay.query(run, "SELECT count(*) FROM trace").item() == 100


def test_what_is_no_run_is_refused(tmp_path):
    assert "no such folder" in refusal("report", tmp_path / "none")
    assert "has no manifest.json" in refusal("report", tmp_path)
    nbreplay.evaluate(random_log(), "uniform", out=(run := tmp_path / "run"))
    trace, manifest = run / "trace/0.parquet", run / "manifest.json"
    trace.write_bytes(trace.read_bytes()[:500])
    assert "incomplete or damaged" in refusal("report", run)
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 99'))
    assert "Upgrade nbreplay" in refusal("query", run, "SELECT 1")
    manifest.write_text("{")
    assert "cannot be read" in refusal("explain", run, "--row", 0)


def test_the_manifests_command_repeats_the_run(save, tmp_path):
    log = save(random_log(users=9).rename({"user": "who am i"}))
    first = nbreplay.evaluate(
        *(log, ["linucb,alpha=2", "uniform"]),
        **{"map": {"user": "who am i"}, "where": '"who am i" > 1', "action_cost": {1: 0.5}},
        **{"estimators": ["snips", "dr"], "reward_range": (-9, 9), "seed": 3, "features": []},
        out=tmp_path / "run",
    )
    command = json.loads((tmp_path / "run/manifest.json").read_text())["command"]
    again = cli(*shlex.split(command)[1:], "--format", "json")
    assert json.loads(again.stdout) == first.to_dict()


@pytest.mark.slow
def test_a_run_of_format_1_opens_whole(tmp_path):
    with nbreplay.connect(STORED) as connection:
        empty = [view for view in VIEWS if not len(connection.table(view).to_arrow_table())]
    assert empty == ["metrics", "cluster_sizes"]
    worst = nbreplay.report(STORED).groups.row(0, named=True)
    assert (worst["policy"], worst["cluster"], worst["rows"]) == ("linucb", "families", 98)
    assert worst["regret"] == pytest.approx(0.414238, abs=1e-6)
    assert nbreplay.explain(STORED, 7).decisions[0].actions
    assert nbreplay.report(STORED, "age", against="logged").groups.height
    nbreplay.report_html(STORED, tmp_path / "page.html")


def test_the_fingerprint_is_of_the_content(save):
    log = random_log(rows=3000, arm_dim=2).with_columns(
        text=pl.when(pl.col("reward") > 0).then(pl.col("action").cast(pl.String) + "é"),
        time=pl.datetime(2024, 1, 1, time_unit="ms") + pl.duration(seconds=pl.col("action")),
        both=pl.struct("action", "propensity"),
    )
    digests = column_digests(open_source(log))
    recast = log.select(reversed(log.columns)).cast(
        {"action": pl.UInt8, "text": pl.Categorical, "time": pl.Datetime("ns")}
        | {"context": pl.List(pl.Float64)}
    )
    parts = [
        save(recast.head(701), "a.parquet", compression="gzip", row_group_size=97),
        save(recast.tail(-701), "b.parquet", compression="lz4"),
    ]
    assert column_digests(open_source(parts)) == digests
    for name in log.columns:
        swapped = column_digests(open_source(log.with_columns(pl.col(name).shift(1))))
        assert {key.split(".")[0] for key in digests if digests[key] != swapped[key]} == {name}
    words = [pl.DataFrame({"text": pair}) for pair in (["ab", "c"], ["a", "bc"])]
    assert column_digests(open_source(words[0])) != column_digests(open_source(words[1]))


def test_columns_can_identify_a_user(save, tmp_path):
    rng, log = np.random.default_rng(0), random_log()
    keys = {"key_a": rng.choice(["x/", "x", None], 400).tolist(), "key_b": ["y", "/y"] * 200}
    log = log.hstack(pl.DataFrame(keys))
    keyed = nbreplay.evaluate(log, "linucb,model=per-user", user_key=["key_*"])
    named = log.with_columns(user=pl.struct("key_a", "key_b").rank("dense"))
    assert keyed.log.users == 6
    assert replace(keyed.log, warnings=[]) == replace(
        nbreplay.evaluate(named, "uniform").log, warnings=[], low=keyed.log.low, high=keyed.log.high
    )
    command = ("evaluate", save(log), "-p", "uniform", "--user-key")
    assert "known when a policy chooses" in refusal(*command, "reward")
    assert "several values" in refusal(*command, "context")
    cli(*command, "key_a,key_b", "--out", tmp_path / "run")
    assert nbreplay.report(tmp_path / "run", "user").groups["rows"].sum() == 400
