"""One policy's gain over another, from what a result holds."""

import math
from collections.abc import Iterable, Mapping

from nbreplay.estimators.design.power import joint_z
from nbreplay.estimators.intervals import Estimate, Z
from nbreplay.replay.results.records import Comparison
from nbreplay.replay.results.standings import LOGGED, Gain


def gains_over(
    versus: str, values: Mapping[str, Estimate], comparisons: Iterable[Comparison]
) -> dict[str, Gain]:
    """A gain is the paired comparison where there is one. Otherwise it comes from the two
    intervals, as if they were independent."""
    stretch = joint_z(len(values.keys() - {versus, LOGGED})) / Z
    found = {name: _unpaired(each, values[versus], stretch) for name, each in values.items()}
    for each in comparisons:
        if versus in (each.policy, each.against):
            other = each.policy if each.against == versus else each.against
            found[other] = _paired(each, 1 if each.against == versus else -1)
    return {name: gain for name, gain in found.items() if gain and name != versus}


def _paired(found: Comparison, sign: int) -> Gain | None:
    if found.difference is None or found.low is None or found.high is None:
        return None
    low, high = sorted([sign * found.low, sign * found.high])
    return Gain(sign * found.difference, low, high)


def _unpaired(one: Estimate, other: Estimate, stretch: float) -> Gain | None:
    if one.value is None or one.low is None or one.high is None:
        return None
    if other.value is None or other.low is None or other.high is None:
        return None
    gain = one.value - other.value
    below = math.hypot(one.value - one.low, other.high - other.value)
    above = math.hypot(one.high - one.value, other.value - other.low)
    return Gain(gain, gain - stretch * below, gain + stretch * above)
