import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import Bench, one, random_log, values

POLICIES = ["linucb", "lints", "neuralts,steps=2", "uniform"]


class Recorder:
    def start(self, setup):
        self.state, self.lessons = {}, []

    def choose(self, rounds):
        return nbreplay.Greedy(0.0)

    def learn(self, feedback):
        self.lessons.append(feedback.rounds.row.tolist())


def test_a_result_depends_neither_on_its_company_nor_on_the_batch_size(sizes):
    log = random_log(700, users=30)
    together = nbreplay.evaluate(log, POLICIES).results
    sizes(batch=53)
    for policy, expected in zip(POLICIES, together, strict=True):
        assert one(log, policy).estimates == expected.estimates


@pytest.mark.parametrize("policy", POLICIES)
def test_replay_alone_accepts_the_same_rows(policy):
    rng = np.random.default_rng(0)
    log = random_log(3000).with_columns(propensity=np.where(rng.random(3000) < 0.02, 0.05, 0.5))
    alone, full = one(log, policy, estimators="replay"), one(log, policy)
    assert alone.effective_sample_size is None
    assert (alone.accepted, alone.estimates["replay"]) == (full.accepted, full.estimates["replay"])


def test_repeats_are_runs_under_successive_seeds():
    log = random_log()
    single = [one(log, "lints", seed=seed).headline for seed in (5, 6, 7)]
    result = nbreplay.evaluate(log, "lints", seed=5, repeats=3)
    mean = result.results[0].headline
    assert mean.value == pytest.approx(np.mean([each.value for each in single]))
    assert mean.high - mean.low > np.mean([each.high - each.low for each in single])
    assert not any("luck" in note for note in result.notes)
    assert "luck" in nbreplay.evaluate(log, "lints").notes[0]


def test_only_accepted_rows_teach_unless_all_are_asked_for():
    bench = Bench(random_log(), Recorder)
    accepted = np.flatnonzero(bench.play().accepted)
    assert bench.policy.owner.lessons == [[row] for row in accepted]
    bench = Bench(random_log(), Recorder)
    bench.play(learn_from_all=True)
    assert bench.policy.owner.lessons == [[row] for row in range(400)]


def test_an_impression_teaches_only_after_its_last_row():
    row = pl.int_range(90)
    bench = Bench(random_log(90).with_columns(impression=row // 3, position=row % 3), Recorder)
    bench.play(learn_from_all=True)
    assert bench.policy.owner.lessons == np.arange(90).reshape(30, 3).tolist()


@pytest.mark.parametrize("policy", POLICIES[:3])
def test_learning_from_all_scores_a_row_before_its_reward(policy):
    log = random_log(300)
    changed = log.with_columns(pl.col("reward") + 50 * (pl.int_range(300) >= 150))
    before, after = (
        Bench(each, policy).play(learn_from_all=True).probability for each in (log, changed)
    )
    np.testing.assert_array_equal(before[:151], after[:151])
    assert (before != after).any()


def test_training_options_change_the_question_and_not_the_estimator(save):
    log, warm = random_log(600, actions=12), save(random_log(5000, actions=12, seed=1))
    cold = one(log, "linucb")
    for options, words in (
        ({"learn_from": "all"}, "retrained"),
        ({"warm_start": warm}, "5,000 rows"),
    ):
        result = one(log, "linucb", **options)
        assert words in result.question
        assert result.estimator == cold.estimator
        assert values(result)["dm"] > values(cold)["dm"] + 0.1


@pytest.mark.parametrize("policy", ["linucb,model=per-user", "neuralucb,steps=2"])
def test_a_warm_start_may_have_other_actions_and_users(policy):
    def log(actions, users, seed):
        frame = random_log(600, actions=len(actions), users=len(users), seed=seed)
        named = pl.col("action").replace_strict(dict(enumerate(actions)))
        return frame.with_columns(named, pl.col("user") + users[0], reward=named == "m")

    warm = log("amz", range(3), 1).drop("propensity")
    result = one(log("mn", range(1, 3), 0), policy, warm_start=warm)
    assert result.unsupported == 0
    assert result.headline.value > 0.9


def test_a_warm_start_on_the_evaluated_rows_or_other_features_is_refused(save):
    path = save(random_log())
    for warm, cause in (
        (path, "already seen"),
        (save(random_log(), "copy.parquet"), "already seen"),
        (random_log(dim=5), "same features"),
    ):
        with pytest.raises(nbreplay.InputError, match=cause):
            one(path, "linucb", warm_start=warm)
