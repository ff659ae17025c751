"""The groups of rows that a check must not make worse."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Ints
from nbreplay.data.batch import Batch
from nbreplay.data.clusters import find_clusters
from nbreplay.data.ids import as_ids
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column, refuse_outcome, require_column
from nbreplay.data.side_tables.users import read_users
from nbreplay.errors import require

MAX_SEGMENTS = 200
Segment = tuple[str, str | None]
"""A column, and one of its values."""


class Segments:
    """The groups that are judged apart: by "cluster", or a column of the users or of the log."""

    def __init__(self, log: Log, names: list[str], users: Any, clusters: int | None) -> None:
        self._log, self._labels = log, dict[str, Callable[[Batch], pl.Series]]()
        self._seen: dict[str, set[str | None]] = {}
        self.reads: tuple[str, ...] = ()
        table = None if users is None else read_users(users, log.layout.get("user"))
        for name in names:
            if table is not None and (column := find_column(name, table.columns[1:])):
                self._labels[name] = self._of_users(table, column)
            elif name.lower() == "cluster":
                self._labels[name] = found = find_clusters(log, clusters)
                self.reads += found.reads
            else:
                self._labels[name] = self._of_log(require_column(log.source, name, "a segment"))

    def _of_users(self, table: pl.DataFrame, column: str) -> Callable[[Batch], pl.Series]:
        assert self._log.users is not None
        ids, known = as_ids(self._log.users.ids).cast(pl.String), table.to_series()
        require(
            ids.is_in(known.implode()).any(),
            "the table of users has none of the log's users. Check its ids.",
        )
        labels = ids.replace_strict(known, table[column].cast(pl.String), default=None)
        return lambda batch: labels.gather(batch.user)

    def _of_log(self, column: str) -> Callable[[Batch], pl.Series]:
        refuse_outcome(self._log.source, self._log.layout, column, "a segment")
        require(
            not self._log.source.schema[column].is_nested(),
            f"column {column!r} holds several values a row, so it cannot be a segment.",
        )
        self.reads += (column,)
        return lambda batch: batch.frame[column].cast(pl.String)

    def __call__(self, batch: Batch) -> Iterator[tuple[Segment, Ints]]:
        for name, label in self._labels.items():
            frame = pl.DataFrame({"label": label(batch), "at": np.arange(len(batch))})
            groups = frame.group_by("label", maintain_order=True).agg("at")
            seen = self._seen.setdefault(name, set())
            seen.update(groups["label"])
            require(
                len(seen) <= MAX_SEGMENTS,
                f"the segment {name!r} has over {MAX_SEGMENTS} values, which is the limit. "
                "Use a coarser column.",
            )
            for value, rows in zip(groups["label"], groups["at"], strict=True):
                yield (name, value), rows.to_numpy()
