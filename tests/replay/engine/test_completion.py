"""Completed replay: what a learner is taught, what is scored, and the options that it takes."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks import online
from nbreplay.estimators.models.examples import WORLD_FOLDS, row_folds
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import LearningOptions, Options
from tests.environment import ROOT
from tests.helpers import (
    EVERY_LEARNER,
    Bench,
    one,
    random_log,
    resumed_to_the_end,
    rich_log,
    warned,
)

UCB1 = f"{ROOT}/examples/ucb1.py:UCB1"
COMPLETED = {"learn_from": "completed", "reward_model": "ridge"}


@pytest.fixture(autouse=True)
def only_linear_rivals(monkeypatch):
    """The others take most of a short log's time. Those that are named are still fitted."""
    monkeypatch.setattr("nbreplay.estimators.models.worlds._FEWEST_ROWS", 10**9)


def clicks(log):
    return log.with_columns(reward=1.0 * (pl.col("reward") > 0.5))


def folds_of(log):
    return row_folds(Bench(log, "uniform").rows)


class Watcher:
    """Keeps the scored choices, and the predictions that they are scored with."""

    reads = ()
    needs_all_candidates = True

    def __init__(self):
        self.seen = []

    def on_warm_start(self, batch): ...

    def on_batch(self, annotated, plan): ...

    def on_decisions(self, annotated, repeat, outputs):
        out = outputs[0].decisions
        self.seen.append(np.column_stack([out.chosen, out.distribution, annotated.predicted]))


def scored(log, policy, **options):
    watcher = Watcher()
    evaluation = Evaluation(log, policy, Options.of(**COMPLETED | options))
    evaluation.run(lambda total: lambda done: None, [watcher])
    return np.stack(watcher.seen, axis=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "options"),
    [
        ("linucb", {"reward_model": "auto", "repeats": 2}),
        ("lints", {"delay": 15}),
        ("neuralts,steps=2", {"reward_model": "logistic"}),
        ("neuralucb,steps=2", {"reward_model": "trees"}),
        (UCB1, {}),
    ],
)
@pytest.mark.parametrize("kind", [clicks, pl.DataFrame])
def test_no_scored_reward_changes_the_choices_or_predictions_that_it_scores(
    policy, options, kind, monkeypatch
):
    if options.get("reward_model") == "auto":
        monkeypatch.setattr("nbreplay.estimators.models.worlds._FEWEST_ROWS", 300)
    log = kind(random_log(700, users=5))
    own = folds_of(log) == 1
    changed = log.with_columns(reward=np.where(own, 1 - 2 * log["reward"], log["reward"]))
    before, after = (scored(each, policy, **options) for each in (log, changed))
    np.testing.assert_array_equal(before[own], after[own])
    assert (before[~own, :, 0] != after[~own, :, 0]).any()


class Recorder:
    """Always plays the first candidate, and keeps each copy's lessons."""

    copies = []

    def start(self, setup):
        self.copies.append(lessons := {})
        self.lessons = lessons

    def choose(self, rounds):
        return nbreplay.Greedy(1.0 * (rounds.candidates == 0))

    def learn(self, feedback):
        assert (feedback.action == 0).all()
        self.lessons.update(zip(feedback.rounds.row.tolist(), feedback.reward, strict=True))


@pytest.mark.parametrize("delay", [0, 30])
def test_a_copy_learns_the_logged_reward_outside_its_fold_and_draws_elsewhere(
    delay, monkeypatch, small_shards
):
    monkeypatch.setattr(Recorder, "copies", [])
    log = random_log(900)
    one(log, Recorder, delay=delay, **COMPLETED)
    taught = 900 - max(delay, 1) + 1
    logged, truth = log["reward"].to_numpy()[:taught], log["context"].to_numpy()[:taught, 0]
    for fold, lessons in enumerate([each for each in Recorder.copies if each][:WORLD_FOLDS]):
        rewards = np.array([lessons[row] for row in range(taught - 1)] + [np.nan])
        real = ((log["action"] == 0).to_numpy() & (folds_of(log) != fold))[:taught]
        np.testing.assert_array_equal((rewards == logged)[:-1], real[:-1])
        noise = (rewards - truth)[~real][:-1]
        assert (abs(noise.mean()), noise.std()) == pytest.approx((0, 1), abs=0.25)


def test_where_rewards_are_clicks_so_are_the_draws_less_the_cost(monkeypatch):
    monkeypatch.setattr(Recorder, "copies", [])
    one(clicks(random_log(600)), Recorder, action_cost={0: 0.25}, **COMPLETED)
    assert {reward for each in Recorder.copies for reward in each.values()} == {-0.25, 0.75}


@pytest.mark.slow
@pytest.mark.parametrize("logger", ["softmax", "thompson"])
def test_it_comes_nearer_to_the_online_value_than_exact_replay(logger):
    """The benchmark measures the mean error and the coverage, which one log cannot show."""
    world = online.make_world("linear", ROOT, seed=7, rows=40_000, mean_reward=0.3)
    log = online.write_log(world, logger, seed=7)
    (truth,) = online.online_values(world, ["linucb"], seed=7)
    found = one(log, "linucb", learn_from="completed", **world.options)
    exact = one(log, "linucb", **world.options).headline.value
    assert found.completed.low < truth < found.completed.high or warned(found, "The world values")
    assert abs(found.completed.value - truth) < min(abs(exact - truth), 0.1 * truth)


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*EVERY_LEARNER, UCB1])
def test_every_learner_is_resumed_with_its_copies_and_late_rewards(spec, tmp_path, small_shards):
    log, tables = rich_log(130, spec=spec)
    options = tables | COMPLETED | {"delay": 9}
    whole = nbreplay.evaluate(log, spec, **options)
    resumed, stops = resumed_to_the_end(log, spec, checkpoint=tmp_path / "kept", **options)
    assert resumed.to_dict() == whole.to_dict()
    assert stops >= 2
    assert whole.results[0].completed.rounds == 130


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["lints", "neuralts,steps=2", UCB1])
def test_no_digit_depends_on_the_batches(spec, sizes):
    log, options = random_log(500, users=30), COMPLETED | {"delay": 7, "horizon": 700}
    whole = one(log, spec, **options)
    sizes(batch=64)
    again = one(log, spec, **options)
    assert (again.estimates, again.completed) == (whole.estimates, whole.completed)


@pytest.mark.slow
def test_workers_give_the_digits_of_one_process(small_shards):
    log, policies = random_log(500, users=30), ["linucb", "lints", "uniform"]
    options = COMPLETED | {"repeats": 2, "against": "lints", "horizon": 800}
    alone = nbreplay.evaluate(log, policies, **options)
    assert nbreplay.evaluate(log, policies, jobs=2, **options).to_dict() == alone.to_dict()


def test_a_run_is_resumed_past_the_logs_end(tmp_path, small_shards):
    log, options = random_log(200), COMPLETED | {"horizon": 500}
    resumed, stops = resumed_to_the_end(log, "lints", checkpoint=tmp_path / "kept", **options)
    assert resumed.to_dict() == nbreplay.evaluate(log, "lints", **options).to_dict()
    assert stops > 6


def test_the_slots_of_an_impression_share_a_fold_and_are_all_played():
    rng, rows = np.random.default_rng(0), 3000
    action = np.concatenate([rng.permutation(4)[:2] for _ in range(rows // 2)])
    slot, chance = np.arange(rows) % 2, np.array([0.9, 0.6, 0.1, 0.1])
    log = pl.DataFrame({"impression": np.arange(rows) // 2, "position": slot, "action": action})
    log = log.with_columns(reward=rng.random(rows) < chance[action], propensity=0.25)
    assert (np.diff(folds_of(log))[::2] == 0).all()
    found = one(log, "linucb", features=[], **COMPLETED).completed
    assert found.rounds == rows
    assert found.low < 0.75 < found.high < 0.85


def test_every_copy_has_the_warm_start():
    log, earlier = random_log(300, actions=8, dim=8), random_log(4000, actions=8, dim=8, seed=1)
    cold, warm = (one(log, "linucb", warm_start=each, **COMPLETED) for each in (None, earlier))
    assert warm.completed.model_only > cold.completed.model_only + 0.15


def test_repeats_refit_the_worlds():
    evaluation = Evaluation(random_log(600), "linucb", Options.of(repeats=2, **COMPLETED))
    first, second = evaluation.engine.study.worlds.by_repeat
    assert all(one.loss != other.loss for one, other in zip(first, second, strict=True))


def test_a_fixed_policy_is_only_scored():
    found = nbreplay.evaluate(random_log(), ["uniform", "linucb"], **COMPLETED).results
    assert found[0].completed is None
    assert found[0].estimates["ips"] == one(random_log(), "uniform").estimates["ips"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"estimators": "dr-replay"}, "teaches by its own rule"),
        ({"save_policy": "m.policy"}, "was taught simulated rewards"),
        ({"horizon": 0}, "`horizon` must be from 1"),
        ({"horizon": 50, "learn_from": "all"}, 'Drop `learn_from="all"`'),
        ({"horizon": 50, "holdout": 0.5}, "needs a policy that learns from this log"),
        ({"reward_model": "low-rank"}, "needs users"),
        ({"where": "reward > 100 or action = 0 and reward > 2.7"}, "too few rows"),
    ],
)
def test_what_it_cannot_do_is_refused(options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(nbreplay.InputError, match=words):
        nbreplay.evaluate(random_log(), "linucb", **COMPLETED | options)


@pytest.mark.parametrize("policy", ["linucb,model=per-user", "club", "locb", "hierarchical-ucb"])
def test_a_learner_has_room_for_the_rounds_past_the_end(policy):
    """There each user may meet every action, which takes more models than the log has rows."""
    log = random_log(50, actions=10, users=20)
    bench = Bench(log, policy, learning=LearningOptions(horizon=5000))
    room = bench.policy._arrays(whole=True)
    grams = room.get("ridges.gram", room.get("users.gram"))
    assert len(grams) > len(bench.log.users) * len(bench.log.actions) > 50


@pytest.mark.parametrize(("users", "is_thin"), [(3, False), (100, True)])
def test_a_model_per_user_is_warned_of_a_world_that_hardly_knows_them(users, is_thin):
    log, policies = random_log(900, users=users), ["linucb,model=per-user", "linucb"]
    found = nbreplay.evaluate(log, policies, learn_from="completed", reward_model="ridge").results
    assert [bool(warned(each, "rows a user")) for each in found] == [is_thin, False]
