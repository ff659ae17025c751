"""Logs in memory: data frames, Arrow tables, numpy arrays, and Open Bandit Pipeline's dict."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.data.cells.parsing import as_text
from nbreplay.data.schema.footer import footer
from nbreplay.data.source import Source, Wanted, numbered
from nbreplay.data.sources.arrow import from_arrow
from nbreplay.data.sources.conversions.bandit_feedback import bandit_feedback, is_bandit_feedback
from nbreplay.data.sources.conversions.pandas_frame import from_pandas, is_pandas
from nbreplay.errors import InputError, first_line, require

_STEP = 1 << 16
_UNREADABLE = (pa.ArrowException, pl.exceptions.PolarsError, TypeError, ValueError)


class TableSource(Source):
    """A table in memory, as a source."""

    def __init__(self, table: Any) -> None:
        self.name = "the table"
        if isinstance(table, np.ndarray) and table.dtype.names:
            table = {name: table[name] for name in table.dtype.names}
        require(
            isinstance(table, pl.LazyFrame | Mapping) or hasattr(table, "__arrow_c_stream__"),
            "expected a path, a polars, pandas or Arrow table, or a dict of arrays by name, got "
            f"{type(table).__name__}.",
        )
        try:
            if isinstance(table, Mapping) and is_bandit_feedback(table):
                table, layout = bandit_feedback(table)
                self.stored_layouts = [footer(layout)]
            self._frame = self._as_frame(table)
        except InputError:
            raise
        except _UNREADABLE as error:
            raise InputError(
                f"the table cannot be read ({first_line(error)}). Give each column one type."
            ) from error
        self.schema = self._frame.schema
        self.parts = [(self.name, self._frame.height)]

    def _as_frame(self, table: Any) -> pl.DataFrame:
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            return table.collect() if isinstance(table, pl.LazyFrame) else table
        if isinstance(table, Mapping):
            frame, self.mixed = _columns(table)
            return frame
        if is_pandas(table):
            table, self.mixed = from_pandas(table)
        table = pa.table(table)
        frame = from_arrow(table)
        coded = map(pa.types.is_dictionary, table.schema.types)
        self.categories = frozenset(compress(frame.columns, coded))
        return frame

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        for start in range(0, self.rows, _STEP):
            if wanted is None or wanted(start, start + _STEP):
                yield numbered(self._frame[start : start + _STEP, list(columns)], start)


def _columns(arrays: Mapping[str, Any]) -> tuple[pl.DataFrame, frozenset[str]]:
    """The frame, and those of its columns whose values have several types and became text."""
    columns, mixed = dict[str, pl.Series](), set()
    for name, values in arrays.items():
        require(
            hasattr(values, "__len__") and not isinstance(values, str),
            f"the table's {name!r} is a single value. Give an array with an entry per row.",
        )
        if isinstance(values, np.ma.MaskedArray) or getattr(values, "dtype", None) == "O":
            values = values.tolist()
        try:
            columns[str(name)] = pl.Series(values)
        except (*_UNREADABLE, OverflowError):
            columns[str(name)] = as_text([None if each is np.nan else each for each in values])
            mixed.add(str(name))
        first, rows = next((first, len(each)) for first, each in columns.items())
        require(
            len(values) == rows,
            f"the table's {name!r} has {len(values):,} rows, and {first!r} has {rows:,}. Give "
            "arrays of one length.",
        )
    return pl.DataFrame(columns), frozenset(mixed)
