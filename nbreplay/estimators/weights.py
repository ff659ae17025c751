"""What the importance weights say about how far an estimate can be trusted."""

import numpy as np

from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.accumulators.tails import Tail
from nbreplay.estimators.intervals import padded_half_width
from nbreplay.estimators.observations import Observations

ALIKE = 0.005
"""Weights that differ by less, in root mean square, differ only by rounding."""
ROUNDING = 0.005
"""Propensities that were rounded when they were written can move the mean weight this far."""


class Weights(Accumulator):
    """Sums of the powers of |s·w|, and the largest weights."""

    def __init__(self) -> None:
        self._mean, self._powers = Sums(2), Sums(2)
        self.tail = Tail()

    def _parts(self) -> Parts:
        return {"mean": self._mean, "powers": self._powers, "tail": self.tail}

    def add(self, rows: Observations) -> None:
        if rows.attention is None:
            self._mean.add(rows.units, rows.mass, rows.size)
        else:
            self._mean.add(rows.units, rows.mass * rows.attention, rows.size * rows.attention)
        self._powers.add(None, np.abs(rows.mass), np.square(rows.mass))
        self.tail.add(np.abs(rows.weight))

    @property
    def total(self) -> float:
        return float(self._mean.totals[0])

    @property
    def events(self) -> float:
        return float(self._mean.totals[1])

    @property
    def effective_size(self) -> float:
        """(Σw)² / Σw²: as many equally weighted rows would be as informative."""
        total, squares = self._powers.totals.tolist()
        return total**2 / squares if squares else 0.0

    @property
    def heavy(self) -> float:
        """Σw² / Σw, over a row's mean size: the weight of the rows that an estimate rests on."""
        total, squares = self._powers.totals.tolist()
        return squares / total / float(self._mean.products[1, 1] / self.events) if total else 0.0

    @property
    def dr_leverage(self) -> float:
        """Σw² / (n·Σw)."""
        return float(self._powers.totals[1]) / (self.events * float(self._powers.totals[0]))

    @property
    def ips_leverage(self) -> float:
        """Σw³ / (n·Σw²)."""
        return float(self._powers.products[0, 1] / self._powers.totals[1]) / self.events

    def mean_is_not_one(self, tolerated: float = 0.0) -> bool:
        """Whether the padded interval at z = 3 leaves out 1, which right propensities must give.

        The interval is never narrower than rounding explains, and is widened by `tolerated`.
        """
        mean, error = self._mean.ratio()
        by_chance = padded_half_width(error, self.ips_leverage, z=3)
        return abs(mean - 1) > max(by_chance, ROUNDING) + tolerated
