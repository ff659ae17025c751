"""A group of runs goes through the log in tasks. Between two, all its state fits in a snapshot."""

import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from threadpoolctl import threadpool_limits

from nbreplay.replay.engine.loop import REPLAYING, Engine, Observer
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import RunGroup
from nbreplay.replay.execution.resumable import ResumabilityCheck
from nbreplay.replay.execution.snapshots import restore_snapshot, take_snapshot
from nbreplay.replay.trace.parts import Parts
from nbreplay.replay.trace.recorder import Recorder, Tracing
from nbreplay.storage.array_file import Arrays, prefixed, under

PickledJob = tuple[str, bytes]
"""The version of nbreplay that pickled it, and the job."""
TRACE = "trace/"
_TIME_RATIO = 10
"""A task lasts at least this many times as long as it took to set up."""


@dataclass(frozen=True)
class Job:
    """All that a worker is given once. `tracing` is None where no run is written."""

    study: Study
    tracing: Tracing | None


class TaskRunner:
    """A group's engine, with the recorder of its part of the trace."""

    def __init__(
        self,
        job: Job,
        engine: Engine,
        snapshot: Arrays,
        observers: Sequence[Observer] = (),
        until: int | None = None,
        overlap: bool = False,
    ) -> None:
        self.engine, self._recorder = engine, job.tracing and Recorder(job.tracing, engine)
        self.resumability = ResumabilityCheck(engine.runners)
        if snapshot:
            restore_snapshot(engine, engine.group, snapshot)
        if self._recorder:
            self._recorder.state |= {k: v.copy() for k, v in under(TRACE, snapshot).items()}
        observers = [self._recorder, *observers] if self._recorder else observers
        self._steps = engine.steps(observers, until, overlap)

    def advance(self, folder: Path | None, enough: Callable[[int], bool]) -> dict[str, str]:
        """Go on until `enough`, which is told each batch's rows. Gives each table's new file."""
        with Parts(folder) as parts:
            if self._recorder:
                self._recorder.parts = parts
            for rows in self._steps:
                if enough(rows) and self.resumability.possible():
                    break
        return parts.files

    def snapshot(self) -> Arrays:
        traced = prefixed(TRACE, self._recorder.state) if self._recorder else {}
        return take_snapshot(self.engine) | traced

    def close(self) -> None:
        self._steps.close()


class Task(NamedTuple):
    """Work for a worker: for so many seconds, or through the shard that ends before `until`."""

    group: RunGroup
    snapshot: Arrays
    seconds: float
    until: int | None = None


class TaskResult(NamedTuple):
    """A worker's answer. `tables` holds the task's part of each table of the trace, as Parquet."""

    snapshot: Arrays
    tables: dict[str, bytes]


class Workers(Protocol):
    """The processes that tasks are sent to: on this machine, or on a Dask cluster."""

    count: int

    def load(self, pickled: PickledJob, most_tasks: int) -> None: ...

    def submit(self, task: Task) -> Future[Any]: ...

    def result(self, future: Future[Any]) -> TaskResult | None: ...

    def close(self) -> None: ...


def run_task(job: Job, task: Task) -> TaskResult:
    """It changes nothing outside itself, so a task that was lost is simply done again."""
    began, engine = time.monotonic(), Engine(job.study, task.group)
    runner = TaskRunner(job, engine, task.snapshot, until=task.until)
    end = began + max(task.seconds, _TIME_RATIO * (time.monotonic() - began) * bool(task.seconds))
    warming = task.group.sharded and engine.phase < REPLAYING

    def enough(rows: int) -> bool:
        return time.monotonic() >= end or (warming and engine.phase == REPLAYING)

    with closing(runner), threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
        files = runner.advance(Path(scratch), enough)
        tables = {table: (Path(scratch) / file).read_bytes() for table, file in files.items()}
    return TaskResult(engine.totals.arrays() if task.until else runner.snapshot(), tables)
