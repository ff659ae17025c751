"""`--logging estimate`: propensities from a model of the logger, and a check of that model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.logging_policy import LoggerModel

_FLOOR = 0.01
"""Under this share of the uniform probability, an estimate cannot be told from 0."""
_BINS = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 0.7, 0.9, 1.1, 1.4, 2, 4, 8, 16])
_TOLERATED_ERROR = 0.02


@dataclass(frozen=True)
class Calibration:
    """The check of estimated propensities: plays are counted in bins of predicted probability.

    Attributes:
        error: the share of the plays that fall in other bins than predicted.
        passed: false if that is over 2% and beyond chance.
    """

    error: float
    passed: bool

    @property
    def warning(self) -> str:
        verdict = "passed its" if self.passed else "FAILED its"
        return (
            f"The propensities are estimated, by a logistic model that {verdict} calibration "
            f"check (error {self.error:.1%}). If the logger used anything that the features or "
            "that model miss, every number is biased, and no interval shows it. Log the true ones."
        )


def estimate_propensities(log: Log) -> Calibration:
    """Make the log's batches carry estimated probabilities. It takes a pass, to check them."""
    log.require_features("--logging estimate")
    model = LoggerModel(log)
    surplus, variance = np.zeros((2, len(_BINS) + 1))
    smallest = math.inf
    for batch in log.batches(features=True):
        odds, rows = model.predict(batch), np.arange(len(batch))
        smallest = min(smallest, float(_with_estimates(batch, odds).propensity.min()))
        bins = np.searchsorted(_BINS, odds * batch.count[:, None])
        cells = (rows[:, None] * len(surplus) + bins).ravel()
        expected = np.bincount(cells, odds.ravel(), len(batch) * len(surplus)).reshape(
            len(batch), -1
        )
        variance += batch.weight**2 @ (expected * (1 - expected))
        expected[rows, bins[rows, batch.logged]] -= 1
        surplus -= batch.weight @ expected
    log.adopt_propensities(lambda batch: _with_estimates(batch, model.predict(batch)), smallest)
    error = float(np.abs(surplus).sum() / 2 / log.statistics.events)
    by_chance = (np.abs(surplus) <= 3.5 * np.sqrt(np.abs(variance)) + 3).all()
    return Calibration(error, bool(error <= _TOLERATED_ERROR or by_chance))


def _with_estimates(batch: Batch, odds: Floats) -> Batch:
    """Actions under the floor count as never played; the logged one is raised to the floor."""
    floor, rows = _FLOOR / batch.count, np.arange(len(batch))
    propensity = np.maximum(batch.at_logged(odds), floor)
    known = np.where(odds < floor[:, None], 0.0, odds)
    known[rows, batch.logged] = propensity
    return replace(batch, propensity=propensity, logging_probs=known)
