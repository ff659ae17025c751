"""A ratio of two outcomes, such as revenue per click, and the difference of two such ratios."""

import math

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.intervals import Range, RunEstimate, padded_half_width
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.weights import ALIKE

ACCEPTED, WEIGHTED, MODELLED = "accepted", "weighted", "modelled"
Pair = tuple[Observations, Observations]
"""One policy's rows for the numerator, and for the denominator."""


def _scores(rows: Observations, kind: str) -> Floats:
    if kind == ACCEPTED:
        return rows.reward * rows.accepted
    if kind == MODELLED:
        return rows.size * rows.direct + rows.mass * rows.error
    return rows.mass * rows.reward


def _effects(ratio: float, top: Range, bottom: Range) -> tuple[float, float]:
    """How far below and above 0 one row's numerator, less `ratio` times its denominator, can be."""
    ends = [ratio * each for each in bottom]
    return max(max(ends) - top.low, 0.0), max(top.high - min(ends), 0.0)


class Ratio(Accumulator):
    """One policy's sums for a ratio, by the scores of replay, of IPS or of DR.

    Its interval is Fieller's (1954): all ρ for which the padded interval of the numerator less ρ
    times the denominator holds 0.
    """

    def __init__(self, kind: str, top: Range, bottom: Range) -> None:
        self._kind, self._top, self._bottom, self._sums = kind, top, bottom, Sums(3)

    def _parts(self) -> Parts:
        return {"sums": self._sums}

    def add(self, pair: Pair) -> None:
        rows = pair[0]
        size = rows.accepted.astype(np.float64) if self._kind == ACCEPTED else rows.size
        self._sums.add(rows.units, *(_scores(each, self._kind) for each in pair), size)

    def result(self, leverage: float) -> RunEstimate | None:
        """It has no interval where the denominator cannot be told from 0.

        Args:
            leverage: how far one row can move a mean, per unit of reward.
        """
        top, bottom, events = self._sums.totals.tolist()
        if not bottom:
            return None
        ratio = top / bottom

        def is_ruled_out(other: float) -> bool:
            gap = (top - other * bottom) / events
            error = self._sums.standard_error(1 / events, -other / events, -gap / events)
            effect = _effects(other, self._top, self._bottom)[gap < 0]
            return abs(gap) > padded_half_width(error, leverage * effect)

        scale = abs(ratio) + (self._top.high - self._top.low) / max(map(abs, self._bottom))
        reaches = []
        for sign in (-1, 1):
            near, far = 1e-12 * scale, 1e6 * scale
            if not is_ruled_out(ratio + sign * far):
                return RunEstimate(ratio)
            for _ in range(60):
                middle = math.sqrt(near * far)
                near, far = (near, middle) if is_ruled_out(ratio + sign * middle) else (middle, far)
            reaches.append(far)
        return RunEstimate(ratio, *reaches)


class RatioDifference(Accumulator):
    """The difference of two policies' ratios, paired row by row, by the delta method."""

    _merge_ops = {
        "modelled": min,
    }

    def __init__(self, has_model: bool, top: Range, bottom: Range, rows_together: float) -> None:
        self.modelled, self._top, self._bottom = has_model, top, bottom
        self._together, self._sums, self._gaps = rows_together, Sums(4), Sums(3)

    def _parts(self) -> Parts:
        return {"sums": self._sums, "gaps": self._gaps}

    def add(self, one: Pair, other: Pair, both_have_models: bool) -> None:
        self.modelled &= both_have_models
        kind = MODELLED if self.modelled else WEIGHTED
        self._sums.add(one[0].units, *(_scores(each, kind) for each in (*one, *other)))
        gap = one[0].mass - other[0].mass
        self._gaps.add(None, np.square(gap), np.abs(gap), np.square(one[0].size))

    @property
    def rests_on_equal_weights(self) -> bool:
        """As that of a `Difference`."""
        squared_gaps, _, squared_sizes = self._gaps.totals.tolist()
        return not self.modelled and bool(squared_gaps <= ALIKE**2 * squared_sizes)

    @property
    def is_known(self) -> bool:
        """Whether both denominators are so far from 0 that the delta method holds."""
        totals, squares = self._sums.totals[1::2], self._sums.products.diagonal()[1::2]
        return bool((np.abs(totals) > 3 * np.sqrt(squares)).all())

    def moments(self) -> tuple[float, float, float]:
        """As those of a `Difference`."""
        top, bottom, other_top, other_bottom = self._sums.totals.tolist()
        one, other = top / bottom, other_top / other_bottom
        gradient = 1 / bottom, -one / bottom, -1 / other_bottom, other / other_bottom
        squared_gaps, gaps, _ = self._gaps.totals.tolist()
        weight = squared_gaps / gaps if gaps else 0.0
        effect = max(_effects(one, self._top, self._bottom)) / min(abs(bottom), abs(other_bottom))
        return one - other, self._sums.standard_error(*gradient), effect * weight * self._together

    def limit(self, z: float) -> float:
        return math.inf
