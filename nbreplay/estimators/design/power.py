"""The rows that it takes to detect an effect. Every command's count of rows comes from here."""

import math
from statistics import NormalDist

from nbreplay.estimators.intervals import Z, padded_half_width

POWER_Z = 0.84
"""An effect that is this many standard errors beyond a test's bar is found four times in five."""
_MOST_ROWS = 1e18


def joint_z(intervals: int) -> float:
    """With it, that many intervals hold together at 95%, by Bonferroni's correction."""
    return NormalDist().inv_cdf(1 - 0.025 / max(intervals, 1))


def detectable(rows: float, variance: float, max_row_effect: float, z: float = Z) -> float:
    """The least effect that the padded interval shows four times in five.

    Args:
        variance: that of one row's score.
        max_row_effect: how far one row can move the sum of the scores.
    """
    error = math.sqrt(variance / rows)
    return padded_half_width(error, max_row_effect / rows, z) + POWER_Z * error


def rows_to_detect(
    effect: float, variance: float, max_row_effect: float, z: float = Z
) -> int | None:
    """The inverse of `detectable`. None if no log could be long enough."""
    if not detectable(_MOST_ROWS, variance, max_row_effect, z) < effect:
        return None
    fewest, most = 1.0, _MOST_ROWS
    for _ in range(70):
        rows = math.sqrt(fewest * most)
        is_enough = detectable(rows, variance, max_row_effect, z) <= effect
        fewest, most = (fewest, rows) if is_enough else (rows, most)
    return math.ceil(most)


def rounded_up(rows: float) -> int:
    """To two digits, which is all that such a count is good for."""
    step = 10 ** max(int(math.log10(max(rows, 1))) - 1, 0)
    return int(math.ceil(rows / step) * step)
