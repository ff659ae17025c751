"""Parquet files on this machine: finding them, and streaming one."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nbreplay.arrays import round_rows
from nbreplay.data.source import LAYOUT_KEY, Wanted, numbered
from nbreplay.errors import InputError, first_line, require

_CHUNK_VALUES = 1 << 20
_OPTIONS = {
    "pre_buffer": False,
    "buffer_size": 1 << 16,
    "page_checksum_verification": True,
    # In nanoseconds, Spark's INT96 times would wrap around outside the years 1677 to 2262.
    "coerce_int96_timestamp_unit": "us",
}


class LocalFile:
    """A Parquet file on this machine.

    pyarrow decodes it, because it streams inside a row group: memory stays flat even on a
    file that is one giant group.

    Attributes:
        empty: its columns, without rows.
        layout: what our writer left in its footer.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.name = path.absolute(), str(path)
        with self._opened() as parquet:
            self.rows: int = parquet.metadata.num_rows
            self.layout: bytes | None = (parquet.metadata.metadata or {}).get(LAYOUT_KEY)
            # `empty_table` would import pandas, where that is installed.
            self.empty = pl.DataFrame(pa.Table.from_batches([], parquet.schema_arrow))

    def frames(
        self, columns: list[str], start: int, wanted: Wanted | None
    ) -> Iterator[pl.DataFrame]:
        """Its rows, numbered from `start`."""
        with self._opened() as parquet:
            changed = (
                f"{self.name} has changed since the run began. Leave it as it is, and run again."
            )
            require(parquet.metadata.num_rows == self.rows, changed)
            for group in range(parquet.num_row_groups):
                end = start + parquet.metadata.row_group(group).num_rows
                frames = _read_group(parquet, group, columns)
                while start < end and (wanted is None or wanted(start, end)):
                    chunk = numbered(next(frames), start)
                    start += chunk.height
                    yield chunk
                start = end

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with pq.ParquetFile(self.path, **_OPTIONS) as parquet:
                yield parquet
        except (OSError, pa.ArrowException, pl.exceptions.PolarsError, StopIteration) as error:
            raise InputError(f"{self.name}: {_why_unreadable(self.path, error)}") from error


def _read_group(parquet: Any, group: int, columns: list[str]) -> Iterator[pl.DataFrame]:
    meta = parquet.metadata.row_group(group)
    chunks = (meta.column(leaf) for leaf in range(meta.num_columns))
    prefixes = tuple(f"{name}." for name in columns)
    values = sum(c.num_values for c in chunks if f"{c.path_in_schema}.".startswith(prefixes))
    rows = min(round_rows(_CHUNK_VALUES * meta.num_rows // max(values, 1)), 1 << 17)
    for chunk in parquet.iter_batches(rows, [group], columns, use_threads=False):
        yield pl.DataFrame(chunk) if columns else pl.DataFrame(height=chunk.num_rows)


def _why_unreadable(file: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return f"there is no {file}. It must stay there, and be at that path on every worker."
    if isinstance(error, PermissionError):
        return "permission denied. Make the file readable."
    with file.open("rb") as stream:
        magic = stream.read(4)
    if not magic:
        return "the file is empty (0 bytes). Write or copy the log again."
    if magic != b"PAR1":
        return "this is not a Parquet file. Convert a CSV with `nbreplay import table`."
    return f"the file is truncated or damaged ({first_line(error)}). Write or copy it again."


def local_files(path: Path) -> set[Path]:
    """The files under a folder or glob, but for those whose names start with _ or a dot."""
    found = set()
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
    for match in matches:
        for file in match.rglob("*") if match.is_dir() else [match]:
            below = file.relative_to(match).parts or (file.name,)
            if file.is_file() and not any(part.startswith(("_", ".")) for part in below):
                found.add(file)
    if not found:
        cause = "the folder holds no files" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}. Give a Parquet file, a folder of them or a glob.")
    return found
