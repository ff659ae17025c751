"""Worlds, and the reward models that are fitted as worlds."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.estimators.models.examples import gather_examples
from tests.estimators.models.test_reward_models import predictions
from tests.helpers import random_log, text_of


def tastes(rows=6000, users=40, actions=6):
    """Only who the user is tells what they like."""
    rng, log = np.random.default_rng(1), random_log(rows, actions, dim=1, users=users)
    liked = (log["user"] + log["action"]).to_numpy() % 3 == 0
    return log.with_columns(reward=rng.random(rows) < 0.1 + 0.7 * liked)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["trees", "network", "low-rank", "auto"])
def test_no_row_is_predicted_by_a_model_that_saw_it(model):
    log, own = random_log(900, arm_dim=2, users=9), np.arange(900) == 17
    changed = log.with_columns(pl.col("reward") + 5 * own)
    before, after = (predictions(each, model)[0] for each in (log, changed))
    np.testing.assert_array_equal(before[own], after[own])
    assert (before != after).any()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["trees", "network"])
def test_flexible_models_fit_what_ridge_cannot(simulated, model):
    log = simulated("nonlinear", rows=6000, actions=3, dim=4)
    assert nbreplay.evaluate(log, "uniform", reward_model=model).reward_model.r2 > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("model", ["trees", "network", "low-rank"])
def test_each_model_uses_the_arms_own_features(model):
    found, rows = predictions(random_log(6000, arm_dim=2, users=3), model)
    assert np.abs(found - rows.context[:, :3] - rows.arm_lists[:, :, 0]).mean() < 0.3


@pytest.mark.slow
def test_auto_takes_the_model_of_users_where_only_they_matter_and_prints_every_loss():
    result = nbreplay.evaluate(tastes(), "uniform", reward_model="auto")
    fit = result.reward_model
    assert (fit.name, fit.r2 > 0.35) == ("low-rank", True)
    assert list(fit.losses) == ["ridge", "logistic", "trees", "network", "low-rank"]
    assert all(f"{name} {loss:.4g}" in text_of(result) for name, loss in fit.losses.items())


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "trees", "network"])
def test_no_model_chases_a_few_clicks_among_rare_categories(model):
    rng = np.random.default_rng(1)
    rare = 1.0 * (rng.random((10_000, 40)) < np.geomspace(0.0005, 0.2, 40))
    log = random_log(10_000, actions=30).with_columns(
        context=rare, reward=rng.random(10_000) < 0.004
    )
    found, _ = predictions(log, model, rewards=(0, 1))
    assert np.abs(found - 0.004).mean() < 0.005


def test_rare_rewards_are_gathered_from_the_whole_log_and_weighed_back(monkeypatch):
    monkeypatch.setattr("nbreplay.data.reading.fit_sample.MOST_ROWS", 4000)
    clicks = np.random.default_rng(1).random(60_000) < 0.01
    rows = gather_examples(Log(random_log(60_000).with_columns(reward=clicks), LogOptions()))
    assert rows.reward.sum() == clicks.sum()
    assert len(rows) <= 4000
    assert np.average(rows.reward, weights=rows.weight) == pytest.approx(clicks.mean(), rel=0.1)
