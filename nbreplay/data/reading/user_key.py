"""Users for a log that has no column of them: the rows that agree on some columns are one user."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from nbreplay.data.schema.roles import Layout, match_columns, refuse_outcome
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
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

    def joined(frame: pl.DataFrame) -> pl.Series:
        parts = (pl.lit(_escaped(frame[name])) for name in columns)
        return pl.select(pl.concat_str(parts, separator="/")).to_series()

    keyed = DerivedSource(source)
    user = keyed.add("user", pl.String(), columns, joined)
    return keyed, replace(layout, columns={**layout.columns, "user": user})


def _escaped(values: pl.Series) -> pl.Series:
    """So that different keys never read alike. A missing value is a value of its own."""
    return values.cast(pl.String).str.replace_all(r"[\\/]", r"\$0").fill_null(r"\N")
