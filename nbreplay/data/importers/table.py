"""`import table`: a user's tables to a log."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import polars as pl

from nbreplay.data.cells.column_type import ColumnHint, CsvOptions
from nbreplay.data.feature_checks import LogSurvey
from nbreplay.data.features.embedding import DEFAULT_MODEL
from nbreplay.data.importers.formats import open_any, open_query
from nbreplay.data.importers.full_information import FullInformation
from nbreplay.data.importers.joins import JoinBuilder
from nbreplay.data.importers.outcomes import OutcomeRule, add_outcomes
from nbreplay.data.importers.slates import PER_SLOT, roles_of_whole_slates, unrolled
from nbreplay.data.importers.staging import Staging, scratch_folder
from nbreplay.data.importers.text_features import with_embeddings, with_texts_of_ids
from nbreplay.data.log import Log
from nbreplay.data.reading.layout import ROLE_HINTS, laid_out, stated_roles, with_values_of_cells
from nbreplay.data.schema.footer import Written, stored_layout, write_log
from nbreplay.data.schema.roles import (
    ONLY_WHEN_MAPPED,
    LogOptions,
    find_column,
    find_roles,
    require_column,
)
from nbreplay.data.schema.suggestions import suggestion
from nbreplay.data.side_tables.items import item_rows
from nbreplay.data.source import Source
from nbreplay.data.sources.csv import CsvSource
from nbreplay.data.sources.structs import unpacked
from nbreplay.errors import require
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike
from nbreplay.storage.sql_files import guarding_sql


@plain_arguments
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
    logging_temperature: float | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    text: Sequence[str] = (),
    decimal_comma: bool = False,
    time_format: str | None = None,
    encoding: str = "utf-8",
    columns: Sequence[str] = (),
    memory_limit: str = "400MB",
    embed: Sequence[str] = (),
    embed_model: str = DEFAULT_MODEL,
    embed_dims: int | None = None,
    continuous: tuple[float, float] | None = None,
    all_items: bool = False,
    full_information: Sequence[str] = (),
    per_action: Sequence[str] = (),
) -> Written:
    """Check tables and write them as one log that remembers its roles, features and items.

    Every column is kept under its own name. The options are those of `nbreplay import table`.
    Wherever that takes a file, a table in memory will do.

    Examples:
        >>> table = {"item": ["hat", "bag"], "click": [1, 0], "prob": [0.5, 0.5]}
        >>> roles = {"action": "item", "reward": "click", "propensity": "prob"}
        >>> nbreplay.import_table(table, "log.parquet", map=roles).rows
        2
    """
    given = (sources, outcomes, items, users, user_graph, embed_model if embed else None)
    refuse_overwrite(output, [path for each in given for path in _listed(each)])
    options = LogOptions(
        map=map,
        features=features,
        items=items,
        logging=logging,
        logging_temperature=logging_temperature,
        where=where,
        on_invalid=on_invalid,
        continuous=continuous,
        all_items=all_items,
        user_graph=user_graph,
        price=0.0,
    )
    rule = OutcomeRule(None if window is None else str(window), default_reward, duplicates)
    require(
        bool(_listed(outcomes)) or rule == OutcomeRule(None, 0.0, "stop"),
        "--window, --default-reward and --duplicates need --outcomes FILE.",
    )
    require(slates or not per_slot, "--per-slot needs --slates.")
    require(bool(full_information) or not per_action, "--per-action needs --full-information.")
    require(
        not (full_information and (slates or _listed(outcomes))),
        "--full-information takes no --slates and no --outcomes. Drop one.",
    )
    form = FullInformation(_names(full_information), _names(per_action), options.roles)
    embed = [embed] if isinstance(embed, str) else embed
    unused = (embed_model, embed_dims) == (DEFAULT_MODEL, None)
    require(bool(embed) or unused, "--embed-model and --embed-dims need --embed COLUMN.")
    dialect = CsvOptions(decimal_comma, time_format, encoding)
    with scratch_folder(output) as folder, closing(Staging(folder, memory_limit)) as staging:
        tables = _Tables(staging, dialect, options.roles, [*text, *embed], slates, bool(continuous))
        with guarding_sql(staging.database, query, output) if query else nullcontext():
            source = tables.decisions(sources, query, _names(columns), form.hints)
        stated = stated_roles(stored_layout(source), options.roles)
        source = with_values_of_cells(source, stated, (), source.categories)
        seen = tables.open(outcomes) if _listed(outcomes) else None
        people = None if users is None else tables.open(users, "user")
        if slates:
            roles = _own_roles(source, stated, seen)
            of_slates = roles_of_whole_slates(source, roles)
            options, stated = replace(options, map=options.roles | of_slates), stated | of_slates
            source = unrolled(source, roles | of_slates, per_slot, staging)
        notes, warnings, by_action = [], [], list[str]()
        if full_information:
            table = form.gathered(source, staging)
            source, notes, by_action = table.source, table.notes, table.by_action
            own = table.roles | {"action": "", "reward": ""}
            options, stated = replace(options, map=options.roles | own), stated | own
        if seen or people or sort:
            with staging.sql_errors(f"{output} cannot be put together: {{}}."):
                arranged = JoinBuilder(source, _own_roles(source, stated, seen), dialect, staging)
                if seen:
                    add_outcomes(arranged, seen, stated, rule)
                if people:
                    arranged.add_users(people)
                if sort:
                    arranged.sort()
                source = unpacked(arranged.result())
                notes += arranged.notes
                warnings = arranged.warnings
        if items is not None:
            options = replace(options, items=tables.open(items, "action"))
            if isinstance(options.items, CsvSource):
                options.items.check(options.items.schema)
            options = replace(options, items=with_texts_of_ids(options.items, embed))
        tables.require_text(source, text)
        source.categories |= tables.categories
        named = laid_out(source, replace(options, user_graph=None))[1].features or ()
        tables.check(named)
        for name in named:
            require(
                name not in by_action,
                f"{source.name}: column {name!r} differs by action, so it cannot be a feature of "
                "the prompt. Leave it out of --features.",
            )
        log = Log(source, options, need_propensities=False)
        if embed:
            log, about_text = with_embeddings(log, embed, embed_model, embed_dims)
            notes += about_text
        written = _write(log, output)
    return replace(written, notes=notes + written.notes, warnings=warnings + written.warnings)


def _names(given: Sequence[str]) -> Sequence[str]:
    return given.split(",") if isinstance(given, str) else given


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
        continuous: bool,
    ) -> None:
        self._staging, self._dialect, self._mapped, self._text = staging, dialect, mapped, text
        self._slates, self._continuous = slates, continuous
        self._opened: list[Source] = []

    def _uses(self, lists: bool) -> dict[str, ColumnHint]:
        uses = dict(ROLE_HINTS)
        if self._continuous:
            uses["action"] = ColumnHint.NUMBER
        if lists:
            uses |= dict.fromkeys(PER_SLOT, ColumnHint.NUMBERS) | {"action": ColumnHint.IDS}
        unfilled = (*self._mapped, *ONLY_WHEN_MAPPED)
        by_default = {role: uses[role] for role in uses if role not in unfilled}
        stated = {name: uses[role] for role, name in self._mapped.items() if name and role in uses}
        if (reward := self._mapped.get("reward", "")).startswith("-"):
            stated[reward[1:]] = uses["reward"]
        return by_default | stated | dict.fromkeys(self._text, ColumnHint.TEXT)

    def decisions(
        self,
        sources: Any,
        query: str | None,
        columns: Sequence[str],
        hints: Mapping[str, ColumnHint],
    ) -> Source:
        dialect = replace(self._dialect, columns=tuple(columns))
        if query is None:
            source = open_any(
                sources, {**hints, **self._uses(self._slates)}, dialect, self._staging
            )
        else:
            require(not columns, "--columns is for CSV without a header. Name them in --query.")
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
        """`key` is the role whose ids it has a row for; other roles are there only if mapped."""
        uses = self._uses(lists=False)
        if key:
            ids = dict.fromkeys([self._mapped.get(key) or key, key], ColumnHint.ID)
            stated = (*self._mapped.values(), *self._text, "cluster")
            uses = ids | {name: uses[name] for name in stated if name in uses}
        self._opened.append(open_any(table, uses, self._dialect, self._staging))
        return self._opened[-1]

    @property
    def categories(self) -> frozenset[str]:
        return frozenset().union(*(source.categories for source in self._opened))

    def check(self, features: Sequence[str]) -> None:
        for source in self._opened:
            if isinstance(source, CsvSource):
                source.check(features)

    def require_text(self, log: Source, names: Sequence[str]) -> None:
        for name in names:
            if not any(find_column(name, source.schema) for source in self._opened):
                require_column(log, name, "--text")


def _own_roles(
    source: Source, stated: Mapping[str, str], outcomes: Source | None
) -> dict[str, str]:
    """The roles that the decisions fill. The others may be filled by the tables that are joined."""
    own = {role: find_column(name, source.schema) or "" for role, name in stated.items()}
    if (reward := stated.get("reward", "")).startswith("-") and not own["reward"]:
        own["reward"] = find_column(reward[1:], source.schema) or ""
    return find_roles(source, own | ({"reward": ""} if outcomes else {}), needed=[])


def _write(log: Log, output: PathLike) -> Written:
    layout, columns, notes = log.own_layout, log.own_columns, []
    if layout.items is not None:
        item_rows(layout.items, log.actions, log.name)
        if spare := layout.items.height - len(log.actions):
            notes.append(f"{spare:,} of the {layout.items.height:,} items are never on offer.")
    if log.statistics.rows == log.source.rows and not any(log.stored.stored_layouts):
        # Files that were imported apart can then be read together.
        actions = layout.actions if log.options.all_items else None
        layout = replace(layout, actions=actions, first_position=1)
    survey = LogSurvey(log)

    def frames() -> Iterator[pl.DataFrame]:
        wanted = [*columns, *layout.feature_columns]
        for batch in log.batches(features=False, columns=wanted, logged_only=True):
            survey.add_batch(batch)
            yield batch.frame[columns]

    rows = write_log(output, frames(), layout)
    notes, warnings = [*notes, *survey.notes()], [*log.warnings(), *survey.warnings()]
    if not layout.has_actions:
        warnings.append(
            "The log has no actions, so only a policy's own probability of the logged action can "
            "be judged on it, as by --policy column,name=COLUMN. If it has them, add --map "
            "action=COLUMN."
        )
    if left_out := log.source.rows - rows - log.statistics.skipped.total():
        notes.append(f"--where left out {left_out:,} rows.")
    if not layout.has_propensities:
        warnings.append(
            "The log has no propensities. To evaluate on it, add --map propensity=COLUMN, or "
            "--logging uniform if actions were drawn uniformly, or else --logging estimate."
            + suggestion(["propensity"], log.source.schema)
        )
    return Written(str(output), rows, log.action_count, warnings, notes)
