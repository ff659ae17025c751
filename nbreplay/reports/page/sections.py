"""What the page's sections on learning, users and exposure show. `thin` policies are left out."""

from dataclasses import replace
from typing import Any

import polars as pl
from markupsafe import Markup

from nbreplay.replay.results.causes import obstacles
from nbreplay.replay.results.result import Result, is_by_completed_replay
from nbreplay.replay.results.text.learning import about_learning
from nbreplay.reports.database import Connection
from nbreplay.reports.measure import Subject
from nbreplay.reports.notes import too_thin
from nbreplay.reports.page import plots
from nbreplay.reports.page.looks import Look
from nbreplay.reports.regret import ReportRequest, make_report
from nbreplay.reports.result import Report

_USERS, _ACTIONS = 25, 5


def without(report: Report, thin: list[str]) -> Report:
    shown = ~pl.col("policy").is_in(thin)
    return replace(report, groups=report.groups.filter(shown), summary=report.summary.filter(shown))


def all_rounds(result: Result, looks: dict[str, Look]) -> dict[str, Any] | None:
    """What completed replay found, with the logger as the curve without a policy."""
    learners = {each.policy: each.completed for each in result.results if each.completed}
    if not learners:
        return None
    own = {each.policy: each.warnings for each in result.results}
    warnings = (
        own if is_by_completed_replay(result) else {n: e.warnings for n, e in learners.items()}
    )
    drawn = {name: each for name, each in learners.items() if not obstacles(warnings[name])}
    rows = [
        (name, point.rounds, point.value, point.low, point.high)
        for name, each in drawn.items()
        for point in each.curve
        if not point.simulated
    ]
    longest = max((each.curve for each in learners.values()), key=len)
    logger = [(None, p.rounds, p.logged, p.logged, p.logged) for p in longest if not p.simulated]
    columns = {"policy": pl.String} | dict.fromkeys(("rounds", "value", "low", "high"), pl.Float64)
    frame = pl.DataFrame([*rows, *logger], columns, orient="row")
    axes = ("rounds", "rounds"), ("value", "reward per round")
    return {
        "learners": learners,
        "thin": [name for name in learners if name not in drawn],
        "sentences": about_learning(drawn),
        "curve": plots.curves(frame, looks, *axes, band=("low", "high")),
    }


def action_curve(result: Result) -> Markup | None:
    if not result.action_curve:
        return None
    columns = dict.fromkeys(("action", "value", "low", "high"), pl.Float64)
    frame = pl.DataFrame([vars(point) for point in result.action_curve], columns)
    return plots.action_curve(frame, result.log.mean_reward)


def over_time(
    connection: Connection,
    subject: Subject,
    question: ReportRequest,
    looks: dict[str, Look],
    thin: list[str],
) -> dict[str, Any]:
    manifest, earned = subject.manifest, f"{subject.metric or 'reward'} per row"
    periods = 40 if manifest.measure.exact else 16
    curve = without(
        make_report(connection, subject, "time", question, None, periods, False), thin
    ).groups
    curve = curve.with_columns(middle=(pl.col("first_row") + pl.col("last_row")) / 2)
    start = curve.filter(period=1).select("policy", rounds=0.0, cumulative=0.0)
    start = start.with_columns(cumulative_low=0.0, cumulative_high=0.0)
    rows, ends = ("middle", "rows of the log"), ("cumulative_low", "cumulative_high")
    level, completed = subject.mean, is_by_completed_replay(manifest.result)
    return {
        "summed_over": "all rounds" if completed else "the rounds that replay accepted",
        "learning": plots.curves(curve, looks, rows, ("reward", earned), level=level),
        "cumulative": plots.curves(
            pl.concat([start, curve[start.columns]], how="vertical_relaxed"),
            looks,
            x=("rounds", "rounds" if completed else "accepted rounds"),
            y=("cumulative", "cumulative regret"),
            band=ends,
        ),
        "explored": plots.curves(curve, looks, rows, ("explored", "choices"), shares="y"),
        "bonus": plots.curves(curve, looks, rows, ("bonus", "mean bonus")),
    }


def single_users(
    connection: Connection,
    subject: Subject,
    question: ReportRequest,
    looks: dict[str, Look],
    thin: list[str],
) -> dict[str, Any] | None:
    if "user" not in subject.manifest.log.roles or thin == subject.manifest.policies:
        return None
    worst = without(make_report(connection, subject, "user", question, _USERS), thin)
    bars = pl.DataFrame(connection.sql("FROM user_histogram('grouped', 24)"))
    bars = bars.filter(~pl.col("policy").is_in(thin))
    return {
        "worst": worst,
        "thin": too_thin(worst.groups),
        "spread": plots.histogram(bars, looks, "regret per row, shrunk"),
        "visits": without(
            make_report(connection, subject, "cold-start", question, totals=False), thin
        ),
    }


def exposure(connection: Connection, looks: dict[str, Look], thin: list[str]) -> dict[str, Any]:
    curve = pl.DataFrame(connection.sql("FROM lorenz_curve(50)"))
    curve = curve.filter(~pl.col("policy").is_in(thin).fill_null(False))
    axes = ("actions", "actions, the least shown first"), ("shown", "share of all showings")
    moved = connection.sql(
        "FROM exposure QUALIFY row_number() OVER "
        f"(PARTITION BY policy ORDER BY abs(share - logged_share) DESC, action) <= {_ACTIONS} "
        "ORDER BY share - logged_share DESC"
    )
    return {
        "summary": by_policy(connection, "FROM exposure_summary"),
        "lorenz": plots.curves(curve, looks, *axes, shares="xy"),
        "moved": pl.DataFrame(moved),
    }


def by_policy(connection: Connection, sql: str) -> dict[str, dict[str, Any]]:
    return {row["policy"]: row for row in pl.DataFrame(connection.sql(sql)).iter_rows(named=True)}
