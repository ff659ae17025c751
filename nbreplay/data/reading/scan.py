"""One pass over a log: filter, re-cut, check and number its rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from nbreplay.arrays import Ints, anonymous, flatten
from nbreplay.data.batch import Batch
from nbreplay.data.reading.decoding import Decoder
from nbreplay.data.reading.shards import Offset
from nbreplay.data.reading.where import Where
from nbreplay.data.schema.roles import CONTINUOUS_ACTION, REWARD_ROLES, Layout, LogOptions
from nbreplay.data.schema.splits import Split
from nbreplay.data.source import ROW, Source, Wanted
from nbreplay.data.validation import RowValidator
from nbreplay.data.widths import stretches
from nbreplay.errors import InputError

MAX_IMPRESSION_ROWS = 10_000
_WORKING_BYTES = 31 << 20
_DECISION = ("action", "reward", "propensity", "candidates")
_ALWAYS_READ = (
    *_DECISION,
    "user",
    "impression",
    "position",
    "weight",
    "logger",
    CONTINUOUS_ACTION,
    *REWARD_ROLES,
)


class Spans(NamedTuple):
    """Stored rows, each stretch from its start up to its end. They are in order, and apart."""

    starts: Ints
    ends: Ints

    def of(self, frame: pl.DataFrame) -> Ints:
        """For each row, the first stretch that ends after it."""
        return self.ends.searchsorted(frame[ROW].to_numpy(), "right")

    def touch(self, start: int, end: int) -> bool:
        return bool(((self.starts < end) & (self.ends > start)).any())

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(
            self.starts.searchsorted(frame[ROW].to_numpy(), "right") > self.of(frame)
        )


class Scan:
    """A pass over a log, whose batches do not depend on its files and row groups."""

    def __init__(
        self,
        source: Source,
        layout: Layout,
        decoder: Decoder,
        options: LogOptions,
        splits: Sequence[Split],
    ) -> None:
        self._source, self._layout, self._decoder = source, layout, decoder
        # Once glibc has had a block this large back, it keeps the batches' smaller ones for
        # reuse. Otherwise it returns them to the system, which must clear them for each batch.
        np.empty(_WORKING_BYTES, np.uint8)
        self._skip = options.on_invalid == "skip"
        # Dropping rows for what came after the choice would bias every estimate.
        self._known_before = [*layout.feature_columns, *layout.named(["timestamp"])]
        self.where = Where(source, options.where) if options.where else None
        self._filters = [each for each in (self.where, *splits) if each]

    def batches(
        self,
        size: int,
        columns: Sequence[str] = (),
        skipped: Counter[str] | None = None,
        only: Spans | None = None,
        since: Offset | None = None,
        logged_only: bool = False,
        narrow: bool = False,
    ) -> Iterator[Batch]:
        """Batches of about `size` rows that never split an impression.

        Args:
            columns: what to read beside the narrow columns.
            skipped: receives the number of invalid rows by cause.
            only: lets the source jump over the other rows, which are not counted.
            since: where to start.
            logged_only, narrow: as for `Decoder.decode`.
        """
        start, first = since or Offset()
        later: Wanted | None = (lambda _, end: end > first) if first else None
        wanted = only.touch if only else later
        frames: Iterable[pl.DataFrame] = self._source.read(self._columns(columns), wanted)
        if first:
            frames = (frame.slice(max(first - frame[ROW][0], 0)) for frame in frames)
        for each in (only, *self._filters) if only else self._filters:
            frames = map(each.apply, frames)
        frames = self._cut(frames, size)
        if narrow and self._decoder.shape.has_wide_rows:
            frames = (part for frame in frames for part in self._by_width(frame, size))
        for frame in frames:
            checks = RowValidator(self._source, frame)
            with np.errstate(invalid="ignore"):
                batch = self._decoder.decode(checks, logged_only, narrow)
            if not self._skip:
                checks.stop(can_skip=self._known_before)
            elif not (good := checks.skip(Counter() if skipped is None else skipped)).all():
                batch = batch.filter(good)
            if len(batch):
                yield self._numbered(batch, start)
            start += len(batch)

    def _columns(self, extra: Sequence[str]) -> list[str]:
        layout = self._layout
        columns = [*layout.named(_ALWAYS_READ), *extra, *layout.metric_columns]
        columns += layout.named([layout.propensity_role or ""])
        columns += [name for each in self._filters for name in each.columns]
        if self._skip:
            # Every pass must drop the same rows, so every pass checks everything.
            columns += layout.named(["timestamp", "logging_probs", "expected_rewards"])
            columns += layout.named(["side_rewards", "facet_rewards"])
            columns += layout.named(["prefix_propensity", "slate_propensity", "logging_scores"])
            columns += layout.named(["logger_propensities", "category_propensity"])
            columns += layout.feature_columns
        return list(dict.fromkeys(columns))

    def _cut(self, frames: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
        held = None
        for frame in frames:
            held = frame if held is None or held.is_empty() else pl.concat([held, frame])
            while held.height >= size and (end := self._impression_end(held, size)):
                yield held.head(end)
                held = held.slice(end)
        if held is not None and held.height:
            yield held

    def _by_width(self, frame: pl.DataFrame, size: int) -> Iterator[pl.DataFrame]:
        """With its wide rows apart, in frames of about as many candidates as the others have."""
        count = flatten(frame[self._layout.columns["candidates"]])[1]
        usual, column = self._decoder.shape.usual_candidates, self._layout.get("impression")
        if count.max() <= usual:
            yield frame
            return
        runs = anonymous(frame[column]).rle_id().to_numpy() if column else np.arange(len(count))
        for start, end, is_wide in stretches(count, runs, usual):
            rows = max(size * usual // int(count.max()), 1) if is_wide else size
            yield from self._cut([frame[start:end]], rows)

    def _impression_end(self, frame: pl.DataFrame, size: int) -> int | None:
        """The end of the impression that holds row `size` - 1, if the frame reaches past it."""
        column = self._layout.get("impression")
        if column is None:
            return size
        ids = anonymous(frame[column]).slice(size - 1, MAX_IMPRESSION_ROWS + 1)
        others = ids.ne_missing(ids.head(1)).arg_true()
        if len(others):
            return size - 1 + int(others[0])
        if len(ids) > MAX_IMPRESSION_ROWS:
            raise self._too_long(frame[ROW][size - 1])
        return None

    def _too_long(self, stored_row: int) -> InputError:
        file, row = self._source.locate(stored_row)
        return InputError(
            f"{file}: column {self._layout.get('impression')!r} holds one value for over "
            f"{MAX_IMPRESSION_ROWS:,} rows, which is the limit (at {row}). It must name one slate "
            "shown once; ignore it with --map impression=."
        )

    def _numbered(self, batch: Batch, start: int) -> Batch:
        first = last = row = np.arange(start, start + len(batch))
        if column := self._layout.get("impression"):
            run = anonymous(batch.frame[column]).rle_id().to_numpy()
            lengths = np.bincount(run)
            ends = start + np.cumsum(lengths)
            first, last = (ends - lengths)[run], ends[run] - 1
            if lengths.max() > MAX_IMPRESSION_ROWS:
                raise self._too_long(batch.frame[ROW][int(lengths[run].argmax())])
        batch = batch.numbered(row, first, last)
        column = self._layout.get("slate_reward")
        return _one_event_an_impression(batch, column) if column else batch


def _one_event_an_impression(batch: Batch, reward: str) -> Batch:
    """Each row repeats its slate's reward, so together they count as one event."""
    checks = RowValidator(batch.source, batch.frame)
    differs = batch.reward != batch.reward[batch.first_row - batch.row[0]]
    remedy = "Repeat the slate's reward on each row, or say --map slate_reward= for one a slot"
    checks.flag(differs, reward, "differs within an impression", remedy)
    checks.stop()
    return replace(batch, weight=batch.weight / (batch.last_row - batch.first_row + 1))
