"""What a first pass over the narrow columns learns about the rows that will be replayed."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, anonymous
from nbreplay.data.batch import Batch
from nbreplay.data.ids import Distinct, Vocabulary, as_ids
from nbreplay.data.impressions import Impressions
from nbreplay.data.reading.loggers import LoggerStatistics
from nbreplay.data.reading.shape import LogShape
from nbreplay.data.reading.shards import Offset, note_shards, offsets_in
from nbreplay.data.rewards.pairs import rival_actions
from nbreplay.data.schema.roles import Layout
from nbreplay.errors import InputError

_WATCHED_IMPRESSIONS = 1 << 17
Batches = Callable[[list[str], Counter[str]], Iterable[Batch]]
"""A pass over the log, given further columns to read and a counter of the skipped rows."""


@dataclass
class MetricStatistics:
    """The weighted sum and the extremes of a metric's column, and whether it is all 0 and 1."""

    total: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf
    binary: bool = True

    def add(self, batch: Batch) -> None:
        """The batch has the metric as its reward."""
        values = batch.shown_rewards
        self.total += float((batch.weight * batch.logger_reward).sum())
        self.lowest = min(self.lowest, float(values.min()))
        self.highest = max(self.highest, float(values.max()))
        self.binary = self.binary and bool(((values == 0) | (values == 1)).all())


@dataclass
class LogStatistics:
    """What the first pass learns about the rows. Rewards here are before `--action-cost`.

    Attributes:
        plays: [actions] how many events each was logged for.
        even_plays: [actions] how often a uniform logger would have played each.
        events: the sum of the rows' weights.
        binary: whether every reward is 0 or 1.
        uniform: whether every propensity is one over the number of candidates.
        certain: whether any propensity is 1.
        impressions, squared_lengths: the events that are impressions, and the sum of the squares
            of their numbers of events. Both are 0 in a log that does not name its impressions.
        broken_impression: where one first lacks an upper slot, or fills one twice.
        backwards: where time first runs backwards.
        unknown_time: the first time that is text in no form that sorts.
        shards: where each starts.
        offsets: some thousands of places through the log, and its end.
    """

    plays: Floats
    even_plays: Floats
    rows: int = 0
    events: float = 0.0
    reward_sum: float = 0.0
    lowest_reward: float = math.inf
    highest_reward: float = -math.inf
    binary: bool = True
    smallest_propensity: float = math.inf
    largest_weight: float = 0.0
    uniform: bool = True
    certain: bool = False
    slots: int = 1
    longest_impression: int = 1
    broken_impression: str | None = None
    impressions: float = 0.0
    squared_lengths: float = 0.0
    metrics: dict[str, MetricStatistics] = field(default_factory=dict)
    loggers: LoggerStatistics | None = None
    users: pl.Series | None = None
    backwards: str | None = None
    unknown_time: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    shards: list[Offset] = field(default_factory=lambda: [Offset()])
    offsets: list[Offset] = field(default_factory=list)

    @property
    def mean_reward(self) -> float:
        return self.reward_sum / self.events

    def most_played(self, count: int) -> Ints:
        return np.argsort(-self.plays, kind="stable")[:count]

    def add(self, batch: Batch, everything: Ints | None) -> None:
        """`everything` has all the actions, where each row offers all of them."""
        self.rows += len(batch)
        note_shards(self.shards, batch)
        self.events += float(batch.weight.sum())
        self.reward_sum += float((batch.weight * batch.logger_reward).sum())
        shown = batch.shown_rewards
        self.lowest_reward = min(self.lowest_reward, float(shown.min()))
        self.highest_reward = max(self.highest_reward, float(shown.max()))
        self.binary &= bool(((shown == 0) | (shown == 1)).all())
        ends = np.array([batch.propensity.min(), batch.propensity.max()])
        self.smallest_propensity = min(self.smallest_propensity, float(ends[0]))
        self.largest_weight = max(self.largest_weight, float(batch.weight.max()))
        over_even = batch.propensity * batch.count if everything is None else ends * len(everything)
        self.uniform &= bool((np.abs(over_even - 1) < 1e-6).all())
        self.certain |= bool(ends[1] == 1)
        self.slots = max(self.slots, int(batch.slot.max()) + 1)
        self._add_plays(batch)
        if everything is None:
            shares = np.repeat(1 / batch.count, batch.count)
            np.add.at(self.even_plays, batch.candidates[batch.offered], shares)
        else:
            self.even_plays[everything] += len(batch) / len(everything)

    def _add_plays(self, batch: Batch) -> None:
        """A row that shows several actions' rewards is shared out among them."""
        if batch.all_rewards.size:
            shares = np.repeat(batch.weight / batch.count, batch.count)
            np.add.at(self.plays, batch.candidates[batch.offered], shares)
        elif batch.rival.size:
            for actions in (batch.action, rival_actions(batch)):
                np.add.at(self.plays, actions, batch.weight / 2)
        else:
            np.add.at(self.plays, batch.action, batch.weight)

    def add_impressions(self, batch: Batch, layout: Layout) -> None:
        if self.broken_impression is None:
            broken = Impressions(batch, layout).first_broken
            self.broken_impression = None if broken is None else batch.location(broken)
        starts = np.flatnonzero(batch.row == batch.first_row)
        events = np.add.reduceat(batch.weight, starts)
        rows = np.diff(starts, append=len(batch))
        self.longest_impression = max(self.longest_impression, int(rows.max()))
        lengths = 1 if layout.get("slate_reward") else rows
        self.impressions += float((events / lengths).sum())
        self.squared_lengths += float((events * lengths).sum())


def read_statistics(
    batches: Batches, layout: Layout, shape: LogShape, actions: Vocabulary
) -> LogStatistics:
    statistics = LogStatistics(np.zeros(len(actions)), np.zeros(len(actions)))
    statistics.metrics = {column: MetricStatistics() for column in layout.metric_columns}
    statistics.loggers = LoggerStatistics(shape.loggers) if shape.loggers else None
    user, clock, impression = (layout.get(role) for role in ("user", "timestamp", "impression"))
    users, impressions, latest = Distinct(), _ImpressionCheck(), None
    everything = None if layout.get("candidates") else actions.index(shape.actions)
    for batch in batches(layout.named(["timestamp"]), statistics.skipped):
        statistics.add(batch, everything)
        if statistics.loggers:
            known = _comparable(anonymous(batch.frame[clock])) if clock else None
            statistics.loggers.add(batch, known)
        statistics.offsets[-1:] = [*offsets_in(batch), Offset.after(batch)]
        if user:
            users.add(as_ids(batch.frame[user]))
        if impression:
            impressions.add(batch, impression)
            statistics.add_impressions(batch, layout)
        for column, metric in statistics.metrics.items():
            metric.add(batch.with_reward(column))
        if clock and statistics.backwards is None:
            times = _comparable(anonymous(batch.frame[clock]))
            if times.has_nulls() and statistics.unknown_time is None:
                statistics.unknown_time = str(batch.frame[clock][times.is_null().arg_true()[0]])
            earlier = (times < times.shift(1, fill_value=latest)).arg_true()
            statistics.backwards = batch.location(earlier[0]) if len(earlier) else None
            latest = pl.lit(times.tail(1)).first()
    statistics.users = users.sorted() if user else None
    return statistics


def _comparable(times: pl.Series) -> pl.Series:
    """Times in a form that sorts. Text does only if it starts with the year; the rest is null."""
    if times.dtype.is_numeric() or times.dtype.is_temporal():
        return times
    return times.cast(pl.String).str.extract(r"^(\d{4}[-/.]\d\d[-/.]\d\d.*)")


class _ImpressionCheck:
    """The check that each impression's rows are next to each other.

    Memory is bounded by watching only the ids with the smallest hashes: all of them in a
    small log, and a random sample of them in a large one.
    """

    def __init__(self) -> None:
        self._seen = np.zeros(0, dtype=np.uint64)

    def add(self, batch: Batch, column: str) -> None:
        starts = np.flatnonzero(batch.row == batch.first_row)
        hashes = as_ids(batch.frame[column]).gather(starts).hash().to_numpy()
        merged = np.sort(np.concatenate([self._seen, np.sort(hashes)]), kind="stable")
        repeated = merged[1:][merged[1:] == merged[:-1]]
        if len(repeated):
            again = starts[np.flatnonzero(np.isin(hashes, repeated))[-1]]
            raise InputError(
                f"{batch.location(again)}: the impression {batch.frame[column][int(again)]!r} in "
                f"column {column!r} goes on after other impressions' rows. Sort the log so that "
                "each impression's rows are together."
            )
        self._seen = merged[:_WATCHED_IMPRESSIONS]
