"""Logs that always write the chosen candidate first, or last, and give candidates no ids.

There a candidate's place is known only after the choice. As an id, it would make all other places
look unexplored, and a policy that prefers that place would always agree with the logger.
"""

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.arrays import Array, flatten
from nbreplay.data.features.csr import Csr, flatten_nested, spans
from nbreplay.data.importers.events import EventBlock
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

    def add_block(self, block: EventBlock) -> None:
        columns = block.places, block.arm_counts, block.frame["propensity"]
        for place, candidates, propensity in zip(*columns, strict=True):
            if not self._possible:
                return
            self.add(None if place < 0 else place, candidates, propensity)

    @property
    def tell_the_choice(self) -> bool:
        return self._possible and self._expected_elsewhere >= _TELLING_ABSENCE


def numbered_by_features(frame: pl.DataFrame, features: pl.Series, first_row: int) -> pl.DataFrame:
    """Deal each row's ids out again, in the order of a hash of the candidates' features.

    The candidates stay in their order. Those with equal features get their ids at random.
    """
    counts = frame["candidates"].list.len().to_numpy().astype(np.int64)
    offsets = np.append(0, counts.cumsum())
    starts = offsets[:-1]
    old = frame["candidates"].explode(empty_as_null=False).to_numpy()
    hashes = _hashes(flatten_nested(features)[0])
    rows = np.repeat(np.arange(first_row, first_row + frame.height, dtype=np.uint64), counts)
    draws = scrambled(scrambled(rows) + old.astype(np.uint64))
    new = np.empty_like(old)
    new[np.lexsort((draws, hashes, rows))] = old
    chosen = starts + frame["action"].to_numpy() - old[starts]
    candidates = pl.Series(pa.LargeListArray.from_arrays(offsets, new))
    return frame.with_columns(action=new[chosen], candidates=candidates)


def _hashes(vectors: pl.Series) -> Array:
    """One for each vector, dense or sparse."""
    if vectors.dtype != pl.List(pl.Float32):
        return Csr.of_column(vectors).hashes()
    values, lengths = flatten(vectors)
    return Csr.of(lengths, spans(0 * lengths, lengths), values.to_numpy()).hashes()
