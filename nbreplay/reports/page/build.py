"""`report --html`: gathers a run's reports, and fills the template."""

from typing import Any

import jinja2
import polars as pl

from nbreplay.estimators.intervals import Estimate
from nbreplay.replay.results.learning_text import about_learning
from nbreplay.replay.results.numbers import number_format, widths
from nbreplay.replay.results.result import Result, is_by_completed_replay, warning_lines
from nbreplay.replay.trace.manifest import Manifest
from nbreplay.reports.database import Connection, inputs_of_runs, opened
from nbreplay.reports.notes import too_thin
from nbreplay.reports.page import plots
from nbreplay.reports.page.bars import Scale
from nbreplay.reports.page.verdict import judge
from nbreplay.reports.regret import ReportRequest, make_report
from nbreplay.reports.result import Figures, group_name, percent, verdict
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike
from nbreplay.tables import printable

_GROUPS, _USERS, _ACTIONS = 12, 25, 5
_LONGEST_TEXT = 2000


@plain_arguments
def report_html(
    run: PathLike,
    file: PathLike,
    *,
    by: str = "cluster",
    against: str | None = None,
    comparator: str | None = None,
    bins: int | None = None,
    users: Any = None,
    memory_limit: str | None = None,
) -> None:
    """Write one self-contained page about a run. The keywords are those of `report`.

    It shows both the regret of each group, and what each would lose by a switch from `against`,
    which is "logged" by default.
    """
    refuse_overwrite(file, inputs_of_runs(run, users))
    with opened(run, users, memory_limit) as (connection, manifest):
        lagging, losing = ReportRequest(comparator), ReportRequest(against or "logged", harm=True)
        alone = against is None and manifest.policies == ["logged"]
        regret = make_report(connection, manifest, by, lagging, _GROUPS, bins)
        harm = None if alone else make_report(connection, manifest, by, losing, _GROUPS, bins)
        palette = plots.colours(manifest.policies)
        parts = {
            "over_time": _over_time(connection, manifest, lagging, palette),
            "users": _users(connection, manifest, lagging, palette),
            "exposure": _exposure(connection, palette),
            "weights": _by_policy(connection, "FROM weight_summary()"),
        }
    result = manifest.result
    intervals = [
        Estimate(result.log.mean_reward, result.log.low, result.log.high),
        *(each.headline for each in result.results),
    ]
    page = _environment().get_template("page.html")
    text = page.render(
        parts,
        manifest=manifest,
        verdict=judge(result, harm),
        warnings=[line.removeprefix("warning: ") for line in warning_lines(result)],
        number=number_format(widths(intervals)),
        scale=Scale([x for e in intervals for x in (e.low, e.high)], result.log.mean_reward),
        palette=palette,
        all_rounds=_all_rounds(result, palette),
        regret=regret,
        harm=harm,
        logger_colour=plots.LOGGER,
    )
    with whole_or_absent(file) as draft:
        draft.write_text(text, "utf-8")


def _all_rounds(result: Result, palette: dict[str, str]) -> dict[str, Any] | None:
    """What completed replay found, with the logger as the curve without a policy."""
    learners = {each.policy: each.completed for each in result.results if each.completed}
    if not learners:
        return None
    rows = [
        (name, point.rounds, point.value, point.low, point.high)
        for name, each in learners.items()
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
        "sentences": about_learning(learners),
        "curve": plots.curves(frame, palette, *axes, band=("low", "high")),
    }


def _over_time(
    connection: Connection, manifest: Manifest, question: ReportRequest, palette: dict[str, str]
) -> dict[str, Any]:
    periods = 40 if manifest.measure.exact else 16
    curve = make_report(connection, manifest, "time", question, None, periods, False).groups
    curve = curve.with_columns(middle=(pl.col("first_row") + pl.col("last_row")) / 2)
    start = curve.filter(period=1).select("policy", rounds=0.0, cumulative=0.0)
    start = start.with_columns(cumulative_low=0.0, cumulative_high=0.0)
    rows, ends = ("middle", "rows of the log"), ("cumulative_low", "cumulative_high")
    level, completed = manifest.result.log.mean_reward, is_by_completed_replay(manifest.result)
    return {
        "summed_over": "all rounds" if completed else "the rounds that replay accepted",
        "learning": plots.curves(curve, palette, rows, ("reward", "reward per row"), level=level),
        "cumulative": plots.curves(
            pl.concat([start, curve[start.columns]], how="vertical_relaxed"),
            palette,
            x=("rounds", "rounds" if completed else "accepted rounds"),
            y=("cumulative", "cumulative regret"),
            band=ends,
        ),
        "explored": plots.curves(curve, palette, rows, ("explored", "choices"), shares="y"),
        "bonus": plots.curves(curve, palette, rows, ("bonus", "mean bonus")),
    }


def _users(
    connection: Connection, manifest: Manifest, question: ReportRequest, palette: dict[str, str]
) -> dict[str, Any] | None:
    if "user" not in manifest.log.roles:
        return None
    worst = make_report(connection, manifest, "user", question, _USERS)
    bars = pl.DataFrame(connection.sql("FROM user_histogram('grouped', 24)"))
    return {
        "worst": worst,
        "thin": too_thin(worst.groups),
        "spread": plots.histogram(bars, palette, "regret per row, shrunk"),
        "visits": make_report(connection, manifest, "cold-start", question, totals=False),
    }


def _exposure(connection: Connection, palette: dict[str, str]) -> dict[str, Any]:
    curve = pl.DataFrame(connection.sql("FROM lorenz_curve(50)"))
    axes = ("actions", "actions, the least shown first"), ("shown", "share of all showings")
    moved = connection.sql(
        "FROM exposure QUALIFY row_number() OVER "
        f"(PARTITION BY policy ORDER BY abs(share - logged_share) DESC, action) <= {_ACTIONS} "
        "ORDER BY share - logged_share DESC"
    )
    return {
        "summary": _by_policy(connection, "FROM exposure_summary"),
        "lorenz": plots.curves(curve, palette, *axes, shares="xy"),
        "moved": pl.DataFrame(moved),
    }


def _by_policy(connection: Connection, sql: str) -> dict[str, dict[str, Any]]:
    return {row["policy"]: row for row in pl.DataFrame(connection.sql(sql)).iter_rows(named=True)}


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(Figures=Figures, Scale=Scale, verdict_of=verdict)
    environment.filters.update(
        percent=percent,
        count=lambda value: "-" if value is None else f"{value:,.0f}",
        name=lambda value: printable(group_name(value)[:_LONGEST_TEXT]),
        of=lambda frame, policy: frame.filter(policy=policy).to_dicts(),
    )
    return environment
