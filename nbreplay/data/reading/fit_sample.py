"""The bounded part of a log on which encodings and models are fitted."""

from collections.abc import Iterator, Sequence

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.reading.scan import Scan, Spans
from nbreplay.data.reading.statistics import LogStatistics

_MOST_VALUES = 1 << 23
MOST_ROWS = 200_000
_RUNS = 50


def take_sample(
    scan: Scan,
    columns: Sequence[str],
    size: int,
    statistics: LogStatistics,
    width: int,
    logged_only: bool,
    narrow: bool,
) -> list[Batch]:
    """All of a small log; else evenly spaced runs of whole impressions. Only the rows between the
    noted offsets around each run are read.

    Args:
        width: about how many numbers a row holds.
    """
    capacity = min(max(_MOST_VALUES // width, _RUNS), MOST_ROWS)
    if statistics.rows <= capacity:
        return list(scan.batches(size, columns, logged_only=logged_only, narrow=narrow))
    stride, length = -(-statistics.rows // _RUNS), capacity // _RUNS
    row, stored = np.array(statistics.offsets).T
    firsts = np.arange(0, statistics.rows, stride)
    ends = row.searchsorted(np.minimum(firsts + length, statistics.rows))
    starts = np.maximum(row.searchsorted(firsts, "right") - 1, np.append(0, ends[:-1]))
    spans = Spans(stored[starts], stored[ends])
    jumped = row[ends] - np.cumsum(row[ends] - row[starts])
    sample = []
    for batch in scan.batches(size, columns, only=spans, logged_only=logged_only, narrow=narrow):
        by = jumped[spans.of(batch.frame)]
        placed = batch.numbered(batch.row + by, batch.first_row + by, batch.last_row + by)
        sample.append(placed.filter(placed.first_row % stride < length))
    return list(filter(len, sample))


def thinned(sample: Sequence[Batch], width: int) -> Iterator[Batch]:
    """As much of a sample as fits once each row is encoded into `width` numbers."""
    share = 2 * _MOST_VALUES / (sum(map(len, sample)) * width)
    for batch in sample:
        if len(kept := batch.evenly(share)):
            yield kept
