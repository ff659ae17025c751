"""A `LogWriter`'s folder whose rewards came late, read as one log."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from nbreplay.data.ids import Vocabulary
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.data.sources.parquet import ParquetSource
from nbreplay.errors import require

OUTCOMES_FOLDER = "_outcomes"
_PARTS = "part-*.parquet"
_CLOCK_ERROR = 3600 * 10**9
"""The nanoseconds by which the clocks of two machines may differ."""


def reward_folders(decisions: Source) -> list[Path]:
    """Those of the late rewards. There are none unless all decisions lie beside one."""
    if "reward" in decisions.schema or "event_id" not in decisions.schema:
        return []
    folders = sorted({file.parent / OUTCOMES_FOLDER for file in decisions.files})
    return folders if all(map(os.path.isdir, folders)) else []


def with_late_rewards(decisions: Source, window: float | None = None) -> Source:
    """The decisions with a column `reward`, if theirs came late. The rewards are held in memory.

    Args:
        window: the seconds after a decision within which its reward counts.
    """
    if not (folders := reward_folders(decisions)):
        return decisions
    is_slates = "impression" in decisions.schema
    reads = ["event_id", "action"] if is_slates else ["event_id"]
    files = [file for folder in folders for file in folder.glob(_PARTS)]
    require(
        bool(files),
        f"{decisions.name}: no reward has been written yet. Wait until `write_reward` has flushed "
        "some.",
    )
    if window is None:
        outcomes = _read(files)
    else:
        outcomes = _within(window, files, pl.concat(decisions.read(["event_id", "timestamp"])))
    keys, rewards = _last_rewards(outcomes, is_slates, decisions.name)

    def places(frame: pl.DataFrame) -> np.ndarray:
        return keys.index(_key(frame, reads))

    source = DerivedSource(decisions)
    source.add("reward", pl.Float64(), reads, lambda frame: pl.Series(rewards[places(frame)]))
    if window is not None:
        return source
    matches = np.zeros(len(rewards), np.int64)
    for frame in decisions.read(reads):
        np.add.at(matches, places(frame), 1)
    source.remarks += _remarks(matches[:-1], decisions.rows)
    return source


def _key(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    return frame.select(pl.concat_str(columns, separator="\0")).to_series()


def _read(files: Sequence[Path]) -> pl.DataFrame:
    return pl.concat(
        ParquetSource(files).read(["event_id", "rewarded_action", "timestamp", "reward"])
    )


def _within(window: float, files: Sequence[Path], decisions: pl.DataFrame) -> pl.DataFrame:
    """Files from before the decisions are not opened. A name has the time of its writing."""
    start = decisions["timestamp"].dt.epoch("ns").to_numpy().min() - _CLOCK_ERROR
    outcomes = _read([file for file in files if file.name >= f"part-{start}"] or files[:1])
    decided = decisions.group_by("event_id").agg(decided=pl.col("timestamp").min())
    delay = (pl.col("timestamp") - pl.col("decided")).dt.total_microseconds() / 1e6
    return outcomes.join(decided, on="event_id", maintain_order="left").filter(delay <= window)


def _last_rewards(frame: pl.DataFrame, is_slates: bool, name: str) -> tuple[Vocabulary, np.ndarray]:
    """The rewarded keys, and their rewards followed by the 0 of all others."""
    columns = ["event_id", "rewarded_action"] if is_slates else ["event_id"]
    require(
        not frame[columns[-1]].has_nulls(),
        f"{name}: a reward names no action, and the log holds slates. Give "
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
