"""A `LogWriter`'s folder whose rewards came late, read as one log."""

import os
from collections.abc import Sequence

import numpy as np
import polars as pl

from nbreplay.data.ids import Vocabulary
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.data.sources.parquet import ParquetSource
from nbreplay.errors import require

OUTCOMES_FOLDER = "_outcomes"
_PARTS = "part-*.parquet"


def with_late_rewards(decisions: ParquetSource) -> Source:
    """The decisions with a column `reward`, if all of them lie beside folders of late rewards.

    The rewards are held in memory, and the decisions are not.
    """
    if "reward" in decisions.schema or "event_id" not in decisions.schema:
        return decisions
    folders = sorted({file.parent / OUTCOMES_FOLDER for file in decisions.files})
    if not all(map(os.path.isdir, folders)):
        return decisions
    is_slates = "impression" in decisions.schema
    reads = ["event_id", "action"] if is_slates else ["event_id"]
    files = [file for folder in folders for file in folder.glob(_PARTS)]
    require(
        bool(files),
        f"{decisions.name}: no reward has been written yet. Wait until `write_reward` has flushed "
        "some.",
    )
    keys, rewards = _last_rewards(ParquetSource(files), is_slates)

    def places(frame: pl.DataFrame) -> np.ndarray:
        return keys.index(_key(frame, reads))

    source = DerivedSource(decisions)
    source.add("reward", pl.Float64(), reads, lambda frame: pl.Series(rewards[places(frame)]))
    matches = np.zeros(len(rewards), np.int64)
    for frame in decisions.read(reads):
        np.add.at(matches, places(frame), 1)
    source.remarks += _remarks(matches[:-1], decisions.rows)
    return source


def _key(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    return frame.select(pl.concat_str(columns, separator="\0")).to_series()


def _last_rewards(outcomes: Source, is_slates: bool) -> tuple[Vocabulary, np.ndarray]:
    """The rewarded keys, and their rewards followed by the 0 of all others."""
    columns = ["event_id", "rewarded_action"] if is_slates else ["event_id"]
    frame = pl.concat(outcomes.read([*columns, "timestamp", "reward"]))
    require(
        not frame[columns[-1]].has_nulls(),
        f"{outcomes.name}: a reward names no action, and the log holds slates. Give "
        "`write_reward` the action that earned it.",
    )
    last = frame.sort("timestamp", maintain_order=True).unique(columns, keep="last")
    return Vocabulary(_key(last, columns)), np.append(last["reward"].to_numpy(), 0.0)


def _remarks(matches: np.ndarray, rows: int) -> tuple[str, ...]:
    """`matches` says how many rows each reward went to."""
    found = []
    if waiting := rows - int(matches.sum()):
        found.append(
            f"{waiting:,} of {rows:,} rows have no late reward, and count as 0. If the latest may "
            "still get one, leave them out with --where on the column timestamp."
        )
    if unmatched := int((matches == 0).sum()):
        found.append(
            f"{unmatched:,} late rewards match no decision, and are not counted. Their decisions "
            "may not be flushed yet, or their ids may differ."
        )
    if repeated := int((matches > 1).sum()):
        found.append(
            f"{repeated:,} late rewards each went to several decisions with the same id. Give "
            "each request an id of its own."
        )
    return tuple(found)
