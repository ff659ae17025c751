"""Each policy against the reference, with intervals that hold all together."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from nbreplay.estimators.differences import Difference, pooled
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.warnings import weights_are_off
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.runs import PolicyRun
from nbreplay.replay.results.records import Comparison


def compare(engine: Engine) -> list[Comparison]:
    """Bonferroni's correction shares the 5% out among the comparisons."""
    reference = engine.runs[engine.settings.against or 0]
    by_policy = defaultdict(list)
    for (index, _), difference in engine.totals.differences.items():
        by_policy[index].append(difference)
    tail = 0.025 / max(len(by_policy), 1)
    return [
        _comparison(engine.runs[index], reference, differences, engine.study.rewards, tail)
        for index, differences in by_policy.items()
    ]


def _comparison(
    runs: Sequence[PolicyRun],
    reference: Sequence[PolicyRun],
    differences: Sequence[Difference],
    rewards: Range,
    tail: float,
) -> Comparison:
    labels = runs[0].runner.label, reference[0].runner.label
    sides = [[run.tally for run in side] for side in (runs, reference)]
    if not all(tally.supported and not tally.never_matched for side in sides for tally in side):
        return Comparison(*labels, None, None, None, "unknown")
    value, low, high = pooled(differences, tail)
    unsupported = sum(fmean(tally.unsupported_share for tally in side) for side in sides)
    slack = unsupported * rewards.span_with_zero
    low, high = low - slack, high + slack
    verdict = (
        "same" if low == high == 0 else "better" if low > 0 else "worse" if high < 0 else "unclear"
    )
    if verdict != "same" and any(map(weights_are_off, sides)):
        verdict = "unclear"
    return Comparison(*labels, value, low, high, verdict)
