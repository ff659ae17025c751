"""The advice that an evaluation can give by itself, without the rows that a run keeps."""

import math
from collections.abc import Sequence
from dataclasses import replace

from nbreplay.estimators.intervals import Estimate, Z
from nbreplay.replay.results.advice import Advice, advise
from nbreplay.replay.results.records import Comparison, LogSummary, PolicyResult
from nbreplay.replay.results.standings import LOGGED, Gain, joint_z


def answer(
    log: LogSummary,
    results: Sequence[PolicyResult],
    comparisons: Sequence[Comparison],
    reference: str,
) -> Advice:
    """A gain is the paired comparison where the result has one. Otherwise it comes from the two
    intervals, as if they were independent."""
    own = [_on_all_rounds(each) for each in results]
    changed = {new.policy for new, old in zip(own, results, strict=True) if new is not old}
    values = {each.policy: each.headline for each in own}
    values[LOGGED] = Estimate(log.mean_reward, log.low, log.high)

    def gains(versus: str) -> dict[str, Gain]:
        stretch = joint_z(len(values.keys() - {versus, LOGGED})) / Z
        found = {name: _unpaired(each, values[versus], stretch) for name, each in values.items()}
        for each in comparisons:
            sides = [each.policy, each.against]
            if versus in sides and not changed.intersection(sides):
                other = sides[0] if each.against == versus else sides[1]
                found[other] = _paired(each, 1 if each.against == versus else -1)
        return {name: gain for name, gain in found.items() if gain and name != versus}

    return advise(log, own, reference, gains, harm=None)


def _on_all_rounds(result: PolicyResult) -> PolicyResult:
    """With the figure of completed replay as its headline, where that was added."""
    found = result.completed
    if found is None or (found.value, found.low) == (result.headline.value, result.headline.low):
        return result
    estimates = {"completed": Estimate(found.value, found.low, found.high)}
    return replace(
        result,
        question="online",
        estimator="completed",
        estimates=estimates,
        warnings=found.warnings,
    )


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
