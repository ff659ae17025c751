"""Logs that always write the chosen candidate first, or last, and give candidates no ids.

There a candidate's place is known only after the choice. As an id, it would make all other places
look unexplored, and a policy that prefers that place would always agree with the logger.
"""

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.data.source import ROW
from nbreplay.kernels.hashing import scrambled

_TELLING_ABSENCE = 10
"""A logger expected to leave a place this often never leaves it in under 1 log in 20,000."""


class ChosenPlaces:
    """Whether the chosen candidate keeps one place for longer than its probabilities allow."""

    def __init__(self) -> None:
        self._possible = True
        self._from_start: set[int] = set()
        self._from_end: set[int] = set()
        self._expected_elsewhere = 0.0

    def add(self, place: int | None, candidates: int, propensity: float) -> None:
        if place is None:
            self._possible = False
        elif self._possible and candidates > 1:
            self._from_start.add(place)
            self._from_end.add(candidates - place)
            self._possible = len(self._from_start) == 1 or len(self._from_end) == 1
            self._expected_elsewhere += 1 - propensity

    @property
    def tell_the_choice(self) -> bool:
        return self._possible and self._expected_elsewhere >= _TELLING_ABSENCE


def numbered_by_features(frame: pl.DataFrame) -> pl.DataFrame:
    """Deal each row's ids out again, in the order of a hash of the candidates' features.

    The candidates stay in their order. Those with equal features get their ids at random.
    """
    counts = frame["candidates"].list.len().to_numpy().astype(np.int64)
    offsets = np.append(0, counts.cumsum())
    starts = offsets[:-1]
    old = frame["candidates"].explode(empty_as_null=False).to_numpy()
    values = frame["arm_features"].explode(empty_as_null=False).explode(empty_as_null=False)
    bits = values.to_numpy().view(np.uint32).reshape(len(old), -1).astype(np.uint64)
    buckets = np.arange(bits.shape[1], dtype=np.uint64) << np.uint64(32)
    hashes = scrambled(bits + buckets).sum(axis=1)
    rows = np.repeat(frame[ROW].to_numpy().astype(np.uint64), counts)
    draws = scrambled(scrambled(rows) + old.astype(np.uint64))
    new = np.empty_like(old)
    new[np.lexsort((draws, hashes, rows))] = old
    chosen = starts + frame["action"].to_numpy() - old[starts]
    candidates = pl.Series(pa.LargeListArray.from_arrays(offsets, new))
    return frame.with_columns(action=new[chosen], candidates=candidates)
