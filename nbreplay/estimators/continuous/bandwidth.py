"""Choosing a kernel's bandwidth from the log."""

import math
from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.continuous.kernel import kernel
from nbreplay.estimators.intervals import Estimate, Range, RunEstimate, combine, padded

WIDEST, NARROWEST = "widest", "narrowest"
_HALVINGS = 7
"""SLOPE chooses among the range over 2, 4, ... and 128."""
_ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Bandwidth:
    """The one that gives a policy's value. `end` is the grid's end that it is at, if any."""

    value: float
    end: str | None = None


@dataclass(frozen=True)
class LoggedRows:
    """[n] each: what the choice needs of a batch. The notation is that of `Observations`."""

    action: Floats
    propensity: Floats
    reward: Floats
    size: Floats
    units: Ints | None


class BandwidthSearch:
    """One policy's SNIPS under bandwidths that halve, from the widest down.

    Args:
        given: the user's bandwidth. Then there is nothing to choose.
    """

    def __init__(self, limits: Range, rewards: Range, given: float | None) -> None:
        self._limits, self._rewards, self._given = limits, rewards, given
        span = limits.high - limits.low
        grid = [span / 2**halvings for halvings in range(1, _HALVINGS + 3)]
        self._grid = grid if given is None else [given, given / 2]
        self._sums = [Sums(2) for _ in self._grid]
        self._sizes = [Sums(1) for _ in self._grid]

    def add(self, rows: LoggedRows, chosen: Floats) -> None:
        """A chosen action that is NaN counts for nothing."""
        near, gaps = np.arange(len(chosen)), np.abs(rows.action - chosen)
        for bandwidth, sums, sizes in zip(self._grid, self._sums, self._sizes, strict=True):
            near = near[gaps[near] < bandwidth]
            density = kernel(rows.action[near], chosen[near], bandwidth, self._limits)
            mass = rows.size[near] * density / rows.propensity[near]
            units = None if rows.units is None else rows.units[near]
            sums.add(units, mass * (rows.reward[near] - self._rewards.origin), mass)
            sizes.add(None, np.abs(mass))

    def bandwidth(self) -> Bandwidth:
        """Half of SLOPE's choice, whose own bias is about as large as its error."""
        if self._given is not None:
            return Bandwidth(self._given)
        at = self._slope()
        return Bandwidth(self._grid[at + 1], {0: WIDEST, _HALVINGS - 1: NARROWEST}.get(at))

    def estimate(self) -> Estimate:
        """SNIPS at that bandwidth, in its interval at half of it."""
        at = self._grid.index(self.bandwidth().value)
        wide, narrow = self._snips(at), self._snips(at + 1)
        if wide is None or narrow is None:
            return Estimate()
        return combine([narrow.moved_to(wide.value, self._rewards)], self._rewards)

    def _slope(self) -> int:
        """Widen the kernel while V ± 2·se meets the intervals of all narrower ones.

        Su, Srinath and Krishnamurthy (2020), arXiv:2002.07729. Departure: a bandwidth is left out
        if it has too few rows, or no variance, as where none of its rows is a click.
        """
        chosen, low, high = 0, -math.inf, math.inf
        for at in reversed(range(_HALVINGS)):
            if self._effective_size(at) < _ENOUGH_ROWS:
                continue
            value, error = self._sums[at].ratio()
            if error <= 1e-9 * (self._rewards.high - self._rewards.low):
                continue
            low, high = max(low, value - 2 * error), min(high, value + 2 * error)
            if low > high:
                break
            chosen = at
        return chosen

    def _effective_size(self, at: int) -> float:
        total, squares = float(self._sizes[at].totals[0]), float(self._sizes[at].products[0, 0])
        return total**2 / squares if self._sums[at].totals[1] > 0 else 0.0

    def _snips(self, at: int) -> RunEstimate | None:
        if not (size := self._effective_size(at)):
            return None
        value, error = self._sums[at].ratio()
        return padded(self._rewards.origin + value, error, 1 / size, self._rewards)
