"""Columns of text, or maps, as the values that they hold. Every format gets the checks of CSV."""

from collections.abc import Collection, Mapping
from functools import partial

import polars as pl

from nbreplay.arrays import anonymous, flatten, inner, is_list, regroup
from nbreplay.data.cells.column_type import MAX_FIELDS, ColumnHint, ColumnType, CsvOptions
from nbreplay.data.ids import Distinct, as_labels
from nbreplay.data.source import ROW, Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.data.sources.structs import unpacked
from nbreplay.errors import InputError, require

_FIRST_ROWS = 256


def refuse_doubts(
    source: Source, types: Mapping[str, ColumnType], features: Collection[str]
) -> None:
    """Refuse a column that would be misread, such as numbers taken for categories."""
    for name, column in types.items():
        if doubt := column.doubt(name in features):
            file, row = source.locate(doubt.row)
            raise InputError(f"{file}: column {name!r}, at {row}, {doubt.cause}.")


def hint_of_feature(source: Source, name: str) -> ColumnHint:
    if name in source.categories:
        return ColumnHint.TEXT
    return ColumnHint.ANY if name in source.mixed else ColumnHint.STRING


def with_typed_text(
    source: Source,
    uses: Mapping[str, ColumnHint],
    features: Collection[str],
    options: CsvOptions | None = None,
) -> Source:
    """The source, in which each column of `uses` has the type that all of its cells fit.

    It takes a pass over those columns, unless their first rows show them to be plain text.
    """
    types = {
        name: ColumnType(use, options or CsvOptions(), objects=True)
        for name, use in uses.items()
        if source.schema[name] == pl.String and use is not ColumnHint.TEXT
    }
    _watch(source, types)
    refuse_doubts(source, types, features)
    typed = DerivedSource(source)
    for name, use in uses.items():
        dtype = source.schema[name]
        if name in types and (found := types[name].dtype) != pl.String:
            typed.define(name, found, [name], partial(_convert, types[name], name))
        elif isinstance(dtype, pl.Map):
            take = partial(_by_key, name, _keys(source, name))
            typed.define(name, take(pl.DataFrame(schema={name: dtype})).dtype, [name], take)
        elif use is ColumnHint.TEXT and (inner(dtype) or dtype).is_numeric():
            found = pl.List(pl.String) if is_list(dtype) else pl.String()
            typed.define(name, found, [name], partial(_labels, name))
    typed.mixed = source.mixed - set(uses)
    return source if typed.schema == source.schema else unpacked(typed)


def _watch(source: Source, types: dict[str, ColumnType]) -> None:
    """Columns that prove to be plain text are taken out of `types`."""
    for frame in source.read(list(types)) if types else ():
        first = frame[ROW][0] == 0
        for part in (frame.head(_FIRST_ROWS), frame.slice(_FIRST_ROWS)) if first else (frame,):
            for name, column in list(types.items()):
                column.watch(part[name], part[ROW].to_numpy())
                if column.is_plain_text:
                    del types[name]
        if not types:
            return


def _convert(column: ColumnType, name: str, frame: pl.DataFrame) -> pl.Series:
    return column.convert(frame[name])


def _labels(name: str, frame: pl.DataFrame) -> pl.Series:
    values = frame[name]
    return (
        regroup(as_labels(flatten(values)[0]), values)
        if is_list(values.dtype)
        else as_labels(values)
    )


def _keys(source: Source, name: str) -> pl.Series:
    keys = Distinct()
    for frame in source.read([name]):
        keys.add(flatten(anonymous(frame[name]).map.keys())[0])
        require(
            keys.at_least() <= MAX_FIELDS,
            f"{source.name}: column {name!r} has over {MAX_FIELDS:,} keys, which is the limit. Use "
            "fewer of them.",
        )
    return keys.sorted()


def _by_key(name: str, keys: pl.Series, frame: pl.DataFrame) -> pl.Series:
    maps = anonymous(frame[name])
    if keys.is_empty():
        return pl.repeat(None, len(maps), eager=True)
    return pl.DataFrame({str(key): maps.map.get(key) for key in keys}).to_struct()
