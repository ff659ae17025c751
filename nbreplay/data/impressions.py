"""How a batch's rows make up impressions, each from its top slot down."""

from functools import cached_property

import numpy as np

from nbreplay.arrays import Array, Floats, Ints, Mask, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.schema.roles import Layout
from nbreplay.kernels.jit import cached_kernel


class Impressions:
    """The impressions of a batch.

    In a log without positions, an impression's rows are separate choices, each among its own
    candidates, and their order stands for their slots.

    Attributes:
        is_ranking: whether the log has positions, so that a policy shows no action twice.
    """

    def __init__(self, batch: Batch, layout: Layout) -> None:
        self._batch, self._layout = batch, layout
        self.is_ranking = layout.get("position") is not None

    def of(self, batch: Batch) -> "Impressions":
        """Those of another batch of the same log."""
        return Impressions(batch, self._layout)

    @cached_property
    def length(self) -> Ints:
        """[n] how many rows the row's impression has."""
        return read_only(self._batch.last_row - self._batch.first_row + 1)

    @cached_property
    def first(self) -> Ints:
        """[n] the index in the batch of that impression's first row."""
        return read_only(np.arange(len(self._batch)) - (self._batch.row - self._batch.first_row))

    @cached_property
    def slot(self) -> Ints:
        batch = self._batch
        return batch.slot if self.is_ranking else read_only(batch.row - batch.first_row)

    @cached_property
    def order(self) -> Ints:
        """[n] the rows' indices by impression and slot, with -1 for a slot that has no row."""
        order, fits = np.full(len(self.slot), -1), self.slot < self.length
        order[(self.first + self.slot)[fits]] = np.flatnonzero(fits)
        return read_only(order)

    @property
    def first_broken(self) -> int | None:
        """The start of the first impression that lacks an upper slot, or fills one twice.

        The methods that go from slot to slot need there to be none.
        """
        return int(self.first[self.order.argmin()]) if self.order.min() < 0 else None

    def down_to(self, values: Floats, multiply: bool = False) -> Floats:
        """[n] the sum or the product of the values from the top slot down to each row's."""
        out = np.empty(len(values))
        _accumulate(read_only(values), self.order, self.slot, multiply, out)
        return out

    def above(self, values: Floats, at_top: float) -> Floats:
        """[n] the value of the slot above each row's."""
        return np.where(self.slot > 0, values[self.order[self.first + self.slot - 1]], at_top)

    def below(self, values: Floats) -> Floats:
        """[n] the value of the slot below each row's, and 0 for the last."""
        lower = np.minimum(self.slot + 1, self.length - 1)
        return np.where(lower > self.slot, values[self.order[self.first + lower]], 0.0)

    def at_bottom(self, values: Floats) -> Floats:
        """[n] the value of the last slot of each row's impression."""
        return np.asarray(values[self.order[self.first + self.length - 1]])

    def total(self, values: Floats) -> Floats:
        """[n] the sum over each row's impression."""
        return np.asarray(np.bincount(self.first, values)[self.first], dtype=np.float64)

    def shown(self, slots: int) -> Mask:
        """[n, slots] those that each row's impression has a row for."""
        found = np.zeros((len(self.slot), slots), np.bool_)
        found[self.first, self.slot] = True
        return found[self.first]

    def repeats(self) -> Array:
        """[n] whether another row of the impression has the same action."""
        pairs = self.first * (int(self._batch.action.max()) + 1) + self._batch.action
        _, group, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
        return np.asarray(sizes[group] > 1)


@cached_kernel
def _accumulate(values: Floats, order: Ints, slot: Ints, multiply: bool, out: Floats) -> None:
    so_far = 0.0
    for i in order:
        if slot[i] == 0:
            so_far = values[i]
        else:
            so_far = so_far * values[i] if multiply else so_far + values[i]
        out[i] = so_far
