"""From the state to a result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nbreplay.estimators.intervals import Estimate
from nbreplay.monitoring.arrivals import deliveries
from nbreplay.monitoring.result import Monitored, PastLook, PolicyVerdict
from nbreplay.monitoring.sequences import LOGGER, Intervals
from nbreplay.monitoring.state import Record, State
from nbreplay.monitoring.verdicts import Judge, worst
from nbreplay.replay.guardrails import EXIT_CODES
from nbreplay.replay.results.comparisons import verdict_of
from nbreplay.replay.results.records import Comparison, MetricResult, PolicyResult

_QUESTION = "the mean reward over all rows so far"


def summarise(blank: Monitored, judge: Judge) -> Monitored:
    """`blank` has all that does not depend on the sums."""
    state, record = judge.state, judge.state.record
    if not record.rows:
        return blank
    intervals, labels = Intervals(state), [each.label for each in record.policies]
    judged = [index for index in range(len(labels)) if index != record.reference]
    days, verdicts = (record.times and record.times.days) or deliveries(state), []
    for index in judged:
        rows = judge.more_rows(index)
        more_days = rows and math.ceil(rows * days / record.rows)
        verdicts.append(PolicyVerdict(labels[index], judge.verdict(index), rows, more_days))
    history = [
        PastLook(
            look.rows,
            dict(zip(labels, look.values, strict=True)),
            {labels[index]: look.differences[index] for index in judged},
        )
        for look in record.looks
    ]
    return replace(
        blank,
        verdict=(verdict := worst(each.verdict for each in verdicts)),
        exit_code=EXIT_CODES[verdict],
        reference=labels[record.reference],
        days=days,
        results=[_result(judge, intervals, index) for index in range(len(labels))],
        comparisons=[_comparison(judge, intervals, index, [0]) for index in judged],
        verdicts=verdicts,
        health=record.alerts,
        history=history,
        warnings=[*blank.warnings, *_warnings(record)],
        notes=list(_notes(state)),
    )


def _comparison(
    judge: Judge, intervals: Intervals, index: int, outcomes: Sequence[int]
) -> Comparison:
    record, found = judge.state.record, intervals.difference(index, outcomes)
    labels = record.policies[index].label, record.policies[record.reference].label
    return Comparison(*labels, found.value, found.low, found.high, _word(judge, index, found))


def _word(judge: Judge, index: int, found: Estimate) -> str:
    if found.low is None or found.high is None:
        return "unknown"
    return verdict_of(found.low, found.high, judge.is_trusted(index))


def _result(judge: Judge, intervals: Intervals, index: int) -> PolicyResult:
    record, policy = judge.state.record, judge.state.record.policies[index]
    estimator, is_judged = "dr" if record.max_weight else "ips", index != record.reference
    value, logged = intervals.value(index), intervals.value(LOGGER).value
    metrics = {
        name: MetricResult(
            estimator=estimator,
            estimates={estimator: intervals.value(index, outcomes)},
            per_impression={},
            comparisons=[_comparison(judge, intervals, index, outcomes)] if is_judged else [],
            warnings=[],
            guardrail=(
                judge.of_metric(intervals, index, name)
                if is_judged and name in judge.guardrails
                else None
            ),
        )
        for name, outcomes in record.metrics.items()
    }
    unsupported, warnings = float(intervals.unsupported[index]), []
    if unsupported >= 0.0005:
        warnings.append(
            f"{unsupported:.1%} of its choices are actions that were not on offer or that the "
            "logger never plays. Its intervals allow for any reward there, and stay that wide. "
            "Have the logger explore them."
        )
    if policy.weights_off:
        warnings.append("Its mean weight has left 1, so its figures cannot be trusted.")
    return PolicyResult(
        policy=policy.label,
        parameters=policy.parameters,
        question=_QUESTION,
        estimator=estimator,
        lift=(value.value - logged) / abs(logged) if logged and value.value is not None else None,
        accepted=0,
        effective_sample_size=None,
        unsupported=unsupported,
        bounds=None,
        estimates={estimator: value},
        thresholds={},
        warnings=warnings,
        metrics=metrics,
    )


def _warnings(record: Record) -> Iterator[str]:
    yield from record.warnings
    if record.skipped:
        yield f"{record.skipped:,} invalid rows have been skipped in all."


def _notes(state: State) -> Iterator[str]:
    record = state.record
    yield (
        "The intervals hold at all looks at once, so you may stop whenever you like. They are for "
        "the mean over all rows so far, which may differ from today's."
    )
    if record.has_users:
        yield (
            "Where users return, each row's value is that given the user's earlier rows, which the "
            "logger shaped. The intervals do not cover other users, or how a policy would have "
            "changed who returns."
        )
    if record.has_slates:
        yield (
            "Each impression counts once, by the mean of its rows. A reward must depend only on "
            "its own action and slot."
        )
    if record.max_weight is None:
        yield (
            "Without --max-weight no reward model is used and differences are not paired, so the "
            "intervals are far wider. Give a new --state 1 over your logger's smallest possible "
            "propensity."
        )
    if not (record.times and record.times.days):
        yield "The log has no dates, so each of its files, or each folder of them, counts as a day."
