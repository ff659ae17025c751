"""An evaluation's result, and how people read it. Its fields are the keys of the JSON."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.models.fit_quality import ModelFit
from nbreplay.replay.results.records import Comparison, LogSummary, PolicyResult
from nbreplay.tables import Printable, Section, Table

_NONE = "-"


@dataclass(frozen=True, repr=False)
class Result(Printable):
    """What an evaluation found. It prints as tables in a terminal and in a notebook."""

    log: LogSummary
    results: list[PolicyResult]
    comparisons: list[Comparison]
    reward_model: ModelFit | None
    seed: int
    repeats: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _sections(self) -> list[Section]:
        return result_sections(self)

    def _warnings(self) -> list[str]:
        return warning_lines(self)


def as_csv(result: Result) -> str:
    """A row per policy and estimator, then one per comparison."""
    rows: list[tuple[object, ...]] = [
        (policy.policy, name, estimate.value, estimate.low, estimate.high, policy.accepted, None)
        for policy in result.results
        for name, estimate in policy.estimates.items()
    ]
    rows += [
        (c.policy, "difference", c.difference, c.low, c.high, None, c.against)
        for c in result.comparisons
    ]
    return Table(("policy", "estimator", "value", "low", "high", "accepted", "against"), rows).csv()


def warning_lines(result: Result) -> list[str]:
    """A warning that several policies share is given once."""
    about: dict[str, list[str]] = {}
    for policy in result.results:
        for text in policy.warnings:
            about.setdefault(text, []).append(policy.policy)
    lines = [f"warning: {text}" for text in result.log.warnings]
    return lines + [f"warning: {' and '.join(names)}: {text}" for text, names in about.items()]


def result_sections(result: Result) -> list[Section]:
    log = result.log
    logger = Estimate(log.mean_reward, log.low, log.high)
    number = number_format(widths([logger, *(policy.headline for policy in result.results)]))
    interval = partial(_interval, number)
    users = f", {log.users:,} users" if log.users else ""
    heading = (
        f"{log.name}: {log.rows:,} rows, {log.actions:,} actions{users}. "
        f"The logging policy earned {number(log.mean_reward)} ({interval(logger)})."
    )
    header = ("policy", "value", "95% interval", "by", "lift", "accepted")
    rows = []
    for p in result.results:
        headline = number(p.headline.value), interval(p.headline), p.estimator or _NONE
        rows.append((p.policy, *headline, _lift(p, logger), f"{p.accepted:,}"))
    sections: list[Section] = [heading, Table(header, rows, right=(1, 2, 4, 5))]
    if result.comparisons:
        sections.append(_comparisons(result.comparisons))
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
            f"is off by {fit.rmse:.3g} (RMSE){on}."
        )
    asked: dict[str, list[str]] = {}
    for policy in result.results:
        asked.setdefault(policy.question, []).append(policy.policy)
    notes = [f"For {' and '.join(names)} the value is {what}." for what, names in asked.items()]
    if any("unclear" in row[4] for row in rows):
        notes.append("A lift is unclear while its interval overlaps the logging policy's.")
    return [*sections, " ".join(notes), *result.notes]


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _comparisons(comparisons: list[Comparison]) -> Table:
    number = number_format(widths(comparisons))
    rows = [(c.policy, number(c.difference), _interval(number, c), c.verdict) for c in comparisons]
    interval = "95% interval" if len(rows) == 1 else "joint 95% interval"
    return Table(
        (f"against {comparisons[0].against}", "difference", interval, "verdict"), rows, (1, 2)
    )


def _interval(number: Callable[[float | None], str], of: Estimate | Comparison) -> str:
    return _NONE if of.low is None else f"{number(of.low)} to {number(of.high)}"


def _lift(policy: PolicyResult, logger: Estimate) -> str:
    if policy.lift is None:
        return _NONE
    low, high = policy.headline.low, policy.headline.high
    clear = low is not None and high is not None and (low > logger.high or high < logger.low)  # type: ignore[operator]
    is_logger = policy.headline == logger
    return f"{policy.lift:+.1%}" + ("" if clear or is_logger else " (unclear)")


def widths(intervals: Iterable[Estimate | Comparison]) -> list[float]:
    return [e.high - e.low for e in intervals if e.low is not None and e.high is not None]


def number_format(widths: Iterable[float]) -> Callable[[float | None], str]:
    """One number of decimals for all: enough for two digits of the narrowest interval."""
    narrowest = min((width for width in widths if width > 0), default=0.01)
    decimals = max(1 - math.floor(math.log10(narrowest / 2)), 0)
    form = f",.{decimals}f" if decimals <= 10 and narrowest < 1e12 else ".4g"
    return lambda value: _NONE if value is None else format(value, form)
