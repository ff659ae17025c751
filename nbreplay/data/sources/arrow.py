"""From Arrow to polars, which lacks some of Arrow's types and needs distinct column names."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import polars as pl
import pyarrow as pa

from nbreplay.data.source import ROW
from nbreplay.errors import InputError, first_line

_EXTENSION_KEY = b"ARROW:extension:name"
_DECIMAL_DIGITS = 38
_COMMON_TYPES = {
    kind.id
    for kind in (pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.large_string())
}


def from_arrow(table: Any, name: str = "the table") -> pl.DataFrame:
    """A RecordBatch or Table as a frame. A type that polars lacks becomes the nearest it has.

    The frame's names and types depend only on the table's schema.

    Args:
        name: what a message calls the table.
    """
    if not table.num_columns:
        return pl.DataFrame(height=table.num_rows)
    schema = table.schema
    names = distinct_names(stored_names := schema.names)
    try:
        for place, field in enumerate(schema):
            if _needs_change(field):
                table = table.set_column(place, field.name, _changed_column(table.column(place)))
        if names != stored_names:
            table = table.rename_columns(names)
        return pl.DataFrame(table)
    except (pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{name}: a column holds values that cannot be read ({first_line(error)}). Store it "
            "as plain numbers, text or times, or leave it out."
        ) from error


def empty_frame(schema: Any) -> pl.DataFrame:
    """What `from_arrow` makes of a table with this Arrow schema and no rows."""
    return _empty_frame(schema.remove_metadata().serialize().to_pybytes())


@lru_cache(maxsize=16)
def _empty_frame(schema: bytes) -> pl.DataFrame:
    """The many files of a log mostly share a schema, which is converted once."""
    # `empty_table` would import pandas, where that is installed.
    return from_arrow(pa.Table.from_batches([], pa.ipc.read_schema(pa.py_buffer(schema))))


def distinct_names(names: Sequence[str]) -> list[str]:
    """A second `a` becomes `a_2`, and a nameless column in place 3 becomes `column_3`."""
    taken, given = {ROW, *names}, dict[str, None]()
    for place, name in enumerate(names):
        if not name or name == ROW or name in given or "\0" in name:
            name = stem = name.replace("\0", "") or f"column_{place}"
            count = 1
            while name in taken:
                count += 1
                name = f"{stem}_{count}"
            taken.add(name)
        given[name] = None
    return list(given)


def has_entries(kind: Any) -> bool:
    """Whether an Arrow type is any sort of list. A map is a list of keys with their values."""
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType)
    return isinstance(kind, lists) or _is_view(kind)


def with_entries(lists: Any, change: Callable[[Any], Any]) -> Any:
    """An Arrow array of lists or maps, with `change` applied to the array of all its entries."""
    import pyarrow.compute as pc  # It is slow to load, and plain files never need it.

    kind, nulls = lists.type, lists.is_null()
    if pa.types.is_map(kind):
        lists = lists.cast(pa.list_(kind.field(0)))
    lengths = pc.list_value_length(lists).cast(pa.int64()).fill_null(0)
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
    entries = change(lists.flatten())
    if pa.types.is_map(kind):
        return pa.MapArray.from_arrays(offsets.cast(pa.int32()), *entries.flatten(), mask=nulls)
    return pa.LargeListArray.from_arrays(offsets, entries, mask=nulls)


def _is_view(kind: Any) -> bool:
    return isinstance(kind, pa.ListViewType | pa.LargeListViewType)


def _needs_change(field: Any) -> bool:
    if field.type.id in _COMMON_TYPES and not field.metadata:
        return False
    return _has_extension(field) or is_lacking(field.type)


def _has_extension(field: Any) -> bool:
    """polars keeps an extension type, and can then neither compare nor cast its values."""
    kind = field.type
    if isinstance(kind, pa.BaseExtensionType) or _EXTENSION_KEY in (field.metadata or ()):
        return True
    return any(_has_extension(kind.field(place)) for place in range(kind.num_fields))


def is_lacking(kind: Any) -> bool:
    """Whether polars cannot take an Arrow type at all."""
    if isinstance(kind, pa.BaseExtensionType):
        return is_lacking(kind.storage_type)
    if isinstance(kind, pa.DictionaryType):
        return is_lacking(kind.value_type)
    if isinstance(kind, pa.TimestampType):
        return kind.tz is not None and not _is_known_zone(kind.tz)
    if pa.types.is_decimal(kind):
        return isinstance(kind, pa.Decimal256Type) or not 0 <= kind.scale <= kind.precision
    if isinstance(kind, pa.StructType) and len(set(kind.names)) < kind.num_fields:
        return True
    if isinstance(kind, pa.RunEndEncodedType | pa.UnionType) or pa.types.is_interval(kind):
        return True
    parts = (kind.field(place).type for place in range(kind.num_fields))
    return _is_view(kind) or any(map(is_lacking, parts))


@cache
def _is_known_zone(zone: str) -> bool:
    try:
        pl.DataFrame(pa.Table.from_batches([], pa.schema({"time": pa.timestamp("us", zone)})))
    except (pl.exceptions.PolarsError, RuntimeError):
        return False
    return True


def _changed_column(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return _changed(column)
    chunks = column.chunks or [pa.nulls(0, column.type)]
    return pa.chunked_array([_changed(chunk) for chunk in chunks])


def _changed(values: Any) -> Any:
    kind = values.type
    if not _needs_change(pa.field("", kind)):
        return values
    if isinstance(kind, pa.Bool8Type):
        return values.storage.cast(pa.bool_())
    if isinstance(kind, pa.BaseExtensionType):
        return _changed(values.storage)
    if isinstance(kind, pa.DictionaryType):
        return _changed(values.dictionary_decode())
    if isinstance(kind, pa.RunEndEncodedType):
        import pyarrow.compute as pc

        return _changed(pc.run_end_decode(values))
    if isinstance(kind, pa.TimestampType):
        return values.view(pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_decimal(kind):
        if 0 <= kind.scale <= kind.precision <= _DECIMAL_DIGITS:
            return values.cast(pa.decimal128(kind.precision, kind.scale))
        # Through text, each number becomes the float that is nearest to it.
        return values.cast(pa.string()).cast(pa.float64())
    if isinstance(kind, pa.StructType):
        fields = [_changed(field) for field in values.flatten()]
        return pa.StructArray.from_arrays(fields, distinct_names(kind.names), mask=values.is_null())
    if has_entries(kind):
        return with_entries(values, _changed)
    # What remains are unions and calendar intervals.
    texts = [None if value is None else str(value) for value in values.to_pylist()]
    return pa.array(texts, pa.large_string())
