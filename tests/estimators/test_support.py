from contextlib import suppress

import numpy as np
import polars as pl
import pytest

from nbreplay.errors import InputError
from nbreplay.replay.engine.side_sums import SideSums
from tests.helpers import Stopped, one, stopping_at_checkpoints

RATES, POLICY = np.array([0.3, 0.5, 0.8]), np.array([0.2, 0.5, 0.3])
OPTIONS = {"reward_model": "column:predicted", "reward_range": (0, 1)}


def log_without_the_last_action(rows=4000):
    """The rewards have no noise, and the model is right where the logger plays."""
    action = np.arange(rows) % 2
    log = pl.DataFrame({"action": action, "reward": RATES[action], "propensity": 0.5})
    lists = {"logging_probs": [0.5, 0.5, 0.0], "mine": list(POLICY), "predicted": [0.3, 0.5, 0.75]}
    return log.with_columns(candidates=[0, 1, 2], **lists)


@pytest.mark.parametrize(
    ("error", "low", "high"), [(None, 0, 1), (0.1, 0.65, 0.85), (0.5, 0.25, 1), (0, 0.75, 0.75)]
)
def test_the_unsupported_share_earns_the_least_or_the_most_that_is_allowed(error, low, high):
    found = one(log_without_the_last_action(), "column,name=mine", model_error=error, **OPTIONS)
    supported = POLICY[:2] @ RATES[:2]
    assert found.bounds == pytest.approx([supported + 0.3 * low, supported + 0.3 * high], abs=2e-3)
    assert found.headline.value is None


def test_a_model_makes_the_bounds_tighter_and_they_hold_without_one():
    log = log_without_the_last_action(400).with_columns(pl.col("action").shuffle(0))
    log = log.with_columns(reward=pl.Series(RATES[log["action"]]))
    with_model = one(log, "column,name=mine", **OPTIONS).bounds
    without = one(log, "column,name=mine", estimators=["snips"], **OPTIONS).bounds
    assert without[0] < with_model[0] < 0.31 < 0.61 < with_model[1] < without[1]


def test_a_model_error_needs_a_model():
    with pytest.raises(InputError, match="`model_error` needs a reward model"):
        one(log_without_the_last_action(), "column,name=mine", estimators=["ips"], model_error=0.1)


def test_a_checkpoint_without_their_sums_goes_on_with_the_wider_bounds(tmp_path, monkeypatch):
    log = log_without_the_last_action().with_columns(pl.col("reward").shuffle(0))
    monkeypatch.setattr("nbreplay.data.batch_sizes.BATCH_ROWS", 2048)
    with monkeypatch.context() as earlier:
        earlier.setattr(SideSums, "_parts", lambda self: {})
        with stopping_at_checkpoints(), suppress(Stopped):
            one(log, "column,name=mine", checkpoint=tmp_path, checkpoint_every=0, **OPTIONS)
    resumed = one(log, "column,name=mine", checkpoint=tmp_path, resume=True, **OPTIONS)
    without_lists = one(log.drop("logging_probs"), "column,name=mine", **OPTIONS)
    assert resumed.bounds == pytest.approx(without_lists.bounds)
