"""What all sources of a log's rows have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from nbreplay.errors import require

ROW = "__nbreplay_row"
"""The column that numbers a source's rows from 0, across its files."""
LAYOUT_KEY = b"nbreplay"
"""The key in a Parquet footer under which our writer stores a log's layout."""

Wanted = Callable[[int, int], bool]


class Source(ABC):
    """Rows in stored order, read a few columns at a time.

    Attributes:
        parts: each file's name and number of rows.
        stored_layouts: what an importer or simulator left in each file.
        categories: the columns that are declared to be categories, whatever their type.
        mixed: the columns whose values have several types, and which are text for that reason.
        partial: the columns that only some of the files have.
        fields: the columns that are parts of others.
        remarks: sentences that a result should show, such as which files were left out.
    """

    name: str
    schema: pl.Schema
    parts: list[tuple[str, int]]
    files: Sequence[Path] = ()
    stored_layouts: Sequence[bytes | None] = ()
    categories: frozenset[str] = frozenset()
    mixed: frozenset[str] = frozenset()
    partial: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()
    remarks: tuple[str, ...] = ()

    @property
    def whole_columns(self) -> list[str]:
        return [name for name in self.schema if name not in self.partial]

    @property
    def own_columns(self) -> list[str]:
        """What a copy must hold."""
        return [name for name in self.whole_columns if name not in self.fields]

    @property
    def rows(self) -> int:
        return sum(rows for _, rows in self.parts)

    @abstractmethod
    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        """Frames of any size, with `ROW`. Spans for which `wanted` is false may be left out."""

    def head(self, columns: Sequence[str], rows: int) -> pl.DataFrame:
        chunks = []
        for chunk in self.read(columns):
            chunks.append(chunk)
            if chunk[ROW][-1] + 1 >= rows:
                break
        return pl.concat(chunks).head(rows)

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
    return frame.hstack([pl.Series(ROW, np.arange(start, start + frame.height))])


def require_distinct(name: str, places: Sequence[Path | str]) -> None:
    """Each place is a resolved path or a URL."""
    require(
        len(set(places)) == len(places),
        f"{name}: the same file is given twice. Name each file once.",
    )


def short_name(paths: Sequence[object]) -> str:
    return ", ".join(map(str, paths[:3])) + (", ..." if len(paths) > 3 else "")
