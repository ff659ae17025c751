"""The check that estimators with different assumptions give the same value."""

from collections.abc import Sequence
from statistics import NormalDist, fmean

from nbreplay.estimators.intervals import Range, padded_half_width
from nbreplay.estimators.slates.estimators import Influence
from nbreplay.estimators.slates.sums import standard_error

_FALSE_ALARM = 0.02
_PADDING = 0.5
"""Of an interval's. In benchmarks/rankings.py all of it hides a cascade, and none doubles the false
alarms."""


def disagree(
    one: Sequence[Influence], other: Sequence[Influence], rewards: Range, tests: int
) -> bool:
    """Whether two estimates, each with an `Influence` a repeat, differ by more than chance.

    They come from the same rows, so the test is paired. The margin is padded for rows that the
    estimate with the heavier weights has not seen, which would move it toward the other.

    Args:
        tests: how many such tests share the false alarms.
    """
    pairs = list(zip(one, other, strict=True))
    gap = fmean(first.value - second.value for first, second in pairs)
    error = fmean(standard_error(first.by_bucket - second.by_bucket) for first, second in pairs)
    leverage = fmean(abs(first.leverage - second.leverage) for first, second in pairs)
    level = fmean(rewards.clip(each.value) - rewards.low for each in (*one, *other))
    z = NormalDist().inv_cdf(1 - _FALSE_ALARM / 2 / tests)
    rounding = 1e-6 * (rewards.high - rewards.low)
    return abs(gap) > padded_half_width(error, _PADDING * leverage * level, z) + rounding
