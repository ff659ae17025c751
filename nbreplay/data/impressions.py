"""How a batch's rows make up impressions, each from its top slot down."""

from functools import cached_property

import numpy as np

from nbreplay.arrays import Array, Floats, Ints, Mask, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.schema.roles import Layout
from nbreplay.data.validation import RowValidator
from nbreplay.kernels.jit import cached_kernel


class Impressions:
    """The impressions of a batch.

    In a log without positions, an impression's rows are separate choices, each among its own
    candidates, and their order stands for their slots.

    Attributes:
        is_ranking: whether the log has positions, so that a policy shows no action twice.
        first, length: [n] where the row's impression starts in the batch, and how many rows it has.
        slot: [n] the row's slot.
    """

    def __init__(self, batch: Batch, layout: Layout) -> None:
        self._batch, self._position = batch, layout.get("position")
        self.is_ranking = self._position is not None
        self.length = read_only(batch.last_row - batch.first_row + 1)
        place = batch.row - batch.first_row
        self.first = read_only(np.arange(len(batch)) - place)
        self.slot = batch.slot if self.is_ranking else read_only(place)

    @cached_property
    def order(self) -> Ints:
        """[n] the rows' indices by impression and slot. No slot may be missing or filled twice."""
        order, places = np.full(len(self.slot), -1), self.first + self.slot
        fits = self.slot < self.length
        order[places[fits]] = np.flatnonzero(fits)
        if order.min() < 0:
            checks = RowValidator(self._batch.source, self._batch.frame)
            checks.flag(
                np.isin(self.first, self.first[order < 0]),
                self._position or "",
                "leaves out an upper slot of an impression, or fills one twice",
                "This estimator needs whole impressions: keep or leave out all of an impression's "
                "rows, or use one that takes each slot by itself, such as ips, dr or pbm",
            )
            checks.stop()
        return read_only(order)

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
