"""`report`: for whom is a policy worse?"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from nbreplay.errors import require, require_choice
from nbreplay.replay.results.standings import LOGGED
from nbreplay.replay.trace.manifest import Manifest
from nbreplay.reports.database import Connection, comparator, opened
from nbreplay.reports.groupings import Grouping, find_grouping
from nbreplay.reports.harm.findings import find
from nbreplay.reports.measure import Subject
from nbreplay.reports.notes import about_groups, about_measure, about_own_clusters, in_own_clusters
from nbreplay.reports.result import Report
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.paths import PathLike
from nbreplay.storage.sql import literal, quoted
from nbreplay.tables import distinct_names

_WORST_FIRST = "flagged DESC, regret DESC NULLS LAST, label"
_ORDERS = {
    "user": "flagged DESC, shrunk DESC NULLS LAST, regret DESC, label",
    "time": "label",
    "cold-start": "label",
}
_MOST_ROWS_FOR_UNASKED_ADVICE = 2_000_000
"""Beyond these, the advice would take longer than a report by user, action or time itself."""
_COUNTS = """
    SELECT policy, count(*) AS groups, count_if(flagged)::BIGINT AS flagged,
           count_if(regret IS NULL)::BIGINT AS unsupported, {} AS biased
    FROM grouped GROUP BY policy
"""


@plain_arguments
def report(
    run: PathLike,
    by: str | Sequence[str] = "cluster",
    *,
    against: str | None = None,
    comparator: str | None = None,
    top: int | None = None,
    bins: int | None = None,
    users: Any = None,
    memory_limit: str | None = None,
    metric: str | None = None,
) -> Report:
    """Give each policy's regret in each group of a run's rows, and the advice on which to ship.

    Args:
        by: "cluster", "own-cluster", "user", "action", "time", "cold-start", or a column of the
            log or of `users`. Several columns give their crossing.
        against: "logged" or a policy of the run. The report then gives what each group would
            lose by a switch from it, and flags those that would lose anything. The advice is
            against it too, and by default against "logged".
        comparator: such a policy to measure regret against. Groups are flagged where they have
            more than the rest, as they are by default.
        top: keep only this many of each policy's worst groups.
        bins: cut time, or the column, into this many ranges.
        users, memory_limit, metric: as for `connect`. The advice is about the reward in any case.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> result = nbreplay.evaluate(log, "uniform", out="run")
        >>> nbreplay.report("run", by="time", bins=4).groups.height
        4
    """
    require(against is None or comparator is None, "give --against or --comparator, not both.")
    require(top is None or top >= 1, "--top must be at least 1.")
    question = ReportRequest(comparator if against is None else against, against is not None)
    with ExitStack() as stack:
        connection, subject = stack.enter_context(opened(run, users, memory_limit, metric))
        found = make_report(connection, subject, by, question, top, bins)
        if metric is not None:
            connection, subject = stack.enter_context(opened(run, users, memory_limit))
        manifest = subject.manifest
        grouping = find_grouping(connection, manifest, by, None, question.test, bins)
        is_long = manifest.result.log.rows * len(manifest.policies) > _MOST_ROWS_FOR_UNASKED_ADVICE
        if is_long and grouping.kind in ("user", "action", "time"):
            note = "On a run this long, the advice comes only with a report by cluster or column."
            return replace(found, notes=[*found.notes, note])
        reference = LOGGED if against is None else against
        return replace(found, advice=find(connection, manifest, reference, grouping).advice)


@dataclass(frozen=True)
class ReportRequest:
    """A report's question. No `versus` is the run's comparator; `harm` asks who loses, not lags."""

    versus: str | None = None
    harm: bool = False

    @property
    def test(self) -> str:
        return "zero" if self.harm else "rest"


def make_report(
    connection: Connection,
    subject: Subject,
    by: str | Sequence[str],
    question: ReportRequest,
    top: int | None = None,
    bins: int | None = None,
    totals: bool = True,
) -> Report:
    manifest = subject.manifest
    if (versus := question.versus) is not None:
        require_choice("policy", versus, [*manifest.policies, "logged"])
        require(manifest.policies != [versus], f"the run has no other policy than {versus!r}.")
    grouping = find_grouping(connection, manifest, by, versus, question.test, bins)
    connection.execute(f"CREATE OR REPLACE TEMP TABLE grouped AS {grouping.sql}")
    summary = _in_order(_summary(connection, grouping, versus, totals), manifest)
    groups = _in_order(_groups(connection, manifest, grouping, top), manifest)
    notes = [
        *about_measure(subject, versus, question.harm),
        *about_groups(manifest, grouping, summary, groups, question.harm),
    ]
    if (
        in_own_clusters(grouping, question.harm)
        and grouping.kind != "user"
        and manifest.clusters.own
    ):
        notes += about_own_clusters(
            manifest, pl.DataFrame(connection.sql("FROM sizes_over_time()"))
        )
    measure = "loss" if question.harm else "regret"
    name = distinct_names([grouping.name], [*groups.columns, "loss"])[grouping.name]
    return Report(
        by=name,
        against=versus or comparator(manifest),
        measure=measure,
        exact=manifest.measure.exact,
        groups=groups.rename({"label": name, "regret": measure}),
        summary=summary.drop("unsupported", "biased").rename({"regret": measure}, strict=False),
        notes=notes,
        metric=subject.metric,
    )


def _summary(
    connection: Connection, grouping: Grouping, versus: str | None, totals: bool
) -> pl.DataFrame:
    of_users = grouping.kind == "user"
    tables = [f"({_COUNTS.format('0' if of_users else 'count_if(weights_off)::BIGINT')})"]
    if not of_users:
        tables.append(
            "(SELECT policy, worst, best, gap, low AS gap_low, high AS gap_high "
            "FROM gap_between('grouped'))"
        )
    if totals and not of_users:
        tables.append(
            "(SELECT policy, rows, regret, low, high, explored "
            f"FROM by_policy({literal(versus)}, 'zero'))"
        )
    if grouping.kind == "action":
        tables.append("(SELECT * EXCLUDE (rows) FROM exposure_summary)")
    joins = "".join(f" LEFT JOIN {table} USING (policy)" for table in tables[1:])
    return pl.DataFrame(connection.sql(f"SELECT * FROM {tables[0]}{joins}"))


def _groups(
    connection: Connection, manifest: Manifest, grouping: Grouping, top: int | None
) -> pl.DataFrame:
    order = _ORDERS.get(grouping.kind, _WORST_FIRST)
    limit = f"LIMIT {top}" if top and grouping.kind != "time" else ""
    each = "FROM grouped WHERE policy = {} ORDER BY {} {}"
    frames = (
        pl.DataFrame(connection.sql(each.format(literal(policy), order, limit)))
        for policy in manifest.policies
    )
    groups = pl.concat(frames).drop("variance", "jump", strict=False)
    if grouping.kind == "action":
        shares = connection.sql("SELECT policy, action AS label, share, logged_share FROM exposure")
        return groups.join(pl.DataFrame(shares), ["policy", "label"], "left", maintain_order="left")
    if grouping.kind == "time" and (clock := _clock(manifest)):
        times = connection.sql(
            f"SELECT row AS first_row, {quoted(clock)} AS start FROM log "
            "WHERE row IN (SELECT first_row FROM grouped)"
        )
        return groups.join(pl.DataFrame(times), "first_row", "left", maintain_order="left")
    return groups


def _clock(manifest: Manifest) -> str | None:
    column = manifest.log.roles.get("timestamp")
    return None if column is None else manifest.log.columns.get(column)


def _in_order(table: pl.DataFrame, manifest: Manifest) -> pl.DataFrame:
    return table.sort(pl.col("policy").cast(pl.Enum(manifest.policies)), maintain_order=True)
