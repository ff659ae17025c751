"""The item table: a row per action, whose other columns are that action's features."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from nbreplay.arrays import is_vector, usual_length
from nbreplay.data.cells.column_type import ColumnHint, CsvOptions
from nbreplay.data.features.encoding import Encoder
from nbreplay.data.ids import Vocabulary, as_ids, can_be_id
from nbreplay.data.schema.roles import can_be_feature, find_column
from nbreplay.data.side_tables.item_graphs import check_graphs, graph_columns
from nbreplay.data.source import Source
from nbreplay.data.sources.csv import CsvSource
from nbreplay.data.sources.csv_file import CsvFile, unnamed
from nbreplay.data.sources.file_kinds import ARROW, JSON, PARQUET, arrow_frames, kind_of
from nbreplay.data.sources.in_memory import TableSource
from nbreplay.data.sources.json_lines import JsonFile
from nbreplay.data.sources.opening import open_source
from nbreplay.data.sources.structs import unpacked
from nbreplay.data.sources.typed_text import hint_of_feature, with_typed_text
from nbreplay.data.validation import RowValidator, check_width
from nbreplay.errors import InputError, listing, require
from nbreplay.storage.paths import PathLike
from nbreplay.storage.sql import open_database

UNNAMED_INDEX = unnamed(0)
"""What the row numbers that pandas writes before the first column are called."""


def open_table(
    table: Any,
    keys: Sequence[str],
    text: Sequence[str] = (),
    dialect: CsvOptions | None = None,
    all_ids: bool = False,
) -> Source:
    """A small table, in memory or in a file of any format that `import table` reads.

    Args:
        keys: the names that its column of ids may have.
        text: CSV columns that are categories, whatever they look like.
        all_ids: whether every CSV column holds ids, but for one called `weight`.
    """
    kind = kind_of(table) if isinstance(table, str | os.PathLike) else PARQUET
    if kind == PARQUET:
        return open_source(table)
    if kind in (JSON, ARROW):
        return _in_memory(table, kind, keys)
    uses = dict.fromkeys(keys, ColumnHint.ID) | dict.fromkeys(text, ColumnHint.TEXT)
    if all_ids:
        header = CsvFile(table, ["user", "weight"], "utf-8").header
        uses = {
            name: ColumnHint.NUMBER if name.lower() == "weight" else ColumnHint.ID
            for name in header
        }
    source = CsvSource([table], uses, dialect or CsvOptions())
    source.check(features=source.schema)
    return source


def _in_memory(path: PathLike, kind: str, keys: Sequence[str]) -> Source:
    require(Path(path).is_file(), f"{path}: no such file. Check the name.")
    with open_database() as database:
        lines = JsonFile(path, database, keys) if kind == JSON else None
        frames = list(lines.frames() if lines else arrow_frames(path))
    require(bool(frames), f"{path} has no rows. Export it again.")
    source = TableSource(pl.concat(frames))
    source.name, source.parts = str(path), [(str(path), source.rows)]
    source.mixed = lines.mixed if lines else frozenset()
    hints = {find_column(key, source.schema): ColumnHint.ID for key in keys}
    uses = {name: hints.get(name, ColumnHint.ANY) for name in source.mixed}
    return with_typed_text(unpacked(source), uses, features=uses)


def read_features(
    source: Source, key: str, features: Sequence[str], is_id: bool = True
) -> RowValidator:
    """A small table, whole, with its features checked, and its key too if that is an id."""
    if not source.rows:
        raise InputError(f"{source.name} has no rows. Give a table with a header and rows.")
    for name in (key, *features) if is_id else features:
        if not (can_be_id if name == key else can_be_feature)(source.schema[name]):
            raise InputError(
                f"{source.name}: column {name!r} is of type {source.schema[name]}, which cannot "
                f"be {'an id' if name == key else 'a feature'}. Convert or remove it."
            )
    checks = RowValidator(source, pl.concat(source.read([key, *features])))
    if is_id:
        cause = "is not a whole number or a string"
        checks.flag(as_ids(checks.present(key)).is_null().to_numpy(), key, cause)
    for name in features:
        values = checks.frame[name]
        checks.feature(name, usual_length(values) if is_vector(values.dtype) else None)
    return checks


def read_items(table: Any, action_column: str) -> pl.DataFrame:
    """The table with its ids first. They are in a column named like the log's action column."""
    source = open_table(table, [action_column, "action"])
    key = find_column(action_column, source.schema) or find_column("action", source.schema)
    uses = {name: hint_of_feature(source, name) for name in source.schema if name != key}
    source = with_typed_text(source, uses, features=uses)
    whole = [name for name, dtype in source.schema.items() if dtype != pl.Struct]
    features = [name for name in whole if name not in (key, UNNAMED_INDEX)]
    if key is None or not features:
        raise InputError(
            f"{source.name}: an item table needs the actions' ids in a column {action_column!r}, "
            f"and at least one feature. The columns are {listing(source.schema)}."
        )
    graphs = graph_columns(source.schema)
    checks = read_features(source, key, [name for name in features if name not in graphs])
    if graphs:
        checks.frame = checks.frame.with_columns(pl.concat(source.read(graphs)))
        check_graphs(checks)
    again = ~as_ids(checks.frame[key]).is_first_distinct().to_numpy()
    checks.flag(again, key, "repeats an id", "Keep one row per action")
    checks.stop()
    columns = {name: checks.frame[name] for name in features}
    return pl.DataFrame({key: as_ids(checks.frame[key]), **columns})


def item_rows(items: pl.DataFrame, actions: Vocabulary, log_name: str) -> pl.DataFrame:
    """The item table's row for each action."""
    place = Vocabulary(items.to_series()).index(actions.ids)
    if (place < 0).any():
        raise InputError(
            f"{log_name}: the item table has no row for the action "
            f"{listing(actions.ids.filter(place < 0), 5)}. Add a row for each action."
        )
    return items[place]


def item_encoder(items: pl.DataFrame) -> Encoder:
    features = [name for name in items.columns[1:] if name not in graph_columns(items.schema)]
    encoder = Encoder.fit(items, features, constant=False)
    check_width("the item table", encoder.width)
    return encoder
