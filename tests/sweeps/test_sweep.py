import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.reading.scan import Scan
from nbreplay.replay.execution.processes import ProcessWorkers
from tests.helpers import Stopped, cli, random_log, refusal, stopping_at_checkpoints

GRID = {"alpha": [0.1, 30], "ridge": [1, 10]}


def test_on_all_rows_each_point_is_its_evaluation_and_the_best_is_first():
    log = random_log(1500)
    found = nbreplay.sweep(log, "linucb", GRID, judge=0, repeats=2, seed=4)
    assert [point.grid["alpha"] for point in found.ranking] == ["0.1", "0.1", "30", "30"]
    for point in found.ranking:
        alone = nbreplay.evaluate(log, point.policy, repeats=2, seed=4).results[0].headline
        assert (point.value, point.low, point.high) == (alone.value, alone.low, alone.high)
    assert found.winner is None and "leans high" in repr(found)


def test_the_number_of_reads_does_not_grow_with_the_grid(monkeypatch):
    reads, own = [], Scan.batches
    monkeypatch.setattr(Scan, "batches", lambda *a, **k: reads.append(1) or own(*a, **k))
    nbreplay.sweep(random_log(), "linucb", {"alpha": [1]})
    few = len(reads)
    nbreplay.sweep(random_log(), "linucb", GRID, repeats=3)
    assert len(reads) == 2 * few


@pytest.mark.slow
def test_the_best_of_equals_looks_good_only_on_the_rows_that_chose_it():
    ranked, judged, covered = [], [], 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        log = {"action": rng.integers(20, size=2000), "reward": rng.random(2000) < 0.5}
        grid = {"action": range(20)}
        found = nbreplay.sweep(log, "constant", grid, logging="uniform", estimators="snips")
        ranked.append(found.ranking[0].value)
        judged.append(found.winner.value)
        covered += found.winner.low < 0.5 < found.winner.high
    assert np.mean(ranked) > 0.6
    assert np.mean(judged) == pytest.approx(0.5, abs=0.03)
    assert covered >= 36


def test_a_user_either_chooses_or_judges():
    found = nbreplay.sweep(random_log(900, users=60), "linucb", GRID, against="logged")
    choosing, judging = found.choosing, found.judging
    assert choosing.log.users + judging.log.users == 60
    assert choosing.log.rows + judging.log.rows == 900
    assert (choosing.comparisons, judging.comparisons[0].verdict) == ([], "better")
    assert judging.seed != choosing.seed


@pytest.mark.slow
def test_a_sweep_is_resumed_in_either_pass_and_shared_among_workers(save, tmp_path, small_shards):
    call, out, stops = (save(random_log(500)), "lints", {"v": [0.1, 1]}), tmp_path / "sweep", 0
    whole = nbreplay.sweep(*call, repeats=2).to_dict()
    assert nbreplay.sweep(*call, repeats=2, jobs=2).to_dict() == whole
    while not out.exists():
        try:
            with stopping_at_checkpoints():
                nbreplay.sweep(*call, repeats=2, out=out, checkpoint_every=0, resume=True)
        except Stopped:
            stops += 1
            with pytest.raises(nbreplay.InputError, match="`judge` has changed"):
                nbreplay.sweep(*call, repeats=2, out=out, resume=True, judge=0.4)
    assert stops >= 8
    assert json.loads((out / "sweep.json").read_text()) == whole
    assert nbreplay.sweep(*call, repeats=2, out=out, resume=True).to_dict() == whole
    with pytest.raises(nbreplay.InputError, match="holds a finished sweep"):
        nbreplay.sweep(*call, out=out)


@pytest.mark.slow
def test_workers_stay_for_both_passes(save, monkeypatch):
    load, executors = ProcessWorkers.load, []

    def load_and_note(workers, *job):
        load(workers, *job)
        executors.append(workers.start(1))

    monkeypatch.setattr(ProcessWorkers, "load", load_and_note)
    call = save(random_log(600)), "linucb", {"alpha": [0.1, 1, 10]}
    alone, shared = (nbreplay.sweep(*call, repeats=2, jobs=jobs) for jobs in (1, 2))
    assert shared.to_dict() == alone.to_dict()
    assert executors == [executors[0]] * 2


def test_workers_that_cannot_fit_are_never_started(save, monkeypatch):
    monkeypatch.setattr(ProcessWorkers, "start", lambda *_: pytest.fail("the workers were started"))
    command = "sweep", save(random_log()), "-p", "linucb", "--grid", "alpha=1,2", "--repeats", 4
    assert "allows 2.0 GB" in refusal(*command, "--jobs", 8, "--memory-limit", "2GB")


def test_the_picture_has_a_panel_for_each_parameter(save, tmp_path):
    command = "sweep", save(random_log()), "-p", "linucb", "--plot", tmp_path / "plot.svg"
    grid = "--grid", "alpha=0,0.1,30", "--grid", "intercept=true,false"
    table = pl.read_csv(cli(*command, *grid, "--format", "csv").stdout.encode())
    assert table["rows"].to_list() == ["choosing"] * 6 + ["judging"]
    picture = (tmp_path / "plot.svg").read_text()
    assert all(f">{text}<" in picture for text in ("alpha", "intercept", "linucb,alpha=30"))
    assert (
        len(json.loads(cli(*command, *grid, "--dry-run", "--format", "json").stdout)["policies"])
        == 6
    )


def test_a_policy_without_support_wins_nothing(tmp_path):
    found = nbreplay.sweep(random_log(), "constant", {"action": [7, 8]}, plot=tmp_path / "a.svg")
    assert found.winner is None and "No support" in repr(found)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "give a --grid"),
        (("--grid", "alpah=1,2"), "Did you mean 'alpha'"),
        (("--grid", "alpha=1,,2"), "lacks a value"),
        (("--grid", "alpha=1,1"), "a value twice"),
        (("--grid", "alpha=1,-2"), "alpha=-2 is invalid"),
        (("--grid", "seed=1,2"), "--repeats"),
        (("--grid", "alpha=" + ",".join(map(str, range(1001)))), "over the limit"),
        (("--grid", "alpha=1", "--judge", 1), "--judge must be"),
        (("--grid", "alpha=1", "--plot", "a.gif"), ".svg, .png or .pdf"),
        (("--grid", "alpha=1", "--versus", "bytes"), "sends nothing"),
    ],
)
def test_a_bad_sweep_is_refused(save, flags, cause):
    assert cause in refusal("sweep", save(random_log()), "-p", "linucb", *flags)
