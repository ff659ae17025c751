"""Which of a log's files are new, which must wait, and which may not be added at all."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import polars as pl

from nbreplay.data.schema.roles import LogOptions
from nbreplay.data.source import Source, short_name
from nbreplay.data.sources.fingerprint import content_digest
from nbreplay.data.sources.late_rewards import reward_folders, with_late_rewards
from nbreplay.data.sources.opening import open_source
from nbreplay.data.sources.parquet import ParquetSource, UnopenedFile, list_files
from nbreplay.data.sources.structs import unpacked
from nbreplay.data.time_span import TimeSpan, time_span
from nbreplay.errors import InputError, require
from nbreplay.monitoring.state import State
from nbreplay.storage.paths import is_url, paths_of, without_secrets

_FEWEST_ROWS, _MOST_STEPS = 5000, 100
"""A backlog is added in steps, so that later rows get a model. These bound their number."""
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Arrival:
    """A file that the state does not know. A table in memory counts as one, and has no `file`."""

    file: UnopenedFile | None
    place: str
    stamp: str
    source: Source
    times: TimeSpan | None


@dataclass(frozen=True)
class Window:
    """How long a reward may take: in seconds, or else in the log's own plain numbers."""

    length: float
    in_seconds: bool

    @classmethod
    def parse(cls, given: str | float) -> "Window":
        text = str(given).strip().lower()
        unit = _UNITS.get(text[-1:])
        number = pl.Series([text[:-1].strip() if unit else text]).cast(float, strict=False)[0]
        require(
            number is not None and 0 <= number < 1e18,
            f"--window {given} cannot be used. Give a length with its unit, such as 30m, 2h or 7d.",
        )
        return cls(number * (unit or 1), unit is not None)


class Arrivals:
    """The files that may be added now. Making it notes them in the state, in memory.

    A file that is known is not opened, unless its size or its time has changed.

    Attributes:
        ready: the files to add, in the order of their times where they have those.
        waiting_rows: those of the files whose reward window is still open.
    """

    def __init__(self, log: Any, state: State, options: LogOptions, window: Window | None) -> None:
        self._paths = list(log) if isinstance(log, list | tuple) else [log]
        self._options, self._window = options, window
        self._known = {row[0]: row for row in state.files.iter_rows()}
        self.remarks, self._listed = list[str](), set[str]()
        found = self._new_files() if paths_of(log) else self._new_table(open_source(log))
        found = [each for each in found if each.source.rows]
        if all(each.times for each in found):
            found.sort(key=lambda each: each.times.last if each.times else 0)
        closed = self._closed(found)
        self.waiting_rows = sum(each.source.rows for each in found[len(closed) :])
        self.ready = self._not_seen_before(closed)
        state.files = pl.DataFrame(list(self._known.values()), state.files.schema, orient="row")

    def _new_table(self, source: Source) -> list[Arrival]:
        place, times = f"the table {content_digest(source)}", time_span(source, self._options)
        return [] if place in self._known else [Arrival(None, place, "", source, times)]

    def _new_files(self) -> list[Arrival]:
        (listed, self.remarks), found = list_files(self._paths), []
        for file in listed:
            place = without_secrets(file.place) if is_url(file.place) else _real(file.place)
            require(place not in self._listed, f"{file.place} is given twice. Name each file once.")
            self._listed.add(place)
            known, stamp = self._known.get(place), self._stamp(file)
            if known is None:
                source = self._alone(file)
                # A folder's name may hold the time.
                times = time_span(self._open(file) if file.partitions else source, self._options)
                found.append(Arrival(file, place, stamp, source, times))
            elif stamp != known[1]:
                require(
                    content_digest(self._alone(file)) == known[2],
                    f"{without_secrets(file.place)} has changed since it was added, and its rows "
                    "cannot be taken back. Restore it, or start a new --state. If rewards are "
                    "filled in later, give that one a --window.",
                )
                self._known[place] = place, stamp, *known[2:]
        return found

    def _open(self, *files: UnopenedFile) -> ParquetSource:
        return ParquetSource([each.place for each in files], only=files)

    def _alone(self, file: UnopenedFile) -> Source:
        """Without the columns that its folders' names give."""
        return self._open(file._replace(partitions={}))

    def _stamp(self, file: UnopenedFile) -> str:
        """What shows cheaply that a file may have changed. At a URL that is its number of rows."""
        if is_url(file.place):
            return str(self._open(file).rows)
        found = os.stat(file.place)
        return f"{found.st_size} {found.st_mtime_ns} {file.of_table and file.of_table.rows}"

    def _closed(self, found: list[Arrival]) -> list[Arrival]:
        """Plain numbers go by the log's latest time, since no clock counts in them."""
        if (window := self._window) is None:
            return found
        ends = []
        for each in found:
            if each.times is None:
                raise InputError(
                    f"{each.source.name}: --window needs each row's time. Name that column with "
                    "--map timestamp=COLUMN. If it is text, the year must come first."
                )
            remedy = "with its unit, such as 2h" if each.times.in_seconds else "as a plain number"
            require(
                each.times.in_seconds == window.in_seconds,
                f"{each.source.name}: --window is not in the units of its times. Give it {remedy}.",
            )
            ends.append(each.times.last)
        now = time.time() if window.in_seconds else max(ends, default=0)
        return [each for each, end in zip(found, ends, strict=True) if end + window.length <= now]

    def _not_seen_before(self, found: Sequence[Arrival]) -> list[Arrival]:
        """A file that has only moved is known under its new name from now on."""
        by_digest, new = {row[2]: place for place, row in self._known.items()}, []
        for each in found:
            earlier = by_digest.get(content := content_digest(each.source))
            require(
                earlier not in self._listed,
                f"{each.source.name} holds the same rows as {earlier}, so they would count twice. "
                "Remove the copy.",
            )
            if earlier is None:
                new.append(each)
            else:
                del self._known[earlier]
            by_digest[content] = each.place
            self._known[each.place] = each.place, each.stamp, content, each.source.rows
        return new

    def steps(self) -> Iterator[tuple[Source, TimeSpan | None]]:
        """The new rows in parts, each of which is predicted by a model of those before it."""
        enough = max(_FEWEST_ROWS, sum(each.source.rows for each in self.ready) / _MOST_STEPS)
        step, rows = list[Arrival](), 0
        for each in self.ready:
            step.append(each)
            if (rows := rows + each.source.rows) >= enough or each is self.ready[-1]:
                yield self._joined(step), _span_of(step)
                step, rows = [], 0

    def _joined(self, step: Sequence[Arrival]) -> Source:
        if step[0].file is None:
            return step[0].source
        source = self._open(*(each.file for each in step if each.file))
        require(
            self._window is not None or not reward_folders(source),
            f"{short_name(self._paths)}: its rewards come late, and a row is added only once. Say "
            "how long a reward may take, as in --window 2h.",
        )
        return unpacked(with_late_rewards(source, self._window.length if self._window else None))


def deliveries(state: State) -> int:
    """How many days the files stand for, in a log without times: one a folder, or else a file."""
    places = state.files["place"]
    folders = places.str.replace(r"[^/\\]*$", "").n_unique()
    return folders if folders > 1 else len(places)


def _span_of(step: Sequence[Arrival]) -> TimeSpan | None:
    spans = [each.times for each in step if each.times]
    return reduce(TimeSpan.joined, spans) if len(spans) == len(step) else None


def _real(path: str) -> str:
    """As text that can be stored, whatever bytes the name has."""
    return os.path.realpath(path).encode(errors="backslashreplace").decode()
