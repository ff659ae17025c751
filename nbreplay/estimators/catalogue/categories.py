"""Which category each action belongs to. No reward has a say in that."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.arrays import Ints, is_list
from nbreplay.data.clusters import k_means
from nbreplay.data.features.encoding import Scaling
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column, refuse_outcome
from nbreplay.data.side_tables.items import item_rows
from nbreplay.data.validation import RowValidator
from nbreplay.errors import InputError, listing, require

GROUP = "group"
MOST_CLUSTERS = 1000
_MOST_UNASKED_CLUSTERS = 50


@dataclass(frozen=True)
class Categories:
    """The actions' categories.

    Attributes:
        of_action: [actions] from 0. An action whose category is not known is alone in its own.
        origin: where they come from, in words.
    """

    of_action: Ints
    origin: str

    @property
    def count(self) -> int:
        return int(self.of_action.max()) + 1


def item_column(log: Log, name: str) -> str | None:
    items = log.layout.items
    return None if items is None else find_column(name, items.columns[1:])


def find_categories(log: Log, asked: str | None) -> Categories:
    """`asked` is a column of the items or of the log, or a number of clusters."""
    if column := item_column(log, asked or GROUP):
        assert log.layout.items is not None
        values = item_rows(log.layout.items, log.actions, log.name)[column]
        _require_single(values.dtype, f"the item table's column {column!r}")
        return Categories(_numbered(values), f"the item table's column {column!r}")
    if asked is None or asked.isdecimal():
        return _clustered(log, None if asked is None else int(asked))
    if column := find_column(asked, log.source.schema):
        return Categories(_numbered(_from_rows(log, column)), f"the log's column {column!r}")
    of_items = [] if log.layout.items is None else log.layout.items.columns[1:]
    raise InputError(
        f"{log.name}: no column {asked!r} for --category, in the item table or in the log. The "
        f"columns are {listing([*of_items, *log.source.schema])}."
    )


def _require_single(dtype: pl.DataType, what: str) -> None:
    require(
        not is_list(dtype),
        f"{what} holds lists. Give --category a column with one category for each action, or a "
        "number of clusters.",
    )


def _numbered(values: pl.Series) -> Ints:
    text = values.cast(pl.String)
    codes = text.rank("dense").fill_null(0).to_numpy().astype(np.int64) - 1
    unknown = codes < 0
    codes[unknown] = codes.max() + 1 + np.arange(np.count_nonzero(unknown))
    return codes


def _from_rows(log: Log, column: str) -> pl.Series:
    """Each action's category, from a column that describes the logged action."""
    refuse_outcome(log.source, log.layout, column, "a category")
    _require_single(log.source.schema[column], f"{log.name}: column {column!r}")
    found = pl.repeat(None, len(log.actions), dtype=pl.String, eager=True)
    for batch in log.batches(features=False, columns=[column], logged_only=True):
        values = batch.frame[column].cast(pl.String)
        rows = pl.DataFrame({"action": batch.action, "value": values})
        rows = rows.filter(values.is_not_null() & found.gather(batch.action).is_null())
        first = rows.unique("action", keep="first")
        found = found.scatter(first["action"], first["value"])
        checks = RowValidator(batch.source, batch.frame)
        checks.flag(
            (found.gather(batch.action) != values).fill_null(False).to_numpy(),
            column,
            "gives the action another category than an earlier row does",
            "Give --category a column that depends on the action alone",
        )
        checks.stop()
    return found


def _clustered(log: Log, count: int | None) -> Categories:
    require(
        log.items.shape[1] > 0,
        f"{log.name}: the actions have no categories. Give --items a table with a column "
        f"{GROUP!r} or with features to cluster, or name a column with --category.",
    )
    most = min(len(log.actions), MOST_CLUSTERS)
    if count is None:
        count = min(math.isqrt(len(log.actions)), _MOST_UNASKED_CLUSTERS)
    require(1 <= count <= most, f"--category must be a column, or from 1 to {most:,} clusters.")
    clusters = k_means(Scaling.fit(log.items)(log.items), count)
    return Categories(_numbered(pl.Series(clusters)), "k-means on the items' features")
