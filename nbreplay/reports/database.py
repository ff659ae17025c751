"""A DuckDB connection with the reports' views over one run, or over several together."""

import glob
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from nbreplay.data.schema.roles import find_column
from nbreplay.data.side_tables.users import read_users
from nbreplay.errors import InputError, require
from nbreplay.replay.results.result import is_by_completed_replay
from nbreplay.replay.trace.manifest import Manifest, read_manifest
from nbreplay.replay.trace.origins import made_from
from nbreplay.reports.measure import Subject
from nbreplay.storage.access import require_permission
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.layouts import RUN_ENTRIES
from nbreplay.storage.paths import PathLike
from nbreplay.storage.sql import literal, open_database, quoted, sql_errors
from nbreplay.storage.sql_files import guarding_sql
from nbreplay.tables import distinct_names

Runs = PathLike | Sequence[PathLike]
Connection = duckdb.DuckDBPyConnection

VIEWS = (
    "runs",
    "estimates",
    "metrics",
    "trace",
    "log",
    "scores",
    "policy_regret",
    "user_regret",
    "cluster_regret",
    "cluster_loss",
    "cluster_gap",
    "action_regret",
    "cold_start_regret",
    "regret_curve",
    "exposure",
    "exposure_summary",
    "cluster_sizes",
)
_SCRIPTS = (
    "statistics",
    "measured",
    "groups",
    "policy_regret",
    "user_regret",
    "cluster_regret",
    "gap",
    "action_regret",
    "cold_start_regret",
    "regret_curve",
    "column_regret",
    "exposure",
    "cluster_sizes",
    "page",
    "harm",
)
_YOUR_SQL = "the query failed: {}. Fix the SQL. `SHOW TABLES` lists the views, and `DESCRIBE view` "
"gives the columns."


@plain_arguments
def connect(
    runs: Runs, *, users: Any = None, memory_limit: str | None = None, metric: str | None = None
) -> Connection:
    """Open runs in DuckDB, with the views of docs/sql.md. Each view has a first column `run`.

    Args:
        runs: a folder that `evaluate` wrote, or a list of them.
        users: a table, or its file, with a row per user. It becomes the view `users`, and its
            column `cluster`, if it has one, gives the clusters.
        memory_limit: such as "2GB". Beyond it DuckDB works on disk.
        metric: one of the runs' metrics, which then takes the reward's place in `trace` and in the
            views of regret. A minus before its name says that lower is better.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> result = nbreplay.evaluate(log, "uniform", out="run")
        >>> nbreplay.connect("run").sql("SELECT count(*) FROM trace").fetchall()
        [(2000,)]
    """
    paths = _paths(runs)
    names = [path.resolve().name for path in paths]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    require(len(set(names)) == len(names), "the same run is given twice. Name each run once.")
    connection = _blank(memory_limit)
    for number, path in enumerate(paths):
        connection.execute(f"CREATE SCHEMA run_{number}; USE run_{number}")
        subject = Subject.of(read_manifest(path), metric)
        _define(connection, path, subject, users, memory_limit, (*_SCRIPTS, "views"))
    connection.execute("USE main")
    for view in VIEWS if users is None else (*VIEWS, "users"):
        parts = (
            f"SELECT {literal(n)} AS run, * FROM run_{at}.{view}" for at, n in enumerate(names)
        )
        connection.execute(f"CREATE VIEW {view} AS {' UNION ALL BY NAME '.join(parts)}")
    return connection


@plain_arguments
def query(
    runs: Runs,
    sql: str,
    *,
    users: Any = None,
    memory_limit: str | None = None,
    metric: str | None = None,
) -> pl.DataFrame:
    """Run SQL on the views of `connect`, and give the rows as a polars frame.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> result = nbreplay.evaluate(log, "uniform", out="run")
        >>> nbreplay.query("run", "SELECT policy FROM policy_regret").item()
        'uniform'
    """
    with answer(runs, sql, users=users, memory_limit=memory_limit, metric=metric) as rows:
        return pl.DataFrame(rows)


@contextmanager
def answer(
    runs: Runs,
    sql: str,
    file: PathLike | None = None,
    *,
    users: Any = None,
    memory_limit: str | None = None,
    metric: str | None = None,
) -> Iterator[duckdb.DuckDBPyRelation]:
    """The rows of a user's query. `file` is where the caller will put them after the block."""
    with (
        connect(runs, users=users, memory_limit=memory_limit, metric=metric) as connection,
        _errors(_YOUR_SQL, memory_limit),
        guarding_sql(connection, sql, file, inputs_of_runs(runs, users)),
    ):
        yield _select(connection, sql)


@plain_arguments
def export(
    runs: Runs,
    file: PathLike,
    *,
    users: Any = None,
    memory_limit: str | None = None,
    metric: str | None = None,
) -> None:
    """Write every view as a table of one DuckDB file, which needs neither the runs nor nbreplay.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> result = nbreplay.evaluate(log, "uniform", out="run")
        >>> _ = nbreplay.export("run", "run.duckdb")
        >>> import duckdb
        >>> duckdb.connect("run.duckdb").sql("SELECT count(*) FROM trace").fetchall()
        [(2000,)]
    """
    refuse_overwrite(file, inputs_of_runs(runs, users))
    connection = connect(runs, users=users, memory_limit=memory_limit, metric=metric)
    failed = f"{file} cannot be written: {{}}. Check that the runs are whole, or write elsewhere."
    with whole_or_absent(file) as draft, connection, _errors(failed, memory_limit):
        connection.execute(f"ATTACH {literal(str(draft))} AS export (STORAGE_VERSION 'v1.0.0')")
        for view in VIEWS if users is None else (*VIEWS, "users"):
            connection.execute(f"CREATE TABLE export.{view} AS SELECT * FROM {view}")
        connection.execute("DETACH export")


@contextmanager
def opened(
    run: PathLike, users: Any, memory_limit: str | None, metric: str | None = None
) -> Iterator[tuple[Connection, Subject]]:
    """One run's tables and the reports' macros, without the column `run`."""
    subject = Subject.of(read_manifest(run), metric)
    with _blank(memory_limit) as connection, _errors(_damaged(run), memory_limit):
        _define(connection, Path(run), subject, users, memory_limit, _SCRIPTS)
        yield connection, subject


def inputs_of_runs(runs: Runs, users: Any) -> Iterator[Any]:
    """What no output of a command on runs may replace. Other names in a run's folder are free."""
    yield users
    for run in _paths(runs):
        yield from (run / entry for entry in RUN_ENTRIES)
        yield from made_from(run)


@contextmanager
def _errors(message: str, memory_limit: str | None) -> Iterator[None]:
    """As `sql_errors`, but a lack of memory is not blamed on the run or on the query."""
    with sql_errors(message):
        try:
            yield
        except duckdb.OutOfMemoryException as error:
            raise InputError(
                "the memory ran out, or the disk that DuckDB works on. Free some of either."
                if memory_limit is None
                else f"the work needs more memory than --memory-limit {memory_limit}. Raise it."
            ) from error


def _damaged(run: PathLike) -> str:
    return f"{run} is incomplete or damaged ({{}}). Copy it again, or repeat it."


def _select(connection: Connection, sql: str) -> duckdb.DuckDBPyRelation:
    """A user's query, with distinct column names and with sums of integers as integers."""
    relation = connection.sql(sql)
    require(
        relation is not None,
        "the SQL is empty, or does not end in a query. Give one, such as 'FROM policy_regret'.",
    )
    relation = relation.project("*")
    wide = {"hugeint": "::BIGINT", "uhugeint": "::BIGINT", "interval": "::VARCHAR"}
    columns = zip(relation.columns, relation.types, strict=True)
    return relation.project(
        ", ".join(f"{quoted(c)}{wide.get(kind.id, '')} AS {quoted(c)}" for c, kind in columns)
    )


def comparator(manifest: Manifest) -> str:
    if manifest.measure.against_logger:
        return manifest.result.log.logger_name
    return "the best action" if manifest.measure.exact else "the reward model's best action"


def _paths(runs: Runs) -> list[Path]:
    paths = [Path(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    require(bool(paths), "name at least one run.")
    return paths


def _script(name: str) -> str:
    return (files(__package__) / "sql" / f"{name}.sql").read_text("utf-8")


def _blank(memory_limit: str | None) -> Connection:
    spill = Path(tempfile.gettempdir(), f"nbreplay-{uuid.uuid4().hex}")
    connection = open_database(memory_limit, temp_directory=str(spill))
    return connection.execute("SET parquet_metadata_cache = true")


def _define(
    connection: Connection,
    run: Path,
    subject: Subject,
    users: Any,
    memory_limit: str | None,
    scripts: Sequence[str],
) -> None:
    def parquet(*names: str) -> str:
        require_permission(*(run / f"{name}.parquet" for name in names))
        paths = (literal(glob.escape(str(run.resolve() / f"{name}.parquet"))) for name in names)
        return f"read_parquet([{', '.join(paths)}], hive_partitioning = false)"

    manifest = subject.manifest
    places = range(len(manifest.policies))
    stored = {name: parquet(name) for name in ("log", "actions")}
    stored |= {name: parquet(*(f"{name}/{at}" for at in places)) for name in ("trace", "scores")}
    stored["trace"] = subject.trace(stored["trace"])
    with _errors(_damaged(run), memory_limit):
        if users is not None and (cluster := _add_users(connection, run, manifest, users)):
            own = f"users.{quoted(cluster)}::VARCHAR"
            stored["trace"] = (
                f"(SELECT stored.* REPLACE ({own} AS cluster, {own} AS log_cluster) "
                f"FROM {stored['trace']} AS stored "
                'LEFT JOIN users ON stored."user"::VARCHAR = users."user")'
            )
            manifest.clusters.origin = "the table of users"
            manifest.clusters.traits, manifest.clusters.own = {}, []
        for name, table in stored.items():
            connection.execute(f"CREATE VIEW {name} AS SELECT * FROM {table}")
        _add_facts(connection, manifest)
        for script in scripts:
            connection.execute(_script(script))


def _add_users(connection: Connection, run: Path, manifest: Manifest, users: Any) -> str | None:
    """Returns the name of the table's column of clusters, if it has one."""
    table = read_users(users, manifest.log.roles.get("user"))
    names = distinct_names(table.columns[1:], taken=("run", "user"))
    _add_table(connection, "users", table.rename({table.columns[0]: "user"} | names))
    connection.execute(f"CREATE MACRO user_columns() AS {_texts(list(names))}")
    known = connection.sql(
        'SELECT count(*) FROM (SELECT 1 FROM read_parquet($1) WHERE "user"::VARCHAR IN '
        '(SELECT "user" FROM users) LIMIT 1)',
        params=[glob.escape(str(run / "trace" / "0.parquet"))],
    ).fetchall()
    require(known != [(0,)], f"the table of users has none of the users of {run}. Check its ids.")
    return find_column("cluster", names.values())


def _add_facts(connection: Connection, manifest: Manifest) -> None:
    measure, result = manifest.measure, manifest.result

    macros = {
        "span()": f"'{measure.span!r}'::DOUBLE",
        "exact()": measure.exact,
        "completed()": is_by_completed_replay(result),
        "against_logger()": measure.against_logger,
        "marginals()": measure.marginals,
        "slates()": measure.slates,
        "comparator()": literal(comparator(manifest)),
        "log_rows()": result.log.rows,
        "repeats()": result.repeats,
        "policies()": _texts(manifest.policies),
        "own_clusters()": _texts(manifest.clusters.own),
        "weighted()": measure.weighted,
        "all_supported()": not any(each.unsupported for each in result.results),
    }
    for name, body in macros.items():
        connection.execute(f"CREATE MACRO {name} AS {body}")
    about = {
        "log": result.log.name,
        "fingerprint": manifest.log.fingerprint,
        "rows": result.log.rows,
        "mean_reward": result.log.mean_reward,
        "seed": result.seed,
        "repeats": result.repeats,
        "exact": measure.exact,
        "against": comparator(manifest),
        "clusters": manifest.clusters.origin,
    }
    _add_table(connection, "runs", pl.DataFrame([about]))
    estimates = [
        (each.policy, name, found.value, found.low, found.high, each.accepted)
        for each in result.results
        for name, found in each.estimates.items()
    ]
    schema = {"policy": str, "estimator": str, "value": float, "low": float, "high": float}
    table = pl.DataFrame(estimates, schema | {"accepted": int}, orient="row")
    _add_table(connection, "estimates", table)
    metrics = [
        (each.policy, metric, name, found.value, found.low, found.high, own.guardrail)
        for each in result.results
        for metric, own in each.metrics.items()
        for name, found in own.estimates.items()
    ]
    schema = {"policy": str, "metric": str} | schema | {"guardrail": str}
    _add_table(connection, "metrics", pl.DataFrame(metrics, schema, orient="row"))


def _texts(values: Sequence[str]) -> str:
    return f"[{', '.join(map(literal, values))}]::VARCHAR[]"


def _add_table(connection: Connection, name: str, table: pl.DataFrame) -> None:
    connection.register("incoming", table.to_arrow())
    connection.execute(f"CREATE TABLE {name} AS SELECT * FROM incoming")
    connection.unregister("incoming")
