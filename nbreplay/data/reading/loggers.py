"""Logs that several loggers wrote: which wrote each row, and what each would have done there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, matrix, numbers, usual_length
from nbreplay.data.batch import Batch
from nbreplay.data.ids import Distinct, Vocabulary, as_ids
from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import Source
from nbreplay.data.validation import RowValidator, differ
from nbreplay.errors import require

MAX_LOGGERS = 100
_PROBE_ROWS = 256


def with_logger_roles(source: Source, layout: Layout) -> Layout:
    """The lists are of use only beside each row's logger and its logged propensity."""
    if not layout.get("logger_propensities"):
        return layout
    require(
        bool(layout.get("logger")),
        f"{source.name}: the role logger_propensities needs to know which logger wrote each row. "
        "Name that column with --map logger=COLUMN.",
    )
    if layout.get("propensity") and layout.logging != "estimate":
        return layout
    return replace(layout, columns={**layout.columns, "logger_propensities": ""})


@dataclass(frozen=True)
class Loggers:
    """The loggers of a log.

    Attributes:
        column, lists: the columns of the roles `logger` and `logger_propensities`.
        width: how many entries a list has. It may have some for loggers that wrote no row.
        places: [loggers] each one's own entry in a list.
    """

    column: str
    lists: str | None
    ids: Vocabulary
    width: int
    places: Ints

    @property
    def names(self) -> list[Any]:
        return self.ids.ids.to_list()

    def of(self, frame: pl.DataFrame) -> Ints:
        """[n] the index of each row's logger."""
        return self.ids.index(frame[self.column])

    def propensities(self, checks: RowValidator, own: Floats) -> Floats:
        """[n, loggers] each one's probability of the logged action. `own` is the propensity."""
        assert self.lists is not None
        values, lengths = matrix(checks.present(self.lists), self.width)
        checks.finite(self.lists, values)
        remedy = (
            "List each logger's probability of the logged action, in the same order on all rows"
        )
        checks.flag(
            lengths != self.width, self.lists, f"does not have {self.width} entries", remedy
        )
        outside = np.asarray(((values < 0) | (values > 1)).any(axis=1))
        checks.flag(outside, self.lists, "has an entry outside [0, 1]", remedy)
        values, row_logger = values[:, self.places], (np.arange(len(own)), self.of(checks.frame))
        cause = "does not give the row's own logger the row's propensity"
        checks.flag(differ(values[row_logger], own), self.lists, cause, remedy)
        values[row_logger] = own
        return values


def read_loggers(source: Source, layout: Layout) -> Loggers | None:
    if (column := layout.get("logger")) is None:
        return None
    found = Distinct()
    for frame in source.read([column]):
        found.add(as_ids(frame[column]))
        _require_few(source, column, found.at_least())
    ids, lists = Vocabulary(found.sorted()), layout.get("logger_propensities")
    _require_few(source, column, len(ids))
    require(len(ids) > 0, f"{source.name}: column {column!r} names no logger. Fill it in.")
    loggers = Loggers(column, lists, ids, len(ids), np.arange(len(ids)))
    return _with_places(loggers, source, lists, layout.columns["propensity"]) if lists else loggers


def _require_few(source: Source, column: str, count: int) -> None:
    require(
        count <= MAX_LOGGERS,
        f"{source.name}: column {column!r} names over {MAX_LOGGERS} loggers, which is the limit. "
        "Give alike loggers one name, or ignore the column with --map logger=.",
    )


def _with_places(loggers: Loggers, source: Source, lists: str, propensity: str) -> Loggers:
    """A logger's entry is the one that most often repeats the propensity of its rows.

    Where that does not decide it, the entries follow the sorted ids.
    """
    count, first = len(loggers.ids), source.head([lists], _PROBE_ROWS)[lists]
    width = usual_length(first) or count
    require(
        count <= width <= MAX_LOGGERS,
        f"{source.name}: column {lists!r} lists {width:,} probabilities, and {loggers.column!r} "
        f"names {count} loggers. Give an entry for each logger, or ignore the column with --map "
        "logger_propensities=.",
    )
    repeats = np.eye(count, width) / 2
    for frame in source.read(list(dict.fromkeys([loggers.column, lists, propensity]))):
        gaps = np.abs(matrix(frame[lists], width)[0] - numbers(frame[propensity])[:, None])
        row_logger, nearest = loggers.of(frame), gaps == gaps.min(axis=1, keepdims=True)
        for place in range(width):
            repeats[:, place] += np.bincount(row_logger + 1, nearest[:, place], count + 1)[1:]
    return replace(loggers, width=width, places=repeats.argmax(axis=1))


class LoggerStatistics:
    """What the first pass learns about each logger's rows.

    Attributes:
        rows, events, reward_sums, smallest_propensity: [loggers].
        periods: each one's first and last time, by its index, where the log has times.
    """

    def __init__(self, loggers: Loggers) -> None:
        self._loggers = loggers
        self.rows, self.events, self.reward_sums = np.zeros((3, len(loggers.ids)))
        self.smallest_propensity = np.full(len(loggers.ids), np.inf)
        self.periods: dict[int, tuple[Any, Any]] = {}

    def add(self, batch: Batch, times: pl.Series | None) -> None:
        logger, count = self._loggers.of(batch.frame), len(self.rows)
        self.rows += np.bincount(logger, minlength=count)
        self.events += np.bincount(logger, batch.weight, count)
        self.reward_sums += np.bincount(logger, batch.weight * batch.reward, count)
        np.fmin.at(self.smallest_propensity, logger, batch.propensity)
        if times is None:
            return
        timed = pl.DataFrame({"logger": logger, "time": times}).drop_nulls()
        ends = timed.group_by("logger").agg(first=pl.min("time"), last=pl.max("time"))
        for index, first, last in ends.iter_rows():
            earliest, latest = self.periods.get(index, (first, last))
            self.periods[index] = min(earliest, first), max(latest, last)

    def warnings(self) -> Iterator[str]:
        """For the logger that ended first and the one that began last, if one took over."""
        if len(self.periods) < 2:
            return
        early = min(self.periods, key=lambda index: self.periods[index][1])
        late = max(self.periods.keys() - {early}, key=lambda index: self.periods[index][0])
        (start, end), (later_start, later_end) = self.periods[early], self.periods[late]
        apart = end < later_start
        if not apart and not isinstance(end, str) and start < later_end:
            together = _length(max(start, later_start), end)
            apart = 2 * together < _length(min(start, later_start), later_end)
        if apart:
            names = self._loggers.names
            yield (
                f"The loggers ran in different periods: {names[early]!r} from {start} to {end}, "
                f"and {names[late]!r} from {later_start} to {later_end}. If the traffic or its "
                "rewards changed meanwhile, estimates that pool them are biased. Compare each "
                "logger's rows alone, with --where."
            )


def _length(start: Any, end: Any) -> float:
    """Of a stretch between two numbers, dates, times or durations."""
    first, last = pl.Series([start, end]).to_physical()
    return float(last - first)
