"""Places in a log from which a pass can go on, and the pieces that workers share out.

Sums are taken piece by piece and then merged in order, by one process as by many. So the size of a
piece decides their last digits, and nothing else does.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.source import ROW

PIECE_ROWS = 1 << 20
_MARKS, _NEAREST_MARKS = 4096, 512


class Mark(NamedTuple):
    """The start of an impression: its number among the rows that are replayed, and as stored."""

    row: int = 0
    stored: int = 0

    @classmethod
    def after(cls, batch: Batch) -> "Mark":
        return cls(int(batch.row[-1]) + 1, batch.frame[ROW][-1] + 1)


def note_pieces(pieces: list[Mark], batch: Batch) -> None:
    """Add the pieces that start in a batch. An impression is in the piece of its first row."""
    while (least := -(-(pieces[-1].row + 1) // PIECE_ROWS) * PIECE_ROWS) <= batch.first_row[-1]:
        at = int(np.searchsorted(batch.first_row, least))
        pieces.append(Mark(int(batch.row[at]), batch.frame[ROW][at]))


def marks_in(batch: Batch) -> Iterator[Mark]:
    """Its first row's, and others so far apart that a long log has few more than batches."""
    step = max(batch.source.rows // _MARKS, _NEAREST_MARKS)
    rows = np.unique(batch.first_row[::step])
    return map(Mark, rows.tolist(), batch.frame[ROW].to_numpy()[rows - batch.row[0]].tolist())


def by_piece(batch: Batch, pieces: Sequence[Mark]) -> Iterator[tuple[bool, Batch]]:
    """A batch's rows in each piece, and whether they are its first."""
    first = int(batch.row[0])
    low, high = (bisect_right(pieces, row, key=_row) for row in (first, int(batch.row[-1])))
    cuts = [0, *(mark.row - first for mark in pieces[low:high]), len(batch)]
    for start, end in pairwise(cuts):
        part = batch if low == high else batch.filter(slice(start, end))
        yield start > 0 or pieces[low - 1].row == first, part


def _row(mark: Mark) -> int:
    return mark.row
