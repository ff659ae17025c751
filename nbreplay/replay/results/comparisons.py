"""Each policy against the reference, with intervals that hold all together."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean

from nbreplay.estimators.differences import Difference, pooled, repeats_propensities
from nbreplay.estimators.intervals import Z
from nbreplay.estimators.warnings import weights_are_off
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.results.records import Comparison, PolicyResult

Allowance = Callable[[int], float]
"""For a policy's index, the squared half-width of what its rows' own errors leave out."""


def compare(
    engine: Engine, results: Sequence[PolicyResult], allowance: Allowance
) -> list[Comparison]:
    """Bonferroni's correction shares the 5% out among the comparisons."""
    compared = [index for index in engine.runs if _differences(engine, index)]
    return [
        _comparison(engine, index, 0.025 / len(compared), results, allowance) for index in compared
    ]


def only_repeats_propensities(engine: Engine, index: int) -> bool:
    """Whether this policy's comparison is one with the logger that can show nothing."""
    if not (differences := _differences(engine, index)):
        return False
    one, other = (engine.first_repeats[at].traits for at in (index, engine.settings.against or 0))
    smallest = engine.log.statistics.smallest_propensity
    return one.is_logger != other.is_logger and repeats_propensities(differences, smallest)


def _differences(engine: Engine, index: int) -> list[Difference]:
    """One for each repeat, or none if the policy is compared with no other."""
    found = (engine.totals.differences.get((index, repeat)) for repeat in engine.group.repeats)
    return [each for each in found if each is not None]


def _comparison(
    engine: Engine, index: int, tail: float, results: Sequence[PolicyResult], allowance: Allowance
) -> Comparison:
    against = engine.settings.against or 0
    runs, reference = engine.runs[index], engine.runs[against]
    labels = runs[0].runner.label, reference[0].runner.label
    sides = [[run.tally for run in side] for side in (runs, reference)]
    supported = all(t.supported and not t.never_matched for side in sides for t in side)
    if not supported or only_repeats_propensities(engine, index):
        return Comparison(*labels, None, None, None, "unknown")
    value, low, high = pooled(_differences(engine, index), tail)
    if engine.study.rule.completes and not low == high == 0:
        reach = (
            math.sqrt(allowance(index) + allowance(against)) * NormalDist().inv_cdf(1 - tail) / Z
        )
        low, high = value - math.hypot(value - low, reach), value + math.hypot(high - value, reach)
        one, other = results[index], results[against]
        if one.estimator == "dr-shrink" and None not in (one.headline.value, other.headline.value):
            value = (one.headline.value or 0) - (other.headline.value or 0)
            low, high = min(low, value), max(high, value)
    unsupported = sum(fmean(tally.unsupported_share for tally in side) for side in sides)
    slack = unsupported * engine.study.rewards.span_with_zero
    low, high = low - slack, high + slack
    verdict = (
        "same" if low == high == 0 else "better" if low > 0 else "worse" if high < 0 else "unclear"
    )
    if verdict != "same" and any(map(weights_are_off, sides)):
        verdict = "unclear"
    return Comparison(*labels, value, low, high, verdict)
