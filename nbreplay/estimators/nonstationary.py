"""Non-stationary DR replay."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from nbreplay.arrays import Ints, Mask
from nbreplay.errors import require
from nbreplay.estimators.accumulators.base import Parts
from nbreplay.estimators.accumulators.histogram import LogHistogram
from nbreplay.estimators.basic import DR, LogFacts
from nbreplay.estimators.intervals import Range, RunEstimate
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.weights import Weights

_LONGEST_PERIOD = 8192


class NonStationaryDR(DR):
    """The estimator Σ c·(d + w·e) / Σ c, for a replay that accepts a row with probability c·w.

    c is a low quantile of the 1/w seen so far, so a learner is given far more rows than exact
    replay allows, at the price of a small pull toward the logger.
    Dudík, Erhan, Langford and Li (2012), arXiv:1210.4862.

    Departures: c starts at the exact constant, not at 1. It is renewed at fixed rows (16, 32, 64
    and so on, then every 8,192), not at each acceptance. Rows with w = 0 do not enter the quantile.

    Attributes:
        constant: the c that is in force.
    """

    option = "quantile"
    feedback_rule = "running-quantile"
    # It is stored, but never merged: its c depends on all the rows before.
    _merge_ops = {"constant": min, "period": max}

    def __init__(self, rewards: Range, quantile: float = 0.01, *, constant: float) -> None:
        super().__init__(rewards)
        require(0 <= quantile <= 1, f"quantile is {quantile}. It must be from 0 to 1.")
        self.constant, self._quantile, self.period = constant, quantile, 0
        self._seen, self._weights = LogHistogram(bits=6, terms=2), Weights()

    @classmethod
    def for_log(cls, rewards: Range, facts: LogFacts, *setting: float) -> Self:
        return cls(rewards, *setting, constant=facts.smallest_propensity)

    def _parts(self) -> Parts:
        return super()._parts() | {"seen": self._seen, "weights": self._weights}

    def periods(self, row: Ints) -> Iterator[Mask]:
        """Split rows, by their numbers, into runs with one c. Add each before taking the next."""
        doublings = np.frexp(np.minimum(row, _LONGEST_PERIOD) // 16)[1]
        period = doublings + row // _LONGEST_PERIOD
        for current in np.unique(period):
            if current != self.period:
                self.period = int(current)
                self._renew()
            yield period == current

    def _renew(self) -> None:
        events, mass = self._seen.filled()
        if len(events):
            place = np.searchsorted(events.cumsum(), (1 - self._quantile) * events.sum())
            self.constant = min(float((events / mass)[min(place, len(events) - 1)]), 1.0)

    def add(self, rows: Observations) -> None:
        self._seen.add(rows.weight, rows.size * (rows.weight > 0), rows.mass)
        scaled = replace(rows, size=rows.size * self.constant)
        self._weights.add(scaled)
        super().add(scaled)

    def result(self, weights: Weights) -> RunEstimate | None:  # type: ignore[override]
        return super().result(self._weights) if self._weights.effective_size else None
