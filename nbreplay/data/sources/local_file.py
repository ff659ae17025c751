"""A Parquet file on this machine, read as a stream."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nbreplay.arrays import round_rows
from nbreplay.data.source import LAYOUT_KEY, Wanted, numbered
from nbreplay.data.sources.arrow import empty_frame, from_arrow
from nbreplay.errors import InputError, first_line, require

_CHUNK_VALUES = 1 << 20
_JOINED_ROWS, _JOINED_BYTES = 1 << 15, 1 << 23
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
        stored: its Arrow schema.
        empty: its columns, without rows.
        renamed: the stored name of each column that is read under another.
        size: its bytes before compression.
        can_join: whether its rows can be decoded together with others.
        layout: what our writer left in its footer.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.name = path.absolute(), str(path)
        with self._opened() as parquet:
            self.rows: int = parquet.metadata.num_rows
            self.layout: bytes | None = (parquet.metadata.metadata or {}).get(LAYOUT_KEY)
            self.stored = parquet.schema_arrow
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            self.size: int = sum(each.total_byte_size for each in groups)
        self.empty = empty_frame(self.stored)
        names = zip(self.empty.columns, self.stored.names, strict=True)
        self.renamed = {name: stored for name, stored in names if name != stored}
        # pyarrow cannot decode a dictionary inside a list or a struct across row groups.
        nested = (each.type for each in self.stored if pa.types.is_nested(each.type))
        self.can_join = not any("dictionary<" in str(each) for each in nested)

    def frames(
        self, columns: list[str], start: int, wanted: Wanted | None
    ) -> Iterator[pl.DataFrame]:
        """Its rows, numbered from `start`."""
        asked = list(dict.fromkeys(self.renamed.get(name, name) for name in columns))
        for first, batch in self.batches(asked, start, wanted):
            named = batch.rename_columns(self._names_of(batch)) if self.renamed else batch
            yield numbered(from_arrow(named, self.name), first)

    def whole(self, columns: list[str]) -> Any:
        """An Arrow table of all its rows, for a small file without renamed columns."""
        with self._unchanged() as parquet:
            return parquet.read(columns, use_threads=False)

    def _names_of(self, batch: Any) -> list[str]:
        """Columns that share a stored name are all read, in the file's order."""
        names = defaultdict[str, list[str]](list)
        for stored, name in zip(self.stored.names, self.empty.columns, strict=True):
            names[stored].append(name)
        return [names[stored].pop(0) for stored in batch.schema.names]

    def batches(
        self, columns: list[str], start: int, wanted: Wanted | None
    ) -> Iterator[tuple[int, Any]]:
        """The number of each batch's first row, and the batch. Columns go by their stored names."""
        with self._unchanged() as parquet:
            runs = _runs_of_groups(parquet.metadata, self.can_join, start, wanted)
            for groups, first, end in runs:
                batches = _read_groups(parquet, groups, columns)
                while first < end and (wanted is None or wanted(first, end)):
                    batch = next(batches)
                    yield first, batch
                    first += batch.num_rows

    @contextmanager
    def _unchanged(self) -> Iterator[Any]:
        with self._opened() as parquet:
            require(
                parquet.metadata.num_rows == self.rows,
                f"{self.name} has changed since the run began. Leave it as it is, and run again.",
            )
            yield parquet

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with pq.ParquetFile(self.path, **_OPTIONS) as parquet:
                yield parquet
        except (OSError, pa.ArrowException, StopIteration) as error:
            raise InputError(f"{self.name}: {_why_unreadable(self.path, error)}") from error


def _runs_of_groups(
    metadata: Any, can_join: bool, start: int, wanted: Wanted | None
) -> Iterator[tuple[list[int], int, int]]:
    """Wanted row groups that can be decoded as one, and where their rows start and end."""
    run, first, size = list[int](), start, 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        end = start + group.num_rows
        is_wanted = wanted is None or wanted(start, end)
        fits = fit_together(end - first, size + group.total_byte_size)
        if run and not (is_wanted and can_join and fits):
            yield run, first, start
            run = []
        if not run:
            first, size = start, 0
        if is_wanted:
            run.append(number)
        start, size = end, size + group.total_byte_size
    if run:
        yield run, first, start


def fit_together(rows: int, size: int) -> bool:
    """Whether so many rows, of so many bytes before compression, make one frame."""
    return rows <= _JOINED_ROWS and size <= _JOINED_BYTES


def _read_groups(parquet: Any, groups: list[int], columns: list[str]) -> Iterator[Any]:
    """The longest group says how many values a row has."""
    meta = max(map(parquet.metadata.row_group, groups), key=lambda group: group.num_rows)
    chunks = (meta.column(leaf) for leaf in range(meta.num_columns))
    prefixes = tuple(f"{name}." for name in columns)
    values = sum(c.num_values for c in chunks if f"{c.path_in_schema}.".startswith(prefixes))
    rows = min(round_rows(_CHUNK_VALUES * meta.num_rows // max(values, 1)), 1 << 17)
    yield from parquet.iter_batches(rows, groups, columns, use_threads=False)


def _why_unreadable(file: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return f"there is no {file}. It must stay there, and be at that path on every worker."
    if isinstance(error, PermissionError):
        return "permission denied. Make the file readable."
    with file.open("rb") as stream:
        magic = stream.read(4)
    if not magic:
        return "the file is empty (0 bytes). Write or copy the log again."
    if magic == b"PARE" or "decrypt" in str(error).lower():
        return "the file is encrypted. Write a copy without encryption."
    if magic != b"PAR1":
        return "this is not a Parquet file. Convert other formats with `nbreplay import table`."
    if isinstance(error, pa.ArrowNotImplementedError):
        return (
            f"the file uses a part of Parquet that pyarrow cannot read ({first_line(error)}). "
            "Write it again with plain types and zstd or snappy compression."
        )
    return f"the file is truncated or damaged ({first_line(error)}). Write or copy it again."
