"""Whether the propensities describe the actions that were logged."""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import padded_half_width
from nbreplay.estimators.models.logging_policy import LoggerModel
from nbreplay.inspection.check import FALSE_ALARM, Finding, LogCheck

_SMALLEST_MISMATCH = 0.02


class Frequencies(LogCheck):
    """The check that 1/p, summed over an action's plays, averages how often it was on offer."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._offers, self._sums = np.zeros(len(log.actions)), np.zeros((3, len(log.actions)))

    def add(self, batch: Batch) -> None:
        np.add.at(
            self._offers, batch.candidates[batch.offered], np.repeat(batch.weight, batch.count)
        )
        for power, sums in enumerate(self._sums, 1):
            np.add.at(sums, batch.action, (batch.weight / batch.propensity) ** power)

    def findings(self) -> Iterator[Finding]:
        played = np.flatnonzero(self._sums[0])
        offers, (total, squares, cubes) = self._offers[played], self._sums[:, played]
        z = NormalDist().inv_cdf(1 - FALSE_ALARM / 2 / len(played))
        # A shortfall may be a heavy row that did not occur; an excess, a row that is very heavy.
        reach = np.vectorize(padded_half_width)(np.sqrt(squares), cubes / squares, z)
        gap = np.abs(total - offers)
        wrong = (gap > reach) & (gap > _SMALLEST_MISMATCH * offers)
        if wrong.any():
            worst = np.argmax(wrong * np.abs(np.log(total / offers)))
            yield Finding(
                "propensities",
                f"The propensities disagree with how often {wrong.sum():,} of {len(played):,} "
                f"actions were played: {self._log.actions.ids[int(played[worst])]!r} came "
                f"{total[worst] / offers[worst]:.2g} times as often as they say. Every estimate "
                "would be biased. Check the propensity column, rows lost after the choice, and "
                "actions that were not always on offer (list those in `candidates`).",
            )


class Predictability(LogCheck):
    """The check that no model predicts the actions better than their stated probabilities do.

    Even frequencies do not show a uniform logger: it may favour each action in other contexts.
    """

    def __init__(self, log: Log) -> None:
        self._model, self._gain, self._rows = LoggerModel(log), 0.0, log.statistics.rows
        self._stated = log.layout.has_propensities
        self._largest_weight = log.statistics.largest_weight

    def add(self, batch: Batch) -> None:
        stated = batch.propensity if self._stated else 1 / batch.count
        ratio = batch.at_logged(self._model.predict(batch)) / stated
        self._gain += float(batch.weight @ np.log(ratio + 1e-300)) / self._largest_weight

    def findings(self) -> Iterator[Finding]:
        if self._gain > 10:
            than = "the propensities do" if self._stated else "chance does"
            yield Finding(
                "propensities",
                f"The features predict the logged action better than {than}, by "
                f"{math.expm1(self._gain / self._rows):.1%} a row, so the logger was not "
                f"{'as they say' if self._stated else 'uniform'}, or a feature is recorded after "
                "the choice. Log the true probabilities, or use --logging estimate.",
            )
