"""A table's columns, and how each is found in a file that was written under an older schema."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from nbreplay.data.sources.arrow import has_entries, with_entries

_FIELD_ID = b"PARQUET:field_id"


@dataclass(frozen=True)
class Column:
    """A column of a table, or a part of one.

    Attributes:
        field: its Arrow name and type, as the table has them now.
        stored_names: the names that files may know it by.
        id: the number that finds it in files whose columns have numbers.
        default: its value in files that lack it.
        parts: a struct's fields, or the one entry of a list or map.
    """

    field: Any
    stored_names: Sequence[str]
    id: int | None = None
    default: Any = None
    parts: Sequence["Column"] = ()

    def place_in(self, stored: Sequence[Any]) -> int | None:
        """Its place among a file's fields, or among those of one of the file's structs."""
        ids = [field_id(field) for field in stored]
        if self.id is not None and any(each is not None for each in ids):
            return ids.index(self.id) if self.id in ids else None
        names = [field.name for field in stored]
        for name in self.stored_names:
            if name in names:
                return names.index(name)
        # Spark takes names that differ only in letter case for the same.
        wanted = {name.lower() for name in self.stored_names}
        return next((place for place, name in enumerate(names) if name.lower() in wanted), None)

    def repeated(self, value: Any, rows: int) -> Any:
        kind = self.field.type
        return pa.nulls(rows, kind) if value is None else pa.repeat(pa.scalar(value, kind), rows)

    def converted(self, values: Any) -> Any:
        """A file's values of it, with today's names and types at every depth."""
        kind = self.field.type
        if pa.types.is_null(values.type):
            return self.repeated(None, len(values))
        if pa.types.is_struct(kind) and pa.types.is_struct(values.type):
            stored, arrays = list(values.type), values.flatten()
            places = [part.place_in(stored) for part in self.parts]
            fields = [
                part.repeated(part.default, len(values))
                if at is None
                else part.converted(arrays[at])
                for part, at in zip(self.parts, places, strict=True)
            ]
            return pa.StructArray.from_arrays(fields, kind.names, mask=values.is_null())
        if has_entries(kind) and has_entries(values.type) and self.parts[0].parts:
            return with_entries(values, self.parts[0].converted)
        # Only times may lose digits, where a file has nanoseconds and the table microseconds.
        return values.cast(kind, safe=not pa.types.is_timestamp(kind))


def columns_of(fields: Sequence[Any], describe: Callable[[Any], Column]) -> list[Column]:
    """`describe` gives the Column of one Arrow field, without its parts."""
    columns = []
    for field in fields:
        parts = columns_of([field.type.field(n) for n in range(field.type.num_fields)], describe)
        if pa.types.is_map(field.type):
            # In every file, the two halves of a map's entry go by these names.
            halves = zip(parts[0].parts, ("key", "value"), strict=True)
            named = [replace(half, id=None, stored_names=[name]) for half, name in halves]
            parts = [replace(parts[0], parts=named)]
        columns.append(replace(describe(field), parts=parts))
    return columns


def field_id(field: Any) -> int | None:
    number = (field.metadata or {}).get(_FIELD_ID)
    return None if number is None else int(number)
