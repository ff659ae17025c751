import csv
import json
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_rel

import nbreplay
from nbreplay.experiments.online import OnlinePlay
from nbreplay.experiments.tuning import settings_to_try
from nbreplay.policies.specs import parse_specs
from tests.helpers import EVERY_LEARNER, cli, random_ratings, refusal, shared

SMALL = {"rounds": 300, "actions": 3, "dim": 3}
FLAGS = "--rounds", 300, "--actions", 3, "--dim", 3, "--seeds", 2
LACKING = {
    **dict.fromkeys(("logistic-ucb", "logistic-ts", "bernoulli-ts"), "rewards from 0 to 1"),
    **dict.fromkeys(("goblin", "colin"), "a graph of the users"),
    "ucb-n": "side_rewards=false",
    "gnn-ucb": "nodes",
}
OWN = """
import numpy as np
import nbreplay

class Means:
    def __init__(self, epsilon=0.0):
        self.epsilon = epsilon

    def start(self, setup):
        self.state = {"sums": np.ones(len(setup.actions)), "counts": np.ones(len(setup.actions))}

    def choose(self, rounds):
        means = self.state["sums"] / self.state["counts"]
        return nbreplay.Greedy(means[rounds.candidates], epsilon=self.epsilon)

    def learn(self, feedback):
        np.add.at(self.state["sums"], feedback.action, feedback.reward)
        np.add.at(self.state["counts"], feedback.action, 1)
"""


class First:
    """It plays the first candidate, and notes what it is shown and taught."""

    taught, known = [], []

    def start(self, setup):
        self.state, self.actions = {"rewards": np.zeros(1)}, setup.actions

    def choose(self, rounds):
        First.known.append((rounds.row[0], self.state["rewards"][0]))
        return nbreplay.Greedy(-np.indices(rounds.candidates.shape)[1])

    def learn(self, feedback):
        self.state["rewards"] += len(feedback)
        for user, offer, played, reward in zip(
            feedback.rounds.user,
            feedback.rounds.candidates,
            feedback.played,
            feedback.reward,
            strict=True,
        ):
            First.taught.append((user, offer.tolist(), played, reward))


@pytest.fixture
def first():
    First.taught, First.known = [], []
    return First


def without_times(found):
    return [replace(each, seconds=0) for each in found.results]


def test_figures_follow_from_the_simulated_logs(simulated):
    found = nbreplay.bench("linear", ["constant,action=0", "constant,action=1"], seed=3, **SMALL)
    logs = [simulated("linear", rows=300, actions=3, dim=3, seed=seed) for seed in range(3, 8)]
    means = np.array([pl.read_parquet(log)["expected_rewards"].to_list() for log in logs])
    own, best, uniform = found.results[1], means.max(axis=2), means.mean(axis=(1, 2))
    earned, regret = means.mean(axis=1), np.cumsum(best - means[..., 1], axis=1)
    np.testing.assert_allclose(own.reward.by_seed, earned[:, 1])
    np.testing.assert_allclose(own.regret.by_seed, regret[:, -1])
    shares = (earned[:, 1] - uniform) / (best.mean(axis=1) - uniform)
    np.testing.assert_allclose(own.gain_share.by_seed, shares)
    np.testing.assert_allclose([each.regret for each in own.curve], regret.mean(axis=0)[2::3])
    assert (own.curve[-1].round, own.curve[-1].high) == (300, own.regret.high)
    paired = ttest_rel(earned[:, 1], earned[:, 0]).confidence_interval()
    assert (own.difference.low, own.difference.high) == pytest.approx(tuple(paired))
    assert (found.seeds, found.results[0].difference) == ([3, 4, 5, 6, 7], None)


def test_a_learner_is_taught_its_own_choice_in_every_round_and_meets_no_example_twice(first):
    table = pl.DataFrame({"x": range(90), "label": list("abb") * 30})
    found = nbreplay.bench("classification", first, source=table, seeds=1)
    assert Counter(each[2:] for each in first.taught) == {(0, 1): 30, (0, 0): 60}
    assert (found.results[0].regret.value, found.results[0].regret.low, found.notes) == (
        60,
        None,
        [],
    )
    longer = nbreplay.bench("classification", "uniform", source=table, seeds=1, rounds=91)
    assert "more than once" in longer.notes[0]


def test_rewards_can_arrive_late(first):
    nbreplay.bench("linear", first, seeds=1, delay=40, **SMALL)
    assert all(known <= max(row + 32 - 40, 0) for row, known in first.known)
    assert len(first.taught) == 260


def test_no_policy_is_offered_what_it_has_played_for_that_user(first, sizes):
    sizes(batch=64)
    found = nbreplay.bench("ratings", first, source=random_ratings(), seeds=1)
    played = set()
    for user, offer, place, _ in first.taught:
        assert len(set(offer)) == 10
        assert not played & {(user, item) for item in offer}
        played.add((user, offer[place]))
    assert len(played) == found.rounds[0] == 50 * 25
    assert found.results[0].reward.value == pytest.approx(np.mean([e[3] for e in first.taught]))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["linear", "clusters"])
def test_choices_are_those_that_are_made_with_all_probabilities(kind, monkeypatch):
    policies = ["linucb", "lints", "softmax", "logistic-ucb", "uniform", "neuralts,steps=1"]
    world = SMALL | {"seeds": 1, "rewards": "clicks"}
    usual, own = nbreplay.bench(kind, policies, **world), OnlinePlay.plan

    def plan(rule, batch, seed):
        return own(rule, batch, seed)._replace(needs_probabilities=True)

    monkeypatch.setattr(OnlinePlay, "plan", plan)
    assert without_times(nbreplay.bench(kind, policies, **world)) == without_times(usual)


@pytest.mark.slow
def test_workers_and_a_policy_of_ones_own_give_the_same_digits(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    policies = ["linucb", f"{tmp_path}/own.py:Means", "linucb"]
    alone, shared_out = (nbreplay.bench("linear", policies, jobs=n, **SMALL) for n in (1, 2))
    assert without_times(alone) == without_times(shared_out)
    assert alone.results[2].verdict == "same"


@pytest.mark.slow
@pytest.mark.parametrize("policy", EVERY_LEARNER)
def test_every_learner_plays_on_ratings_or_says_what_it_lacks(policy):
    world = {"source": random_ratings(), "rounds": 120, "seeds": 1, "item_groups": 2}
    name = policy.partition(",")[0]
    if cause := LACKING.get(name):
        with pytest.raises(nbreplay.InputError, match=cause):
            nbreplay.bench("ratings", policy, **world)
        return
    found = json.loads(
        json.dumps(nbreplay.bench("ratings", policy, **world).to_dict(), allow_nan=False)
    )
    assert 1 < found["results"][0]["reward"]["value"] < 5
    assert "fairness_regret" not in found["results"][0]["diagnostics"]


def test_tuning_has_one_budget_and_seeds_of_its_own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    policies = ["epsilon-greedy,ridge=2", f"{tmp_path}/own.py:Means", "uniform"]
    grid = {"epsilon": [0.02, 0.5, 0.9, 1], "ridge": [1, 5]}
    with pytest.raises(nbreplay.InputError, match="no policy leaves that open"):
        nbreplay.bench("linear", policies, tune=3, grid=grid)
    del grid["ridge"]
    found = nbreplay.bench("linear", policies, tune=3, grid=grid, seeds=2, **SMALL)
    assert ([len(each.tried) for each in found.results], found.tuning_seeds) == ([3, 3, 0], [2, 3])
    for each in found.results[:2]:
        assert each.setting == max(each.tried, key=each.tried.get)
        again = nbreplay.bench("linear", each.setting, seeds=4, **SMALL).results[0].reward.by_seed
        assert (again[:2], np.mean(again[2:])) == (each.reward.by_seed, each.tried[each.setting])


def test_the_usual_grid_suits_every_built_in_policy():
    specs = parse_specs([each["name"] for each in nbreplay.list_policies() if each["learns"]])
    counts = {s[0].label: len(s) for s in settings_to_try(specs, None, 6, 0)}
    assert (counts["linucb"], counts["neuralts"], counts["bernoulli-ts"]) == (6, 6, 1)


@pytest.mark.slow
def test_every_format_and_figure_is_written(tmp_path):
    command = "bench", "linear", "-p", "uniform", "-p", "linucb", "--against", "linucb", *FLAGS
    found = json.loads(cli(*command, "--format", "json", "--plot", tmp_path / "a.pdf").stdout)
    rows = list(csv.DictReader(cli(*command, "--format", "csv").stdout.splitlines()))
    assert float(rows[0]["difference"]) == found["results"][0]["difference"]["value"] < 0
    assert "against linucb" in cli(*command).stdout
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    policies = {"<b>&": "uniform", "two": "linucb"}
    nbreplay.bench("linear", policies, plot=tmp_path / "a.svg", **SMALL)
    texts = set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert {"<b>&", "two", "cumulative regret"} <= texts


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["facets", "-p", "uniform"], "world"),
        (["linear"], "at least one --policy"),
        (["ratings", "-p", "uniform"], "need a source"),
        (["linear", "-p", "club"], "has no users"),
        (["linear", "-p", "logged"], "cannot play online"),
        (["linear", "-p", "constant,action=77"], "cannot play online"),
        (["linear", "-p", "uniform", "--seeds", 0], "--seeds must"),
        (["linear", "-p", "uniform", "--rounds", 0], "--rounds must"),
        (["linear", "-p", "linucb", "--grid", "alpha=1"], "--tune"),
        (["linear", "-p", "uniform", "--like", 4], "`bench ratings`"),
        (["linear", "-p", "uniform", "--plot", "a.gif"], ".pdf"),
    ],
)
def test_what_cannot_be_played_is_refused(arguments, cause):
    assert cause in refusal("bench", *arguments)


@pytest.mark.slow
def test_collaboration_pays_on_real_ratings():
    policies = ["hierarchical-ucb", "linucb,intercept=true", "linucb,model=per-user,ridge=30"]
    found = nbreplay.bench("ratings", policies, source=shared("data/jester"), seeds=2)
    assert max(each.difference.value for each in found.results[1:]) < -0.1
