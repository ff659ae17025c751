"""`import table`: a user's tables to a log."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from nbreplay.data.features.embedding import DEFAULT_MODEL
from nbreplay.data.importers.formats import open_any, open_query
from nbreplay.data.importers.joins import JoinBuilder, OutcomeRule
from nbreplay.data.importers.slates import PER_SLOT, unrolled
from nbreplay.data.importers.staging import Staging, scratch_folder
from nbreplay.data.importers.text_features import with_embeddings
from nbreplay.data.log import Log
from nbreplay.data.reading.layout import resolve_layout
from nbreplay.data.schema.footer import Written, stored_layout, write_log
from nbreplay.data.schema.roles import LogOptions, find_column, find_roles, require_column
from nbreplay.data.schema.suggestions import suggestion
from nbreplay.data.side_tables.items import item_rows
from nbreplay.data.source import Source
from nbreplay.data.sources.csv import CsvSource
from nbreplay.data.sources.csv_types import ColumnHint, CsvOptions
from nbreplay.data.sources.structs import unpacked
from nbreplay.errors import require
from nbreplay.storage.atomic import refuse_overwrite
from nbreplay.storage.paths import PathLike

_USES = {
    **dict.fromkeys(("action", "user", "impression", "event_id", "cluster"), ColumnHint.ID),
    **dict.fromkeys(("reward", "propensity", "position", "weight"), ColumnHint.NUMBER),
    "timestamp": ColumnHint.TIME,
}


def import_table(
    sources: Any,
    output: PathLike,
    *,
    query: str | None = None,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    users: Any = None,
    user_graph: Any = None,
    outcomes: Any = None,
    window: str | None = None,
    default_reward: float = 0.0,
    duplicates: str = "stop",
    slates: bool = False,
    per_slot: Sequence[str] = (),
    sort: bool = False,
    logging: str | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    text: Sequence[str] = (),
    decimal_comma: bool = False,
    time_format: str | None = None,
    encoding: str = "utf-8",
    memory_limit: str = "400MB",
    embed: Sequence[str] = (),
    embed_model: str = DEFAULT_MODEL,
    embed_dims: int | None = None,
) -> Written:
    """Check tables and write them as one log that remembers its roles, features and items.

    Every column is kept under its own name. The options are those of `nbreplay import table`.
    Wherever that takes a file, a table in memory will do.
    """
    refuse_overwrite(
        output, [p for each in (sources, outcomes, items, users, user_graph) for p in _listed(each)]
    )
    options = LogOptions(
        map=map,
        features=features,
        items=items,
        logging=logging,
        where=where,
        on_invalid=on_invalid,
        user_graph=user_graph,
    )
    rule = OutcomeRule(None if window is None else str(window), default_reward, duplicates)
    require(
        bool(_listed(outcomes)) or rule == OutcomeRule(None, 0.0, "stop"),
        "--window, --default-reward and --duplicates need --outcomes FILE.",
    )
    require(slates or not per_slot, "--per-slot needs --slates.")
    embed = [embed] if isinstance(embed, str) else embed
    unused = (embed_model, embed_dims) == (DEFAULT_MODEL, None)
    require(bool(embed) or unused, "--embed-model and --embed-dims need --embed COLUMN.")
    dialect = CsvOptions(decimal_comma, time_format, encoding)
    with scratch_folder(output) as folder, closing(Staging(folder, memory_limit)) as staging:
        tables = _Tables(staging, dialect, options.roles, [*text, *embed], slates)
        source = tables.decisions(sources, query)
        stated = {**stored_layout(source).columns, **options.roles}
        reward = stated.pop("reward", "reward") if _listed(outcomes) else None
        if slates:
            source = unrolled(source, _roles(source, stated, reward), per_slot, staging)
        roles, notes, warnings = _roles(source, stated, reward), [], []
        if reward or users is not None or sort:
            with staging.sql_errors(f"{output} cannot be put together: {{}}."):
                arranged = JoinBuilder(source, roles, dialect, staging)
                if reward:
                    seen = tables.open(outcomes)
                    arranged.add_outcomes(seen, _reward_column(seen, source, reward), rule)
                if users is not None:
                    arranged.add_users(tables.open(users, "user"))
                if sort:
                    arranged.sort()
                source = unpacked(arranged.result())
                notes = arranged.notes
                warnings = arranged.warnings
        layout = resolve_layout(source, replace(options, items=None, user_graph=None))
        tables.check(layout.features or ())
        if items is not None:
            options = replace(options, items=tables.open(items, "action"))
            if isinstance(options.items, CsvSource):
                options.items.check(options.items.schema)
        tables.require_text(source, text)
        log = Log(source, options, need_propensities=False)
        if embed:
            log, about_text = with_embeddings(log, embed, embed_model, embed_dims)
            notes += about_text
        written = _write(log, output)
    return replace(written, notes=notes + written.notes, warnings=warnings + written.warnings)


def _listed(tables: Any) -> list[Any]:
    if tables is None:
        return []
    return list(tables) if isinstance(tables, list | tuple) else [tables]


class _Tables:
    """An import's open tables, kept for the checks that only CSV needs."""

    def __init__(
        self,
        staging: Staging,
        dialect: CsvOptions,
        mapped: Mapping[str, str],
        text: Sequence[str],
        slates: bool,
    ) -> None:
        self._staging, self._dialect, self._mapped, self._text = staging, dialect, mapped, text
        self._slates = slates
        self._opened: list[Source] = []

    def _uses(self, lists: bool) -> dict[str, ColumnHint]:
        uses = _USES | dict.fromkeys(PER_SLOT if lists else (), ColumnHint.ANY)
        by_default = {role: uses[role] for role in uses if role not in (*self._mapped, "weight")}
        stated = {name: uses[role] for role, name in self._mapped.items() if name and role in uses}
        return by_default | stated | dict.fromkeys(self._text, ColumnHint.TEXT)

    def decisions(self, sources: Any, query: str | None) -> Source:
        if query is None:
            source = open_any(sources, self._uses(self._slates), self._dialect, self._staging)
        else:
            source = open_query(query, _listed(sources), self._staging)
        require(source.rows > 0, f"{source.name}: the log has no rows. Write or export it again.")
        require(
            not source.partial,
            f"{source.name}: only some of the files have {sorted(source.partial)}. Give files with "
            "the same columns, or pick columns with --query.",
        )
        self._opened.append(source)
        return source

    def open(self, table: Any, key: str | None = None) -> Source:
        """`key` is the role whose ids it has a row for; its other columns have no roles."""
        uses = self._uses(lists=False)
        if key:
            ids = dict.fromkeys([self._mapped.get(key) or key, key], ColumnHint.ID)
            uses = ids | dict.fromkeys(self._text, ColumnHint.TEXT)
        self._opened.append(open_any(table, uses, self._dialect, self._staging))
        return self._opened[-1]

    def check(self, features: Sequence[str]) -> None:
        for source in self._opened:
            if isinstance(source, CsvSource):
                source.check(features)

    def require_text(self, log: Source, names: Sequence[str]) -> None:
        for name in names:
            if not any(find_column(name, source.schema) for source in self._opened):
                require_column(log, name, "--text")


def _roles(
    source: Source, stated: Mapping[str, str], reward_elsewhere: str | None
) -> dict[str, str]:
    if reward_elsewhere:
        return find_roles(source, {**stated, "reward": ""}, needed=["action"])
    return find_roles(source, stated, needed=["action", "reward"])


def _reward_column(outcomes: Source, decisions: Source, name: str) -> str:
    column = find_column(name, outcomes.schema)
    require(
        column is not None,
        f"{outcomes.name}: no column {name!r} for the reward. Name it with --map reward=COLUMN."
        f"{suggestion(['reward'], outcomes.schema)} If each row is one click, add a column of 1s.",
    )
    require(
        not find_column(name, decisions.schema),
        f"{decisions.name} has a column {name!r}, and so do the outcomes. Rename one of them.",
    )
    assert column is not None
    return column


def _write(log: Log, output: PathLike) -> Written:
    layout, columns, notes = log.own_layout, log.own_columns, []
    if layout.items is not None:
        item_rows(layout.items, log.actions, log.name)
        if spare := layout.items.height - len(log.actions):
            notes.append(f"{spare:,} of the {layout.items.height:,} items are never on offer.")
    if log.statistics.rows == log.source.rows and log.stored.stored_layout is None:
        # Files that were imported apart can then be read together.
        layout = replace(layout, actions=None, first_position=1)
    frames = (
        batch.frame[columns]
        for batch in log.batches(features=False, columns=[*columns, *layout.feature_columns])
    )
    rows, warnings = write_log(output, frames, layout), list(log.warnings().values())
    if left_out := log.source.rows - rows - log.statistics.skipped.total():
        notes.append(f"--where left out {left_out:,} rows.")
    if not layout.has_propensities:
        warnings.append(
            "The log has no propensities. To evaluate on it, add --map propensity=COLUMN, or "
            "--logging uniform if actions were drawn uniformly, or else --logging estimate."
            + suggestion(["propensity"], log.source.schema)
        )
    return Written(str(output), rows, len(log.actions), warnings, notes)
