"""The non-inferiority test, over a whole log and over its segments."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nbreplay.errors import require
from nbreplay.estimators.design.power import rounded_up, rows_to_detect
from nbreplay.estimators.differences import Difference, pooled
from nbreplay.estimators.intervals import Z, variance_between
from nbreplay.estimators.ratios import RatioDifference
from nbreplay.gate.baseline import UPDATE, BaselineRecord
from nbreplay.gate.outcome import SegmentOutcome
from nbreplay.gate.pairing import Paired
from nbreplay.gate.segments import Segment
from nbreplay.replay import guardrails
from nbreplay.replay.engine.outcomes import span_of
from nbreplay.replay.engine.study import Study
from nbreplay.replay.guardrails import FAIL, PASS, VERDICTS

_TAIL = 0.025


@dataclass(frozen=True)
class Slack:
    """What widens the interval of a difference from the baseline, beyond its rows' own errors."""

    study: Study
    now: BaselineRecord
    before: BaselineRecord

    def for_support(self, outcomes: Sequence[str]) -> float:
        span = span_of([self.study.outcomes[key] for key in outcomes])
        return (self.now.unsupported + self.before.unsupported) * span

    def for_position_bias(self, metric: str) -> float:
        if metric not in self.now.bias_gradients or not self.study.estimation.position_bias:
            return 0.0
        require(
            metric in self.before.bias_gradients,
            f"under pbm, the baseline must be recorded with the guardrail on {metric}. {UPDATE}",
        )
        gradient = np.subtract(self.now.bias_gradients[metric], self.before.bias_gradients[metric])
        return Z * self.study.estimation.position_bias.error(gradient)


def decide(difference: float, low: float, high: float, tolerance: float) -> str:
    return VERDICTS[guardrails.judge_loss(difference, low, high, tolerance)]


def rows_for(effect: float, variance: float, max_row_effect: float) -> int | None:
    """At so many rows four in five harmless changes pass a tolerance of `effect`, and a loss of
    twice that all but never."""
    rows = rows_to_detect(effect, variance, max_row_effect)
    return None if rows is None else rounded_up(rows)


def rows_needed(
    differences: Sequence[Difference | RatioDifference],
    rows: int,
    difference: float,
    tolerance: float,
) -> int | None:
    """Enough to resolve the tolerance; if the log already is, then the distance to a verdict."""
    values, errors, row_effects = zip(*(each.moments() for each in differences), strict=True)
    variance = statistics.fmean(error**2 for error in errors) + variance_between(values) / Z**2
    per_row = variance * rows, statistics.fmean(row_effects) * rows
    enough = rows_for(tolerance, *per_row)
    if enough is not None and enough > rows:
        return enough
    distance = difference + tolerance if difference > -tolerance else -difference
    further = rows_for(distance, *per_row)
    return None if further is None else max(further, 2 * rows)


def judge_segments(
    parts: Mapping[Segment, Paired], margin: float, slack: float, each_slack: float = 0.0
) -> list[SegmentOutcome]:
    """A segment fails when its loss is significant by Holm's procedure, and over its own margin.

    Args:
        slack: what choices without support could add to the whole log's summed difference.
        each_slack: what widens every segment's interval.
    """

    def interval(segment: Segment, tail: float) -> tuple[float, float, float]:
        value, low, high = pooled(parts[segment].differences, tail)
        reach = slack / parts[segment].rows + each_slack
        return value, low - reach, high + reach

    standing = set(parts)
    while losers := {each for each in standing if interval(each, _TAIL / len(standing))[2] < 0}:
        standing -= losers
    found = []
    for segment, part in parts.items():
        (value, low, high), tolerance = interval(segment, _TAIL), margin * abs(part.baseline_value)
        fails = segment not in standing and value < -tolerance
        verdict = FAIL if fails else PASS if low >= -tolerance else "thin"
        found.append(SegmentOutcome(*segment, part.rows, value, low, high, tolerance, verdict))
    return sorted(found, key=lambda each: (each.verdict != FAIL, each.difference))
