import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks import offline
from nbreplay.learning.learners import LEARNERS
from nbreplay.policies.saved import read_policies
from nbreplay.testing import assert_no_regression
from tests.helpers import cli, one, random_log, refusal, shared, text_of, warned

pytestmark = pytest.mark.slow
FEATURES = ["age", "country"]


def shop(rows=6000, seed=0):
    """The young want games, and the others books in France and tools elsewhere. The logger likes
    books. Games are sent back most."""
    rng, ids = np.random.default_rng(seed), np.array(["books", "games", "tools"])
    age, country = rng.integers(18, 70, rows), rng.choice(["FR", "DE"], rows)
    best = np.where(age < 40, "games", np.where(country == "FR", "books", "tools"))
    action = rng.choice(ids, rows, p=[0.6, 0.2, 0.2])
    columns = {"age": age, "country": country, "best": best, "action": action}
    columns["propensity"] = np.where(action == "books", 0.6, 0.2)
    columns["reward"] = rng.random(rows) < np.where(action == best, 0.7, 0.2)
    columns["returned"] = 1 * (rng.random(rows) < np.where(action == "games", 0.6, 0.3))
    return pl.DataFrame(columns)


def choices(file, contexts, **arguments):
    return np.array([e.action for e in nbreplay.load_policy(file).act_many(contexts, **arguments)])


@pytest.fixture
def learn(tmp_path):
    def run(log=None, **options):
        options = {"features": FEATURES} | options if log is None else options
        return nbreplay.learn(shop() if log is None else log, tmp_path / "policy", **options)

    return run


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_finds_the_best_actions_under_a_skewed_logger(learn, learner):
    found, new = learn(learners=learner), shop(1000, seed=1)
    assert (found.learner, found.improves) == (learner, True)
    assert np.mean(choices(found.file, new) == new["best"].to_numpy()) > 0.9
    truth = 0.2 + 0.5 * np.mean(choices(found.file, new) == new["best"].to_numpy())
    estimate = found.evaluation.results[0].headline
    assert abs(estimate.value - truth) < 0.75 * (estimate.high - estimate.low)


def test_the_command_needs_no_flags_and_reports_the_held_out_rows_alone(save, tmp_path):
    log, file = save(random_log(3000)), tmp_path / "policy"
    found = json.loads(cli("learn", log, "-o", file, "--format", "json").stdout)
    assert (found["tried"], found["improves"]) == (
        [each for each in LEARNERS if each != "sparse"],
        True,
    )
    assert found["advice"]["verdict"] == "ship"
    assert found["training_rows"] + found["held_out_rows"] == 3000
    assert found["held_out_rows"] == pytest.approx(900, abs=80)
    again = nbreplay.evaluate(log, load_policy=file, holdout=0.3, against="logged")
    assert again.comparisons[0].low == found["low"]
    assert "trained on" in refusal("evaluate", log, "--load-policy", file)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["log.parquet", "policy"]


def test_held_out_rows_change_nothing_in_the_policy(tmp_path):
    log = shop().with_row_index("timestamp")
    late = pl.col("timestamp") > 5000
    changed = log.with_columns(
        age=pl.when(late).then(900).otherwise("age"),
        country=pl.when(late).then(pl.lit("US")).otherwise("country"),
        reward=pl.col("reward") ^ late,
    )
    for name, each in (("a", log), ("b", changed)):
        nbreplay.learn(each, tmp_path / name, features=FEATURES, holdout_by="time")
    (first,), (second,) = (read_policies(tmp_path / name) for name in "ab")
    assert first.record == second.record
    np.testing.assert_equal(first.state, second.state)


def test_with_nothing_to_gain_it_writes_the_policy_and_says_so(learn):
    found = learn(offline.nothing_to_gain(0, 5000))
    assert not found.improves
    assert "is NOT shown to be better than the logging policy" in text_of(found)
    assert nbreplay.load_policy(found.file).act([0.0] * 5).propensity > 0


def test_a_trees_rules_are_printed_in_the_logs_words_and_are_what_it_plays(learn):
    found = learn(learners="tree")
    assert {rule.actions[0] for rule in found.rules} == {"books", "games", "tools"}
    assert sum(rule.share for rule in found.rules) == pytest.approx(1)
    (old_french,) = (rule for rule in found.rules if rule.actions == ["books"])
    assert " and ".join(old_french.conditions) in text_of(found)
    (cut,) = (float(each[6:]) for each in old_french.conditions if each.startswith("age > "))
    contexts = [{"age": cut + side, "country": "FR"} for side in (-0.01, 0.01)]
    assert choices(found.file, contexts).tolist() == ["games", "books"]


@pytest.mark.parametrize("learner", ["greedy-linear", "dr-linear", "ips-linear", "tree"])
def test_an_action_that_costs_more_than_it_gains_is_not_played(learn, learner):
    found = learn(learners=learner, action_cost={"games": 0.8, "*": 0})
    assert np.mean(choices(found.file, shop(500, seed=1)) == "games") < 0.02


def test_a_guardrail_shapes_the_policy(learn):
    log, new = shop(30_000), shop(1000, seed=1)
    free = np.mean(choices(learn(log, features=FEATURES, learners="greedy").file, new) == "games")
    found = learn(log, features=FEATURES, learners="greedy", guardrails=["-returned=0.1"])
    kept = np.mean(choices(found.file, new) == "games")
    assert 0.3 + 0.3 * kept < 1.1 * 0.36 < 0.3 + 0.3 * free
    assert found.low > 0
    assert "within the guardrails" in text_of(found)


@pytest.mark.parametrize("learner", ["greedy-network", "dr-linear"])
def test_it_learns_from_candidates_and_items_and_takes_new_items(learn, learner):
    rng = np.random.default_rng(0)
    size, taste = rng.normal(size=200), rng.normal(size=5000)
    offers = [rng.permutation(200)[: rng.integers(2, 6)].tolist() for _ in taste]
    action = np.array([offer[0] for offer in offers])
    reward = taste * size[action] + rng.normal(0, 0.3, 5000)
    log = pl.DataFrame({"taste": taste, "candidates": offers, "action": action, "reward": reward})
    options = {"features": ["taste"], "logging": "uniform", "learners": learner}
    found = learn(log, items={"action": range(200), "size": size}, **options)
    policy = nbreplay.load_policy(found.file, items={"action": [500, 501], "size": [-1.0, 1.0]})
    assert found.improves
    assert [policy.act({"taste": t}, candidates=[500, 501]).action for t in (-1, 1)] == [500, 501]


def test_it_learns_from_arm_features(learn):
    found = learn(random_log(3000, arm_dim=2), learners="greedy")
    arms = [[0, 0], [3, 0], [-3, 0]]
    assert nbreplay.load_policy(found.file).act([0.0] * 4, arm_features=arms).action == 1


@pytest.mark.parametrize("learner", ["greedy-linear", "dr-linear", "tree"])
def test_it_learns_a_ranking_from_slates(learn, learner):
    rng = np.random.default_rng(0)
    action, slot = np.concatenate([rng.permutation(4)[:2] for _ in range(4000)]), [0, 1] * 4000
    reward = rng.random(8000) < np.array([0.1, 0.8, 0.5, 0.2])[action] / np.add(slot, 1)
    columns = {"action": action, "reward": reward, "position": slot}
    columns |= {"impression": np.arange(8000) // 2, "context": rng.random((4000, 2)).repeat(2, 0)}
    found = learn(pl.DataFrame(columns).with_columns(propensity=0.25), learners=learner)
    assert found.improves
    assert nbreplay.load_policy(found.file).act([0.5, 0.5], slots=2).actions == [1, 2]


@pytest.mark.parametrize("learner", [None, "dr-network", "tree"])
def test_it_keeps_to_the_actions_that_the_logger_plays_in_each_context(learn, learner):
    """Action 2 is the best wherever it is played, and is never played where x is positive."""
    rng = np.random.default_rng(0)
    x = rng.choice([-2.0, -1, 1, 2], 6000)
    odds = np.where(x[:, None] > 0, [0.5, 0.5, 0], [0.25, 0.25, 0.5])
    action = (rng.random((6000, 1)) > odds.cumsum(axis=1)).sum(axis=1)
    reward = rng.random(6000) < np.array([0.1, 0.4, 0.8])[action]
    log = pl.DataFrame({"x": x, "action": action, "reward": reward, "logging_probs": odds})
    log = log.with_columns(propensity=odds[np.arange(6000), action])
    found = learn(log, features=["x"], learners=learner)
    assert choices(found.file, {"x": [-1.0, 1.0]}).tolist() == [2, 1]
    assert found.improves
    assert not warned(found.evaluation.log, "could not keep the policy")


def test_it_says_when_support_cannot_be_checked(learn):
    assert warned(learn(learners="tree").evaluation.log, "could not keep the policy")


def test_rows_that_fill_several_files_give_as_good_a_policy(learn, monkeypatch, small_shards):
    monkeypatch.setattr("nbreplay.learning.store._FILE_BYTES", 50_000)
    found, new = learn(learners=["dr-linear", "tree"]), shop(1000, seed=1)
    assert np.mean(choices(found.file, new) == new["best"].to_numpy()) > 0.9


def test_it_is_judged_with_the_floor_that_it_will_be_served_with(learn):
    values = [learn(learners="tree", floor=f).evaluation.results[0] for f in (0, 0.5, 1)]
    none, half, whole = (each.estimates["ips"].value for each in values)
    assert half == pytest.approx((none + whole) / 2)
    assert none > whole + 0.2


def test_the_gate_reports_and_evaluate_take_its_file(learn, tmp_path):
    found, other = learn(learners="greedy-linear", out=tmp_path / "run"), shop(4000, seed=1)
    assert "games" in cli("report", tmp_path / "run", "--by", "action").stdout
    row = nbreplay.query(tmp_path / "run", "SELECT min(row) FROM trace").item()
    assert "games" in cli("explain", tmp_path / "run", "--row", row).stdout
    assert one(other, (), load_policy=found.file).headline.low > 0.6
    assert_no_regression(other, "logged", tmp_path / "base", update=True)
    assert_no_regression(other, None, tmp_path / "base", load_policy=found.file)
    assert_no_regression(other, None, tmp_path / "base", load_policy=found.file, update=True)
    with pytest.raises(AssertionError, match="fail"):
        assert_no_regression(other, None, tmp_path / "base", load_policy=found.file, floor=0.9)


def test_what_it_writes_is_served_without_torch(learn):
    for learner in ("greedy-network", "tree"):
        program = (
            f"import sys, nbreplay; policy = nbreplay.load_policy({learn(learners=learner).file!r})"
            "; print(policy.act({'age': 20, 'country': 'DE'}).action, 'torch' in sys.modules)"
        )
        assert subprocess.check_output([sys.executable, "-c", program]) == b"games False\n"


@pytest.mark.parametrize(
    ("log", "flags", "words"),
    [
        (random_log(), ["--learner", "tre"], "tree"),
        (random_log(), ["--depth", 9], "from 1 to 5"),
        (random_log(), ["--depth", 2, "--learner", "dr"], "--learner tree"),
        (random_log(), ["--holdout", 1], "holdout"),
        (random_log(), ["--floor", 2], "floor"),
        (random_log(), ["--estimator", "rd"], "estimator"),
        (random_log(), ["--guardrail", "money=0.1"], "money"),
        (random_log().drop("context"), [], "features"),
        (random_log().drop("propensity"), [], "propensit"),
        (random_log(12), [], "too few"),
    ],
)
def test_a_refusal_leaves_an_earlier_policy_as_it_was(save, tmp_path, log, flags, words):
    one(random_log(), "linucb", save_policy=(file := tmp_path / "policy"))
    before = file.read_bytes()
    assert words in refusal("learn", save(log), "-o", file, *flags)
    assert file.read_bytes() == before
    assert len(list(tmp_path.iterdir())) == 2


def test_it_never_writes_over_its_log(save):
    before = (log := save(random_log())).read_bytes()
    assert "log.parquet" in refusal("learn", log, "-o", log)
    assert log.read_bytes() == before


def test_it_tells_the_shuttles_states_apart(tmp_path):
    log, source = tmp_path / "log.parquet", shared("data/classification/shuttle.csv.gz")
    test = offline.labelled_log(source, log, seed=0)
    assert nbreplay.learn(log, tmp_path / "policy").improves
    assert offline.accuracy(tmp_path / "policy", test) > 0.99
