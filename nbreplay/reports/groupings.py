"""From `--by` to the SQL that groups a run's rows that way."""

from collections.abc import Sequence
from dataclasses import dataclass

from nbreplay.data.schema.roles import OUTCOMES, find_column
from nbreplay.errors import InputError, nearest, require
from nbreplay.replay.trace.manifest import Manifest
from nbreplay.reports.database import Connection
from nbreplay.storage.sql import literal, quoted

_MACROS = {
    "cluster": ("by_cluster", "cluster"),
    "own-cluster": ("by_own_cluster", "cluster"),
    "user": ("by_user", "user"),
    "action": ("by_action", "action"),
    "time": ("by_time", "period"),
    "cold-start": ("by_visit", "visit"),
}
_IN_TRACE = {"cluster": "log_cluster", "cold-start": "if(visit = 0, 'cold start', 'returning')"}
"""The built-in groupings that can be crossed with columns."""
_BINS = 10
_MOST_VALUES = 20
_CONTINUOUS = ("FLOAT", "DOUBLE", "DECIMAL", "TIME")


@dataclass(frozen=True)
class Grouping:
    """A way to group rows. `sql` gives a row per policy and group, named in the column `label`.

    Attributes:
        kind: a built-in grouping, or "column".
        name: what that column is called in the report.
        labels: for columns, a query for each `row` with its `label`.
    """

    kind: str
    name: str
    sql: str
    labels: str | None = None


def find_grouping(
    connection: Connection,
    manifest: Manifest,
    by: str | Sequence[str],
    versus: str | None,
    test: str,
    bins: int | None,
) -> Grouping:
    require(bins is None or 1 <= bins <= 10_000, "--bins must be from 1 to 10,000.")
    arguments, names = f"{literal(versus)}, {literal(test)}", _names(connection, manifest, by)
    if len(names) == 1 and (kind := _kind(names[0])) in _MACROS:
        require(bins is None or kind == "time", "--bins is for --by time or a column.")
        require(
            kind not in ("user", "cold-start") or "user" in manifest.log.roles,
            "the run's log has no users. Evaluate again with --map user=COLUMN, or name the "
            "columns that identify one with --user-key.",
        )
        require(
            kind != "action" or not manifest.measure.against_logger,
            "--by action needs the reward, and an estimator that judges each slot by itself, such "
            "as dr. Group by something else. The view `exposure` shows what gets shown.",
        )
        macro, name = _MACROS[kind]
        arguments += f", {bins or _BINS}" if kind == "time" else ""
        return Grouping(
            kind, name, f"SELECT * RENAME ({quoted(name)} AS label) FROM {macro}({arguments})"
        )
    parts = [_labels(connection, manifest, each, bins, len(names) > 1) for each in names]
    name, labels = parts[0] if len(parts) == 1 else _crossed(parts)
    return Grouping(
        "column", name, f"WITH named AS ({labels}) FROM by_label('named', {arguments})", labels
    )


def _kind(name: str) -> str:
    return name.lower().replace("_", "-")


def _names(connection: Connection, manifest: Manifest, by: str | Sequence[str]) -> list[str]:
    """Commas part the names, unless a column has them in its own."""
    known, names = [*manifest.log.columns, *user_columns(connection)], list[str]()
    for each in [by] if isinstance(by, str) else by:
        is_whole = "," not in each or find_column(each.removeprefix("log."), known) is not None
        names += [each] if is_whole else [part.strip() for part in each.split(",")]
    require(bool(names), "--by needs a name, such as cluster.")
    return list(dict.fromkeys(names))


def _labels(
    connection: Connection, manifest: Manifest, by: str, bins: int | None, crossed: bool
) -> tuple[str, str]:
    """A name, and a query for each row's label. In a crossing, `bins` cuts only numbers."""
    if (kind := _kind(by)) in _MACROS:
        require(kind in _IN_TRACE, f"--by {kind} cannot be crossed with others. Give it alone.")
        require(kind == "cluster" or "user" in manifest.log.roles, "the run's log has no users.")
        first = "FROM trace WHERE policy = policies()[1] AND repeat = 0"
        return _MACROS[kind][1], f"SELECT row, {_IN_TRACE[kind]} AS label {first}"
    name, values = _column(connection, manifest, by)
    values = _with_nan_as_missing(connection, values)
    if crossed and connection.sql(values).project("label").types[0].id in ("varchar", "boolean"):
        bins = None
    elif bins is None and _is_continuous(connection, values):
        bins = _BINS
    labels = f"in_ranges('raw', {bins})" if bins else _unbinned(connection, values)
    return name, f"WITH raw AS ({values}) FROM {labels}"


def _crossed(parts: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """The labels, parted by commas. One that holds a comma is quoted, so that none are confused."""
    texts = (f"coalesce(part{at}.label::VARCHAR, '(none)')" for at in range(len(parts)))
    quoting = (f"if(regexp_matches({t}, '[,\"]'), to_json({t})::VARCHAR, {t})" for t in texts)
    joins = "".join(
        f" JOIN ({sql}) AS part{at} USING (row)" for at, (_, sql) in enumerate(parts) if at
    )
    label = f"concat_ws(', ', {', '.join(quoting)})"
    sql = f"SELECT row, {label} AS label FROM ({parts[0][1]}) AS part0{joins}"
    return ", ".join(name for name, _ in parts), sql


def _column(connection: Connection, manifest: Manifest, by: str) -> tuple[str, str]:
    """The column's name, and a query for each row's value. `log.NAME` passes over the others."""
    of_log, of_users = manifest.log.columns, user_columns(connection)
    # An exact name in the log comes before one of the users' that differs in its letter case.
    column = None if by in of_log and by not in of_users else find_column(by, of_users)
    if column is not None:
        return column, (
            f"SELECT trace.row, users.{quoted(of_users[column])} AS label FROM trace "
            'LEFT JOIN users ON trace."user"::VARCHAR = users."user" '
            "WHERE trace.policy = policies()[1] AND trace.repeat = 0"
        )
    column = find_column(by, of_log)
    if column is None:
        column = find_column(by.removeprefix("log."), of_log)
    if column is None:
        valid = [*_MACROS, *of_users, *of_log]
        raise InputError(f"--by {by!r} is no column of single values. {nearest(by, valid)}")
    roles = [r for r in OUTCOMES if r != "weight" and manifest.log.roles.get(r) == column]
    outcome = f"the log's {roles[0]}" if roles else "a metric"
    require(
        manifest.measure.exact or not (roles or column in manifest.measure.metrics),
        f"column {column!r} is {outcome}, which is known only after the choice, so "
        "grouping by it would bias every group. Use --by action, or a column of the context.",
    )
    return column, f"SELECT row, {quoted(of_log[column])} AS label FROM log"


def user_columns(connection: Connection) -> dict[str, str]:
    """The columns of the table of users, each with its name in SQL."""
    found = connection.sql(
        "SELECT column_name FROM duckdb_columns() WHERE table_name = 'users' AND column_index > 1 "
        "ORDER BY column_index"
    ).fetchall()
    given = connection.sql("SELECT unnest(user_columns())").fetchall() if found else []
    return {name: in_sql for (name,), (in_sql,) in zip(given, found, strict=True)}


def _is_float(connection: Connection, values: str) -> bool:
    return connection.sql(values).project("label").types[0].id in ("float", "double")


def _with_nan_as_missing(connection: Connection, values: str) -> str:
    if not _is_float(connection, values):
        return values
    return f"SELECT row, if(isnan(label), NULL, label) AS label FROM ({values})"


def _unbinned(connection: Connection, values: str) -> str:
    """JSON has no infinite numbers, so where there is one the groups are named by text."""
    if _is_float(connection, values) and len(connection.sql(values).filter("isinf(label)")):
        return "(SELECT row, label::VARCHAR AS label FROM raw)"
    return "raw"


def _is_continuous(connection: Connection, values: str) -> bool:
    """Integers may be ids, and dates are few, so only fractions and times are cut into ranges."""
    labels = connection.sql(values).project("label")
    if not str(labels.types[0]).startswith(_CONTINUOUS):
        return False
    return len(labels.distinct().limit(_MOST_VALUES + 1)) > _MOST_VALUES
