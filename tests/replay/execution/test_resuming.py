"""Checkpoints: a run that is stopped and resumed is the unbroken one."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from filelock import FileLock
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import nbreplay
from nbreplay.policies.saved import read_policies
from tests.environment import ROOT
from tests.helpers import (
    EVERY_LEARNER,
    OF_SINGLE_ACTIONS,
    Stopped,
    cli,
    random_log,
    refusal,
    resumed_to_the_end,
    rich_log,
    stopping_at_checkpoints,
    tables_of,
)

UCB1 = f"{ROOT}/examples/ucb1.py:UCB1"
pytestmark = pytest.mark.usefixtures("small_shards")


def stop_once(*arguments, **options):
    with stopping_at_checkpoints(), pytest.raises(Stopped):
        nbreplay.evaluate(*arguments, checkpoint_every=0, **options)


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*EVERY_LEARNER, UCB1])
def test_every_learner_goes_on_with_its_late_rewards(spec, tmp_path):
    log, tables = rich_log(160, spec=spec)
    options = tables | {"estimators": "ips", "delay": 20}
    whole = nbreplay.evaluate(log, spec, **options)
    resumed, stops = resumed_to_the_end(log, spec, checkpoint=tmp_path / "kept", **options)
    assert (resumed.to_dict(), stops) == (whole.to_dict(), 3)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_every_estimator_goes_on(tmp_path):
    rng = np.random.default_rng(0)
    log = random_log(500, users=40).with_columns(propensity=rng.uniform(0.2, 0.5, 500))
    options = {"estimators": OF_SINGLE_ACTIONS, "repeats": 2, "where": "user <> 3"}
    whole = nbreplay.evaluate(log, ["lints", "logged"], **options)
    resumed, _ = resumed_to_the_end(log, ["lints", "logged"], checkpoint=tmp_path, **options)
    assert resumed.to_dict() == whole.to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"holdout": 0.5}, {"repeats": 2, "on_invalid": "skip"}])
def test_the_trace_and_the_saved_policy_are_the_unbroken_ones(options, save, tmp_path):
    row = pl.int_range(pl.len())
    frame = random_log(400, users=30).with_columns(impression=row // 3, position=row % 3)
    holes = (row % 50 == 1) & ("on_invalid" in options)
    log = save(frame.with_columns(reward=pl.when(~holes).then("reward")), row_group_size=70)
    policies, (a, b) = ["linucb", "uniform"], (tmp_path / name for name in "ab")
    nbreplay.evaluate(log, policies, out=a, save_policy=f"{a}.policy", **options)
    resumed_to_the_end(log, policies, out=b, save_policy=f"{b}.policy", **options)
    assert tables_of(a, sort=False) == tables_of(b, sort=False)
    one, other = (read_policies(f"{each}.policy")[0].state for each in (a, b))
    assert all(np.array_equal(one[name], other[name]) for name in one)
    assert not (tmp_path / "b.partial").exists()


def test_any_change_is_refused_by_name_and_loses_nothing(save, tmp_path):
    log, run = random_log(300), tmp_path / "run"
    code = shutil.copy(ROOT / "examples/ucb1.py", tmp_path)
    policies = ["linucb", f"{code}:UCB1"]
    stop_once(save(log), policies, out=run)

    def message(frame=log, given=policies, **options):
        with pytest.raises(nbreplay.InputError, match="cannot resume") as raised:
            nbreplay.evaluate(save(frame, "moved.parquet"), given, out=run, resume=True, **options)
        return str(raised.value)

    assert "the log has changed" in message(log.with_columns(log["reward"].scatter(299, 0.0)))
    assert "`seed` has changed from 0 to 1" in message(seed=1)
    assert "the list of policies" in message(given=["linucb,alpha=2", policies[1]])
    with open(code, "a") as file:
        file.write("# edited\n")
    assert "the code of" in message()
    shutil.copy(ROOT / "examples/ucb1.py", tmp_path)
    moved = save(log, "moved.parquet")
    resumed = nbreplay.evaluate(moved, policies, out=run, resume=True)
    assert resumed.to_dict() == nbreplay.evaluate(moved, policies).to_dict()
    assert nbreplay.evaluate(moved, policies, out=run, resume=True).to_dict() == resumed.to_dict()
    assert "since the run in" in message(seed=1)


def test_a_ranker_with_another_model_is_refused(tmp_path):
    class Ranker:
        columns = ()

        def score(self, frame):
            return frame["candidate"] * self.sign

    ranker, Ranker.sign = Ranker(), 1
    stop_once(random_log(), ranker, checkpoint=tmp_path)
    Ranker.sign = -1
    with pytest.raises(nbreplay.InputError, match="the model of 'Ranker' has changed"):
        nbreplay.evaluate(random_log(), ranker, checkpoint=tmp_path, resume=True)


class Forgetful:
    def start(self, setup):
        self.state, self.seen = {}, 0

    def choose(self, rounds):
        return nbreplay.Greedy(rounds.candidates == self.seen % 3)

    def learn(self, feedback):
        self.seen += len(feedback)


def test_a_learner_that_keeps_more_than_its_state_is_never_stopped(tmp_path):
    resumed, stops = resumed_to_the_end(random_log(), Forgetful, checkpoint=tmp_path)
    assert (resumed.to_dict(), stops) == (nbreplay.evaluate(random_log(), Forgetful).to_dict(), 0)


class CtrlC:
    columns = ("at",)

    def score(self, frame):
        if os.environ.get("CTRL_C") and frame["at"][0] > 0:
            del os.environ["CTRL_C"]
            signal.raise_signal(signal.SIGINT)
        return frame["candidate"]


def test_ctrl_c_keeps_the_run_and_says_how_to_go_on(save, tmp_path, monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    log, run = save(random_log().with_row_index("at")), tmp_path / "run"
    command = "evaluate", log, "--policy", f"{__file__}:CtrlC", "--format", "json"
    whole = cli(*command).stdout
    monkeypatch.setitem(os.environ, "CTRL_C", "1")
    stopped = cli(*command, "--out", run)
    assert (stopped.exit_code, stopped.stdout, run.exists()) == (130, "", False)
    assert "32% of the pass is kept" in stopped.stderr and "--resume" in stopped.stderr
    assert "not finished" in refusal("report", run)
    assert cli(*command, "--out", run, "--resume").stdout == whole
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


KILLER = """
import os, signal

class Killer:
    columns = ("at",)

    def score(self, frame):
        if os.environ.get("KILL") and frame["at"][0] > 60_000:
            signal.raise_signal(signal.SIGKILL)
        return frame["candidate"]
"""


@pytest.mark.slow
def test_a_process_that_is_killed_leaves_what_it_takes(save, tmp_path):
    log, code = save(random_log(100_000).with_row_index("at")), tmp_path / "killer.py"
    code.write_text(KILLER)
    a, b = tmp_path / "runs/a", tmp_path / "runs/b"
    command = [sys.executable, "-m", "nbreplay", "evaluate", log, "--resume"]
    command += ["-p", "lints", "-p", f"{code}:Killer"]
    subprocess.run([*command, "--out", a], check=True, capture_output=True)
    doomed = [*command, "--out", b, "--checkpoint-every", "0"]
    assert subprocess.run(doomed, env=os.environ | {"KILL": "1"}).returncode == -signal.SIGKILL
    assert (tmp_path / "runs/b.partial/pass.safetensors").exists()
    subprocess.run([*command, "--out", b], check=True, capture_output=True)
    assert tables_of(a, sort=False) == tables_of(b, sort=False)
    assert sorted(a.parent.iterdir()) == [a, b]


def test_a_new_start_keeps_the_checkpoint_until_it_has_come_further(tmp_path):
    for resume in (False, True, True):
        stop_once(random_log(), "linucb", checkpoint=tmp_path, resume=resume)
    before = (tmp_path / "pass.safetensors").read_bytes()
    stop_once(random_log(), "linucb", checkpoint=tmp_path)
    assert (tmp_path / "pass.safetensors").read_bytes() == before


def test_what_cannot_be_resumed_is_refused(save, tmp_path):
    log, run, kept = save(random_log()), tmp_path / "run", tmp_path / "run.partial"
    command = "evaluate", log, "-p", "uniform", "--resume"
    assert "needs the --out or --checkpoint" in refusal(*command)
    assert "holds no checkpoint" in refusal(*command, "--checkpoint", tmp_path)
    stop_once(log, "uniform", out=run)
    with FileLock(kept / "nbreplay.lock"):
        assert "another process" in refusal(*command, "--out", run)
    next(kept.glob("parts/*")).unlink()
    assert "has lost" in refusal(*command, "--out", run)
    (kept / "pass.safetensors").write_bytes(b"cut")
    assert "is damaged" in refusal(*command, "--out", run)
    assert cli(*command[:-1], "--out", run).exit_code == 0


@pytest.mark.parametrize(
    ("key", "changed"),
    [
        ("--delay", {"delay": 5}),
        ("the ridge of 'mine'", {"policies": {"mine": "linucb,ridge=2"}}),
        ("the model of 'mine'", {"policies": {"mine": "linucb,model=hybrid"}}),
    ],
)
def test_an_option_that_a_checkpoint_lacks_counts_as_its_default(key, changed, tmp_path):
    call = {"log": random_log(), "policies": {"mine": "linucb"}}
    stop_once(**call, checkpoint=tmp_path)
    file = tmp_path / "pass.safetensors"
    with safe_open(file, "numpy") as stored:
        about = json.loads(stored.metadata()["nbreplay"])
    del about["identity"][key]
    if "model" in key:
        del about["identity"]["the encoding of 'mine'"]  # It follows from the model.
    save_file(load_file(file), file, {"nbreplay": json.dumps(about)})
    with pytest.raises(nbreplay.InputError, match=f"{key.lstrip('-')}`? has changed"):
        nbreplay.evaluate(**call | changed, checkpoint=tmp_path, resume=True)
    assert nbreplay.evaluate(**call, checkpoint=tmp_path, resume=True) == nbreplay.evaluate(**call)
