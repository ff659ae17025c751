"""What `monitor` keeps between calls. It is one file, which is replaced whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
from filelock import FileLock, Timeout

from nbreplay.data.time_span import TimeSpan
from nbreplay.errors import InputError
from nbreplay.estimators.design.sequences import RunningMean
from nbreplay.estimators.intervals import Estimate, Range
from nbreplay.monitoring.result import HealthAlert
from nbreplay.policies.saved import PolicyRecord, StoredPolicy, arrays_of, from_arrays
from nbreplay.storage.access import writing
from nbreplay.storage.array_file import (
    Arrays,
    FileHeader,
    bytes_table,
    prefixed,
    read_arrays,
    table_bytes,
    under,
    write_arrays,
)
from nbreplay.storage.guard import Folder
from nbreplay.storage.paths import PathLike

STATE_FORMAT = 1
_KIND, _FILE, _LOCK = "monitor's state", "state.safetensors", "monitor.lock"
_FILES = {"place": pl.String, "stamp": pl.String, "digest": pl.String, "rows": pl.Int64}


class Watched(msgspec.Struct):
    """One policy. Its sums are over the events.

    Attributes:
        unsupported: its probability of actions that the logger could not have played.
        apart: how far its choices were from the reference's.
        weights_off: whether its mean weight has ever been shown to be wrong.
    """

    label: str
    parameters: dict[str, Any]
    is_logger: bool
    unsupported: float = 0.0
    apart: float = 0.0
    weights_off: bool = False


class Outcome(msgspec.Struct):
    """The reward or a metric's column, with its stated limits before and after costs."""

    key: str
    gross: Range
    net: Range


class Look(msgspec.Struct):
    """The figures after so many rows, with an entry for each policy."""

    rows: int
    values: list[Estimate]
    differences: list[Estimate]


class Rates(msgspec.Struct):
    """Of the rows that were added last: the rewards' mean and variance, and the shares of gaps."""

    events: int
    mean: float
    variance: float
    missing: dict[str, float]


class Record(FileHeader):
    """The part of the state that is stored as JSON.

    Attributes:
        identity: all that must not change, by the words that a message uses for it.
        metrics: each one's outcome, or the two of a ratio.
        means: by `sequences.key`.
        features: a description of those that the `models` were trained on.
        warnings: those about the rows that were added last.
    """

    identity: dict[str, str]
    max_weight: float | None
    reward_range: Range
    reference: int
    outcomes: list[Outcome] = []
    metrics: dict[str, list[int]] = {}
    policies: list[Watched] = []
    means: dict[str, RunningMean] = {}
    rows: int = 0
    skipped: int = 0
    smallest_propensity: float = 1.0
    is_uniform: bool = True
    has_users: bool = False
    has_slates: bool = False
    times: TimeSpan | None = None
    features: str = ""
    models: list[PolicyRecord] = []
    rates: Rates | None = None
    looks: list[Look] = []
    alerts: list[HealthAlert] = []
    warnings: list[str] = []


@dataclass
class State:
    """All of it.

    Attributes:
        files: a row for each that was read.
        actions: their `id`, whether each was `played`, and a column for each policy with its summed
            probability of that action.
        sketch: of the rows, by which they are known when they come again.
        models: one for each outcome, or none.
        trials: by a policy's index, what it answered when it was first tried.
    """

    record: Record
    files: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_FILES))
    actions: pl.DataFrame | None = None
    sketch: Arrays = field(default_factory=dict)
    models: list[StoredPolicy] = field(default_factory=list)
    trials: Arrays = field(default_factory=dict)

    @classmethod
    def new(
        cls, identity: dict[str, str], max_weight: float | None, rewards: Range, reference: int
    ) -> "State":
        return cls(Record(_KIND, STATE_FORMAT, identity, max_weight, rewards, reference))


def read_state(folder: PathLike) -> State | None:
    if not (file := Path(folder, _FILE)).exists():
        return None
    record, arrays = read_arrays(file, Record, _KIND, STATE_FORMAT)
    files, actions = bytes_table(arrays["files"]), bytes_table(arrays["actions"])
    models = from_arrays(record.models, under("models/", arrays))
    return State(record, files, actions, under("sketch/", arrays), models, under("trials/", arrays))


def write_state(folder: PathLike, state: State) -> None:
    assert state.actions is not None
    state.record.models = [each.record for each in state.models]
    arrays = {"files": table_bytes(state.files), "actions": table_bytes(state.actions)}
    arrays |= prefixed("sketch/", state.sketch) | prefixed("trials/", state.trials)
    arrays |= prefixed("models/", arrays_of(state.models))
    write_arrays(Path(folder, _FILE), state.record, arrays)


def state_output(folder: PathLike) -> Folder:
    is_ours = any(Path(folder, name).exists() for name in (_FILE, _LOCK))
    return Folder(folder, _KIND, (_FILE, _LOCK), is_ours)


@contextmanager
def locked(folder: PathLike) -> Iterator[None]:
    """The system frees the lock of a process that is killed, and its draft is cleared here."""
    with writing(folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
        try:
            (lock := FileLock(Path(folder, _LOCK))).acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"another monitor is at work in {folder}. Let it finish.") from error
    try:
        for draft in Path(folder).glob(f".{_FILE}.*.part"):
            draft.unlink()
        yield
    finally:
        lock.release()
