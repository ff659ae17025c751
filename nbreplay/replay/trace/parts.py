"""A run's tables are written in parts, one for each task, and joined when the pass is over."""

import uuid
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from nbreplay.data.source import ROW
from nbreplay.data.sources.local_file import LocalFile
from nbreplay.storage.access import writing
from nbreplay.storage.parquet_writer import TableFile


class Parts(ExitStack):
    """The open files of one task's part of the trace.

    Attributes:
        files: by table, the name of its part in the folder.
    """

    def __init__(self, folder: Path | None) -> None:
        super().__init__()
        self._folder, self._open = folder, dict[str, TableFile]()
        self.files: dict[str, str] = {}

    def add(self, table: str, frame: pl.DataFrame) -> None:
        if table not in self._open:
            file = _new_file(self._folder)
            self.files[table], self._open[table] = file.name, self.enter_context(TableFile(file))
        with writing(str(self._folder)):
            self._open[table].add(frame)

    def __exit__(self, *failure: Any) -> bool | None:
        with writing(str(self._folder)):
            return super().__exit__(*failure)


def store_part(folder: Path | None, parquet: bytes) -> str:
    with writing(file := _new_file(folder)):
        file.write_bytes(parquet)
    return file.name


def _new_file(folder: Path | None) -> Path:
    assert folder is not None
    with writing(folder):
        folder.mkdir(exist_ok=True)
    return folder / f"{uuid.uuid4().hex}.parquet"


def join_parts(parts: Sequence[Path], target: Path, needed: Collection[str]) -> None:
    """A single part is moved, unless it is among those that a checkpoint still needs."""
    if len(parts) == 1 and parts[0].name not in needed:
        target.parent.mkdir(exist_ok=True)
        parts[0].rename(target)
        return
    with TableFile(target) as table:
        for file in map(LocalFile, parts):
            for frame in file.frames(file.empty.columns, 0, None):
                table.add(frame.drop(ROW))
