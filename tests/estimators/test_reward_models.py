import numpy as np
import polars as pl
import pytest

from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.registry import fit_reward_model
from tests.helpers import Bench, random_log

MODELS = ["ridge"]


def predictions(log, model="ridge", rewards=(-99, 99), **options):
    bench = Bench(log, "uniform", **options)
    return fit_reward_model(model, bench.log, Range(*rewards)).predict(bench.rows), bench.rows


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
    assert np.mean(before != after) > 0.5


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
