"""`bench search`, and the guess at an action that was never tried."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import cli, one, random_log, text_of

FEATURES = np.random.default_rng(0).normal(size=(200, 3))
MEANS = FEATURES @ [1.0, -1.0, 0.5]
ITEMS = pl.DataFrame({"action": range(200), "vector": FEATURES})


@pytest.fixture
def arms(tmp_path):
    log = pl.DataFrame({"action": [*range(200)] * 2, "reward": [*(MEANS - 1), *(MEANS + 1)]})
    return nbreplay.import_table(log, tmp_path / "arms.parquet", items=ITEMS).path


def test_random_search_tries_no_action_twice(arms):
    (found,) = nbreplay.bench("search", "uniform", source=arms, rounds=200, seeds=2).results
    assert found.reward.by_seed == pytest.approx([MEANS.mean()] * 2)
    assert found.regret.value == pytest.approx((MEANS.max() - MEANS).sum())
    assert found.best_found.actions == [MEANS.argmax()] * 2
    curve = [each.reward for each in found.best_found.curve]
    assert curve == sorted(curve)
    assert curve[0] < curve[-1] == pytest.approx(MEANS.max())


@pytest.mark.parametrize("policy", ["linucb", pytest.param("neuralucb", marks=pytest.mark.slow)])
def test_features_find_the_best_sooner_from_the_same_random_start(arms, policy):
    found = nbreplay.bench("search", ["uniform", policy], source=arms, rounds=20, seeds=8)
    at_random, own = (each.best_found for each in found.results)
    assert own.curve[:2] == at_random.curve[:2]
    assert own.curve[0].low < own.curve[0].high
    assert own.verdict == "better"
    assert own.reward.value > np.sort(MEANS)[-3]


def test_the_command_prints_and_plots_the_best_found(arms, tmp_path):
    words = ["bench", "search", arms, "-p", "uniform", "--rounds", 20]
    assert "after 20" in cli(*words, "--plot", tmp_path / "found.svg").stdout
    assert "best reward found" in (tmp_path / "found.svg").read_text()
    assert "best_found_low" in cli(*words, "--format", "csv").stdout


def test_a_search_refuses_what_it_cannot_do(arms):
    with pytest.raises(nbreplay.InputError, match="there are 200"):
        nbreplay.bench("search", "uniform", source=arms, rounds=201)
    with pytest.raises(nbreplay.InputError, match="`embed=COLUMN`"):
        nbreplay.bench("search", "uniform", source=random_log())


def test_an_action_that_was_never_tried_gets_a_guess_and_no_value():
    action = np.arange(3000) % 150
    log = pl.DataFrame({"action": action, "reward": MEANS[action], "propensity": 1 / 150})
    policies = ["constant,action=199", "constant,action=0", "constant,action=200"]
    found = nbreplay.evaluate(log, policies, items=ITEMS, all_items=True)
    untried, tried, unknown = found.results
    assert untried.headline.value is None
    assert untried.guess == pytest.approx(MEANS[199], abs=0.05)
    assert tried.guess is unknown.guess is None
    assert "No logged reward checks that guess" in text_of(found)


def test_each_user_gets_a_style_of_answer():
    user = np.arange(3000) % 30
    means = np.column_stack([0.2 + 0.6 * (user % 2), 0.8 - 0.6 * (user % 2), np.full(3000, 0.55)])
    rewards = (np.random.default_rng(0).random(means.shape) < means).astype(float)
    table = pl.DataFrame({"user": user, "rewards": rewards}).with_columns(candidates=[0, 1, 2])
    options = {"map": {"all_rewards": "rewards"}, "features": []}
    assert one(table, "hierarchical-ts", **options).headline.value > 0.7
    assert one(table, "linucb", **options).headline.value < 0.6
