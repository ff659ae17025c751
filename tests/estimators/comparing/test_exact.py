"""Policies on a table with every outcome."""

from functools import partial

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.testing import assert_no_regression
from tests import helpers
from tests.helpers import TABLE, random_log, random_table, resumed_to_the_end, text_of

LARGE, SMALL = "constant,action=large", "constant,action=small"
evaluate, one = partial(nbreplay.evaluate, **TABLE), partial(helpers.one, **TABLE)


def test_a_value_is_the_mean_and_its_interval_that_of_a_mean():
    table = random_table(5000)
    large, small = table["rewards"].to_numpy().T
    found = evaluate(table, [LARGE, SMALL, "uniform", "logged"])
    both = (large + small) / 2
    for result, own in zip(found.results, (large, small, both, both), strict=True):
        assert result.headline.value == pytest.approx(own.mean(), abs=1e-12)
        reach = (result.headline.high - result.headline.low) / 2
        assert reach == pytest.approx(1.96 * own.std() / 5000**0.5, rel=0.05)
        assert not result.warnings
    versus = found.comparisons[0]
    assert (versus.difference, versus.verdict) == (pytest.approx((small - large).mean()), "worse")
    reach = 2.39 * (small - large).std() / 5000**0.5
    assert versus.high - versus.difference == pytest.approx(reach, rel=0.05)
    assert "than a uniform choice" in text_of(found)


def test_a_policy_is_the_same_as_itself():
    assert evaluate(random_table(), [LARGE, LARGE]).comparisons[0].verdict == "same"


def test_an_action_that_is_sometimes_not_on_offer_widens_the_interval():
    rows = [{"candidates": ["a", "b"], "rewards": [0.0, 1.0]}] * 980
    table = pl.DataFrame(rows + [{"candidates": ["a"], "rewards": [0.0]}] * 20)
    found = one(table, "constant,action=b", features=[])
    assert (found.headline.value, found.unsupported) == (1, pytest.approx(0.02))
    assert found.headline.low < 0.98
    assert [text[:15] for text in found.warnings] == ["Partial support"]


class Recording:
    """It takes the actions in turn."""

    taught = []

    def start(self, setup):
        self.state = {}

    def choose(self, rounds):
        return nbreplay.Greedy(rounds.candidates == rounds.row[:, None] % 2)

    def learn(self, feedback):
        self.taught += zip(feedback.rounds.row, feedback.action, feedback.reward, strict=True)


@pytest.mark.parametrize("holdout", [None, 0.3])
def test_a_learner_plays_each_row_once_and_sees_only_its_own_choice(holdout):
    table = random_table(300).with_columns(rewards=np.arange(600.0).reshape(300, 2))
    Recording.taught.clear()
    found = evaluate(table, Recording, holdout=holdout)
    row, action, reward = np.transpose(Recording.taught)
    assert len(row) == (300 - found.log.rows if holdout else 300)
    assert (action == row % 2).all()
    assert (reward % 2 == action).all()
    assert len(set(reward // 2)) == len(row)


@pytest.mark.parametrize("policy", ["linucb", "lints"])
def test_a_learner_is_valued_over_all_rounds(policy):
    found = one(random_table(4000), policy, action_cost={"large": 0.2}, delay=3)
    # The best router earns 0.72, and each action 0.6.
    assert 0.68 < found.headline.value < 0.74
    assert (found.accepted, found.completed) == (4000, None)


def test_a_table_and_a_bandit_log_can_warm_start_each_other(tmp_path):
    table, log = tmp_path / "table.parquet", tmp_path / "log.parquet"
    nbreplay.import_table(random_table(seed=1), table, **TABLE)
    nbreplay.draw(random_table(seed=2), log, **TABLE)
    for judged, warm in ((table, log), (log, table)):
        options = {"warm_start": warm, "frozen": True, "action_cost": {"large": 0.2}}
        assert helpers.one(judged, "linucb", **options).headline.value > 0.67


@pytest.mark.slow
def test_resuming_and_workers_change_no_digit(tmp_path):
    nbreplay.import_table(random_table(70_000), file := tmp_path / "table.parquet", **TABLE)
    given, options = (file, ["lints", LARGE]), {"metrics": ["tokens", "rewards/tokens"]}
    whole = nbreplay.evaluate(*given, **options)
    resumed, stops = resumed_to_the_end(*given, **options, checkpoint=tmp_path / "kept")
    assert stops > 1
    assert resumed.to_dict() == whole.to_dict()
    assert nbreplay.evaluate(*given, **options, jobs=2).to_dict() == whole.to_dict()


def test_reports_have_the_exact_regret(tmp_path):
    table = random_table()
    evaluate(table, SMALL, out=tmp_path / "run", metrics="tokens")
    large, small = table["rewards"].to_numpy().T
    groups = nbreplay.report(tmp_path / "run", by="hard").groups.sort("regret")
    lost = (large - small)[table["hard"].to_numpy()].mean()
    assert groups["regret"].to_list() == pytest.approx([0, lost])


def test_the_gate_passes_the_same_policy_and_fails_a_worse_one(tmp_path):
    check = partial(assert_no_regression, random_table(), baseline=tmp_path / "kept", **TABLE)
    check(LARGE, update=True)
    check(LARGE, exact=True)
    with pytest.raises(AssertionError, match=r"(?i)fail"):
        check(SMALL)


def test_learn_beats_the_best_single_action(tmp_path):
    costs = {"action_cost": {"large": 0.1}}
    learned = nbreplay.learn(random_table(), tmp_path / "policy", **TABLE, **costs)
    assert (learned.improves, learned.evaluation.reference) == (True, LARGE)
    assert learned.difference == pytest.approx(0.06, abs=0.01)
    router = nbreplay.load_policy(learned.file)
    assert [router.act({"hard": each}).action for each in (False, True)] == ["small", "large"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"estimators": "dr"}, "nbreplay draw"),
        ({"learn_from": "completed"}, "takes no `learn_from`"),
        ({"horizon": 5000}, "takes no `horizon`"),
        ({"reward_model": "trees"}, "takes no `reward_model`"),
        ({"logging": "estimate"}, "has no logger"),
        ({"features": ["rewards"]}, "not known when a policy chooses"),
        ({"map": {"all_rewards": "rewards", "action": "hard"}}, "no action was logged"),
        ({"map": {"all_rewards": "rewards", "candidates": ""}}, 'map={"candidates"'),
        ({"map": {"all_rewards": "rewards", "judge": "hard"}}, "cannot take the role judge"),
    ],
)
def test_what_does_not_fit_a_table_is_refused(options, words):
    with pytest.raises(nbreplay.InputError, match=words):
        evaluate(random_table(100), "linucb", **options)


def test_commands_that_need_a_logger_refuse_a_table(tmp_path):
    nbreplay.import_table(random_table(100), file := tmp_path / "table.parquet", **TABLE)
    with pytest.raises(nbreplay.InputError, match="needs logged actions"):
        nbreplay.plan(file, LARGE)
    with pytest.raises(nbreplay.InputError, match="every outcome"):
        nbreplay.monitor(file, LARGE, state=tmp_path / "state")
    with pytest.raises(nbreplay.InputError, match="needs a table with every outcome"):
        nbreplay.evaluate(random_log(), "uniform", estimators="exact")


def test_an_action_that_a_row_lists_twice_is_refused():
    with pytest.raises(nbreplay.InputError, match="lists an action twice"):
        evaluate(random_table(100).with_columns(candidates=["a", "a"]), "uniform")


def test_a_sample_of_a_table_is_a_table(tmp_path):
    written = nbreplay.sample(random_table(), tmp_path / "part.parquet", rows=500, **TABLE)
    assert helpers.one(written.path, LARGE).estimator == "exact"
    assert "drawn action" not in [each.name for each in nbreplay.inspect(written.path).columns]
