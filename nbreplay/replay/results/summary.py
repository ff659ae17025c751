"""From a finished pass to its result."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, median_low, mode
from typing import Any

from nbreplay.data.feature_checks import LogSurvey, unknown_categories
from nbreplay.estimators import warnings
from nbreplay.estimators.catalogue.weighting import CATEGORY, CategoryWeighting
from nbreplay.estimators.intervals import Estimate, combine, widened
from nbreplay.estimators.models.worlds import Worlds
from nbreplay.policies.specs import can_be_saved, settings
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import PolicyRun
from nbreplay.replay.engine.totals import LogTally
from nbreplay.replay.results.assumptions import (
    about_bandwidth,
    about_disagreement,
    about_other_weightings,
    assumptions_of,
)
from nbreplay.replay.results.categories import about_categories, assumption_checks
from nbreplay.replay.results.comparisons import compare, pair_of
from nbreplay.replay.results.completed import ASSUMED, CompletedResults
from nbreplay.replay.results.guesses import guessed_value
from nbreplay.replay.results.judged import about_labels, judged_value, within_labels
from nbreplay.replay.results.loggers import about_loggers
from nbreplay.replay.results.metrics import logged_metric, metric_result
from nbreplay.replay.results.records import ActionValue, LogSummary, PolicyResult
from nbreplay.replay.results.result import Result
from nbreplay.replay.results.text.rounds import about_rounds
from nbreplay.replay.results.text.unseen import about_unseen, count_unseen
from nbreplay.replay.results.values import Estimates, PolicyValues, as_the_log, per_impression

_LARGEST_USER_SHARE = 0.05


def summarise(engine: Engine, with_rounds: bool = True) -> Result:
    """`with_rounds` is false where completed replay will be added, and needs no mention."""
    notes, options = [], engine.settings.learning
    completed = CompletedResults(engine)
    if engine.totals.curves:
        notes.append(ASSUMED)
    elif options.repeats == 1 and any(runner.learns for runner in engine.first_repeats.values()):
        notes.append(
            "With one repeat, an interval covers this run's path and leaves out the learner's "
            "luck; --repeats 5 takes that in."
        )
    if with_rounds and (rounds := about_rounds(engine)):
        notes.append(rounds)
    if options.holdout is not None:
        part = engine.log.splits[-1]
        by = {None: "the latest rows", engine.log.layout.get("user") or "": "some users"}
        notes.append(
            f"All figures are for the holdout: {by.get(part.column, 'some rows')}, "
            f"about {part.share:.0%} of the log."
        )
    if engine.log.is_net_of_costs:
        notes.append("All rewards are net of what the actions cost.")
    notes += _about_rewards(engine)
    notes += [*_about_slates(engine), *_about_assumptions(engine)]
    own = engine.totals.log
    assert own is not None
    notes += own.survey.notes() if own.survey else []
    log, fit = _log(engine, own), own.fit.result() if own.fit else None
    if fit and isinstance(model := engine.study.model, Worlds):
        fit = replace(fit, name=model.name, losses=model.losses)
    results = [_policy(engine, index, log, completed) for index in engine.runs]
    comparisons = compare(engine, results, completed.allowance)
    result = Result(log, results, comparisons, fit, options.seed, options.repeats, notes)
    curve = [ActionValue(at, **vars(each)) for at, each in engine.study.action_curve.items()]
    return replace(result, assumptions=assumptions_of(engine.study), action_curve=curve)


def _about_rewards(engine: Engine) -> Iterator[str]:
    layout = engine.log.layout
    if layout.is_full_information:
        yield (
            "The table has every outcome, so each value is exact for its rows, and its interval is "
            "for new rows like them. There is no logging policy: a uniform choice stands for it."
        )
    options = engine.log.options
    if layout.get("costs") and options.price == 1 and not options.unit_cost:
        yield (
            f"Each unit of {layout.get('costs')!r} takes 1 off the reward. If it is in other "
            "units, give --unit-cost or --price."
        )
    if layout.has_pairs:
        yield (
            "The log holds pairs, so each value is how often the policy's choice would beat "
            "another candidate, picked at random. A uniform choice stands for the logging policy."
        )
    if correction := engine.log.correction:
        yield (
            f"The rewards are the scores in {layout.get('judge')!r}, corrected by the "
            f"{correction.labels:,} true labels in {layout.get('reward')!r}."
        )


def _about_slates(engine: Engine) -> Iterator[str]:
    layout = engine.log.layout
    if layout.get("slate_reward"):
        yield "The reward is the whole slate's, so each value is a mean per impression."
    taught = any(runner.learns for runner in engine.first_repeats.values())
    if taught and not layout.has_slot_propensities:
        yield (
            "The log lacks each item's own probability in its slot, so the rows that teach a "
            "learner are not quite those that it would meet online. The choices that it makes "
            "are valued without that bias."
        )


def _about_assumptions(engine: Engine) -> Iterator[str]:
    weighting = engine.study.estimation.weightings.get(CATEGORY)
    if isinstance(weighting, CategoryWeighting):
        categories = weighting.categories
        yield f"The actions fall into {categories.count:,} categories, by {categories.origin}."
    if (error := engine.settings.model_error) is not None:
        yield (
            f"The bounds take the reward model to be off by at most {error:g} on actions that the "
            "logger never plays. The log cannot check that."
        )


def with_completed(result: Result, by_completed: Result) -> Result:
    """Exact replay's result, in which the learners have gained their value over all rounds."""
    found = {
        each.policy: replace(each.completed, warnings=each.warnings, metrics=each.metrics)
        for each in by_completed.results
        if each.completed
    }
    results = [replace(each, completed=found.get(each.policy)) for each in result.results]
    return replace(result, results=results, notes=[ASSUMED, *result.notes])


def _log(engine: Engine, own: LogTally) -> LogSummary:
    log, statistics = engine.log, engine.log.statistics
    found = [text for each in (log, engine.study.warm) if each for text in each.warnings()]
    found += own.survey.warnings() if own.survey else []
    if warm := engine.study.warm:
        outliers = LogSurvey.of(warm, warm.sample(logged_only=True)).outliers()
        found += [f"Among the rows that were trained on: {text}" for text in outliers]
    if log.users and (share := own.user_events.max() / statistics.events) > _LARGEST_USER_SHARE:
        found.append(
            f"The user {log.users.ids[int(own.user_events.argmax())]!r} has {share:.0%} of the "
            "rows, so the intervals may be too narrow. Use a log with more users, or leave out "
            "bots and shared ids with --where."
        )
    bias = engine.study.estimation.position_bias
    found += bias.warnings if bias else []
    logger = within_labels(engine, combine([own.logger.where_supported()], engine.study.rewards))
    return LogSummary(
        name=log.name,
        rows=statistics.rows,
        actions=len(log.shape.actions),
        users=len(log.users) if log.users else None,
        mean_reward=log.mean_reward,
        low=logger.low,
        high=logger.high,
        reward_range=list(engine.study.rewards),
        skipped=dict(statistics.skipped + Counter(log.layout.skipped)),
        calibration=engine.study.calibration,
        warnings=found,
        missing=own.survey.missing_by_column if own.survey else {},
        impressions=round(statistics.impressions) or None,
        position_bias=bias.estimates if bias else None,
        metrics={each.name: logged_metric(engine.study, own, each) for each in log.layout.metrics},
        continuous=list(log.layout.continuous) if log.layout.continuous else None,
        has_logger=log.layout.has_logger,
    )


def _policy(
    engine: Engine, index: int, log: LogSummary, completed: CompletedResults
) -> PolicyResult:
    values = PolicyValues(engine, index)
    runs, runner, tallies = values.runs, values.runner, values.tallies()
    estimates, limits = values.estimates(REWARD), values.bounds()
    allowance, rewards = completed.allowance(index), engine.study.rewards
    estimates = {label: widened(each, allowance, rewards) for label, each in estimates.items()}
    estimates = {label: within_labels(engine, each) for label, each in estimates.items()}
    if runner.traits.is_logger:
        estimates = as_the_log(estimates, Estimate(log.mean_reward, log.low, log.high))
    headline = values.headline(estimates)
    value, base = estimates[headline].value if headline else None, engine.log.mean_reward
    accepted = round(fmean(tally.accepted for tally in tallies))
    unseen = count_unseen(engine.study, runner)
    shares_unseen = {f"unseen_{kind}": new / total for kind, (new, total) in unseen.items()}
    found = [*runner.policy.warnings(), *about_unseen(engine.study, runner, unseen)]
    if runner.spec.saved and runner.codebook:
        found += unknown_categories(runner.codebook, engine.log)
    found += warnings.about_support(tallies, limits)
    if engine.settings.saves and not can_be_saved(runner.spec):
        found.append("--save-policy left it out: it does not learn, and is not built in.")
    if engine.study.calibration:
        found.insert(0, engine.study.calibration.warning)
    if values.has_support():
        found += [*_doubts(engine, runs, estimates), *about_disagreement(values, REWARD)]
    found += about_other_weightings(values)
    judged = judged_value(values, estimates.get(headline or ""))
    found += about_labels(judged)
    found += [*about_categories(values), *about_loggers(values), *about_bandwidth(values)]
    bandwidth = engine.study.bandwidths.get(runner.label)
    if (pair := pair_of(engine, index)) and pair.only_repeats_propensities:
        found.append(warnings.ONLY_PROPENSITIES)
    bounded, on_all_rounds = list(limits) if limits else None, None
    if index in completed:
        on_all_rounds = completed.record(index, estimates.get(headline or "", Estimate()), bounded)
        found += on_all_rounds.warnings
    return PolicyResult(
        policy=runner.label,
        parameters={name: _as_json(value) for name, value in settings(runner.policy).items()},
        question=_question(engine, runner, accepted),
        estimator=headline,
        lift=(value - base) / abs(base) if value is not None and base else None,
        accepted=accepted,
        effective_sample_size=(
            fmean(tally.effective_size for tally in tallies) if tallies[0].weighs else None
        ),
        unsupported=values.unsupported(),
        bounds=bounded,
        estimates=estimates,
        thresholds=_thresholds(values),
        warnings=found,
        diagnostics=_diagnostics(runs) | shares_unseen,
        completed=on_all_rounds,
        per_impression=per_impression(estimates, engine.log.statistics),
        metrics={
            metric.name: metric_result(engine, index, metric, log.metrics[metric.name])
            for metric in engine.log.layout.metrics
        },
        choices=_choices(values),
        assumption_checks=assumption_checks(values),
        bandwidth=bandwidth.value if bandwidth else None,
        judge=judged,
        guess=guessed_value(values),
    )


def _as_json(parameter: Any) -> Any:
    """JSON has no infinity and no NaN."""
    return None if isinstance(parameter, float) and not math.isfinite(parameter) else parameter


def _diagnostics(runs: Sequence[PolicyRun]) -> dict[str, float]:
    found = [
        {k: v for probe in run.probes for k, v in probe.result().items()}
        | run.runner.policy.diagnostics()
        for run in runs
    ]
    return {name: fmean(each[name] for each in found if name in each) for name in found[0]}


def _thresholds(values: PolicyValues) -> dict[str, float | None]:
    found: dict[str, float | None] = {}
    for tallies in (values.tallies(REWARD, weighting) for weighting in values.weightings):
        for label in tallies[0].estimators:
            each = [t for tally in tallies if (t := tally.estimators[label].threshold) is not None]
            if each:
                found[label] = middle if (middle := median_low(each)) < math.inf else None
    return found


def _choices(values: PolicyValues) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for weighting in filter(values.has_support, values.weightings):
        for tally in values.tallies(REWARD, weighting):
            for label, estimator in tally.estimators.items():
                if choice := estimator.choice:
                    found.setdefault(label, []).append(choice)
    return {} if values.runner.traits.is_logger else {k: mode(v) for k, v in found.items()}


def _doubts(engine: Engine, runs: Sequence[PolicyRun], estimates: Estimates) -> Iterator[str]:
    tallies, statistics = [run.tally for run in runs], engine.log.statistics
    starved = runs[0].runner.learns and not engine.study.rule.teaches_rejected_rows
    replayed = not runs[0].runner.traits.is_logger
    # Under completed replay, few accepted rows are expected, and matter only to that estimator.
    told = (
        next(iter(estimates)) == "replay" if engine.study.rule.completes else "replay" in estimates
    )
    if starved or (replayed and told):
        yield from warnings.about_acceptance(tallies, statistics.rows, starved)
    if replayed and engine.study.rule.acceptance.constant > statistics.smallest_propensity:
        yield from warnings.about_missing_mass(tallies, engine.study.rewards)
    yield from warnings.about_weights(tallies)
    apart = runs[0].estimator_runs if starved else {}
    for label, own in apart.items():
        accepted = fmean(run.estimator_runs[label].accepted for run in runs)
        taught = f"{label} taught its own copy of the policy {accepted:,.0f} rows"
        yield f"{taught}, so it is {own.rule.question(accepted, '')}."
    for weighting in engine.study.estimation.weightings:
        labels = [spec.label for spec in engine.study.estimation.specs_of(weighting)]
        alike = {label: estimates[label] for label in labels if label not in apart}
        yield from warnings.about_estimates(alike, engine.study.rewards)


def _question(engine: Engine, runner: PolicyRunner, accepted: int) -> str:
    if not runner.learner:
        return "the mean reward on this log's traffic"
    learning, taught = engine.settings.learning, []
    if saved := runner.spec.saved:
        taught.append(f"{saved.record.rows:,} earlier rows")
    if (earlier := engine.study.warm) and not runner.traits.is_frozen:
        other = "" if learning.holdout is None else "other "
        taught.append(f"the {other}{earlier.statistics.rows:,} rows of {earlier.name}")
    warm = f", after it learned from {' and '.join(taught)}" if taught else ""
    warm += f", with a floor of {learning.floor:g}" if learning.floor else ""
    if not runner.learns:
        return f"the mean reward of the frozen{', greedy' if learning.greedy else ''} policy{warm}"
    warm += f", with rewards {learning.delay:,} rows late" if learning.delay else ""
    return engine.study.rule.question(accepted, warm)
