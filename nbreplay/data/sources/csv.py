"""CSV files as a source of typed rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
import polars as pl

from nbreplay.arrays import anonymous
from nbreplay.data.cells.column_type import ColumnHint, ColumnType, CsvOptions
from nbreplay.data.schema.roles import find_column
from nbreplay.data.schema.suggestions import COMMON_NAMES
from nbreplay.data.source import Source, Wanted, numbered, require_distinct, short_name
from nbreplay.data.sources.csv_file import CsvFile, unnamed
from nbreplay.data.sources.typed_text import refuse_doubts
from nbreplay.errors import InputError, listing
from nbreplay.storage.paths import PathLike


class CsvSource(Source):
    """CSV files as a source. Opening it reads them once, to find each column's type.

    Args:
        uses: what is known of some columns, by name in any letter case.
    """

    def __init__(
        self, paths: Sequence[PathLike], uses: Mapping[str, ColumnHint], options: CsvOptions
    ) -> None:
        self.name = short_name(paths)
        expected = [*uses, *chain(*COMMON_NAMES.values())]
        files = [CsvFile(path, expected, options.encoding, options.columns) for path in paths]
        self.has_header = not options.columns
        require_distinct(self.name, [file.path.resolve() for file in files])
        header = files[0].header
        self._files = [(file, _spelled_like(file, header)) for file in files]
        known = {find_column(name, header): use for name, use in uses.items()}
        self._types = {
            name: ColumnType(known.get(name, ColumnHint.ANY), options) for name in header
        }
        # A separator at the end of every line makes a column without a name or a value.
        void = {name for place, name in enumerate(header) if name == unnamed(place)}
        self.parts, start = [], 0
        for file, names in self._files:
            for cells in file.cells(names):
                rows = np.arange(start, start + cells.height)
                for text in cells:
                    self._types[text.name].watch(text, rows)
                void = {name for name in void if cells[name].null_count() == cells.height}
                start += cells.height
            self.parts.append((str(file.path), start - self.rows))
        self._types = {name: kind for name, kind in self._types.items() if name not in void}
        self.schema = pl.Schema({name: kind.dtype for name, kind in self._types.items()})
        self.categories = frozenset(
            name for name, use in known.items() if name and use is ColumnHint.TEXT
        )
        # "NA" may be a country. It is a gap in a file that writes the gaps of its numbers so.
        self._gap_words = list(set().union(*(kind.gap_words for kind in self._types.values())))
        self._words = {
            name for name in self._types if name not in known and self.schema[name] == pl.String
        }
        self.check(features=())

    def check(self, features: Collection[str]) -> None:
        refuse_doubts(self, self._types, features)

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        start = 0
        for file, names in self._files:
            for cells in file.cells(names):
                typed = {name: self._typed(cells[name]) for name in columns}
                yield numbered(pl.DataFrame(typed, height=cells.height), start)
                start += cells.height

    def _typed(self, text: pl.Series) -> pl.Series:
        if self._gap_words and text.name in self._words:
            return anonymous(text).replace(self._gap_words, None)
        return self._types[text.name].convert(text)

    def _row_name(self, row: int) -> str:
        return f"row {row + 1} below the header" if self.has_header else f"row {row + 1}"


def _spelled_like(file: CsvFile, header: list[str]) -> list[str]:
    names = [find_column(name, header) or name for name in file.header]
    if odd := sorted(set(names) ^ set(header)):
        raise InputError(
            f"{file.path}: its columns differ from the first file's in {listing(odd)}. "
            "Give files with the same columns."
        )
    return names
