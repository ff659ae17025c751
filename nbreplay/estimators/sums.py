"""Running sums from which an estimate and its standard error follow."""

import math

import numpy as np

from nbreplay.data.arrays import Floats, Ints, frozen
from nbreplay.jit import entry

BUCKETS = 4096


@entry
def _accumulate(
    terms: Floats, units: Ints, totals: Floats, products: Floats, buckets: Floats
) -> None:
    for i in range(terms.shape[1]):
        for a in range(len(terms)):
            totals[a] += terms[a, i]
            for b in range(len(terms)):
                products[a, b] += terms[a, i] * terms[b, i]
            if len(units):
                buckets[units[i] % BUCKETS, a] += terms[a, i]


class Sums:
    """The totals of a few terms per row, their cross products, and their totals per bucket.

    Rows are added one by one in order, so no digit depends on how they were batched.
    """

    def __init__(self, terms: int) -> None:
        self.totals = np.zeros(terms)
        self.products = np.zeros((terms, terms))
        self._buckets = np.zeros((BUCKETS, terms))

    def add(self, units: Ints | None, *terms: Floats) -> None:
        """`units` names rows that are not independent, such as those of one user."""
        units = frozen(np.zeros(0, dtype=np.int64) if units is None else units)
        _accumulate(
            np.stack(terms, dtype=np.float64), units, self.totals, self.products, self._buckets
        )

    def standard_error(self, *gradient: float) -> float:
        """The delta-method error of a function of the totals, given its gradient.

        The function must not change when all totals are scaled alike, as a ratio does not;
        the rows' scores are then centred. It is the larger of the errors that take rows, and
        buckets of units, as independent.
        """
        slope = np.array(gradient)
        used = np.count_nonzero(self._buckets.any(axis=1))
        by_bucket = 0.0
        if used > 1:
            # Few buckets give an uncertain error: this is Student's t over z, to second order.
            stretch = 1 + 1.21 / (used - 1) + 1.44 / (used - 1) ** 2
            by_bucket = np.square(self._buckets @ slope).sum() * used / (used - 1) * stretch**2
        return math.sqrt(max(slope @ self.products @ slope, by_bucket, 0.0))

    def ratio(self) -> tuple[float, float]:
        """The first total over the second, and its standard error."""
        top, bottom = self.totals.tolist()
        return top / bottom, self.standard_error(1 / bottom, -top / bottom**2)
