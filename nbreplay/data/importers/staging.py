"""Drafts of an import, and the DuckDB that joins and sorts them on disk."""

import glob
import itertools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from nbreplay.data.schema.footer import write_log
from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import ROW, Source, Wanted
from nbreplay.data.sources.parquet import ParquetSource
from nbreplay.errors import InputError, first_line
from nbreplay.storage.access import require_file, writing
from nbreplay.storage.atomic import hidden_beside
from nbreplay.storage.paths import PathLike
from nbreplay.storage.sql import literal, open_database, sql_errors

ORIGIN = "__nbreplay_origin"
"""A draft's column with the row of the user's table that each of its rows comes from."""
_FRAME_ROWS = 1 << 13


class Staging:
    """An import's drafts. Their columns are c0, c1 and so on, so no user's text enters the SQL."""

    def __init__(self, folder: Path, memory_limit: str) -> None:
        self.folder, self._memory_limit, self._numbers = folder, memory_limit, itertools.count()

    @cached_property
    def database(self) -> Any:
        spill = str(self.folder / "spill")
        database = open_database(self._memory_limit, threads=1, temp_directory=spill)
        return database.execute("SET TimeZone = 'UTC'")

    def close(self) -> None:
        if "database" in vars(self):
            self.database.close()

    def sql_errors(self, message: str) -> AbstractContextManager[None]:
        return sql_errors(message, _cause, also=(pa.ArrowException, OSError))

    def write(self, frames: Iterable[pl.DataFrame]) -> Path:
        write_log(path := self.folder / f"{next(self._numbers)}.parquet", frames, Layout())
        return path

    def draft(self, frames: Iterable[pl.DataFrame], names: Sequence[str]) -> str:
        """SQL for a table of these columns, their `origin`, and each row's `place`."""
        renamed = (
            pl.DataFrame(
                [*(f[c].alias(f"c{at}") for at, c in enumerate(names)), f[ROW].alias("origin")]
            )
            for f in frames
        )
        file = literal(glob.escape(str(self.write(renamed))))
        return (
            f"(SELECT * RENAME (file_row_number AS place) FROM read_parquet({file}, "
            "file_row_number = true, hive_partitioning = false))"
        )

    def frames(self, relation: Any) -> Iterator[pl.DataFrame]:
        for chunk in relation.to_arrow_reader(_FRAME_ROWS):
            yield pl.DataFrame(chunk)

    def row(self, sql: str) -> Any:
        """The first one, or None."""
        return next(iter(self.database.execute(sql).fetchall()), None)


def _cause(error: Exception) -> str:
    lacks_memory = "Out of Memory" in first_line(error) and "temp_directory" not in str(error)
    return f"{first_line(error)}. Raise --memory-limit" if lacks_memory else first_line(error)


class StagedSource(Source):
    """A draft that names its rows by where they were in the user's table."""

    def __init__(self, draft: Path, original: Source) -> None:
        self._draft, self._original = ParquetSource([draft]), original
        self.name, self.parts = original.name, [(original.name, self._draft.rows)]
        self.schema = pl.Schema({k: v for k, v in self._draft.schema.items() if k != ORIGIN})
        self.stored_layouts, self.remarks = original.stored_layouts, original.remarks
        self.categories, self.mixed = original.categories, original.mixed

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        return self._draft.read(columns, wanted)

    def locate(self, row: int) -> tuple[str, str]:
        chunks = self._draft.read([ORIGIN], lambda start, end: start <= row < end)
        found = pl.concat(chunks).filter(pl.col(ROW) == row)
        return self._original.locate(found[ORIGIN][0])


@contextmanager
def scratch_folder(output: PathLike) -> Iterator[Path]:
    require_file(output)
    with writing(output):
        folder = hidden_beside(Path(output).resolve())
        folder.mkdir()
        try:
            yield folder
        except InputError as error:
            if isinstance(error.__cause__, OSError) and str(error).startswith(str(folder)):
                raise error.__cause__ from None
            raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)
