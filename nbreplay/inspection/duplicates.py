"""Rows that were logged or joined twice."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.side_tables.items import UNNAMED_INDEX
from nbreplay.data.source import ROW
from nbreplay.inspection.check import FALSE_ALARM, Finding, LogCheck, surprise

_WATCHED_ROWS = 1 << 20
_ROW_NUMBERS = (UNNAMED_INDEX, "__index_level_0__")


class Duplicates(LogCheck):
    """The check for repeated rows.

    With event ids, any repeated id is one. Without them rows can be equal by chance, so the
    test is whether rows that are equal before the choice repeat their action more often than its
    probability allows.

    Memory is bounded by watching the rows with the smallest hashes: all of a small log.
    """

    def __init__(self, log: Log) -> None:
        self._log, layout = log, log.layout
        self._ids = layout.named(["event_id", "position"]) if layout.get("event_id") else []
        left_out = [*layout.outcome_columns, *_ROW_NUMBERS]
        self.reads = self._ids or [name for name in log.source.schema if name not in left_out]
        self._pieces: list[pl.DataFrame] = []
        self._ceiling: int | None = None

    def add(self, batch: Batch) -> None:
        key = batch.frame[self.reads].hash_rows() if self.reads else np.zeros(len(batch), np.uint64)
        chance = np.where(np.isnan(batch.propensity), 1 / batch.count, batch.propensity)
        columns = {"key": key, "row": batch.frame[ROW], "action": batch.action, "chance": chance}
        chunk = pl.DataFrame(columns | {"reward": batch.reward})
        self._pieces.append(
            chunk if self._ceiling is None else chunk.filter(pl.col("key") < self._ceiling)
        )
        if sum(map(len, self._pieces)) > 2 * _WATCHED_ROWS:
            self._pieces = [self._sorted().head(_WATCHED_ROWS)]
            self._ceiling = self._pieces[0]["key"][-1]

    def _sorted(self) -> pl.DataFrame:
        return pl.concat(self._pieces).sort("key", "row")

    def findings(self) -> Iterator[Finding]:
        def repeats(name: str) -> pl.Expr:
            return pl.col(name) == pl.col(name).shift()

        watched = self._sorted()
        pairs = watched.with_columns(
            copy=pl.lit(True) if self._ids else repeats("action") & repeats("reward"),
            chance=pl.col("chance").shift(),
        ).filter(repeats("key"))
        copies = pairs.filter("copy")
        chance = float(pairs["chance"].to_numpy().mean()) if len(pairs) else 1.0
        telling = self._ids or surprise(len(copies), len(pairs), chance) > -math.log(FALSE_ALARM)
        if len(copies) and telling:
            file, row = self._log.source.locate(int(copies["row"].to_numpy().min()))
            what = f"an earlier {self._ids[0]!r}" if self._ids else "an earlier row, beyond chance"
            count = round(len(copies) * self._log.statistics.rows / len(watched))
            yield Finding(
                "duplicates",
                f"About {count:,} rows repeat {what} (one is {file}, {row}). They make intervals "
                "too narrow, and show a learner its rewards in advance. Keep one row per event.",
            )
