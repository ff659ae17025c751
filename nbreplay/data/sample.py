"""The bounded part of a log on which encodings and models are fitted."""

from collections.abc import Iterator, Sequence

from nbreplay.data.batch import Batch
from nbreplay.data.scan import Runs, Scan

_MOST_VALUES = 1 << 23
_MOST_ROWS = 200_000
_RUNS = 50


def take_sample(
    scan: Scan, columns: Sequence[str], size: int, rows: int, width: int, can_jump: bool
) -> list[Batch]:
    """All of a small log; else evenly spaced runs of whole impressions.

    Args:
        rows, width: the log's length, and about how many numbers a row holds.
        can_jump: whether rows keep their stored numbers, so that the gaps need not be read.
    """
    room = min(max(_MOST_VALUES // width, _RUNS), _MOST_ROWS)
    if rows <= room:
        return list(scan.batches(size, columns))
    runs = Runs(-(-rows // _RUNS), room // _RUNS)
    if can_jump:
        return list(scan.batches(size, columns, only=runs))
    pieces = (batch.filter(runs.hold(batch.first_row)) for batch in scan.batches(size, columns))
    return list(filter(len, pieces))


def thinned(sample: Sequence[Batch], width: int) -> Iterator[Batch]:
    """As much of a sample as fits once each row is encoded into `width` numbers."""
    share = 2 * _MOST_VALUES / (sum(map(len, sample)) * width)
    for batch in sample:
        if len(kept := batch.evenly(share)):
            yield kept
