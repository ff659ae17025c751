"""Parquet files, folders, globs, and Delta and Iceberg tables as one source."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from nbreplay.arrays import is_number
from nbreplay.data.ids import are_integers
from nbreplay.data.source import ROW, Source, Wanted, numbered, require_distinct, short_name
from nbreplay.data.sources.arrow import from_arrow
from nbreplay.data.sources.listing import FileFinder
from nbreplay.data.sources.local_file import LocalFile, fit_together
from nbreplay.data.sources.remote_file import PolarsFile, RemoteFile
from nbreplay.data.sources.table_formats.data_file import DataFile
from nbreplay.data.sources.table_formats.delta import read_delta
from nbreplay.data.sources.table_formats.iceberg import read_iceberg
from nbreplay.data.sources.table_formats.recognition import DELTA, find_table
from nbreplay.errors import InputError, first_line, listing, require
from nbreplay.storage.paths import PathLike, is_url, without_secrets

_FileHere = LocalFile | PolarsFile | DataFile
File = _FileHere | RemoteFile


class UnopenedFile(NamedTuple):
    """A file that has been listed.

    Attributes:
        place: its path or URL.
        partitions: the Hive keys of its folders.
        of_table: the file itself, where a Delta or Iceberg table has opened it already.
    """

    place: str
    partitions: dict[str, str]
    of_table: DataFile | None = None


class ParquetSource(Source):
    """The files that some paths stand for, in order, with Hive partitions as columns.

    Args:
        only: some of their files, to be read alone.
    """

    def __init__(self, paths: Sequence[PathLike], only: Sequence[UnopenedFile] = ()) -> None:
        self.name = without_secrets(short_name(paths))
        listed, remarks = (only, ()) if only else list_files(paths)
        found = [(each.of_table or _open_file(each.place), each.partitions) for each in listed]
        require(bool(found), f"{self.name}: the log has no rows. Write or export it again.")
        self._files = [file for file, _ in found]
        self.remarks = (*remarks, *_repeated_names(self._files))
        self.files = [file.path for file in self._files if isinstance(file, _FileHere)]
        places = [f.path.resolve() if isinstance(f, _FileHere) else f.name for f in self._files]
        require_distinct(self.name, places)
        self._partitions = _typed_partitions([keys for _, keys in found])
        self.parts = [(file.name, file.rows) for file in self._files]
        # Files of one Arrow schema share their empty frame, which spares spelling each one out.
        shared = {id(file.empty): file.empty for file in self._files}.values()
        empties = {str(each.schema): each for each in shared}.values()
        try:
            self.schema = pl.concat(empties, how="diagonal_relaxed").schema
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{self.name}: the files disagree on a column's type ({first_line(error)}). "
                "Write them with one schema."
            ) from error
        lacking = (set(self.schema) - set(empty.columns) for empty in empties)
        self.partial = frozenset().union(*lacking) - set(self._partitions.columns)
        self.schema = pl.Schema({**self._partitions.schema, **self.schema})
        self.stored_layouts = [file.layout for file in self._files]
        self.mixed = frozenset(
            name
            for empty in empties
            for name, dtype in empty.schema.items()
            if self.schema[name] == pl.String and is_number(dtype)
        )

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        start = 0
        for run in self._runs(columns, wanted):
            files = [self._files[number] for number in run]
            first, start = start, start + sum(each.rows for each in files)
            if wanted and not wanted(first, start):
                continue
            own = set(files[0].empty.columns)
            stored = [name for name in columns if name in own]
            keys = self._partition_columns(run[0], [name for name in columns if name not in own])
            name = short_name([each.name for each in files])
            for chunk in _frames(name, files, stored, first, wanted):
                chunk = chunk.with_columns(keys) if keys else chunk
                yield pl.DataFrame([*(self._typed(name, chunk[c]) for c in columns), chunk[ROW]])

    def _runs(self, columns: Sequence[str], wanted: Wanted | None) -> Iterator[list[int]]:
        """Neighbours that are read as one: wanted, small, of one schema, and in one partition."""
        keys = [name for name in columns if name in self._partitions]
        folders = self._partitions[keys].rows() if keys else [()] * len(self._files)
        run, rows, size = list[int](), 0, 0
        ends = accumulate(file.rows for file in self._files)
        for number, (file, end) in enumerate(zip(self._files, ends, strict=True)):
            is_read = file.rows and (wanted is None or wanted(end - file.rows, end))
            if not isinstance(file, LocalFile) or file.renamed or not (file.can_join and is_read):
                yield from filter(None, (run, [number]))
                run, rows, size = [], 0, 0
                continue
            if run and not (
                fit_together(rows + file.rows, size + file.size)
                and folders[number] == folders[run[0]]
                and file.empty is self._files[run[0]].empty
            ):
                yield run
                run, rows, size = [], 0, 0
            run.append(number)
            rows, size = rows + file.rows, size + file.size
        if run:
            yield run

    def _typed(self, file: str, column: pl.Series) -> pl.Series:
        try:
            return column.cast(self.schema[column.name])
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{file}: column {column.name!r} does not fit its type in the other files "
                f"({first_line(error)}). Write them with one schema."
            ) from error

    def _partition_columns(self, file: int, names: Sequence[str]) -> list[pl.Expr]:
        missing = [name for name in names if name not in self._partitions]
        if missing and self.parts[file][1]:
            raise InputError(
                f"{self.parts[file][0]}: no column {listing(missing)}, which other files of the "
                "log have. Add it, or leave this file out."
            )
        known = [name for name in names if name not in missing]
        return [pl.lit(self._partitions[file, name]).alias(name) for name in known]


def _frames(
    name: str, files: Sequence[File], columns: list[str], start: int, wanted: Wanted | None
) -> Iterator[pl.DataFrame]:
    """Several small files make one frame, since each frame costs far more than a small file."""
    if len(files) == 1:
        yield from files[0].frames(columns, start, wanted)
    elif not columns:
        yield numbered(pl.DataFrame(height=sum(each.rows for each in files)), start)
    else:
        table = pa.concat_tables(
            each.whole(columns) for each in files if isinstance(each, LocalFile)
        )
        yield numbered(from_arrow(table, name), start)


def list_files(paths: Sequence[PathLike]) -> tuple[list[UnopenedFile], list[str]]:
    """The files, and remarks on how they were chosen."""
    finder, remarks = FileFinder(paths), list[str]()
    found: list[UnopenedFile] = []
    for path in paths:
        if table := find_table(path):
            version = read_delta(table) if table.kind == DELTA else read_iceberg(table)
            found += [UnopenedFile(str(file.path), {}, file) for file in version.files]
            remarks += version.remarks
            continue
        found += [UnopenedFile(place, keys) for place, keys in finder.files(path)]
    return found, [*remarks, *finder.remarks()]


def _open_file(place: str) -> File:
    if is_url(place):
        return RemoteFile(place)
    try:
        return LocalFile(Path(place))
    except InputError as error:
        if isinstance(error.__cause__, pa.ArrowNotImplementedError):
            with suppress(InputError):
                return PolarsFile(Path(place))
        raise


def _repeated_names(files: Sequence[File]) -> list[str]:
    """A remark on the first file in which columns share a name."""
    for file in files:
        if isinstance(file, LocalFile):
            others = [name for name, stored in file.renamed.items() if stored in file.empty]
            if others:
                return [
                    f"Some columns of {file.name} share a name. The first keeps it, and the "
                    f"others are called {listing(others)}."
                ]
    return []


def _typed_partitions(keys: list[dict[str, str]]) -> pl.DataFrame:
    """A row per file. Keys that are written as plain integers become integers."""
    table = pl.DataFrame(keys, infer_schema_length=None)
    return table.with_columns(column.cast(pl.Int64) for column in table if are_integers(column))
