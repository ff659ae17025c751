"""Reading a file by turns: a kernel takes the plain events, and the parser takes all others.

So only the parser words faults and warnings, and it alone says what an unusual event means.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.arrays import Ints, lists_of
from nbreplay.data.features.csr import Csr
from nbreplay.data.importers import lines
from nbreplay.data.importers.events import (
    NOT_SHOWN,
    SCALARS,
    WITHOUT_LABEL,
    Event,
    EventBlock,
    Parsed,
)
from nbreplay.data.importers.lines import TextFile
from nbreplay.data.importers.scanning import output
from nbreplay.data.importers.scanning.output import Scanned
from nbreplay.data.importers.scanning.tokens import NEWLINE, Bytes

PARSED_BYTES = 1 << 18
"""The parser reads so much of an import alone, so that a small one compiles no kernel."""
SHORTEST_BLOCK = 1 << 14
"""Fewer bytes of plain events in a row are not worth the making of a block."""
_REASONS = {output.UNLABELLED: WITHOUT_LABEL, output.UNSHOWN: NOT_SHOWN}

Scan = Callable[[Bytes, int, Scanned], int]
"""A kernel with its format's options: from the text and a place in it to where it stopped."""


class Scanner:
    """The scanner of one import's files.

    Args:
        microseconds: reads a time that an event gives as text.
    """

    def __init__(self, microseconds: Callable[[str | None], int | None] | None = None) -> None:
        self._microseconds, self._bytes_to_parse = microseconds, PARSED_BYTES
        self._out = Scanned.room_for(0)

    def read(self, file: TextFile, parsed: Iterator[Parsed], scan: Scan) -> Iterator[Parsed]:
        """What `parsed` gives, which reads that file's lines, but mostly in blocks.

        The kernel starts only after a sound event. The parser has then settled the kind of the
        file's events, and is between two of them.
        """
        resume = self._bytes_to_parse
        for found in parsed:
            yield found
            if isinstance(found, Event) and file.position >= resume:
                while block := self._next_block(file, scan):
                    yield block
                resume = file.position + SHORTEST_BLOCK
        self._bytes_to_parse = max(self._bytes_to_parse - file.position, 0)

    def _next_block(self, file: TextFile, scan: Scan) -> EventBlock | None:
        if len(file.data) - file.at < lines.BLOCK_BYTES // 8:
            file.read_more()
        if len(file.data) >= lines.MAX_LINE:
            return None
        if len(self._out.word) < len(file.data):
            self._out = Scanned.room_for(2 * len(file.data))
        data = np.frombuffer(file.data, np.uint8)
        end = scan(data, file.at, self._out)
        if end - file.at < SHORTEST_BLOCK or file.data.find(b"\0", file.at, end) >= 0:
            return None
        file.advance(end, int(np.count_nonzero(data[file.at : end] == NEWLINE)))
        return self._block(self._out)

    def _block(self, out: Scanned) -> EventBlock:
        """A copy of the events, since the next scan overwrites them."""
        events = int(out.used[output.EVENTS])
        ends, fields = out.ends[: events + 1].T.copy(), out.fields[:events].T.copy()
        arm_ends = out.arm_ends[: ends[output.ARMS, -1] + 1].copy()
        return EventBlock(
            frame=self._frame(out, ends, fields),
            context=_vectors(out, output.CONTEXT, ends[output.CONTEXT]),
            arms=_vectors(out, output.ARM, arm_ends),
            arm_counts=np.diff(ends[output.ARMS]),
            places=fields[output.PLACE],
            left_out={why: int(out.used[kind]) for kind, why in _REASONS.items() if out.used[kind]},
        )

    def _frame(self, out: Scanned, ends: Ints, fields: Ints) -> pl.DataFrame:
        name_ends = out.name_ends[: ends[output.NAMES, -1] + 1]
        buffers = pa.py_buffer(name_ends.tobytes()), pa.py_buffer(out.text[: name_ends[-1]].copy())
        names = pa.LargeStringArray.from_buffers(len(name_ends) - 1, *buffers)

        def named(numbers: Ints) -> pl.Series:
            return pl.Series(names.take(pa.array(numbers, mask=numbers == output.NONE)))

        amounts, counts = out.amounts[: fields.shape[1]].T.copy(), np.diff(ends[output.CANDIDATES])
        times = pl.Series(amounts[output.MICROSECONDS], nan_to_null=True)
        if self._microseconds:
            texts = named(fields[output.TIME_TEXT]).to_list()
            times = pl.Series(list(map(self._microseconds, texts)), dtype=pl.Int64)
        columns = {
            "timestamp": times.cast(pl.Int64),
            "event_id": named(fields[output.EVENT_ID]),
            "action": named(fields[output.ACTION]),
            "eval_action": named(fields[output.EVALUATED]),
            "reward": pl.Series(amounts[output.REWARD]),
            "propensity": pl.Series(amounts[output.PROPENSITY]),
            "weight": pl.Series(amounts[output.WEIGHT]),
        }
        nulls = pl.Series().extend_constant(None, len(counts))
        scalars = {c: columns[c] if c in columns else nulls.cast(t) for c, t in SCALARS.items()}
        offered = named(out.candidates[: ends[output.CANDIDATES, -1]])
        return pl.DataFrame(
            scalars | {"candidates": lists_of(offered, counts, pl.Series(counts == 0))}
        )


def _vectors(out: Scanned, side: int, indptr: Ints) -> Csr:
    end = indptr[-1]
    return Csr(indptr, out.indices[side, :end].copy(), out.values[side, :end].copy())
