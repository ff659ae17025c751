"""What the importance weights say about how far an estimate can be trusted."""

import numpy as np

from nbreplay.estimators.intervals import pad
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.sums import Sums

_TAIL = 1000


class Weights:
    """Sums of the powers of s·w, and the largest weights."""

    def __init__(self) -> None:
        self._mean, self._powers = Sums(2), Sums(2)
        self._largest, self._positive = np.zeros(0), 0

    def add(self, rows: Observations) -> None:
        self._mean.add(rows.units, rows.mass, rows.size)
        self._powers.add(None, rows.mass, np.square(rows.mass))
        self._positive += int(np.count_nonzero(rows.weight))
        cutoff = self._largest[0] if len(self._largest) > _TAIL else 0.0
        if len(new := rows.weight[rows.weight > cutoff]):
            self._largest = np.sort(np.concatenate([self._largest, new]))[-_TAIL - 1 :]

    @property
    def largest(self) -> float:
        return float(self._largest.max(initial=0.0))

    @property
    def tail_index(self) -> float:
        """Hill's estimate of the weights' Pareto shape. Above 0.7, means of them settle too
        slowly to trust. It is 0 where the largest weights are level, and so have no tail."""
        count = int(min(self._positive / 5, 3 * self._positive**0.5, _TAIL))
        if count < 20 or self._largest[-1] < 2 * self._largest[-10]:
            return 0.0
        return float(np.log(self._largest[-count:] / self._largest[-count - 1]).mean())

    @property
    def total(self) -> float:
        return float(self._mean.totals[0])

    @property
    def events(self) -> float:
        return float(self._mean.totals[1])

    @property
    def effective_size(self) -> float:
        """(Σw)² / Σw²: as many equally weighted rows would be as informative."""
        return self.total**2 / float(self._powers.totals[1]) if self._powers.totals[1] else 0.0

    @property
    def dr_leverage(self) -> float:
        """Σw² / (n·Σw)."""
        return float(self._powers.totals[1]) / (self.events * self.total)

    @property
    def ips_leverage(self) -> float:
        """Σw³ / (n·Σw²)."""
        return float(self._powers.products[0, 1] / self._powers.totals[1]) / self.events

    def mean_is_not_one(self) -> bool:
        """Whether the padded interval at z = 3 leaves out 1, which right propensities must give."""
        mean, error = self._mean.ratio()
        return abs(mean - 1) > pad(error, self.ips_leverage, z=3)
