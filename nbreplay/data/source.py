"""Where a log's rows come from: Parquet files, folders and globs, or a table in memory."""

import glob
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nbreplay.errors import InputError, first_line, listing

PathLike = str | os.PathLike[str]
ROW = "__nbreplay_row"
"""The column that numbers a source's rows from 0, across its files."""
LAYOUT_KEY = b"nbreplay"
"""The key in a Parquet footer under which our writer stores a log's layout."""

Wanted = Callable[[int, int], bool]
_PIECE_VALUES = 1 << 20


class Source(ABC):
    """Rows in stored order, read a few columns at a time.

    Attributes:
        parts: each file's name and number of rows.
        stored_layout: what an importer or simulator left in the file.
        partial: the columns that only some of the files have.
    """

    name: str
    schema: pl.Schema
    parts: list[tuple[str, int]]
    files: Sequence[Path] = ()
    stored_layout: bytes | None = None
    partial: frozenset[str] = frozenset()

    @property
    def whole_columns(self) -> list[str]:
        return [name for name in self.schema if name not in self.partial]

    @property
    def rows(self) -> int:
        return sum(rows for _, rows in self.parts)

    @abstractmethod
    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        """Frames of any size, with `ROW`. Spans for which `wanted` is false may be left out."""

    def head(self, columns: Sequence[str], rows: int) -> pl.DataFrame:
        pieces = []
        for piece in self.read(columns):
            pieces.append(piece)
            if piece[ROW][-1] + 1 >= rows:
                break
        return pl.concat(pieces).head(rows)

    def locate(self, row: int) -> tuple[str, str]:
        """The file that holds a row, and the row's name within it."""
        for name, rows in self.parts:
            if row < rows:
                return name, self._row_name(row)
            row -= rows
        raise IndexError(row)

    def _row_name(self, row: int) -> str:
        return f"row {row}, counting from 0"


def numbered(frame: pl.DataFrame, start: int) -> pl.DataFrame:
    return frame.with_columns(pl.int_range(start, start + frame.height).alias(ROW))


class TableSource(Source):
    """A polars, pandas or Arrow table."""

    def __init__(self, table: Any) -> None:
        self.name = "the table"
        if not isinstance(table, pl.LazyFrame) and not hasattr(table, "__arrow_c_stream__"):
            raise InputError(
                f"expected a path or a polars, pandas or Arrow table, got {type(table).__name__}."
            )
        try:
            self._frame = (
                table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)
            )
        except (pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"the table cannot be read ({first_line(error)}). Give each column one type."
            ) from error
        self.schema = self._frame.schema
        self.parts = [(self.name, self._frame.height)]

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        step = 1 << 16
        for start in range(0, self.rows, step):
            if wanted is None or wanted(start, start + step):
                yield numbered(self._frame[start : start + step, list(columns)], start)


class ParquetSource(Source):
    """Parquet files in natural sort order, with Hive partitions as columns.

    pyarrow decodes them, because it streams inside a row group: memory stays flat even on a
    file that is one giant group.
    """

    def __init__(self, paths: Sequence[PathLike]) -> None:
        self.name = ", ".join(map(str, paths[:3])) + (", ..." if len(paths) > 3 else "")
        found = [pair for path in paths for pair in _find_files(Path(path))]
        self.files = [file for file, _ in found]
        if len({file.resolve() for file in self.files}) < len(self.files):
            raise InputError(f"{self.name}: the same file is given twice. Name each file once.")
        self._partitions = _typed_partitions([keys for _, keys in found])
        self.parts, empties, layouts = [], {}, set()
        for file in self.files:
            with _opened(file) as parquet:
                self.parts.append((str(file), parquet.metadata.num_rows))
                layouts.add((parquet.metadata.metadata or {}).get(LAYOUT_KEY))
                empty = pl.DataFrame(parquet.schema_arrow.empty_table())
                empties[str(empty.schema)] = empty
        try:
            self.schema = pl.concat(empties.values(), how="diagonal_relaxed").schema
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{self.name}: the files disagree on a column's type ({first_line(error)}). "
                "Write them with one schema."
            ) from error
        lacking = (set(self.schema) - set(empty.columns) for empty in empties.values())
        self.partial = frozenset().union(*lacking) - set(self._partitions.columns)
        self.schema = pl.Schema({**self._partitions.schema, **self.schema})
        if len(layouts) > 1:
            raise InputError(
                f"{self.name}: the files were imported with different roles, features or items. "
                "Import their sources together, or with the same options."
            )
        self.stored_layout = layouts.pop()

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        start = 0
        for number, file in enumerate(self.files):
            with _opened(file) as parquet:
                present = set(parquet.schema_arrow.names)
                stored = [name for name in columns if name in present]
                keys = self._partition_columns(number, [c for c in columns if c not in present])
                for group in range(parquet.num_row_groups):
                    end = start + parquet.metadata.row_group(group).num_rows
                    pieces = _read_group(parquet, group, stored)
                    while start < end and (wanted is None or wanted(start, end)):
                        piece = numbered(next(pieces), start).with_columns(keys)
                        start += piece.height
                        yield piece.select(*(self._typed(piece[name]) for name in columns), ROW)
                    start = end

    def _typed(self, column: pl.Series) -> pl.Series:
        return column.cast(self.schema[column.name])

    def _partition_columns(self, file: int, names: Sequence[str]) -> list[pl.Expr]:
        missing = [name for name in names if name not in self._partitions]
        if missing and self.parts[file][1]:
            raise InputError(
                f"{self.files[file]}: no column {listing(missing)}, which other files of the log "
                "have. Add it, or leave this file out."
            )
        known = [name for name in names if name not in missing]
        return [pl.lit(self._partitions[file, name]).alias(name) for name in known]


def open_source(log: Any) -> Source:
    """The source for a path, a list of paths or a table."""
    if isinstance(log, Source):
        return log
    if isinstance(log, str | os.PathLike):
        return ParquetSource([log])
    if isinstance(log, list | tuple) and log and all(isinstance(p, str | os.PathLike) for p in log):
        return ParquetSource(log)
    return TableSource(log)


def _read_group(parquet: Any, group: int, columns: list[str]) -> Iterator[pl.DataFrame]:
    meta = parquet.metadata.row_group(group)
    chunks = (meta.column(leaf) for leaf in range(meta.num_columns))
    prefixes = tuple(f"{name}." for name in columns)
    values = sum(c.num_values for c in chunks if f"{c.path_in_schema}.".startswith(prefixes))
    rows = min(max(_PIECE_VALUES * meta.num_rows // max(values, 1), 1), 1 << 17)
    for piece in parquet.iter_batches(rows, [group], columns, use_threads=False):
        yield pl.DataFrame(piece) if columns else pl.DataFrame(height=piece.num_rows)


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        options = {"pre_buffer": False, "buffer_size": 1 << 20, "page_checksum_verification": True}
        with pq.ParquetFile(file, **options) as parquet:
            yield parquet
    except (OSError, pa.ArrowException, pl.exceptions.PolarsError, StopIteration) as error:
        raise InputError(f"{file}: {_why_unreadable(file, error)}") from error


def _why_unreadable(file: Path, error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "permission denied. Make the file readable."
    with file.open("rb") as stream:
        magic = stream.read(4)
    if not magic:
        return "the file is empty (0 bytes). Write or copy the log again."
    if magic != b"PAR1":
        return "this is not a Parquet file. Convert a CSV with `nbreplay import table`."
    return f"the file is truncated or damaged ({first_line(error)}). Write or copy it again."


def _find_files(path: Path) -> list[tuple[Path, dict[str, str]]]:
    """The files under a path, folder or glob, each with the Hive keys of its folders."""
    if path.is_file():
        return [(path, {})]
    found = []
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
    for match in matches:
        for file in match.rglob("*") if match.is_dir() else [match]:
            below = file.relative_to(match).parts or (file.name,)
            if file.is_file() and not any(part.startswith(("_", ".")) for part in below):
                found.append(file)
    if not found:
        cause = "the folder holds no files" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}. Give a Parquet file, a folder of them or a glob.")
    return [(file, _hive_keys(file)) for file in sorted(set(found), key=_natural_order)]


def _natural_order(file: Path) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", str(file))
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _hive_keys(file: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {unquote(k): unquote(v) for k, v in pairs if v != "__HIVE_DEFAULT_PARTITION__"}


def _typed_partitions(keys: list[dict[str, str]]) -> pl.DataFrame:
    """A row per file. Keys that are written as plain integers become integers."""
    table = pl.DataFrame(keys, infer_schema_length=None)
    whole = [column.cast(pl.Int64, strict=False) for column in table]
    return table.with_columns(c for c in whole if c.cast(pl.String).equals(table[c.name]))
