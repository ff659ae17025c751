"""From the events of a text format to a log."""

import itertools
import os
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.data.ids import are_integers
from nbreplay.data.importers.lines import FatalParseError, ParseError, numbered_lines
from nbreplay.data.importers.places import ChosenPlaces, numbered_by_features
from nbreplay.data.importers.staging import scratch_folder
from nbreplay.data.log import Log
from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.data.schema.footer import Written, write_log
from nbreplay.data.schema.roles import Layout, LogOptions
from nbreplay.data.source import ROW, require_distinct, short_name
from nbreplay.data.sources.parquet import ParquetSource
from nbreplay.errors import InputError, require, require_choice
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.paths import PathLike

Sparse = list[tuple[int, float]]
_CHUNK_VALUES, _CHUNK_ROWS = 1 << 20, 1 << 13
MAX_EVENT_VALUES = 1 << 24
_LOOK_AHEAD = 1000
_RENUMBERED = (
    "The chosen candidate has the same place in every event, so its place tells what was chosen. "
    "Each event's candidates are numbered by their features instead. Evaluate policies that score "
    "the features, and not one that names an action."
)
_PLACES_TELL = (
    "The first slot's action has the same place in every event, so the actions may be listed in "
    "the order in which they were shown. Their numbers would then tell what was chosen: evaluate "
    "policies that score the features alone, or export the actions in their original order."
)


@dataclass(slots=True)
class Event:
    """One decision. Ids are text.

    Attributes:
        candidates: None for all actions up to the log's greatest, from 1, or from 0 if it has one.
        place: the chosen candidate's, from 0, where ids are only places in the event.
        eval_action: what another policy would have played, where the log says so.
        position: the slot in a ranking, from 0. `propensity` is then given the slots above.
        slot: the slot among a slate's separate choices, from 0.
    """

    action: str
    reward: float
    propensity: float
    candidates: list[str] | None
    context: Sparse
    arms: list[Sparse] | None = None
    weight: float = 1.0
    timestamp: int | None = None
    event_id: str | None = None
    place: int | None = None
    eval_action: str | None = None
    impression: int | None = None
    position: int | None = None
    slot: int | None = None
    prefix_propensity: float | None = None


@dataclass(frozen=True)
class SlotColumns:
    """The columns that a kind of slate has beside the action and the reward, and their roles."""

    names: tuple[str, ...]
    roles: Mapping[str, str]
    remark: str


@dataclass(slots=True)
class Slate:
    """An event with a row for each slot. An import has one kind of these, or none."""

    rows: list[Event]
    columns: SlotColumns


Parsed = Event | Slate | ParseError | str
"""An event, what is wrong with one, or why one is left out by the format's own rule."""


@dataclass(frozen=True)
class Format:
    """A text format. `timestamp` counts microseconds, and a `constant` leads the context.

    Attributes:
        remark: how the files were read.
        doubt: why they may be of another format, and what to do then.
        noticed: `parse` counts here what deserves a warning. Each key reads after its count.
    """

    parse: Callable[[PathLike], Iterator[Parsed]]
    width: int
    constant: bool
    remark: str = ""
    doubt: str = ""
    noticed: Counter[str] = field(default_factory=Counter)


def line_by_line(event: Callable[[str], Event | Slate | str], path: PathLike) -> Iterator[Parsed]:
    """For formats with an event a line. `event` raises `ParseError`."""
    for at, text in numbered_lines(path):
        try:
            if text:
                yield event(text)
        except ParseError as fault:
            yield fault.at(at)


def most_candidates(width: int) -> int:
    return min(MAX_CANDIDATES, MAX_EVENT_VALUES // width)


def check_offer(candidates: int, width: int) -> None:
    if candidates > (most := most_candidates(width)):
        raise ParseError(
            f"it offers over {most:,} actions, the limit at this width",
            remedy="Check where that event ends",
        )


def as_paths(sources: PathLike | Sequence[PathLike]) -> list[PathLike]:
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    require(bool(paths), "name at least one file to import.")
    return paths


def import_events(
    paths: Sequence[PathLike], output: PathLike, form: Format, on_invalid: str
) -> Written:
    """The files are parsed once, into a draft. Only then is it known which columns they fill."""
    require_choice("on_invalid", on_invalid, ("stop", "skip"))
    refuse_overwrite(output, paths)
    require_distinct(short_name(paths), [Path(path).resolve() for path in paths])
    draft = _Draft(form, on_invalid == "skip")
    with scratch_folder(output) as folder:
        rows = write_log(folder / "draft", draft.frames(paths), Layout())
        left_out = [f"{n:,} {why}" for why, n in draft.left_out.items()]
        causes = [f"{n:,} where {why}" for why, n in draft.skipped.items()]
        found = "; ".join(left_out + causes) or "it is empty"
        remedy = form.doubt or "Check that it is of this format."
        require(rows > 0, f"{short_name(paths)} has no labelled events ({found}). {remedy}")
        roles = {"weight": "weight"} if "weight" in draft.filled else {}
        roles |= draft.slots.roles if draft.slots else {}
        layout = Layout(roles, skipped=draft.skipped)
        write_log(folder / "log", map(draft.finished, draft.read(folder / "draft")), layout)
        log = Log(folder / "log", LogOptions())
        (folder / "log").replace(Path(output).resolve())
    notes = [draft.slots.remark] if draft.slots else []
    notes += [f"Left out: {text}." for text in left_out]
    warnings = [text.replace(str(folder / "log"), str(output)) for text in log.warnings()]
    if draft.slots:
        warnings = [text.replace("invalid rows", "invalid events") for text in warnings]
    warnings += [f"{n:,} {what}" for what, n in form.noticed.items()]
    if draft.renumbers:
        warnings.append(_RENUMBERED)
    if draft.slots and draft.places.tell_the_choice:
        warnings.append(_PLACES_TELL)
    if form.doubt:
        warnings.append(form.doubt)
    written = Written(str(output), rows, len(log.actions), warnings)
    return replace(written, notes=[*filter(None, [form.remark]), *notes])


class _Draft:
    def __init__(self, form: Format, skip: bool) -> None:
        self._form, self._skip = form, skip
        self.left_out: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.filled = {"action", "reward", "propensity"}
        self._gaps: set[str] = set()
        self._whole_ids, self._least, self._greatest = True, 1, 0
        self.places = ChosenPlaces()
        self.slots: SlotColumns | None = None
        self._impressions = itertools.count()

    @property
    def renumbers(self) -> bool:
        """Never with slots, where each row would give the same action another number."""
        return self.places.tell_the_choice and "arm_features" in self.filled and not self.slots

    def _events(self, paths: Sequence[PathLike]) -> Iterator[Event]:
        for path in paths:
            parsed, any_sound = self._form.parse(path), False
            for found in parsed:
                if isinstance(found, Event | Slate):
                    any_sound = True
                    rows = [found] if isinstance(found, Event) else self._rows_of(found)
                    self.places.add(rows[0].place, len(rows[0].arms or ()), rows[0].propensity)
                    yield from rows
                elif isinstance(found, str):
                    self.left_out[found] += 1
                elif self._skip and not isinstance(found, FatalParseError):
                    self.skipped[found.cause] += 1
                else:
                    can_skip = found.skippable and (any_sound or _goes_on_soundly(parsed))
                    raise self._refusal(path, found, can_skip)

    def _rows_of(self, slate: Slate) -> list[Event]:
        if self.slots is None:
            self.slots = slate.columns
            self.filled = {"action", "reward", *slate.columns.names}
        impression = next(self._impressions)
        for row in slate.rows:
            row.impression = impression
        return slate.rows

    def _refusal(self, path: PathLike, fault: ParseError, can_skip: bool) -> InputError:
        shown = f" ({reprlib.repr(fault.text)})" if fault.text != "" else ""
        or_skip = ", or drop such events with --on-invalid skip" if can_skip else ""
        remedy = self._form.doubt or f"{fault.remedy}{or_skip}."
        return InputError(f"{path}, line {fault.line}: {fault.cause}{shown}. {remedy}")

    def frames(self, paths: Sequence[PathLike]) -> Iterator[pl.DataFrame]:
        held, values = [], 0
        for event in self._events(paths):
            held.append(event)
            values += self._form.width * (1 + len(event.arms or ())) + 8 * len(
                event.candidates or ()
            )
            if values >= _CHUNK_VALUES or len(held) == _CHUNK_ROWS:
                yield self._frame(held)
                held, values = [], 0
        if held:
            yield self._frame(held)

    def _frame(self, events: list[Event]) -> pl.DataFrame:
        form, arms = self._form, [vector for event in events for vector in event.arms or ()]
        context = _dense([event.context for event in events], form.width, form.constant)
        counts = np.array([len(event.arms or ()) for event in events])
        columns = {
            name: pl.Series([getattr(event, name) for event in events], dtype=dtype)
            for name, dtype in _SCALARS.items()
        }
        offers = pa.array([event.candidates for event in events], pa.large_list(pa.large_string()))
        columns["candidates"] = pl.Series(offers)
        columns["timestamp"] = columns["timestamp"].cast(pl.Datetime("us", "UTC"))
        frame = pl.DataFrame(columns | {"context": context})
        frame = frame.with_columns(arm_features=_grouped(_dense(arms, form.width, False), counts))
        present = {name: frame[name].is_not_null() for name in _OPTIONAL}
        self.filled |= {name for name, there in present.items() if there.any()}
        self._gaps |= {name for name, there in present.items() if not there.all()}
        self.filled.add("context")
        if any(arms):
            self.filled.add("arm_features")
        if (frame["weight"] != 1).any():
            self.filled.add("weight")
        ids = pl.concat(
            [frame["action"], frame["candidates"].explode(empty_as_null=False).drop_nulls()]
        )
        self._whole_ids &= are_integers(ids)
        if (ids == "0").any():
            self._least = 0
        greatest = ids.cast(pl.Int64, strict=False).max()
        self._greatest = max(self._greatest, greatest or 0)  # type: ignore[assignment]
        return frame

    def read(self, draft: Path) -> Iterator[pl.DataFrame]:
        """Times that some events lack could not say whether the log is in order."""
        source, unfit = ParquetSource([draft]), self._gaps & {"timestamp"}
        return source.read([name for name in source.schema if name in self.filled - unfit])

    def finished(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self._whole_ids:
            kinds = {
                "action": pl.Int64(),
                "eval_action": pl.Int64(),
                "candidates": pl.List(pl.Int64),
            }
            frame = frame.with_columns(frame[c].cast(kinds[c]) for c in kinds if c in frame)
        if "candidates" in self.filled & self._gaps:
            every = pl.int_range(self._least, self._greatest + 1).implode()
            frame = frame.with_columns(pl.col("candidates").fill_null(every))
        if self.renumbers:
            frame = numbered_by_features(frame)
        return frame.drop(ROW)


def _goes_on_soundly(parsed: Iterator[Parsed]) -> bool:
    """If no event of a file can be read, it is of another format, and skipping will not help."""
    try:
        ahead = itertools.islice(parsed, _LOOK_AHEAD)
        return any(isinstance(each, Event | Slate) for each in ahead)
    except InputError:
        return False


_OPTIONAL = ("candidates", "timestamp", "event_id", "eval_action")
_SCALARS: dict[str, pl.DataType] = {
    "timestamp": pl.Int64(),
    "event_id": pl.String(),
    **dict.fromkeys(("impression", "position", "slot"), pl.Int64()),
    "action": pl.String(),
    "eval_action": pl.String(),
    **dict.fromkeys(("reward", "propensity", "prefix_propensity", "weight"), pl.Float64()),
}


def _dense(vectors: Sequence[Sparse], width: int, constant: bool) -> pl.Series:
    pairs = itertools.chain.from_iterable(vectors)
    entries = np.fromiter(itertools.chain.from_iterable(pairs), np.float64).reshape(-1, 2)
    rows = np.repeat(np.arange(len(vectors)), [len(vector) for vector in vectors])
    dense = np.zeros((len(vectors), constant + width), np.float32)
    dense[:, :constant] = 1
    np.add.at(dense, (rows, constant + entries[:, 0].astype(np.int64)), entries[:, 1])
    return pl.Series(dense).arr.to_list()


def _grouped(vectors: pl.Series, counts: np.ndarray) -> pl.Series:
    return pl.Series(
        pa.LargeListArray.from_arrays(np.append(0, counts.cumsum()), vectors.to_arrow())
    )
