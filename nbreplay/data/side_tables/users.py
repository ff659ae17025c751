"""A table with a row per user, whose other columns say which groups the user is in."""

from typing import Any

import polars as pl

from nbreplay.data.ids import as_ids
from nbreplay.data.schema.roles import find_column
from nbreplay.data.side_tables.items import UNNAMED_INDEX, open_table, read_features
from nbreplay.data.source import ROW
from nbreplay.errors import InputError, listing, require


def read_users(table: Any, user_column: str | None) -> pl.DataFrame:
    """The table, with its ids first, as text. They are in a column named like the log's."""
    require(
        user_column is not None,
        "a table of users needs a log with users. Name their column with --map user=COLUMN.",
    )
    assert user_column is not None
    source = open_table(table, [user_column, "user"])
    key = find_column(user_column, source.schema) or find_column("user", source.schema)
    others = [
        name
        for name in source.whole_columns
        if name not in (key, UNNAMED_INDEX) and not source.schema[name].is_nested()
    ]
    if key is None or not others:
        raise InputError(
            f"{source.name}: a table of users needs their ids in a column {user_column!r}, and at "
            f"least one more column. The columns are {listing(source.schema)}."
        )
    checks = read_features(source, key, [])
    again = ~as_ids(checks.frame[key]).is_first_distinct().to_numpy()
    checks.flag(again, key, "repeats an id", "Keep one row per user")
    checks.stop()
    ids = as_ids(checks.frame[key]).cast(pl.String).alias(key)
    return pl.concat(source.read(others)).drop(ROW).insert_column(0, ids)
