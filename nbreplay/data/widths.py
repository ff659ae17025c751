"""Logs in which a few rows offer far more candidates than all the others.

A batch's arrays have a column for each candidate of its widest row. So that the other rows do not
pay for those few, a pass can give them batches of their own.
"""

from collections.abc import Iterator

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.kernels.algebra import LONG

BATCH_CELLS = 100_000
"""A further batch takes about as long as so many candidates do."""


def usual_width(rows_by_width: Ints, slots: int) -> int:
    """The width for most batches that makes a pass cheapest, or the greatest if little is won.

    Args:
        rows_by_width: how many rows have each number of candidates.
    """
    rows, widths = rows_by_width.sum(), np.arange(len(rows_by_width))
    cells = rows * widths + (rows - rows_by_width.cumsum()) * BATCH_CELLS
    best = slots + int(cells[slots:].argmin())
    return best if 2 * cells[best] < cells[-1] else int(widths[-1])


def stretches(count: Ints, impression: Ints, usual: int) -> Iterator[tuple[int, int, bool]]:
    """Where each stretch of rows starts and ends, and whether it holds wide ones.

    No impression is split, and wide rows that lie close together share a stretch.
    """
    wide = np.flatnonzero(np.isin(impression, impression[count > usual]))
    gap, done = max(BATCH_CELLS // int(count.max()), 1), 0
    for group in np.split(wide, np.flatnonzero(np.diff(wide) > gap) + 1) if len(wide) else ():
        if done < group[0]:
            yield done, int(group[0]), False
        yield int(group[0]), (done := int(group[-1]) + 1), True
    if done < len(count):
        yield done, len(count), False


def offers_many(width: int, actions: int) -> bool:
    """Whether rows of this width offer so many of the actions that it is faster to score all."""
    return width >= max(LONG, actions / 3)
