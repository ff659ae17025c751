"""Whether the propensities describe the actions that were logged."""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from nbreplay.arrays import Floats, Mask, numbers
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import padded_half_width
from nbreplay.estimators.models.logging_policy import LoggerModel
from nbreplay.inspection.check import FALSE_ALARM, Finding, LogCheck

_SMALLEST_MISMATCH = 0.02
_PARTS = 10


class Frequencies(LogCheck):
    """The check that 1/p, summed over an action's plays, averages how often it was on offer."""

    def __init__(self, log: Log, tests: int = 1) -> None:
        """`tests` is how many such checks share the false alarms."""
        self._log, self._tests = log, tests
        self._offers, self._sums = np.zeros(len(log.actions)), np.zeros((3, len(log.actions)))

    def add(self, batch: Batch) -> None:
        if self._log.is_large:
            self._offers += batch.weight.sum()
        else:
            sizes = np.repeat(batch.weight, batch.count)
            np.add.at(self._offers, batch.candidates[batch.offered], sizes)
        for power, sums in enumerate(self._sums, 1):
            np.add.at(sums, batch.action, (batch.weight / batch.propensity) ** power)

    def findings(self) -> Iterator[Finding]:
        played = np.flatnonzero(self._sums[0])
        offers, total = self._offers[played], self._sums[0, played]
        wrong = _disagree(self._sums[:, played], offers, self._tests)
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


class Densities(LogCheck):
    """The same for continuous actions: in each part of the range, 1/p must average its length."""

    def __init__(self, log: Log) -> None:
        assert log.layout.continuous
        self._column, self._events = log.layout.action_column, log.statistics.events
        self._edges, self._sums = (
            np.linspace(*log.layout.continuous, _PARTS + 1),
            np.zeros((3, _PARTS)),
        )

    def add(self, batch: Batch) -> None:
        part = self._edges[1:-1].searchsorted(numbers(batch.frame[self._column]))
        weight = batch.weight / (batch.propensity * (self._edges[1] - self._edges[0]))
        for power, sums in enumerate(self._sums, 1):
            sums += np.bincount(part, weight**power, _PARTS)

    def findings(self) -> Iterator[Finding]:
        played = np.flatnonzero(self._sums[0])
        if (unplayed := np.flatnonzero(self._sums[0] == 0)).size:
            yield Finding(
                "support",
                f"{len(unplayed)} of {_PARTS} equal parts of the range have no logged action, such "
                f"as {self._part(unplayed[0])}. A policy that plays there gets no value. Explore "
                "them, or give --continuous the logger's own range.",
            )
        total = self._sums[0, played]
        if (wrong := _disagree(self._sums[:, played], np.full(len(played), self._events))).any():
            worst = np.argmax(wrong * np.abs(np.log(total / self._events)))
            yield Finding(
                "propensities",
                f"The densities disagree with how often actions were played: those from "
                f"{self._part(played[worst])} came {total[worst] / self._events:.2g} times as "
                "often as they say. Check that the propensity is a density in the action's own "
                "units, and that no action was cut to the range.",
            )

    def _part(self, at: int) -> str:
        return f"{self._edges[at]:.4g} to {self._edges[at + 1]:.4g}"


def _disagree(sums: Floats, offers: Floats, tests: int = 1) -> Mask:
    """`sums` is [3, n]: of the weights, their squares and their cubes."""
    total, squares, cubes = sums
    z = NormalDist().inv_cdf(1 - FALSE_ALARM / 2 / len(total) / tests)
    # A shortfall may be a heavy row that did not occur; an excess, a row that is very heavy.
    reach = np.vectorize(padded_half_width)(np.sqrt(squares), cubes / squares, z)
    gap = np.abs(total - offers)
    return np.asarray((gap > reach) & (gap > _SMALLEST_MISMATCH * offers))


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
