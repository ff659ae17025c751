"""CSV files as a source of typed rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain

import polars as pl

from nbreplay.data.schema.roles import find_column
from nbreplay.data.schema.suggestions import COMMON_NAMES
from nbreplay.data.source import Source, Wanted, numbered, require_distinct, short_name
from nbreplay.data.sources.csv_file import CsvFile, unnamed
from nbreplay.data.sources.csv_types import ColumnHint, ColumnType, CsvOptions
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
        files = [
            CsvFile(path, [*uses, *chain(*COMMON_NAMES.values())], options.encoding)
            for path in paths
        ]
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
                for text in cells:
                    self._types[text.name].watch(text, start)
                void = {name for name in void if cells[name].is_null().all()}
                start += cells.height
            self.parts.append((str(file.path), start - self.rows))
        self._types = {name: kind for name, kind in self._types.items() if name not in void}
        empty = pl.Series([], dtype=pl.String)
        self.schema = pl.Schema({name: t.convert(empty).dtype for name, t in self._types.items()})
        self.check(features=())

    def check(self, features: Collection[str]) -> None:
        """Refuse a column that would be misread, such as numbers taken for categories."""
        for name, column in self._types.items():
            if doubt := column.doubt(name in features):
                file, row = self.locate(doubt[0])
                raise InputError(f"{file}: column {name!r}, at {row}, {doubt[1]}.")

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        start = 0
        for file, names in self._files:
            for cells in file.cells(names):
                typed = [self._types[name].convert(cells[name]) for name in columns]
                yield numbered(pl.DataFrame(typed), start)
                start += cells.height

    def _row_name(self, row: int) -> str:
        return f"row {row + 1} below the header"


def _spelled_like(file: CsvFile, header: list[str]) -> list[str]:
    names = [find_column(name, header) or name for name in file.header]
    if odd := sorted(set(names) ^ set(header)):
        raise InputError(
            f"{file.path}: its columns differ from the first file's in {listing(odd)}. "
            "Give files with the same columns."
        )
    return names
