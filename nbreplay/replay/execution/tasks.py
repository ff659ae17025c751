"""A lane goes through the log in legs. Between two, all that it is fits in a snapshot."""

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from nbreplay.replay.engine.loop import REPLAYING, Engine, Watcher
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import Lane
from nbreplay.replay.execution.resumable import Pausing
from nbreplay.replay.execution.snapshots import restore_snapshot, take_snapshot
from nbreplay.replay.trace.parts import Parts
from nbreplay.replay.trace.recorder import Recorder, Tracing
from nbreplay.storage.array_file import Arrays, prefixed, under

TRACE = "trace/"
_PATIENCE = 10
"""A leg lasts at least this many times as long as it took to set up."""


@dataclass(frozen=True)
class Job:
    """All that a worker is given once. `tracing` is None where no run is written."""

    study: Study
    tracing: Tracing | None


class Runner:
    """A lane's engine, with the recorder of its part of the trace."""

    def __init__(
        self,
        job: Job,
        engine: Engine,
        snapshot: Arrays,
        watchers: Sequence[Watcher] = (),
        until: int | None = None,
        overlap: bool = False,
    ) -> None:
        self.engine, self._recorder = engine, job.tracing and Recorder(job.tracing, engine)
        self.pausing = Pausing(engine.players)
        if snapshot:
            restore_snapshot(engine, engine.lane, snapshot)
        if self._recorder:
            self._recorder.state |= {k: v.copy() for k, v in under(TRACE, snapshot).items()}
        watchers = [self._recorder, *watchers] if self._recorder else watchers
        self._steps = engine.steps(watchers, until, overlap)

    def leg(self, folder: Path | None, enough: Callable[[int], bool]) -> dict[str, str]:
        """Go on until `enough`, which is told each batch's rows. Gives each table's new file."""
        with Parts(folder) as parts:
            if self._recorder:
                self._recorder.parts = parts
            for rows in self._steps:
                if enough(rows) and self.pausing.possible():
                    break
        return parts.files

    def snapshot(self) -> Arrays:
        traced = prefixed(TRACE, self._recorder.state) if self._recorder else {}
        return take_snapshot(self.engine) | traced

    def close(self) -> None:
        self._steps.close()


class Task(NamedTuple):
    """A leg for a worker: for so many seconds, or through the piece that ends before `until`."""

    lane: Lane
    snapshot: Arrays
    seconds: float
    until: int | None = None


class Done(NamedTuple):
    """`tables` holds the leg's part of each table of the trace, as Parquet."""

    snapshot: Arrays
    tables: dict[str, bytes]


def do(job: Job, task: Task) -> Done:
    """It changes nothing outside itself, so a task that was lost is simply done again."""
    began, engine = time.monotonic(), Engine(job.study, task.lane)
    runner = Runner(job, engine, task.snapshot, until=task.until)
    end = began + max(task.seconds, _PATIENCE * (time.monotonic() - began) * bool(task.seconds))
    warming = task.lane.in_pieces and engine.phase < REPLAYING

    def enough(rows: int) -> bool:
        return time.monotonic() >= end or (warming and engine.phase == REPLAYING)

    with closing(runner), threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
        files = runner.leg(Path(scratch), enough)
        tables = {table: (Path(scratch) / file).read_bytes() for table, file in files.items()}
    return Done(engine.ledger.arrays() if task.until else runner.snapshot(), tables)
