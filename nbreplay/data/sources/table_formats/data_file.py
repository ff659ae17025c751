"""One of a table's Parquet files, read as the table means it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.arrays import Ints
from nbreplay.data.source import Wanted, numbered
from nbreplay.data.sources.arrow import empty_frame, from_arrow
from nbreplay.data.sources.local_file import LocalFile
from nbreplay.data.sources.table_formats.columns import Column
from nbreplay.data.sources.table_formats.recognition import Table
from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.paths import is_url


class DataFile:
    """A file with the table's columns and without its deleted rows, used like a `LocalFile`.

    It holds all that it needs from the table's records. So a worker reads the same version
    whatever is committed later, and needs no library for it.

    Args:
        constants: the values of columns that the table's records give for the whole file.
        deleted: the places of deleted rows in the file, sorted and distinct.
    """

    layout = None

    def __init__(
        self,
        file: LocalFile,
        columns: Sequence[Column],
        constants: Mapping[str, Any],
        deleted: Ints | None = None,
    ) -> None:
        self._file, self._constants = file, constants
        self._deleted = np.empty(0, np.int64) if deleted is None else deleted[deleted < file.rows]
        self.path, self.rows = file.path, file.rows - len(self._deleted)
        self.name = f"{file.name} without its deleted rows" if len(self._deleted) else file.name
        self.empty = empty_frame(pa.schema([column.field for column in columns]))
        self._columns = dict(zip(self.empty.columns, columns, strict=True))

    def frames(
        self, columns: list[str], start: int, wanted: Wanted | None
    ) -> Iterator[pl.DataFrame]:
        """Its remaining rows, numbered from `start`."""

        def number(place: int) -> int:
            return start + place - int(np.searchsorted(self._deleted, place))

        def is_wanted(first: int, end: int) -> bool:
            return wanted is None or wanted(number(first), number(end))

        stored_names = self._stored_names(columns)
        for first, batch in self._file.batches(list(stored_names.values()), 0, is_wanted):
            arrays = {name: self._values(name, batch, stored_names.get(name)) for name in columns}
            frame = from_arrow(pa.record_batch(arrays) if arrays else batch, self.name)
            frame = self._without_deleted(frame, first)
            if frame.height:
                yield numbered(frame, number(first))

    def _stored_names(self, columns: list[str]) -> dict[str, str]:
        """For those of the columns that are read from the file."""
        stored, found = list(self._file.stored), {}
        for name in columns:
            column = self._columns[name]
            place = None if column.field.name in self._constants else column.place_in(stored)
            if place is not None:
                found[name] = stored[place].name
        return found

    def _values(self, name: str, batch: Any, stored_name: str | None) -> Any:
        column = self._columns[name]
        try:
            if stored_name is not None:
                return column.converted(batch.column(stored_name))
            value = self._constants.get(column.field.name, column.default)
            return column.repeated(value, batch.num_rows)
        except pa.ArrowException as error:
            raise InputError(
                f"{self._file.name}: column {name!r} does not fit its type in the table "
                f"({first_line(error)}). Export the table as plain Parquet."
            ) from error

    def _without_deleted(self, frame: pl.DataFrame, first: int) -> pl.DataFrame:
        low, high = np.searchsorted(self._deleted, [first, first + frame.height])
        if low == high:
            return frame
        keep = np.ones(frame.height, bool)
        keep[self._deleted[low:high] - first] = False
        return frame.filter(pl.Series(keep)) if frame.width else pl.DataFrame(height=keep.sum())


class Version(NamedTuple):
    """What a table holds at one time: its files in the order of writing, and remarks on it."""

    files: list[DataFile]
    remarks: Sequence[str] = ()


def require_present(table: Table, path: str) -> Path:
    """The path of a file that the table's records name."""
    require(
        not is_url(path),
        f"{table.path}: the table's file {path} lies outside its folder, and not on this machine. "
        "Export the table as plain Parquet.",
    )
    require(
        os.path.isfile(path),
        f"{table.path}: this version of the table needs the file {path}, which is not there. "
        "Copy the whole table again, or name a later version if old files were cleaned up.",
    )
    return Path(path)
