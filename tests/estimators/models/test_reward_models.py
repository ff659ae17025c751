import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import nbreplay
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.registry import parse_reward_model
from tests.helpers import Bench, cli, random_log, refusal

MODELS = ["ridge", "logistic", "sklearn.neighbors:KNeighborsRegressor,n_neighbors=50"]


def predictions(log, model="ridge", rewards=(-99, 99), **options):
    bench = Bench(log, "uniform", **options)
    return parse_reward_model(model).fit(bench.log, Range(*rewards)).predict(bench.rows), bench.rows


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("unit", ["row", "user", "impression"])
def test_no_row_is_predicted_by_a_model_that_saw_it(model, unit):
    log = random_log(600).with_columns(
        (pl.int_range(600) // (1 if unit == "row" else 6)).alias(unit)
    )
    own = (log[unit] == 17).to_numpy()
    changed = log.with_columns(pl.col("reward") + 5 * own)
    before, after = (predictions(each, model)[0] for each in (log, changed))
    np.testing.assert_array_equal(before[own], after[own])
    assert (before != after).any()


def test_ridge_finds_context_arm_item_and_position_effects():
    slot = np.arange(6000) % 2
    log = random_log(6000, arm_dim=2).with_columns(
        pl.col("reward") + pl.col("action") - pl.Series(slot), position=slot
    )
    log = log.with_columns(context=100 + 7 * log["context"].to_numpy())
    found, rows = predictions(log, items=pl.DataFrame({"action": range(3), "size": [5, 6, 7]}))
    truth = (rows.context[:, :3] - 100) / 7 + rows.arm_lists[:, :, 0] + np.arange(3) - slot[:, None]
    assert np.abs(found - truth).mean() < 0.07


def test_ridge_does_not_chase_a_few_clicks():
    clicks = np.random.default_rng(1).random(10_000) < 0.004
    found, _ = predictions(
        random_log(10_000, actions=80, dim=30).with_columns(reward=clicks), rewards=(0, 1)
    )
    assert np.abs(found - 0.004).mean() < 0.0015


@pytest.mark.slow
def test_the_network_predicts_no_row_that_it_saw():
    test_no_row_is_predicted_by_a_model_that_saw_it("mlp", "user")


@pytest.mark.parametrize("rate", [0.0, -5.0])
def test_logistic_recovers_log_odds(rate):
    log = random_log(40_000)
    truth = 1 / (1 + np.exp(-rate - 1.5 * log["context"].to_numpy()[:, :3]))
    clicks = np.random.default_rng(1).random(40_000) < truth[np.arange(40_000), log["action"]]
    errors = {
        model: np.abs(predictions(log.with_columns(reward=clicks), model, (0, 1))[0] - truth).mean()
        for model in ("logistic", "ridge")
    }
    assert errors["logistic"] < errors["ridge"] / 3


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mlp", HistGradientBoostingClassifier(max_iter=40)])
def test_flexible_models_fit_what_ridge_cannot_and_say_so(simulated, model):
    log = simulated("nonlinear", rows=6000, actions=3, dim=4)
    ridge, flexible = (nbreplay.evaluate(log, "uniform", reward_model=m) for m in ("ridge", model))
    assert ridge.reward_model.r2 < 0.01
    assert flexible.reward_model.r2 > 0.3
    assert flexible.results[0].estimates["dm"].value == pytest.approx(
        ridge.log.mean_reward, abs=0.03
    )


def test_the_reported_fit_is_that_of_the_predictions(save):
    log = random_log()
    found, rows = predictions(log, rewards=(log["reward"].min(), log["reward"].max()))
    error = np.mean((rows.at_logged(found) - rows.reward) ** 2)
    fit = nbreplay.evaluate(log, "uniform").reward_model
    assert (fit.rmse, fit.r2) == pytest.approx((error**0.5, 1 - error / rows.reward.var()))
    assert f"explains {fit.r2:.1%}" in cli("evaluate", save(log), "-p", "uniform").stdout


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("ridg", "Did you mean 'ridge'"),
        ("argparse:Namespace", "fit(X, y)"),
        ("sklearn.linear_model:LogisticRegression", "rewards of 0 and 1"),
        ("sklearn.linear_model:Ridge,alpha=-1", "InvalidParameterError"),
    ],
)
def test_a_bad_reward_model(save, model, cause):
    assert cause in refusal(
        "evaluate", save(random_log()), "-p", "uniform", "--reward-model", model
    )
