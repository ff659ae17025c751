"""Running sums from which an estimate and its standard error follow."""

import itertools
import math

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.estimators.accumulators.base import Accumulator
from nbreplay.kernels.jit import cached_kernel

BUCKETS = 4096


@cached_kernel
def _add_pair(
    one: Floats, other: Floats, a: int, b: int, before: Floats, totals: Floats, products: Floats
) -> None:
    """Terms a and b. `before` holds the products as they were, with the totals as a last row."""
    first, second = before[-1, a], before[-1, b]
    squares, crossed, other_squares = before[a, a], before[a, b], before[b, b]
    for i in range(len(one)):
        first += one[i]
        second += other[i]
        squares += one[i] * one[i]
        crossed += one[i] * other[i]
        other_squares += other[i] * other[i]
    totals[a], totals[b], products[a, a], products[b, b] = first, second, squares, other_squares
    products[a, b] = products[b, a] = crossed


@cached_kernel
def _add_by_unit(term: Floats, units: Ints, a: int, buckets: Floats) -> None:
    for i in range(len(term)):
        buckets[units[i] % BUCKETS, a] += term[i]


def _join_buckets(mine: Floats, theirs: Floats) -> Floats:
    return mine + theirs if len(mine) == len(theirs) else max(mine, theirs, key=len).copy()


def spread_between(buckets: Floats, used: int) -> float:
    """The variance of a total, from what each of its buckets adds to it after centring."""
    if used <= 1:
        return 0.0
    # Few buckets give an uncertain error: this is Student's t over z, to second order.
    stretch = 1 + 1.21 / (used - 1) + 1.44 / (used - 1) ** 2
    return float(np.square(buckets).sum() * used / (used - 1) * stretch**2)


class Sums(Accumulator):
    """The totals of a few terms per row, their cross products, and their totals per bucket.

    Rows are added one by one in order, so no digit depends on how they were batched.
    """

    _merge_ops = {"totals": np.add, "products": np.add, "buckets": _join_buckets}

    def __init__(self, terms: int) -> None:
        self.totals = np.zeros(terms)
        self.products = np.zeros((terms, terms))
        self.buckets = np.zeros((0, terms))

    def add(self, units: Ints | None, *terms: Floats) -> None:
        """`units` names rows that are not independent, such as those of one user."""
        columns = [read_only(term.astype(np.float64, copy=False)) for term in terms]
        before = np.concatenate([self.products, self.totals[None]])
        for a, b in list(itertools.combinations(range(len(terms)), 2)) or [(0, 0)]:
            _add_pair(columns[a], columns[b], a, b, before, self.totals, self.products)
        if units is None:
            return
        if not len(self.buckets):
            self.buckets = np.zeros((BUCKETS, len(terms)))
        for a, column in enumerate(columns):
            _add_by_unit(column, read_only(units), a, self.buckets)

    def standard_error(self, *gradient: float) -> float:
        """The delta-method error of a function of the totals, given its gradient.

        The function must not change when all totals are scaled alike, as a ratio does not;
        the rows' scores are then centred. It is the larger of the errors that take rows, and
        buckets of units, as independent.
        """
        slope = np.array(gradient)
        used = int(np.count_nonzero(self.buckets.any(axis=1)))
        by_bucket = spread_between(self.buckets @ slope, used)
        return math.sqrt(max(slope @ self.products @ slope, by_bucket, 0.0))

    def ratio(self) -> tuple[float, float]:
        """The first total over the second, and its standard error."""
        top, bottom = self.totals.tolist()
        return top / bottom, self.standard_error(1 / bottom, -top / bottom**2)
