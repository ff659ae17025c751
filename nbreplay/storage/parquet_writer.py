"""A Parquet file that is written a frame at a time, in row groups of a useful size."""

from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

_GROUP_ROWS = 1 << 17


class TableFile:
    """A Parquet file in writing. A column `row` counts upward, so it is stored as differences."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows = path, 0
        self._held: list[pl.DataFrame] = []
        self._writer: Any = None

    def add(self, frame: pl.DataFrame) -> None:
        self._held.append(frame)
        self._rows += frame.height
        if self._rows >= _GROUP_ROWS:
            self._flush()

    def _flush(self) -> None:
        table = pl.concat(self._held).to_arrow(compat_level=pl.CompatLevel.oldest())
        if self._writer is None:
            self._path.parent.mkdir(exist_ok=True)
            self._writer = pq.ParquetWriter(
                self._path,
                table.schema,
                compression="zstd",
                use_dictionary=[field.name for field in table.schema if _repeats(table, field)],
                column_encoding={"row": "DELTA_BINARY_PACKED"},
                write_statistics=["row"],
                write_page_checksum=True,
            )
        self._writer.write_table(table)
        self._held, self._rows = [], 0

    def __enter__(self) -> "TableFile":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if self._held and failure is None:
                self._flush()
        finally:
            if self._writer is not None:
                self._writer.close()


def _repeats(table: pa.Table, field: pa.Field) -> bool:
    """Trying a dictionary on values that never repeat takes longer than all other writing."""
    head = pl.Series(table[field.name].slice(0, 4096))
    return field.name != "row" and head.n_unique() <= len(head) // 2
