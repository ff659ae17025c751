"""Parquet files, folders and globs as one table, here or at URLs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from nbreplay.data.ids import are_integers
from nbreplay.data.source import ROW, Source, Wanted, require_distinct, short_name
from nbreplay.data.sources.local_file import LocalFile, local_files
from nbreplay.data.sources.remote_file import RemoteFile, remote_files
from nbreplay.errors import InputError, first_line, listing
from nbreplay.storage.paths import PathLike, is_url, without_secrets


class ParquetSource(Source):
    """Files in natural sort order, with Hive partitions as columns."""

    def __init__(self, paths: Sequence[PathLike]) -> None:
        self.name = without_secrets(short_name(paths))
        found = [pair for path in paths for pair in _find_files(path)]
        self._files = [file for file, _ in found]
        self.files = [file.path for file in self._files if isinstance(file, LocalFile)]
        places = [f.path.resolve() if isinstance(f, LocalFile) else f.name for f in self._files]
        require_distinct(self.name, places)
        self._partitions = _typed_partitions([keys for _, keys in found])
        self.parts = [(file.name, file.rows) for file in self._files]
        empties = {str(file.empty.schema): file.empty for file in self._files}.values()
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
        if len(layouts := {file.layout for file in self._files}) > 1:
            raise InputError(
                f"{self.name}: the files were imported with different roles, features or items. "
                "Import their sources together, or with the same options."
            )
        self.stored_layout = layouts.pop()

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        start = 0
        for number, file in enumerate(self._files):
            if wanted and not wanted(start, start + file.rows):
                start += file.rows
                continue
            own = set(file.empty.columns)
            stored = [name for name in columns if name in own]
            keys = self._partition_columns(number, [name for name in columns if name not in own])
            for chunk in file.frames(stored, start, wanted):
                chunk = chunk.with_columns(keys) if keys else chunk
                typed = [self._typed(file.name, chunk[name]) for name in columns]
                yield pl.DataFrame([*typed, chunk[ROW]])
            start += file.rows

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


def _find_files(path: PathLike) -> list[tuple[LocalFile | RemoteFile, dict[str, str]]]:
    """The files under a path, each with the Hive keys of its folders unless it was named itself."""
    if is_url(path):
        urls = sorted(remote_files(str(path)), key=_natural_order)
        return [(RemoteFile(url), {} if url == path else _hive_keys(Path(url))) for url in urls]
    if Path(path).is_file():
        return [(LocalFile(Path(path)), {})]
    files = sorted(local_files(Path(path)), key=_natural_order)
    return [(LocalFile(file), _hive_keys(file)) for file in files]


def _natural_order(file: Path | str) -> list[str | int]:
    parts = re.split(r"([0-9]+)", str(file))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _hive_keys(file: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {unquote(k): unquote(v) for k, v in pairs if v != "__HIVE_DEFAULT_PARTITION__"}


def _typed_partitions(keys: list[dict[str, str]]) -> pl.DataFrame:
    """A row per file. Keys that are written as plain integers become integers."""
    table = pl.DataFrame(keys, infer_schema_length=None)
    return table.with_columns(column.cast(pl.Int64) for column in table if are_integers(column))
