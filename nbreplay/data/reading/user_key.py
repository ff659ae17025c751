"""Users for a log that has no column of them: the rows that agree on some columns are one user."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from nbreplay.arrays import anonymous
from nbreplay.data.ids import as_ids, as_labels
from nbreplay.data.schema.roles import Layout, LogOptions, match_columns, refuse_outcome
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.errors import require

_PART = re.compile(r"((?:\\.|[^/\\])*)/", re.DOTALL)


class UnsortedKey(tuple[str, ...]):
    """A key whose parts follow the order of its columns, as files without `sorted_key` hold it."""


def with_unsorted_key(options: LogOptions) -> LogOptions:
    key = options.user_key.split(",") if isinstance(options.user_key, str) else options.user_key
    return replace(options, user_key=UnsortedKey(key)) if key else options


def with_keyed_users(source: Source, layout: Layout, key: Sequence[str]) -> tuple[Source, Layout]:
    """A user's id is the columns' values with slashes between them, in the order of their names."""
    given = match_columns(source, layout, key, "--user-key")
    for name in given:
        refuse_outcome(source, layout, name, "part of a user's key")
        require(
            not source.schema[name].is_nested(),
            f"{source.name}: column {name!r} holds several values a row, so it cannot be part of "
            "a user's key. Name columns of single values.",
        )
    is_unsorted = isinstance(key, UnsortedKey)
    columns = given if is_unsorted else _by_name(given)

    def joined(frame: pl.DataFrame) -> pl.Series:
        labels = (
            anonymous(frame[c]).cast(pl.String) if is_unsorted else as_labels(frame[c])
            for c in columns
        )
        parts = (pl.lit(_escaped(values)) for values in labels)
        return pl.select(pl.concat_str(parts, separator="/")).to_series()

    keyed = DerivedSource(source)
    user = keyed.add("user", pl.String(), columns, joined)
    columns_by_role = {**layout.columns, "user": user}
    return keyed, replace(
        layout, columns=columns_by_role, user_key=() if is_unsorted else tuple(given)
    )


def _by_name(columns: Sequence[str]) -> list[str]:
    return sorted(columns, key=lambda name: (name.strip().lower(), name))


def _escaped(labels: pl.Series) -> pl.Series:
    """So that different keys never read alike. A missing value is a value of its own."""
    return labels.str.replace_all(r"[\\/]", r"\$0").fill_null(r"\N")


def in_sorted_order(users: pl.Series, given: Sequence[str]) -> pl.Series:
    """Ids that an `UnsortedKey` of these columns made, as a sorted key spells them."""
    parts = [_PART.findall(f"{user}/") for user in users]
    if any(len(each) != len(given) for each in parts):
        return users
    columns = (pl.Series([each[given.index(name)] for each in parts]) for name in _by_name(given))
    labels = (pl.lit(as_ids(values).replace("NaN", r"\N")) for values in columns)
    return pl.select(pl.concat_str(labels, separator="/")).to_series().alias(users.name)
