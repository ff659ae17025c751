"""Sums for each slot of a slate, from which an error follows whose unit is the impression."""

import math

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.estimators.accumulators.base import Accumulator
from nbreplay.estimators.accumulators.sums import spread_between
from nbreplay.kernels.jit import cached_kernel

BUCKETS = 1021
"""A prime, since an impression is known by its first row, which may be a multiple of anything."""


class SlotSums(Accumulator):
    """The totals of a few terms for each slot, in buckets of impressions and in buckets of users.

    Rows are added one by one in order, so no digit depends on how they were batched.

    Attributes:
        buckets: [2, BUCKETS, slots, terms].
    """

    _merge_ops = {"buckets": np.add}

    def __init__(self, slots: int, terms: int) -> None:
        self.buckets = np.zeros((2, BUCKETS, slots, terms))

    def add(self, impression: Ints, units: Ints | None, slot: Ints, *terms: Floats) -> None:
        columns = tuple(read_only(term.astype(np.float64, copy=False)) for term in terms)
        for buckets, ids in zip(self.buckets, (impression, units), strict=True):
            if ids is not None:
                _add(columns, read_only(ids), read_only(slot), buckets)

    @property
    def totals(self) -> Floats:
        """[terms, slots]."""
        return np.asarray(self.buckets[0].sum(axis=0).T)

    def influence(self, gradient: Floats) -> Floats:
        """[2, BUCKETS] what each bucket adds to a function of the totals, by the delta method.

        Args:
            gradient: [terms, slots]. The function must not change when all totals are scaled alike.
        """
        return np.asarray(np.einsum("ubst,ts->ub", self.buckets, gradient))


def ratio_or_zero(top: Floats, bottom: Floats) -> Floats:
    """0 where the bottom is."""
    return np.asarray(np.divide(top, bottom, out=np.zeros(len(top)), where=bottom != 0))


def standard_error(influence: Floats) -> float:
    """The larger of the errors that take impressions, and users, as independent."""
    return math.sqrt(max(spread_between(each, int(np.count_nonzero(each))) for each in influence))


@cached_kernel
def _add(terms: tuple[Floats, ...], ids: Ints, slot: Ints, buckets: Floats) -> None:
    for i in range(len(ids)):
        bucket = ids[i] % BUCKETS
        for place in range(len(terms)):
            buckets[bucket, slot[i], place] += terms[place][i]


@cached_kernel
def add_by_slot(term: Floats, slot: Ints, sums: Floats) -> None:
    """Add each term's size, its square and its cube to sums[:, slot]."""
    for i in range(len(term)):
        size = abs(term[i])
        sums[0, slot[i]] += size
        sums[1, slot[i]] += size * size
        sums[2, slot[i]] += size * size * size


@cached_kernel
def add_rows(factor: Floats, rows: Floats, sums: Floats) -> None:
    """Add factor @ rows, row by row."""
    for i in range(len(rows)):
        for j in range(len(sums) if factor[i] else 0):
            sums[j] += factor[i] * rows[i, j]
