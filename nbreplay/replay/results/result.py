"""An evaluation's result, and how people read it. Its fields are the keys of the JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

import nbreplay
from nbreplay.charts import Chart
from nbreplay.errors import InputError
from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.models.fit_quality import ModelFit
from nbreplay.replay.engine.feedback import BY_COMPLETED_REPLAY
from nbreplay.replay.results.answer import answer
from nbreplay.replay.results.causes import by_cause
from nbreplay.replay.results.records import (
    ActionValue,
    Comparison,
    Completed,
    LogSummary,
    PolicyResult,
)
from nbreplay.replay.results.standings import LOGGED
from nbreplay.replay.results.text.assumptions import about_estimators
from nbreplay.replay.results.text.continuous import about_bandwidths, action_curve_table
from nbreplay.replay.results.text.frames import policy_frame, values_chart
from nbreplay.replay.results.text.judged import about_guesses, judge_table
from nbreplay.replay.results.text.learning import (
    about_learning,
    about_losses,
    all_rounds_table,
    curve_tables,
)
from nbreplay.replay.results.text.metrics import metric_tables
from nbreplay.replay.results.text.numbers import (
    NONE,
    figure,
    interval_text,
    lift_text,
    number_format,
    widths,
)
from nbreplay.replay.results.text.slates import about_slates
from nbreplay.tables import Printable, Section, Table


@dataclass(frozen=True, repr=False)
class Result(Printable):
    """The result of `evaluate`. It prints as tables in a terminal and in a notebook.

    Attributes:
        log: the log's own figures, such as its `rows` and the logger's `mean_reward`.
        results: for each policy, its `headline` value, all its `estimates` and its `warnings`.
        comparisons: each policy's difference from the one that it is compared with.
        reward_model: how well the model behind the doubly robust estimators fits.
        reference: the policy that its answer is about replacing, which `against` names.
        assumptions: on slates or with categories, what estimators take to be true of the rewards.
        action_curve: where actions are continuous, the value of evenly spaced constant ones.
    """

    log: LogSummary
    results: list[PolicyResult]
    comparisons: list[Comparison]
    reward_model: ModelFit | None
    seed: int
    repeats: int
    notes: list[str]
    reference: str = LOGGED
    assumptions: dict[str, str] = field(default_factory=dict)
    action_curve: list[ActionValue] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        """All of the result, as `--format json` prints it."""
        return asdict(self)

    def to_frame(self) -> pl.DataFrame:
        """A row for each `policy`, with its value, its comparison and its warnings."""
        return policy_frame(self.results, self.comparisons)

    def plot(self) -> Chart:
        """Each policy's value and interval, beside what the logging policy earned."""
        return values_chart(self.log, self.results, added_by_completed_replay(self))

    def report(self, by: str | Sequence[str] = "cluster", **keywords: Any) -> "nbreplay.Report":
        """For whom each policy is worse, as `nbreplay.report` says it. It needs `trace=True`."""
        return nbreplay.report(self._run_folder(), by, **keywords)

    def query(self, sql: str, **keywords: Any) -> pl.DataFrame:
        """The rows of a SQL query, as `nbreplay.query` gives them. It needs `trace=True`."""
        return nbreplay.query(self._run_folder(), sql, **keywords)

    def _run_folder(self) -> Path:
        if (run := vars(self).get("_run")) is None:
            raise InputError(
                "this result has no trace of its rows. Get one from evaluate(..., trace=True)."
            )
        return Path(run.folder())

    def _sections(self) -> list[Section]:
        if all(each.policy in (self.reference, LOGGED) for each in self.results):
            return result_sections(self)
        advice = answer(self.log, self.results, self.comparisons, self.reference)
        return [" ".join(advice.reasons), *result_sections(self)]

    def _warnings(self) -> list[str]:
        lines = []
        for heading, facts in grouped_warnings(self):
            lines += [f"warning: {heading}", *(f"- {each}" for each in facts)]
        return lines


def as_csv(result: Result) -> str:
    """A row per policy and estimator, then one per comparison. Metrics add rows, and a column."""
    rows: list[tuple[object, ...]] = [
        (policy.policy, name, estimate.value, estimate.low, estimate.high, policy.accepted, None)
        for policy in result.results
        for name, estimate in policy.estimates.items()
    ]
    rows += [
        (name, "completed", each.value, each.low, each.high, None, None)
        for name, each in added_by_completed_replay(result).items()
    ]
    rows += [
        (c.policy, "difference", c.difference, c.low, c.high, None, c.against)
        for c in result.comparisons
    ]
    header = ("policy", "estimator", "value", "low", "high", "accepted", "against")
    if not result.log.metrics:
        return Table(header, rows).csv()
    return Table(
        (*header, "metric"), [*((*row, None) for row in rows), *_metric_rows(result)]
    ).csv()


def _metric_rows(result: Result) -> Iterator[tuple[object, ...]]:
    for policy in result.results:
        for metric, found in policy.metrics.items():
            for name, each in found.estimates.items():
                yield policy.policy, name, each.value, each.low, each.high, None, None, metric
            for c in found.comparisons:
                yield c.policy, "difference", c.difference, c.low, c.high, None, c.against, metric


def is_by_completed_replay(result: Result) -> bool:
    """Whether that was asked for, so that the estimates and a run's rows are its own."""
    return any(p.question.endswith(BY_COMPLETED_REPLAY) for p in result.results)


def added_by_completed_replay(result: Result) -> dict[str, Completed]:
    """By policy, the values over all rounds that stand beside those of exact replay."""
    found = {p.policy: p.completed for p in result.results if p.completed}
    return {} if is_by_completed_replay(result) else found


def grouped_warnings(result: Result) -> list[tuple[str, list[str]]]:
    """The log's, and then the policies' by cause, as `by_cause` gives them."""
    return [*((text, list[str]()) for text in result.log.warnings), *by_cause(_warned(result))]


def warning_lines(result: Result) -> list[str]:
    """A line for each warning."""
    named = (f"{' and '.join(names)}: {text}" for text, names in _warned(result).items())
    return [f"warning: {text}" for text in (*result.log.warnings, *named)]


def _warned(result: Result) -> dict[str, list[str]]:
    """Each warning, with the policies that share it."""
    about: dict[str, list[str]] = {}
    for name, completed in added_by_completed_replay(result).items():
        for text in completed.warnings:
            about.setdefault(text, []).append(f"{name} on all rounds")
    for policy in result.results:
        for text in policy.warnings:
            about.setdefault(text, []).append(policy.policy)
        for metric, found in policy.metrics.items():
            for text in found.warnings:
                about.setdefault(text, []).append(f"{metric} under {policy.policy}")
    return about


def result_sections(result: Result) -> list[Section]:
    log = result.log
    logger = Estimate(log.mean_reward, log.low, log.high)
    number = number_format(widths([logger, *(policy.headline for policy in result.results)]))
    interval = partial(interval_text, number)
    users = f", {log.users:,} users" if log.users else ""
    actions = f"{log.actions:,} actions"
    if log.continuous:
        actions = f"actions from {log.continuous[0]:g} to {log.continuous[1]:g}"
    heading = (
        f"{log.name}: {log.rows:,} rows, {actions}{users}. "
        f"{'The logging policy earned' if log.has_logger else 'A uniform choice earns'} "
        f"{number(log.mean_reward)} ({interval(logger)})."
    )
    header: tuple[str, ...] = ("policy", "value", "95% interval", "by", "lift", "accepted")
    rows: list[tuple[str, ...]] = []
    for p in result.results:
        headline = number(p.headline.value), interval(p.headline), p.estimator or NONE
        rows.append((p.policy, *headline, lift_text(p.headline, logger), f"{p.accepted:,}"))
    if log.continuous:
        header, rows = header[:-1], [row[:-1] for row in rows]
    sections: list[Section] = [heading]
    completed = {p.policy: p.completed for p in result.results if p.completed}
    if added := added_by_completed_replay(result):
        sections += [*all_rounds_table(added, logger), *about_learning(added)]
        accepted = max(p.accepted for p in result.results if p.policy in added)
        sections.append(f"By exact replay, which gives a learner only {accepted:,} rounds:")
    sections.append(Table(header, rows, right=(1, 2, 4, 5)))
    if result.comparisons:
        sections.append(_comparisons(result.comparisons))
    sections += [*judge_table(result.results), *about_guesses(result.results)]
    sections += metric_tables(log, result.results)
    if completed and not added:
        sections += [*curve_tables(completed), *about_learning(completed)]
    others = [
        (p.policy, name, number(estimate.value), interval(estimate))
        for p in result.results
        for name, estimate in p.estimates.items()
        if p.estimator not in (name, None)
    ]
    if others:
        once = [
            ("" if i and row[0] == others[i - 1][0] else row[0], *row[1:])
            for i, row in enumerate(others)
        ]
        sections.append(Table(("policy", "other estimators", *header[1:3]), once, right=(2, 3)))
    sections += about_slates(log, result.results)
    sections += about_estimators(result.results, result.assumptions)
    sections += [*action_curve_table(result.action_curve), *about_bandwidths(result.results)]
    sections += [
        f"{p.policy}: "
        + ", ".join(f"{name.replace('_', ' ')} {figure(v)}" for name, v in p.diagnostics.items())
        + "."
        for p in result.results
        if p.diagnostics
    ]
    if fit := result.reward_model:
        share = f"{fit.r2:.1%}" if fit.r2 and fit.r2 >= 0.0005 else "none"
        explains = "" if fit.r2 is None else f"explains {share} of the rewards' variance, and "
        on = "" if fit.name.startswith("column:") else " on rows that it never saw"
        sections.append(
            f"The reward model behind dm and dr ({fit.name}) {explains}"
            f"is off by {fit.rmse:.3g} (RMSE){on}.{about_losses(fit.losses)}"
        )
    asked: dict[str, list[str]] = {}
    for policy in result.results:
        asked.setdefault(policy.question, []).append(policy.policy)
    notes = [f"For {' and '.join(names)} the value is {what}." for what, names in asked.items()]
    if any("unclear" in row[4] for row in rows):
        notes.append("A lift is unclear while its interval overlaps the logging policy's.")
    return [*sections, " ".join(notes), *result.notes]


def _comparisons(comparisons: list[Comparison]) -> Table:
    number = number_format(widths(comparisons))
    rows = [
        (c.policy, number(c.difference), interval_text(number, c), c.verdict) for c in comparisons
    ]
    interval = "95% interval" if len(rows) == 1 else "joint 95% interval"
    return Table(
        (f"against {comparisons[0].against}", "difference", interval, "verdict"), rows, (1, 2)
    )
