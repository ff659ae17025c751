"""Confidence sequences: intervals for a running mean that hold at all looks at once.

This is the empirical-Bernstein mixture of Waudby-Smith, Wu, Ramdas, Karampatziakis and Mineiro
(2022), Anytime-valid off-policy inference for contextual bandits, arXiv:2210.10768, theorem 2.

Departures: the centre of the squares changes between looks, and not after each row. Scores are
divided by one stated bound, and are never truncated.
"""

import math

import msgspec
import numpy as np
from scipy.optimize import brentq
from scipy.special import gammainc, gammaln

from nbreplay.arrays import Floats
from nbreplay.estimators.intervals import Range


def _log_mixture(shape: float, x: float) -> float:
    return float(math.log(gammainc(shape, x)) + gammaln(shape) - shape * math.log(x) + x)


def boundary(squares: float, tuning: float, tail: float) -> float:
    """What a sum ever exceeds its mean by with at most the chance `tail`.

    No term may lie more than 1 under its centre. `squares` is the paper's V, and `tuning` its ρ.
    """
    shape, level = squares + tuning, _log_mixture(tuning, tuning) - math.log(tail)

    def excess(reach: float) -> float:
        return _log_mixture(shape, shape + reach) - level

    high = math.sqrt(shape)
    while excess(high) < 0:
        high *= 2
    return float(brentq(excess, 0, high))


class RunningMean(msgspec.Struct):
    """The sums behind one sequence.

    Attributes:
        squares: of the scores' distances from the centre at their time.
        centre: the mean at the last look. It must be known before the rows that it serves.
        tuning: ρ, which says where the sequence is narrowest. It is fixed before the first row.
    """

    count: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    centre: float = 0.0
    tuning: float = 1.0

    @property
    def mean(self) -> float:
        return self.total / self.count

    def add(self, scores: Floats) -> None:
        self.count += len(scores)
        self.total += float(scores.sum())
        self.squares += float(np.square(scores - self.centre).sum())

    def recentre(self, limits: Range) -> None:
        self.centre = limits.clip(self.mean)

    def reach(self, bound: float, tail: float, times: float = 1.0) -> float:
        """How far the interval goes to one side.

        Args:
            bound: the furthest that a score can lie from the centre, on the other side.
            times: for a forecast, as if there were so many times the rows.
        """
        squares = times * self.squares / bound**2
        return bound * boundary(squares, self.tuning, tail) / (times * self.count)

    def planned(self, bound: float, growth: float) -> "RunningMean":
        """An empty one, which is narrowest near `growth` times as many rows as this one has."""
        return RunningMean(centre=self.centre, tuning=max(growth * self.squares / bound**2 / 10, 1))
