"""Rows that are buffered, and then added to a folder as whole Parquet files."""

import os
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nbreplay.policies.serving.log_rows import Row
from nbreplay.storage.atomic import whole_or_absent


class PartFiles:
    """A folder that any number of processes add to. No file is ever changed, and their names
    sort by the time at which they were written. It uses Arrow alone, which survives a fork."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows: list[Row] = []

    def flush(self, metadata: Mapping[bytes, bytes]) -> None:
        """If it fails, the rows stay in the buffer."""
        if not self.rows:
            return
        columns = {name: [row.get(name) for row in self.rows] for name in self.rows[0]}
        table = pa.table(columns, metadata=metadata)
        name = f"part-{time.time_ns()}-{uuid.uuid4().hex[:12]}.parquet"
        with whole_or_absent(self.folder / name) as draft, open(draft, "wb") as file:
            pq.write_table(table, file, write_page_checksum=True)
            file.flush()
            os.fsync(file.fileno())
        self.rows = []

    def any_schema(self) -> pa.Schema | None:
        """That of some file which is there already."""
        first = next(self.folder.glob("part-*.parquet"), None)
        return None if first is None else pq.read_schema(first)
