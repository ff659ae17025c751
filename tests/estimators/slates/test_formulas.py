"""The slate estimators against other tools' values, and against sums over every possible slate."""

import json
from itertools import permutations, product
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.estimators.slates.cascade import CascadeExamples, CascadeRows, fit_cascade
from nbreplay.kernels.plackett_luce import rates_of, slot_probabilities
from tests.helpers import cli, one, shared, values

SOFT = "column,name=mine,holds=scores,temperature=1"
LOGGER, MINE = np.array([0.3, -0.6, 1.0, 0.0]), np.array([1.2, 0.4, -0.8, 0.1])
RELEVANCE, THETA = np.array([0.6, 0.2, 0.35, 0.5]), np.array([1.0, 0.6, 0.3, 0.2])
FIT = np.random.default_rng(0).uniform(0.2, 1, (4, 4))
REWARDS = {
    "position": lambda slate: THETA[: len(slate)] * RELEVANCE[slate],
    "slot": lambda slate: FIT[slate, np.arange(len(slate))],
    "cascade": lambda slate: RELEVANCE[slate] * np.cumprod([1, *(1 - RELEVANCE[slate[:-1]])]),
    "whole": lambda slate: RELEVANCE[slate] * (1 - RELEVANCE[slate[::-1]]) ** 2,
}
RIGHT_UNDER = {
    "pbm": ["position"],
    "iips": ["position", "slot"],
    "rips": ["position", "slot", "cascade"],
    "cascade-dr": ["position", "slot", "cascade"],
    "slate-ips": list(REWARDS),
}


def chance(scores, slate, repeats=False):
    """Of each prefix, drawn by the softmax of the scores."""
    odds = np.exp(scores)
    taken = 0 if repeats else np.cumsum(odds[slate]) - odds[slate]
    return np.cumprod(odds[slate] / (odds.sum() - taken))


def every_slate(slots, repeats=False):
    slates = product(range(4), repeat=slots) if repeats else permutations(range(4), slots)
    return [np.array(each) for each in slates]


def population(rewards, slots=3, logger=LOGGER, repeats=False):
    """A log with each slate once, weighted by its chance, so that a mean is an expectation."""
    rows = [
        {
            "impression": number,
            "position": slot,
            "action": int(slate[slot]),
            "reward": float(rewards(slate)[slot]),
            "size": 1000 * float(chance(logger, slate, repeats)[-1]),
            "own": float(chance(logger, slate[slot : slot + 1])[0]),
            "scores": logger.tolist(),
            "mine": MINE.tolist(),
            "guess": [0.9, 0.1, 0.4, 0.2],
        }
        for number, slate in enumerate(every_slate(slots, repeats))
        for slot in range(slots)
    ]
    return pl.DataFrame(rows)


def true_value(rewards, slots=3, repeats=False):
    slates = every_slate(slots, repeats)
    return sum(chance(MINE, each, repeats)[-1] * rewards(each).sum() for each in slates)


@pytest.mark.parametrize("world", REWARDS)
def test_an_estimator_is_unbiased_exactly_where_its_assumption_holds(world):
    names = [*RIGHT_UNDER, "sn-iips", "sn-rips", "sn-cascade-dr", "sn-slate-ips"]
    found = one(
        population(REWARDS[world]),
        SOFT,
        map={"logging_scores": "scores", "weight": "size"},
        estimators=names,
        reward_model="column:guess",
    )
    for name in names:
        error = abs(found.per_impression[name].value - true_value(REWARDS[world]))
        assert error < 1e-10 if world in RIGHT_UNDER[name.removeprefix("sn-")] else error > 1e-4


def test_position_bias_is_recovered_from_items_that_move():
    log = population(REWARDS["position"], slots=4)
    roles = {"logging_scores": "scores", "weight": "size"}
    found = nbreplay.evaluate(log, SOFT, map=roles, estimators="pbm").log.position_bias
    assert [each.value for each in found] == pytest.approx(THETA, rel=1e-10)
    assert nbreplay.inspect(log, map=roles).position_bias == found


@pytest.mark.parametrize("slots", [1, 2, 3, 4])
def test_plackett_luce_marginals_are_sums_over_slates(slots):
    scores = np.array([4.0, -9.0, 0.5, 0.0])
    expected = np.zeros((4, slots))
    for slate in every_slate(slots):
        expected[slate, np.arange(slots)] += chance(scores, slate)[-1]
    count = np.full(4, 4)
    rates = rates_of(np.tile(scores, (4, 1)), count, 1.0, slots)
    in_slot, of_item = slot_probabilities(rates, count, np.arange(4) % slots, np.arange(4), slots)
    np.testing.assert_allclose(of_item, expected, rtol=1e-9)
    np.testing.assert_allclose(in_slot, expected.T[np.arange(4) % slots], rtol=1e-9)


def one_reward(log):
    return log.with_columns(pl.col("reward").sum().over("impression"))


@pytest.mark.parametrize("slots", [2, 3, 4])
def test_the_pseudo_inverse_of_uniform_rankings_is_the_matrix_formula(slots):
    """The rewards are no sum of terms, so only the very same weights give the same value."""
    slates, rewards = every_slate(slots), REWARDS["whole"]
    marks = np.array([np.eye(4)[each].ravel() for each in slates])
    policy = np.array([chance(MINE, each)[-1] for each in slates]) @ marks
    weights = marks @ np.linalg.pinv(marks.T @ marks / len(slates), rcond=1e-10) @ policy
    expected = np.mean(weights * [rewards(each).sum() for each in slates])
    options = {"map": {"slate_reward": "reward"}, "logging": "uniform"}
    found = one(one_reward(population(rewards, slots)), SOFT, **options)
    assert (found.estimator, found.headline.value) == ("pseudo-inverse", pytest.approx(expected))
    additive = one(one_reward(population(REWARDS["slot"], slots)), SOFT, **options)
    assert additive.headline.value == pytest.approx(true_value(REWARDS["slot"], slots))


def test_the_pseudo_inverse_of_independent_slots_is_unbiased():
    log = one_reward(population(REWARDS["slot"], repeats=True)).drop("position")
    found = one(log, SOFT, map={"slate_reward": "reward", "weight": "size", "propensity": "own"})
    expected = true_value(REWARDS["slot"], repeats=True)
    assert values(found) == pytest.approx(dict.fromkeys(found.estimates, expected))
    assert found.per_impression == found.estimates


@pytest.mark.parametrize("policy", ["uniform", "epsilon-greedy,epsilon=0.3", "lints"])
def test_every_weighting_of_a_built_in_policy_averages_one(policy):
    """With a constant reward, a value is its mean weight. A learner draws, so it is only close."""
    log = pl.concat(
        population(REWARDS["slot"]).with_columns(pl.col("impression") + 24 * at, reward=1.0)
        for at in range(150)
    )
    names = ["iips", "rips", "slate-ips", "pbm"]
    options = {"map": {"logging_scores": "scores", "weight": "size"}, "position_bias": [1, 1, 1]}
    found = one(log, policy, estimators=names, features=[], holdout=0.9, **options)
    assert values(found) == pytest.approx(
        dict.fromkeys(names, 1.0), abs=0.25 if "ts" in policy else 0.1
    )


def golden(file):
    expected = json.loads(shared("golden/beyond/expected.json").read_text())[file]["peer"]
    return shared(f"golden/beyond/{file}"), {k.replace("_", "-"): v for k, v in expected.items()}


@pytest.mark.golden
@pytest.mark.parametrize(
    "roles",
    [
        {"prefix_propensity": "prefix_propensity", "slate_propensity": "slate_propensity"},
        {"logging_scores": "logging_scores", "propensity": ""},
    ],
)
def test_golden_slates(roles):
    log, expected = golden("slates.parquet")
    policies = ["column,name=target,prefix=prefix_target", SOFT.replace("mine", "target_scores")]
    options = {"estimators": list(expected), "reward_model": "column:predicted", "map": roles}
    stated, scored = nbreplay.evaluate(log, policies, **options).results
    found = {name: each.value for name, each in scored.per_impression.items()}
    assert found == pytest.approx(expected, rel=1e-9)
    found = {name: each.value for name, each in stated.per_impression.items()}
    assert found.pop("cascade-dr") is None
    assert found == pytest.approx({name: expected[name] for name in found}, rel=1e-9)
    assert scored.estimates["iips"].value == pytest.approx(expected["iips"] / 3, rel=1e-9)


@pytest.mark.golden
def test_golden_factored(tmp_path):
    table, expected = golden("factored.parquet")
    flags = ["--slates", "--map", "propensity=slot_propensities", "--per-slot", "slot_targets"]
    assert cli("import", "table", table, *flags, "-o", tmp_path / "log.parquet").exit_code == 0
    found = one(tmp_path / "log.parquet", "column,name=slot_targets").headline
    assert found.value == pytest.approx(expected["pseudo-inverse"], rel=1e-9)
    low, high = expected["pseudo-inverse-normal-interval"]
    assert found.low < low and high < found.high
    assert found.high - found.low < 1.5 * (high - low)


def test_the_cascade_model_of_a_fold_never_sees_that_folds_rewards():
    rng, slot, fold = np.random.default_rng(0), np.arange(200) % 2, np.arange(200) // 2 % 5
    slates = SimpleNamespace(slot=slot, below=lambda values: np.roll(values, -1) * (slot == 0))
    rows, reward = CascadeRows(slates, *rng.random((3, 200)), 1 - slot), rng.random(200)
    before, after = (
        fit_cascade([CascadeExamples(rows, each, np.ones(200), fold)], slots=2)
        for each in (reward, reward + (fold == 0))
    )
    assert np.array_equal(before[0], after[0])
    assert not np.allclose(before[1], after[1])
