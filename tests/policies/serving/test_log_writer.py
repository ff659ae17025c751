import os
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay import Decision, InputError, LogWriter, Slate
from tests.helpers import one, random_log, warned

A, B = (Decision(action, p, {"a": 0.75, "b": 0.25}) for action, p in (("a", 0.75), ("b", 0.25)))
SLATE = Slate([1, 0], [0.5, 0.5], [0.5, 0.5], [{0: 0.5, 1: 0.5}] * 2)
START = f"import os, sys, nbreplay\nfrom nbreplay import Decision\nA = {A!r}\n"


def rows_in(folder):
    return pl.concat(map(pl.read_parquet, sorted(folder.glob("*.parquet"))), how="diagonal_relaxed")


def logged(folder, **options):
    return nbreplay.evaluate(folder, "logged", **options).log


@pytest.mark.slow
@pytest.mark.parametrize("slots", [None, 2])
@pytest.mark.parametrize("arm_dim", [0, 2])
def test_a_served_policy_has_a_weight_of_one_on_its_own_log(tmp_path, slots, arm_dim):
    file, folder = tmp_path / "policy", tmp_path / "log"
    one(random_log(arm_dim=arm_dim), "linucb", save_policy=file)
    policy, rng = nbreplay.load_policy(file, floor=0.3, seed=0), np.random.default_rng(1)
    with LogWriter(folder, flush_rows=70) as writer:
        for user in range(200):
            context, offer = rng.normal(size=4), [[2, 0], None][user % 2]
            arms = rng.normal(size=(3 - bool(offer), arm_dim)) if arm_dim else None
            decision = policy.act(context, candidates=offer, arm_features=arms, slots=slots)
            writer.write(decision, context, reward=rng.random(slots), user=user, arm_features=arms)
    result = nbreplay.evaluate(folder, load_policy=file, frozen=True, floor=0.3)
    assert (result.log.rows, result.log.users) == (200 * (slots or 1), 200)
    assert result.results[0].estimates["ips"].value == pytest.approx(result.log.mean_reward)
    assert one(folder, "uniform").unsupported == 0


def test_features_are_read_with_no_flags_whatever_each_file_saw(tmp_path):
    contexts = [(None, None), (30, "007"), (41.5, "12"), (np.int64(20), None)]
    with LogWriter(tmp_path, flush_rows=1) as writer:
        for at, (age, area) in enumerate(contexts * 5):
            context = {"age": age, "area": area}
            writer.write([A, B][at % 2], context, reward=at % 2, columns={"revenue": at})
    one(tmp_path, "linucb", save_policy=(file := tmp_path.parent / f"{tmp_path.name}.policy"))
    assert logged(tmp_path, metrics=["revenue"]).metrics["revenue"].value == 9.5
    policy = nbreplay.load_policy(file)
    assert policy.act({"age": 30, "area": "007"}).action in ("a", "b")
    with pytest.raises(InputError, match="no 'area'"):
        policy.act({"age": 30})


def test_late_rewards_join_from_another_writer_and_the_last_one_counts(tmp_path):
    with LogWriter(tmp_path, late_rewards=True) as writer:
        ids = [writer.write(A, [0.0], request_id=each) for each in (1, "x", uuid.uuid4(), None)]
    with pytest.raises(InputError, match="no reward has been written"):
        logged(tmp_path)
    with LogWriter(tmp_path, late_rewards=True) as writer:
        for request_id, reward in ((ids[3], 5), ("1", 1), ("lost", 9), (ids[3], 7)):
            writer.write_reward(request_id, reward)
    log = logged(tmp_path)
    assert (log.rows, log.mean_reward) == (4, 2)
    assert warned(log, "2 of 4 rows have no late reward")
    assert warned(log, "1 late rewards match no decision")


def test_a_slates_late_reward_goes_to_its_action(tmp_path):
    with LogWriter(tmp_path, late_rewards=True) as writer:
        writer.write_reward(writer.write(SLATE, [0.0]), 4, action=0)
        writer.write(SLATE, [1.0])
    assert logged(tmp_path, where="position = 2").mean_reward == 2
    with LogWriter(tmp_path, late_rewards=True) as writer:
        writer.write_reward("any", 1)
    with pytest.raises(InputError, match="names no action"):
        logged(tmp_path)


def test_a_folder_of_such_folders_is_one_log(tmp_path):
    for day in range(2):
        with LogWriter(tmp_path / f"day-{day}", late_rewards=True) as writer:
            writer.write_reward(writer.write(A, [0.0]), 1 + day)
            writer.write(B, [0.0])
    assert logged(tmp_path).mean_reward == logged(sorted(tmp_path.iterdir())).mean_reward == 0.75


def test_the_log_carries_the_item_table(tmp_path):
    items = {"action": ["a", "b"], "price": [1.0, 2.0]}
    for _ in range(2):
        with LogWriter(tmp_path, items=items) as writer:
            writer.write(A, [0.0], reward=1)
            writer.write(B, [1.0], reward=0)
    assert one(tmp_path, "linucb").parameters["model"] == "shared"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"reward": None}, "give the reward"),
        ({"reward": float("nan")}, "finite number"),
        ({"context": {"age": "old"}}, "one type"),
        ({"context": {"age": object()}}, "cannot hold"),
        ({"context": {"age": 1, "Reward": 1}}, "Rename it"),
        ({"context": {"years": 1}}, "only some"),
        ({"user": 4}, "only some"),
        ({"request_id": "caf\udce9"}, "Unicode"),
        ({"decision": Decision("a", 0.5, {"a": 0.5})}, "sum to 1"),
        ({"decision": "a"}, "a Decision or a Slate"),
    ],
)
def test_a_bad_row_is_refused_at_once_and_spoils_no_other(tmp_path, arguments, words):
    good = {"decision": A, "context": {"age": 30}, "reward": 1}
    with LogWriter(tmp_path) as writer:
        writer.write(**good)
        with pytest.raises(InputError, match=words):
            writer.write(**good | arguments)
        writer.write(**good)
    assert logged(tmp_path).rows == 2


@pytest.mark.parametrize(
    ("options", "context", "words"),
    [
        ({"late_rewards": True}, {"age": 1}, "late_rewards=False"),
        ({}, {"years": 1}, "other features"),
        ({}, {"age": "old"}, "one type"),
    ],
)
def test_rows_that_would_spoil_a_folder_are_refused(tmp_path, options, context, words):
    with LogWriter(tmp_path) as writer:
        writer.write(A, {"age": 30}, reward=1)
    with pytest.raises(InputError, match=words), LogWriter(tmp_path, **options) as writer:
        writer.write(A, context, reward=1)
    assert logged(tmp_path).rows == 1


def test_threads_share_a_writer(tmp_path):
    with LogWriter(tmp_path, flush_rows=97) as writer, ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda at: writer.write(A, [at], reward=1), range(1000)))
    assert sorted(rows_in(tmp_path)["event_id"]) == sorted(ids)
    with pytest.raises(InputError, match="closed"):
        writer.write(A, [0], reward=1)


def test_an_idle_writer_flushes_by_itself(tmp_path):
    with LogWriter(tmp_path, flush_seconds=0.05) as writer:
        writer.write(A, [0.0], reward=1)
        deadline = time.monotonic() + 60
        while not any(tmp_path.glob("*.parquet")) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert rows_in(tmp_path).height == 1


def test_rows_are_kept_when_the_disk_fails(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    with LogWriter(tmp_path) as writer:
        writer.write(A, [0.0], reward=1)
        with monkeypatch.context() as patched:
            patched.setattr(os, "fsync", fail)
            with pytest.raises(InputError, match="No space"):
                writer.flush()
        assert not list(tmp_path.iterdir())
    assert logged(tmp_path).rows == 1


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_workers_write_each_row_once(tmp_path):
    program = START + (
        "from multiprocessing import get_context\n"
        "writer = nbreplay.LogWriter(sys.argv[1], flush_rows=40)\n"
        "writer.write(A, [0.0], reward=1)\n"
        "def work():\n"
        "    for _ in range(100):\n"
        "        writer.write(A, [0.0], reward=1)\n"
        "for _ in range(4):\n"
        "    get_context('fork').Process(target=work).start()\n"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert rows_in(tmp_path)["event_id"].n_unique() == logged(tmp_path).rows == 401


@pytest.mark.slow
def test_a_kill_in_the_middle_of_a_flush_loses_that_flush_alone(tmp_path):
    program = START + (
        "writer = nbreplay.LogWriter(sys.argv[1], flush_rows=50)\n"
        "for at in range(1000):\n"
        "    if at == 120:\n"
        "        os.fsync = lambda file: (os.ftruncate(file, 99), os.kill(os.getpid(), 9))\n"
        "    writer.write(A, [at], reward=1)\n"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 3
    assert logged(tmp_path).rows == 100
