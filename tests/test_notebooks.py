"""Frames, plots and traces, as a notebook uses them."""

import gc
import pickle
import tempfile
from xml.etree import ElementTree

import nbclient
import nbformat
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nbreplay
from tests.environment import ROOT
from tests.helpers import WITH_TOKENS, random_log, random_table

ODD = "<b>&mine"


def texts(chart):
    """All that the picture says. Parsing it shows that users' text stayed text."""
    picture = ElementTree.fromstring(chart._repr_mimebundle_()["image/svg+xml"])
    assert not any("href" in name for each in picture.iter() for name in each.attrib)
    return set(picture.itertext())


@pytest.fixture
def log():
    return random_log(users=40).with_columns(
        country=pl.Series(["FR", "DE"] * 200), new=pl.col("user") < 20, spend=2 * pl.col("reward")
    )


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """An empty folder, which is the current one and the one for temporary files."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_result_has_a_row_and_a_line_for_each_policy(log, tmp_path):
    policies = {"all": "uniform", ODD: "linucb", "never": "constant,action=0"}
    found = nbreplay.evaluate(log, policies, metrics="spend", horizon=400)
    first, second, _ = found.to_frame().rows(named=True)
    own, paired = found.results[1], found.comparisons[0]
    assert (first["policy"], first["against"], second["policy"]) == ("all", None, ODD)
    assert [second[end] for end in ("value", "low", "high")] == list(vars(own.headline).values())
    assert (second["difference_low"], second["verdict"]) == (paired.low, paired.verdict)
    assert second["completed_high"] == own.completed.high
    assert second["metric:spend"] == own.metrics["spend"].headline.value
    assert {"all", f"{ODD}, on all rounds", "the logging policy"} <= texts(found.plot())
    found.plot().save(tmp_path / "values.png")
    assert (tmp_path / "values.png").read_bytes().startswith(b"\x89PNG")


def test_a_policy_without_support_is_shown_without_a_value(log):
    found = nbreplay.evaluate(log.with_columns(mine=99), "column,name=mine")
    assert found.to_frame()["value"].to_list() == [None]
    assert "column,name=mine (no value)" in texts(found.plot())


def test_a_trace_reports_as_a_run_does_and_leaves_nothing_behind(log, temporary):
    found = nbreplay.evaluate(log, ["uniform", "linucb"], trace=True)
    report = found.report(by=["country", "new"], against="logged")
    assert found.query("SELECT count(*) FROM trace").item() == 2 * log.height
    assert pickle.loads(pickle.dumps(found)) == found
    del found
    gc.collect()
    assert list(temporary.iterdir()) == []
    kept = nbreplay.evaluate(log, ["uniform", "linucb"], out="run")
    expected = nbreplay.report("run", ["country", "new"], against="logged")
    assert_frame_equal(report.groups, expected.groups)
    assert_frame_equal(kept.report(["country", "new"], against="logged").groups, expected.groups)
    assert report.groups.height == 8


def test_a_failed_evaluation_leaves_nothing_behind(log, temporary):
    with pytest.raises(nbreplay.InputError, match="ZeroDivisionError"):
        nbreplay.evaluate(log, lambda frame: 1 / 0, trace=True)
    gc.collect()
    assert list(temporary.iterdir()) == []


def test_a_result_never_reports_on_another_run(log, temporary):
    with pytest.raises(nbreplay.InputError, match="trace=True"):
        nbreplay.evaluate(log, "uniform").report()
    with pytest.raises(nbreplay.InputError, match="cannot be resumed"):
        nbreplay.evaluate(log, "uniform", trace=True, resume=True)
    first = nbreplay.evaluate(log, "uniform", out="run")
    nbreplay.evaluate(log, "logged", out="run", force=True)
    with pytest.raises(nbreplay.InputError, match="replaced"):
        first.query("FROM trace")


def test_a_sweep_has_a_column_for_each_parameter(log):
    found = nbreplay.sweep(log, "linucb", {"alpha": [0.5, 2], "model": ["shared", "per-arm"]})
    frame = found.to_frame()
    assert frame["policy", "value"].rows() == [(each.policy, each.value) for each in found.ranking]
    assert (set(frame["alpha"]), set(frame["model"])) == ({0.5, 2}, {"shared", "per-arm"})
    assert {"alpha", "linucb,model=shared", "linucb,alpha=2"} <= texts(found.plot())
    with pytest.raises(nbreplay.InputError, match="unknown figure 'gini'"):
        found.plot(versus="gini")


def test_learn_has_the_frame_and_the_plot_of_its_holdout(log, tmp_path):
    found = nbreplay.learn(log, tmp_path / "policy", learners="greedy-linear")
    own = found.to_frame().filter(policy="greedy-linear")
    assert own["difference", "difference_low"].row(0) == (found.difference, found.low)
    assert "greedy-linear" in texts(found.plot())


def test_a_monitor_has_its_verdicts_and_its_looks(log, tmp_path):
    found = nbreplay.monitor(
        log, {ODD: "uniform"}, state=tmp_path / "state", max_weight=3, reward_range=(-9, 9)
    )
    own = found.to_frame().filter(policy=ODD)
    assert own["verdict", "difference_high"].row(0) == (found.verdict, found.comparisons[0].high)
    assert "gain per row over logged" in texts(found.plot())


def test_a_plan_has_its_designs(log):
    found = nbreplay.plan(log, "constant,action=1")
    rows = [(each.name, "constant,action=1", each.rows) for each in found.designs]
    assert found.to_frame()["design", "policy", "all_rows"].rows() == rows
    assert found.designs[0].name in texts(found.plot())


def test_an_experiment_has_its_means_and_its_curves():
    found = nbreplay.bench("linear", {ODD: "linucb", "all": "uniform"}, rounds=99, seeds=2)
    rows = [(each.policy, each.regret.high) for each in found.results]
    assert found.to_frame()["policy", "regret_high"].rows() == rows
    assert {ODD, "cumulative regret"} <= texts(found.plot())


@pytest.mark.slow
def test_a_frontier_has_its_points():
    found = nbreplay.frontier(random_table(), learners="tree", prices=[1e-4], **WITH_TOKENS)
    judged = found.to_frame().filter(rows="judging")
    assert judged["cost"].to_list() == [found.chosen.cost.value, found.best.cost.value]
    assert "cost per row" in texts(found.plot())


@pytest.mark.slow
def test_the_example_notebook_runs_and_shows_pictures():
    before = set((folder := ROOT / "examples").iterdir())
    notebook = nbformat.read(folder / "notebook.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=folder)
    outputs = [each for cell in notebook.cells for each in cell.get("outputs", ())]
    assert sum("image/svg+xml" in each.get("data", ()) for each in outputs) == 2
    assert set(folder.iterdir()) == before
