"""The metrics' part of a result."""

from collections.abc import Iterator
from dataclasses import replace

from nbreplay.data.schema.roles import TOTAL_COST, Metric
from nbreplay.estimators import warnings
from nbreplay.estimators.intervals import Estimate, combine
from nbreplay.replay.engine.further import LOGGER, REFERENCE
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import REWARD, keys_of, span_of
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import LogTally
from nbreplay.replay.results.assumptions import about_disagreement
from nbreplay.replay.results.comparisons import Pair
from nbreplay.replay.results.records import Comparison, LoggedMetric, MetricResult
from nbreplay.replay.results.values import PolicyValues, as_the_log, per_impression, ratio_limits

_OPPOSITE = {"better": "worse", "worse": "better"}


def logged_metric(study: Study, own: LogTally, metric: Metric) -> LoggedMetric:
    keys, guardrail = keys_of(study.log, metric), study.guardrails.get(metric.name)
    top, *bottom = (study.outcomes[key] for key in keys)
    if bottom:
        run = own.ratios[metric.name].result(own.logger.leverage)
        found, limits = combine([run], ratio_limits(top.rewards, bottom[0].rewards)), None
    else:
        run = own.metrics.get(keys[0], own.logger).where_supported()
        found, limits = replace(combine([run], top.rewards), value=top.mean), list(top.rewards)
    is_cost = metric.name in study.log.layout.named(["costs", TOTAL_COST])
    lower_is_better = guardrail.lower_is_better if guardrail else is_cost
    margin = guardrail.margin if guardrail else None
    return LoggedMetric(found.value, found.low, found.high, limits, margin, lower_is_better)


def metric_result(engine: Engine, index: int, metric: Metric, logged: LoggedMetric) -> MetricResult:
    values, keys = PolicyValues(engine, index), keys_of(engine.log, metric)
    estimates = values.estimates(keys[0]) if len(keys) == 1 else values.ratios(metric.name, keys)
    if values.runner.traits.is_logger:
        estimates = as_the_log(estimates, Estimate(logged.value, logged.low, logged.high))
    headline = values.headline(estimates)
    found = list(_doubts(values, keys)) if values.has_support() else []
    if (
        len(keys) == 2
        and values.has_support()
        and estimates.get(headline or "", Estimate()).low is None
    ):
        found.append(
            f"The ratio has no interval, since the mean of {metric.columns[1]} cannot be told "
            "from 0. Use a longer log, or one closer to this policy."
        )
    comparisons = list(_comparisons(engine, values, metric))
    if logged.lower_is_better:
        comparisons = [replace(c, verdict=_OPPOSITE.get(c.verdict, c.verdict)) for c in comparisons]
    summed = per_impression(estimates, engine.log.statistics) if len(keys) == 1 else {}
    return MetricResult(headline, estimates, summed, comparisons, found)


def _doubts(values: PolicyValues, outcomes: list[str]) -> Iterator[str]:
    """Those that the reward's warnings do not already raise."""
    of_reward = set(warnings.about_weights(values.tallies()))
    for outcome in outcomes:
        if outcome == REWARD:
            continue
        found = warnings.about_weights(values.tallies(outcome), f"--metric {outcome}=LOW:HIGH")
        yield from (text for text in found if text not in of_reward)
        yield from about_disagreement(values, outcome)


def _comparisons(engine: Engine, values: PolicyValues, metric: Metric) -> Iterator[Comparison]:
    keys, against = keys_of(engine.log, metric), engine.settings.against
    reference = None if against is None else PolicyValues(engine, against)
    candidates = sum(not runner.traits.is_logger for runner in engine.first_repeats.values())
    span = span_of([engine.study.outcomes[key] for key in keys])
    others = {REFERENCE: (reference, len(engine.runs) - 1), LOGGER: (None, candidates)}
    for versus, (other, count) in others.items():
        if (metric.name, versus) in values.further[0].differences:
            sums = [each.differences[metric.name, versus].sums for each in values.further]
            yield Pair(values, other, sums, keys).comparison(0.025 / count, span)
