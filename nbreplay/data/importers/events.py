"""The events of a text format, one by one and in blocks."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.arrays import Ints
from nbreplay.data.features.csr import SPARSE_WIDTH, Csr
from nbreplay.data.importers.lines import ParseError, TextFile
from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.errors import require
from nbreplay.storage.paths import PathLike

Sparse = list[tuple[int, float]]
MAX_EVENT_VALUES = 1 << 24
WITHOUT_LABEL = "events without a label"
NOT_SHOWN = "events marked _skipLearn, which were never shown"
SCALARS: dict[str, pl.DataType] = {
    "timestamp": pl.Int64(),
    "event_id": pl.String(),
    **dict.fromkeys(("impression", "position", "slot"), pl.Int64()),
    "action": pl.String(),
    "eval_action": pl.String(),
    **dict.fromkeys(("reward", "propensity", "prefix_propensity", "weight"), pl.Float64()),
}
"""The fields of an event that are single values."""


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


@dataclass(frozen=True)
class EventBlock:
    """Many events, as columns.

    Attributes:
        frame: the `SCALARS`, and `candidates`.
        arms: a vector for each candidate, event after event.
        arm_counts: how many of those each event has.
        places: each event's `place`, or -1.
        left_out: how many events between these were left out, by reason.
    """

    frame: pl.DataFrame
    context: Csr
    arms: Csr
    arm_counts: Ints
    places: Ints
    left_out: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Sequence[Event]) -> "EventBlock":
        columns = {
            name: pl.Series([getattr(event, name) for event in events], dtype=dtype)
            for name, dtype in SCALARS.items()
        }
        offers = pa.array([event.candidates for event in events], pa.large_list(pa.large_string()))
        return cls(
            frame=pl.DataFrame(columns | {"candidates": pl.Series(offers)}),
            context=Csr.of_pairs([event.context for event in events]),
            arms=Csr.of_pairs([vector for event in events for vector in event.arms or ()]),
            arm_counts=np.array([len(event.arms or ()) for event in events]),
            places=np.array([-1 if event.place is None else event.place for event in events]),
        )


Parsed = Event | EventBlock | Slate | ParseError | str
"""Events, what is wrong with one, or why one is left out by the format's own rule."""


@dataclass(frozen=True)
class Format:
    """A text format. `timestamp` counts microseconds, and a `constant` leads the context.

    Attributes:
        hashed_from: the name of the format, if its features are hashed.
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
    hashed_from: str | None = None


def line_by_line(event: Callable[[str], Event | Slate | str], file: TextFile) -> Iterator[Parsed]:
    """For formats with an event a line. `event` raises `ParseError`."""
    for at, text in file.lines():
        try:
            if text:
                yield event(text)
        except ParseError as fault:
            yield fault.at(at)


def stored_zeros(width: int) -> int:
    """The numbers that a vector without any feature takes in the log, or 1 if it takes none."""
    return 1 if width == SPARSE_WIDTH else width


def most_candidates(width: int) -> int:
    return min(MAX_CANDIDATES, MAX_EVENT_VALUES // stored_zeros(width))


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
