"""`report --html`: gathers a run's reports, and fills the template."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jinja2
import polars as pl

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.advice import about_harm
from nbreplay.replay.results.causes import obstacles
from nbreplay.replay.results.learning_text import about_learning
from nbreplay.replay.results.numbers import number_format, widths
from nbreplay.replay.results.result import Result, grouped_warnings, is_by_completed_replay
from nbreplay.replay.results.standings import LOGGED, obstacles_of
from nbreplay.replay.trace.manifest import Manifest
from nbreplay.reports.database import Connection, inputs_of_runs, opened
from nbreplay.reports.groupings import find_grouping
from nbreplay.reports.harm.findings import find
from nbreplay.reports.notes import too_thin
from nbreplay.reports.page import plots
from nbreplay.reports.page.looks import LOGGER, Look, looks_of
from nbreplay.reports.regret import ReportRequest, make_report
from nbreplay.reports.result import Figures, Report, group_name, percent, verdict
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike, paths_of
from nbreplay.tables import printable

_GROUPS, _USERS, _ACTIONS = 12, 25, 5
_LONGEST_TEXT = 2000


@plain_arguments
def report_html(
    run: PathLike,
    file: PathLike,
    *,
    by: str | Sequence[str] = "cluster",
    against: str | None = None,
    comparator: str | None = None,
    bins: int | None = None,
    users: Any = None,
    memory_limit: str | None = None,
) -> None:
    """Write one self-contained page about a run. The keywords are those of `report`.

    It opens with the advice against `against`, which is "logged" by default. Then come who would
    lose by a switch, how the learners learn, and the details.
    """
    refuse_overwrite(file, inputs_of_runs(run, users))
    with opened(run, users, memory_limit) as (connection, manifest):
        reference, result = against or LOGGED, manifest.result
        lagging, losing = ReportRequest(comparator), ReportRequest(reference, harm=True)
        alone = against is None and manifest.policies == [LOGGED]
        regret = make_report(connection, manifest, by, lagging, _GROUPS, bins)
        harm = None if alone else make_report(connection, manifest, by, losing, _GROUPS, bins)
        grouping = find_grouping(connection, manifest, by, None, losing.test, bins)
        findings, looks = (
            find(connection, manifest, reference, grouping),
            looks_of(manifest.policies),
        )
        # A figure with too little behind it would pass for a finding, so it is not drawn.
        judged = {each.policy for each in findings.standings if not each.obstacles}
        thin = [e.policy for e in result.results if obstacles_of(e) and e.policy not in judged]
        parts = {
            "over_time": _over_time(connection, manifest, lagging, looks, thin),
            "users": _users(connection, manifest, lagging, looks, thin),
            "exposure": _exposure(connection, looks, thin),
            "weights": _by_policy(connection, "FROM weight_summary()"),
        }
    clear = {e.policy: e.gain for e in findings.standings if e.gain and not e.obstacles}
    versus = LOGGER.label if reference == LOGGED else looks[reference].label
    flags = {"by": by, "against": against, "comparator": comparator, "bins": bins, "users": users}
    intervals = [
        Estimate(result.log.mean_reward, result.log.low, result.log.high),
        *(each.headline for each in result.results),
    ]
    page = _environment(looks).get_template("page.html")
    text = page.render(
        parts,
        manifest=manifest,
        findings=findings,
        gains=plots.gains({} if reference in thin else clear, looks, f"gain a row over {versus}"),
        about_harm=about_harm,
        warnings=grouped_warnings(result),
        number=number_format(widths(intervals)),
        looks=looks,
        logger=LOGGER,
        thin=thin,
        all_rounds=_all_rounds(result, looks),
        regret=_without(regret, thin),
        harm=harm and _without(harm, manifest.policies if reference in thin else thin),
        report_flags=_flags(flags),
    )
    with whole_or_absent(file) as draft:
        draft.write_text(text, "utf-8")


def _flags(given: dict[str, Any]) -> str:
    """Those that ask for this page again. A table of users in memory has no name to give."""
    words = []
    for name, value in given.items():
        values = (paths_of(value) or ["USERS"]) if name == "users" and value is not None else value
        for each in values if isinstance(values, list | tuple) else [values]:
            words += [] if each is None else [f"--{name}", str(each)]
    return shlex.join(words)


def _without(report: Report, thin: list[str]) -> Report:
    shown = ~pl.col("policy").is_in(thin)
    return replace(report, groups=report.groups.filter(shown), summary=report.summary.filter(shown))


def _all_rounds(result: Result, looks: dict[str, Look]) -> dict[str, Any] | None:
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


def _over_time(
    connection: Connection,
    manifest: Manifest,
    question: ReportRequest,
    looks: dict[str, Look],
    thin: list[str],
) -> dict[str, Any]:
    periods = 40 if manifest.measure.exact else 16
    curve = _without(
        make_report(connection, manifest, "time", question, None, periods, False), thin
    ).groups
    curve = curve.with_columns(middle=(pl.col("first_row") + pl.col("last_row")) / 2)
    start = curve.filter(period=1).select("policy", rounds=0.0, cumulative=0.0)
    start = start.with_columns(cumulative_low=0.0, cumulative_high=0.0)
    rows, ends = ("middle", "rows of the log"), ("cumulative_low", "cumulative_high")
    level, completed = manifest.result.log.mean_reward, is_by_completed_replay(manifest.result)
    return {
        "summed_over": "all rounds" if completed else "the rounds that replay accepted",
        "learning": plots.curves(curve, looks, rows, ("reward", "reward per row"), level=level),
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


def _users(
    connection: Connection,
    manifest: Manifest,
    question: ReportRequest,
    looks: dict[str, Look],
    thin: list[str],
) -> dict[str, Any] | None:
    if "user" not in manifest.log.roles or thin == manifest.policies:
        return None
    worst = _without(make_report(connection, manifest, "user", question, _USERS), thin)
    bars = pl.DataFrame(connection.sql("FROM user_histogram('grouped', 24)"))
    bars = bars.filter(~pl.col("policy").is_in(thin))
    return {
        "worst": worst,
        "thin": too_thin(worst.groups),
        "spread": plots.histogram(bars, looks, "regret per row, shrunk"),
        "visits": _without(
            make_report(connection, manifest, "cold-start", question, totals=False), thin
        ),
    }


def _exposure(connection: Connection, looks: dict[str, Look], thin: list[str]) -> dict[str, Any]:
    curve = pl.DataFrame(connection.sql("FROM lorenz_curve(50)"))
    curve = curve.filter(~pl.col("policy").is_in(thin).fill_null(False))
    axes = ("actions", "actions, the least shown first"), ("shown", "share of all showings")
    moved = connection.sql(
        "FROM exposure QUALIFY row_number() OVER "
        f"(PARTITION BY policy ORDER BY abs(share - logged_share) DESC, action) <= {_ACTIONS} "
        "ORDER BY share - logged_share DESC"
    )
    return {
        "summary": _by_policy(connection, "FROM exposure_summary"),
        "lorenz": plots.curves(curve, looks, *axes, shares="xy"),
        "moved": pl.DataFrame(moved),
    }


def _by_policy(connection: Connection, sql: str) -> dict[str, dict[str, Any]]:
    return {row["policy"]: row for row in pl.DataFrame(connection.sql(sql)).iter_rows(named=True)}


def _environment(looks: dict[str, Look]) -> jinja2.Environment:
    names = re.compile("|".join(map(re.escape, sorted(looks, key=len, reverse=True))))

    def prose(text: str) -> str:
        """With each policy under its short label."""
        return printable(names.sub(lambda found: looks[found[0]].label, text)[:_LONGEST_TEXT])

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(Figures=Figures, verdict_of=verdict)
    environment.filters.update(
        percent=percent,
        prose=prose,
        count=lambda value: "-" if value is None else f"{value:,.0f}",
        name=lambda value: printable(group_name(value)[:_LONGEST_TEXT]),
        of=lambda frame, policy: frame.filter(policy=policy).to_dicts(),
    )
    return environment
