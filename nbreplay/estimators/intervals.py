"""The padded normal interval, which still covers when rewards are rare or weights are heavy."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from nbreplay.errors import require
from nbreplay.estimators.figures import apart_from

Key = TypeVar("Key")
Z = 1.96
_RARE = 0.05
_ONE_SIDED_LEVEL = 0.93
"""Counts are whole numbers, so the limit covers this little at a few rates, and else more."""


class Range(NamedTuple):
    """The smallest and largest possible value."""

    low: float
    high: float

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    @property
    def span_with_zero(self) -> float:
        """The most that a choice without support, which counts as 0, can be off by."""
        return max(self.high, 0) - min(self.low, 0)

    @property
    def origin(self) -> float:
        """The point of the range nearest to 0. Sums are taken from here, to keep their digits."""
        return self.clip(0.0)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval. Each is None where the log cannot give it."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class RunEstimate:
    """One run's value, and how far its interval reaches each way before it is cut to the range."""

    value: float
    below: float | None = None
    above: float | None = None

    def moved_to(self, value: float, limits: Range) -> "RunEstimate":
        """The same interval, stretched if need be, around another value."""
        shift = limits.clip(value) - limits.clip(self.value)
        return RunEstimate(
            value, max((self.below or 0) + shift, 0), max((self.above or 0) - shift, 0)
        )


def reward_range(
    lowest: float, highest: float, binary: bool, stated: tuple[float, float] | None
) -> Range:
    """As stated; else 0 to 1 for clicks, or the extremes that were seen."""
    if stated is None and binary:
        return Range(0.0, 1.0)
    if stated is None and lowest == highest:
        return Range(min(lowest, 0), max(highest, 0))
    if stated is None:
        return Range(lowest, highest)
    low, high = map(float, stated)
    require(
        -math.inf < low < high < math.inf,
        f"the reward range {low:g} to {high:g} is invalid. Give finite limits, the lower first.",
    )
    require(
        low <= lowest and highest <= high,
        f"the rewards run from {apart_from(lowest, low, 6)} to {apart_from(highest, high, 6)}, "
        f"which the reward range {low:.15g} to {high:.15g} does not hold. Give limits around them.",
    )
    return Range(low, high)


def padded_half_width(error: float, max_row_effect: float, z: float = Z) -> float:
    """A half-width that allows for rows not yet seen, each moving the value by `max_row_effect`."""
    lean = z * z * max_row_effect / 2
    return lean + math.hypot(z * error, lean)


def padded(value: float, error: float, leverage: float, rewards: Range) -> RunEstimate:
    """`leverage` is how far one row can move the value, per unit of reward."""
    inside = rewards.clip(value)
    below, above = (inside - rewards.low) * leverage, (rewards.high - inside) * leverage
    down, up = padded_half_width(error, below), padded_half_width(error, above)
    if rewards == (0, 1) and inside <= min(down, _RARE) and above > 0:
        up = min(up, _one_sided_reach(inside, error, above))
    return RunEstimate(value, down, up)


def _one_sided_reach(value: float, error: float, row_effect: float) -> float:
    """How far up an interval of rare clicks must go, once it reaches 0 and can miss only one way.

    This is the gamma limit of Fay and Feuer (1997), "Confidence intervals for directly standardized
    rates", for the clicks that were seen and one more. It is never less than the normal one.
    """
    from scipy.special import gammaincinv, ndtri

    mean, deviation = value + row_effect, math.hypot(error, row_effect)
    limit = gammaincinv((mean / deviation) ** 2, _ONE_SIDED_LEVEL) * deviation**2 / mean
    return float(max(limit - value, ndtri(_ONE_SIDED_LEVEL) * deviation))


def variance_between(values: Sequence[float], tail: float = 0.025) -> float:
    """The squared half-width that the spread between repeated runs gives their mean."""
    if min(values) == max(values):
        return 0.0
    from scipy.special import stdtrit

    t = float(stdtrit(len(values) - 1, 1 - tail))
    return t**2 * statistics.variance(values) / len(values)


def combine(runs: Sequence[RunEstimate | None], limits: Range, tail: float = 0.025) -> Estimate:
    """The mean of repeated runs. Its interval holds their own error and the spread between them.

    A value outside the limits is reported as it is, with an interval around the nearest limit.
    """
    known = [run for run in runs if run is not None]
    if not known:
        return Estimate()
    values = [run.value for run in known]
    value, between = statistics.mean(values), variance_between(values, tail)
    if known[0].below is None:
        return Estimate(value)
    below = math.sqrt(statistics.fmean((run.below or 0) ** 2 for run in known) + between)
    above = math.sqrt(statistics.fmean((run.above or 0) ** 2 for run in known) + between)
    inside = limits.clip(value)
    return Estimate(value, limits.clip(inside - below), limits.clip(inside + above))


def widened(estimate: Estimate, squared: float, limits: Range) -> Estimate:
    """With an independent error, given as the square of the half-width that it would have alone."""
    if not squared or estimate.value is None or estimate.low is None or estimate.high is None:
        return estimate
    inside = limits.clip(estimate.value)
    below, above = (
        math.sqrt((end - inside) ** 2 + squared) for end in (estimate.low, estimate.high)
    )
    return Estimate(estimate.value, limits.clip(inside - below), limits.clip(inside + above))


def first_apart(estimates: Mapping[Key, Estimate], limits: Range) -> tuple[Key, Key] | None:
    """The first two whose intervals do not overlap, with the lower one first."""
    slack = 1e-9 * (limits.high - limits.low)
    for (one, lower), (other, upper) in itertools.permutations(estimates.items(), 2):
        if lower.high is not None and upper.low is not None and lower.high < upper.low - slack:
            return one, other
    return None
