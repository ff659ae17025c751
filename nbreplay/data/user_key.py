"""Users for a log that has no column of them: the rows that agree on some columns are one user."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from nbreplay.data.schema import Layout, match_columns, refuse_outcome
from nbreplay.data.source import ROW, Source, Wanted
from nbreplay.errors import require


def with_keyed_users(source: Source, layout: Layout, key: Sequence[str]) -> tuple[Source, Layout]:
    columns = match_columns(source, layout, key, "--user-key")
    for name in columns:
        refuse_outcome(source, layout, name, "part of a user's key")
        require(
            not source.schema[name].is_nested(),
            f"{source.name}: column {name!r} holds several values a row, so it cannot be part of "
            "a user's key. Name columns of single values.",
        )
    keyed = _KeyedUsers(source, columns)
    return keyed, replace(layout, columns={**layout.columns, "user": keyed.column})


class _KeyedUsers(Source):
    """A source with one more column, in which the key's values are joined by slashes."""

    def __init__(self, source: Source, key: Sequence[str]) -> None:
        self._source, self._key = source, key
        self.column = "user"
        while self.column in {name.strip().lower() for name in source.schema}:
            self.column += "_"
        self.name, self.parts, self.files = source.name, source.parts, source.files
        self.schema = pl.Schema({**source.schema, self.column: pl.String()})
        self.stored_layout, self.partial = source.stored_layout, source.partial

    def read(self, columns: Sequence[str], wanted: Wanted | None = None) -> Iterator[pl.DataFrame]:
        if self.column not in columns:
            yield from self._source.read(columns, wanted)
            return
        stored = dict.fromkeys([*(name for name in columns if name != self.column), *self._key])
        for frame in self._source.read(list(stored), wanted):
            parts = (_escaped(frame[name]) for name in self._key)
            user = pl.concat_str(map(pl.lit, parts), separator="/").alias(self.column)
            yield frame.with_columns(user)[[*columns, ROW]]

    def locate(self, row: int) -> tuple[str, str]:
        return self._source.locate(row)


def _escaped(values: pl.Series) -> pl.Series:
    """So that different keys never read alike. A missing value is a value of its own."""
    return values.cast(pl.String).str.replace_all(r"[\\/]", r"\$0").fill_null(r"\N")
