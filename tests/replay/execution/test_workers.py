"""`--jobs` and `--scheduler` give the digits of one process, also when a worker dies."""

import math
import os
import threading
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.execution.assignment import assign_groups
from nbreplay.replay.execution.pickling import pickle_job
from nbreplay.replay.execution.processes import ProcessWorkers
from nbreplay.replay.execution.tasks import Job, Task
from nbreplay.replay.options import Options
from tests.helpers import (
    OF_SINGLE_ACTIONS,
    Stopped,
    random_log,
    refusal,
    stopping_at_checkpoints,
    tables_of,
)

pytestmark = pytest.mark.usefixtures("small_shards")
MERGEABLE = [name for name in OF_SINGLE_ACTIONS if name != "dr-replay"]
MINE = """
import os, pathlib, signal
import nbreplay
from neighbour_of_mine import SIGN

class Ranker:
    columns = ("at",)

    def __init__(self, fuse: str = "", home: int = 0):
        self._fuse, self._home = fuse, home

    def score(self, frame):
        if os.getpid() != self._home and frame["at"].max() > 300 and os.path.exists(self._fuse):
            if not self._fuse.endswith("again"):
                pathlib.Path(self._fuse).unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return SIGN * (frame["candidate"] - frame["at"] % 3).abs()
"""


@pytest.fixture
def log(save):
    propensity = np.random.default_rng(0).uniform(0.2, 0.5, 700)
    frame = random_log(700, users=40).with_columns(propensity=propensity).with_row_index("at")
    return save(frame, row_group_size=100)


@pytest.fixture
def mine(tmp_path):
    """A user's file that imports another, in a folder that no worker can import from."""
    (tmp_path / "neighbour_of_mine.py").write_text("SIGN = -1\n")
    (tmp_path / "mine.py").write_text(MINE)
    return f"{tmp_path}/mine.py:Ranker"


@pytest.fixture(params=["jobs", "scheduler"])
def workers(request):
    return (
        {"jobs": 2}
        if request.param == "jobs"
        else {"scheduler": request.getfixturevalue("scheduler")}
    )


def test_shards_merge_to_the_sums_of_one_shard(log, sizes):
    def numbers():
        found = nbreplay.evaluate(log, ["lints", "uniform", "logged"], estimators=MERGEABLE)
        ends = [vars(e) for each in found.results for e in each.estimates.values()]
        ends += [{"low": c.low, "high": c.high} for c in [*found.comparisons, found.log]]
        sizes = [(each.accepted, each.effective_sample_size) for each in found.results]
        values = [value for each in ends for value in each.values() if value is not None]
        return [*values, *np.ravel(sizes), found.reward_model.rmse]

    merged = numbers()
    sizes(shard=10**6)
    assert merged == pytest.approx(numbers(), rel=1e-9)


@pytest.mark.slow
def test_learners_and_fixed_policies_give_the_same_digits_though_a_worker_dies(
    log, mine, workers, tmp_path
):
    fuse = tmp_path / "fuse"
    policies = [f"{mine},fuse={fuse},home={os.getpid()}", "lints", "neuralts,steps=1", "logged"]
    options = {"estimators": MERGEABLE, "repeats": 2, "checkpoint_every": 0}
    alone = nbreplay.evaluate(log, policies, jobs=1, **options)
    fuse.touch()
    assert nbreplay.evaluate(log, policies, **options, **workers).to_dict() == alone.to_dict()
    assert not fuse.exists()


@pytest.mark.slow
def test_an_answer_counts_though_it_is_lost_just_after_it_was_fetched(log, scheduler, monkeypatch):
    from distributed import Future

    fetch, lost = Future.__await__, []

    def fetch_and_lose(future):
        answer = yield from fetch(future)
        yield from future.client.cancel([future], asynchronous=True).__await__()
        lost.append(future.cancelled())
        return answer

    monkeypatch.setattr(Future, "__await__", fetch_and_lose)
    shared = nbreplay.evaluate(log, "uniform", scheduler=scheduler)
    assert set(lost) == {True}
    assert shared.to_dict() == nbreplay.evaluate(log, "uniform").to_dict()


@pytest.mark.slow
def test_frozen_policies_are_trained_and_then_go_in_shards(log, workers, tmp_path):
    options = {"holdout": 0.6, "greedy": True, "against": "uniform", "where": "user <> 3"}
    alone = nbreplay.evaluate(log, "linucb", save_policy=tmp_path / "a", **options)
    shared = nbreplay.evaluate(log, "linucb", save_policy=tmp_path / "b", **options, **workers)
    assert shared.to_dict() == alone.to_dict()
    one, other = (nbreplay.load_policy(tmp_path / name, seed=0).act([1, 2, 3, 4]) for name in "ab")
    assert one == other


@pytest.mark.slow
def test_a_run_has_the_same_rows_and_can_be_resumed_without_workers(log, workers, tmp_path):
    policies, (a, b, c) = ["linucb", "lints", "uniform"], (tmp_path / name for name in "abc")
    options = {"estimators": ["dr", "dr-replay"], "delay": 9}
    alone = nbreplay.evaluate(log, policies, out=a, **options).to_dict()
    assert nbreplay.evaluate(log, policies, out=b, **options, **workers).to_dict() == alone
    with stopping_at_checkpoints(), pytest.raises(Stopped):
        nbreplay.evaluate(log, policies, out=c, checkpoint_every=0, **options, **workers)
    assert nbreplay.evaluate(log, policies, out=c, resume=True, **options).to_dict() == alone
    assert tables_of(a) == tables_of(b) == tables_of(c)


@pytest.mark.slow
def test_shards_can_be_resumed_here_and_then_on_workers_again(log, scheduler, tmp_path):
    options = {"checkpoint": tmp_path / "kept", "checkpoint_every": 0, "resume": True}
    for where in ({"scheduler": scheduler}, {}, {}):
        with stopping_at_checkpoints(), pytest.raises(Stopped):
            nbreplay.evaluate(log, "uniform", **options, **where)
    resumed = nbreplay.evaluate(log, "uniform", scheduler=scheduler, **options)
    assert resumed.to_dict() == nbreplay.evaluate(log, "uniform").to_dict()


@pytest.mark.slow
def test_a_network_of_the_users_reaches_the_workers(log, scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(
        "from torch import nn\n\n\nclass Net(nn.Linear):\n"
        "    def __init__(self, inputs):\n        super().__init__(inputs, 1)\n"
    )
    call = log.name, "npr,network=net.py:Net,update_every=50"
    assert nbreplay.evaluate(*call, scheduler=scheduler) == nbreplay.evaluate(*call)


@pytest.mark.slow
def test_a_workers_bad_row_is_the_usual_message(save, workers):
    log = save(random_log().with_columns(odds=pl.int_range(400) / 350))
    flags = [word for name, value in workers.items() for word in (f"--{name}", value)]
    said = refusal("evaluate", log, "-p", "column,name=odds", *flags)
    assert "is outside [0, 1] (first at row 351" in said


def test_what_cannot_work_is_refused(log, monkeypatch):
    class Holding:
        columns, lock = (), threading.Lock()

        def score(self, frame):
            return frame["candidate"]

    with pytest.raises(nbreplay.InputError, match="cannot be sent to workers"):
        nbreplay.evaluate(log, Holding, jobs=2)
    command = "evaluate", log, "-p", "uniform"
    assert "--jobs must be" in refusal(*command, "--jobs", 0)
    assert "not both" in refusal(*command, "--jobs", 2, "--scheduler", "127.0.0.1:1")
    assert "cannot be reached" in refusal(*command, "--scheduler", "nonsense://127.0.0.1:1")


@pytest.mark.slow
def test_a_worker_that_grows_is_kept(monkeypatch):
    """loky looks once a second, and would replace a worker that grew by more than this."""
    monkeypatch.setenv("LOKY_MAX_MEMORY_LEAK_SIZE", "1000")
    with closing(ProcessWorkers(1)) as workers:
        executor = workers.start(1)
        first = executor.submit(os.getpid).result()
        grow = "import sys, time; sys.kept = b'x' * 20_000_000; time.sleep(1.1)"
        executor.submit(exec, grow, {}).result()
        assert executor.submit(os.getpid).result() == first


@pytest.mark.slow
def test_a_worker_never_uses_the_job_of_the_pass_before(tmp_path):
    def load(rows):
        engine = Evaluation(random_log(rows), "uniform", Options.of()).engine
        workers.load(pickle_job(Job(engine.study, None), []), most_tasks=2)
        return Task(engine.group, {}, math.inf)

    def rows_played(task):
        done = workers.result(workers.submit(task))
        return done and done.snapshot["position"][1]

    def occupy_a_worker(name):
        """It reads a pipe until the end that is returned is closed."""
        os.mkfifo(pipe := tmp_path / name)
        workers.start(2).submit(pipe.read_text)
        return pipe.open("w")

    with closing(ProcessWorkers(2)) as workers:
        first = occupy_a_worker("a")
        assert rows_played(load(100)) == 100
        second = occupy_a_worker("b")
        first.close()
        task = load(200)  # Both copies of this job go to the first worker.
        assert [rows_played(task), rows_played(task)] == [200, 200]
        with occupy_a_worker("c"):
            second.close()
            assert [rows_played(task), rows_played(task)] == [None, 200]


@pytest.mark.slow
def test_workers_that_keep_dying_end_the_run(log, mine, tmp_path, monkeypatch):
    monkeypatch.setattr("nbreplay.replay.execution.processes._MOST_DEATHS", 1)
    (fuse := tmp_path / "again").touch()
    assert "keep dying" in refusal("evaluate", log, "-p", f"{mine},fuse={fuse}", "--jobs", 2)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize("against", ["uniform", "linucb"])
def test_each_policy_and_seed_is_in_one_group(log, count, repeats, against):
    policies = ["uniform", "linucb", "lints", "logged", "epsilon-greedy"]
    engine = Evaluation(log, policies, Options.of(repeats=repeats, against=against)).engine
    groups = assign_groups(engine, count, traced=False)
    assert (
        sorted(run_key for group in groups for run_key in group.run_keys) == engine.group.run_keys
    )
    assert sum(group.keeps_log for group in groups) == 1
    split = [group.policies for group in groups if group.sharded]
    assert split == [(0, 3)] * (count > 1 and against == "uniform")
    assert min(count, 2) <= len(groups) - len(split) <= count
