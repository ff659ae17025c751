"""The largest values of a stream, and how heavy a tail they make."""

import operator

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.estimators.accumulators.base import Accumulator

HEAVY_TAIL = 0.7
"""Above this Pareto index a mean settles too slowly to trust."""
_KEPT = 1000


def _greatest(one: Floats, other: Floats) -> Floats:
    return np.sort(np.concatenate([one, other]))[-_KEPT - 1 :]


class Tail(Accumulator):
    """The largest values of a stream, and the number of positive ones."""

    _merge_ops = {"top": _greatest, "positive": operator.add}

    def __init__(self) -> None:
        self.top, self.positive = np.zeros(0), 0

    def add(self, values: Floats) -> None:
        """Values that are not negative."""
        self.positive += int(np.count_nonzero(values))
        cutoff = self.top[0] if len(self.top) > _KEPT else 0.0
        if len(new := values[values > cutoff]):
            self.top = _greatest(self.top, new)

    @property
    def largest(self) -> float:
        return float(self.top.max(initial=0.0))

    @property
    def index(self) -> float:
        """Hill's estimate of the Pareto index. It is 0 where there are too few values to tell,
        or the largest are level and so have no tail."""
        count = int(min(self.positive / 5, 3 * self.positive**0.5, _KEPT))
        if count < 20 or self.top[-1] < 2 * self.top[-10]:
            return 0.0
        return float(np.log(self.top[-count:] / self.top[-count - 1]).mean())
