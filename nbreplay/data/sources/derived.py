"""A source with columns that are worked out from its stored ones."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl

from nbreplay.data.source import ROW, Source, Wanted

Derive = Callable[[pl.DataFrame], pl.Series]


class DerivedSource(Source):
    """A source with further columns that are worked out from the stored ones."""

    def __init__(self, source: Source) -> None:
        self._source, self._most_rows = source, 1 << 30
        self._derived: dict[str, tuple[Sequence[str], Derive]] = {}
        self.name, self.parts, self.files = source.name, source.parts, source.files
        self.schema = pl.Schema(source.schema)
        self.stored_layouts, self.partial = source.stored_layouts, source.partial
        self.categories, self.mixed = source.categories, source.mixed
        self.fields, self.remarks = source.fields, source.remarks

    def add(self, name: str, dtype: pl.DataType, reads: Sequence[str], derive: Derive) -> str:
        """Returns the column's name, which is lengthened until no other has it."""
        while name in {taken.strip().lower() for taken in self.schema}:
            name += "_"
        self.schema[name], self._derived[name] = dtype, (reads, derive)
        return name

    def define(self, name: str, dtype: pl.DataType, reads: Sequence[str], derive: Derive) -> None:
        """Give a part of a stored column, or under that column's own name another form of it."""
        self.fields |= set() if name in self.schema else {name}
        self.schema[name], self._derived[name] = dtype, (reads, derive)

    def limit_rows(self, most: int) -> None:
        """For columns that take far more room than those they come from."""
        self._most_rows = max(min(self._most_rows, most), 1)

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        asked = {name: self._derived[name] for name in columns if name in self._derived}
        if not asked:
            yield from self._source.read(columns, wanted)
            return
        stored = [name for name in columns if name not in asked]
        stored += [name for reads, _ in asked.values() for name in reads]
        for frame in self._source.read(list(dict.fromkeys(stored)), wanted):
            for chunk in frame.iter_slices(self._most_rows):
                added = [derive(chunk).alias(name) for name, (_, derive) in asked.items()]
                yield chunk.with_columns(added)[[*columns, ROW]]

    def locate(self, row: int) -> tuple[str, str]:
        return self._source.locate(row)
