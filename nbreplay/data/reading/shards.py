"""Places in a log from which a pass can go on, and the shards that workers share out.

Sums are taken shard by shard and then merged in order, by one process as by many. So the size of a
shard decides their last digits, and nothing else does.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.source import ROW

SHARD_ROWS = 1 << 20
_OFFSETS, _NEAREST_OFFSETS = 4096, 512


class Offset(NamedTuple):
    """The start of an impression: its number among the rows that are replayed, and as stored."""

    row: int = 0
    stored: int = 0

    @classmethod
    def after(cls, batch: Batch) -> "Offset":
        return cls(int(batch.row[-1]) + 1, batch.frame[ROW][-1] + 1)


def note_shards(shards: list[Offset], batch: Batch) -> None:
    """Add the shards that start in a batch. An impression is in the shard of its first row."""
    while (least := -(-(shards[-1].row + 1) // SHARD_ROWS) * SHARD_ROWS) <= batch.first_row[-1]:
        at = int(np.searchsorted(batch.first_row, least))
        shards.append(Offset(int(batch.row[at]), batch.frame[ROW][at]))


def offsets_in(batch: Batch) -> Iterator[Offset]:
    """Its first row's, and others so far apart that a long log has few more than batches."""
    step = max(batch.source.rows // _OFFSETS, _NEAREST_OFFSETS)
    rows = np.unique(batch.first_row[::step])
    return map(Offset, rows.tolist(), batch.frame[ROW].to_numpy()[rows - batch.row[0]].tolist())


def by_shard(batch: Batch, shards: Sequence[Offset]) -> Iterator[tuple[bool, Batch]]:
    """A batch's rows in each shard, and whether they are its first."""
    first = int(batch.row[0])
    low, high = (bisect_right(shards, row, key=_row) for row in (first, int(batch.row[-1])))
    cuts = [0, *(offset.row - first for offset in shards[low:high]), len(batch)]
    for start, end in pairwise(cuts):
        part = batch if low == high else batch.filter(slice(start, end))
        yield start > 0 or shards[low - 1].row == first, part


def _row(offset: Offset) -> int:
    return offset.row
