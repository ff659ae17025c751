"""Keeping workers busy with legs and pieces, and taking in what they send back."""

import math
from bisect import bisect_right
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from nbreplay.errors import InputError
from nbreplay.replay.engine.loop import FINISHED, REPLAYING, Engine
from nbreplay.replay.execution.checkpointer import Keeper
from nbreplay.replay.execution.dask_cluster import Cluster
from nbreplay.replay.execution.pickling import pack
from nbreplay.replay.execution.processes import Pool
from nbreplay.replay.execution.snapshots import LEDGER, at, policies_in, position
from nbreplay.replay.execution.tasks import Job, Task
from nbreplay.replay.progress import Advance
from nbreplay.replay.trace.parts import store_part
from nbreplay.storage.array_file import Arrays, prefixed

_LEG = 10.0
"""Seconds: what a worker's death or a Ctrl-C can cost."""
_BYTES_A_SECOND = 3e6
"""A large snapshot makes a longer leg, or its journey there and back would take a tenth of it."""
Key = tuple[int, int | None]
"""A lane's number, and a piece if the task is one."""


class Dispatch:
    def __init__(self, engine: Engine, keeper: Keeper, parts: Path | None) -> None:
        self._engine, self._keeper, self._parts = engine, keeper, parts
        self._courses, self._snapshots = keeper.progress.courses, keeper.progress.snapshots
        self._pieces = engine.log.survey.pieces
        self._ends = [*(mark.row for mark in self._pieces[1:]), engine.log.survey.rows]
        self._early: dict[int, Arrays | InputError] = {}

    def run(self, job: Job, workers: Pool | Cluster, advance: Advance) -> None:
        most = sum(len(self._pieces) if each.lane.in_pieces else 1 for each in self._courses)
        workers.load(pack(job, list(self._engine.firsts.values())), most)
        running: dict[Future[Any], Key] = {}
        while wanted := self._tasks(2 * workers.count):
            for key in sorted(wanted.keys() - running.values(), key=lambda key: key[1] or 0):
                running[workers.submit(wanted[key])] = key
            finished: set[Future[Any]] = set()
            while not finished and not self._keeper.interrupted:
                finished = wait(running, 0.2, FIRST_COMPLETED).done
            before = self._keeper.rows
            for future in finished:
                self._take(*running.pop(future), future, workers)
            advance(self._keeper.rows - before)
            self._keeper.between_legs()
        self._keeper.gather(self._engine)

    def _tasks(self, window: int) -> dict[Key, Task]:
        """All that could be done now."""
        found: dict[Key, Task] = {}
        for number, (course, snapshot) in enumerate(
            zip(self._courses, self._snapshots, strict=True)
        ):
            phase, mark = position(self._engine.study, snapshot)
            if course.lane.in_pieces and phase == REPLAYING:
                first = bisect_right(self._ends, mark.row)
                for piece in set(range(len(self._ends))[first : first + window]) - set(self._early):
                    start = policies_in(snapshot) | at(phase, self._pieces[piece])
                    found[number, piece] = Task(course.lane, start, math.inf, self._ends[piece])
            elif phase != FINISHED:
                size = sum(values.nbytes for values in snapshot.values())
                seconds = min(self._keeper.every, max(_LEG, size / _BYTES_A_SECOND))
                found[number, None] = Task(course.lane, snapshot, seconds)
        return found

    def _take(
        self, number: int, piece: int | None, future: Future[Any], workers: Pool | Cluster
    ) -> None:
        """A piece's refusal waits for its turn too, since an earlier one may have a bad row."""
        try:
            done = workers.result(future)
        except InputError as error:
            if piece is None or future.exception() is not error:
                raise
            self._merge(number, piece, error)
            return
        if done and piece is not None:
            self._merge(number, piece, done.snapshot)
        elif done:
            files = {table: store_part(self._parts, data) for table, data in done.tables.items()}
            self._keeper.note(number, done.snapshot, files)

    def _merge(self, number: int, piece: int, answer: Arrays | InputError) -> None:
        """In the pieces' order, whichever comes back first."""
        self._early[piece] = answer
        lane, snapshot = self._courses[number].lane, self._snapshots[number]
        total, mark = self._engine.blank(lane), position(self._engine.study, snapshot)[1]
        if mark.row:
            total.restore(snapshot, LEDGER)
        first = bisect_right(self._ends, mark.row)
        while first in self._early:
            if isinstance(sums := self._early.pop(first), InputError):
                raise sums
            (more := self._engine.blank(lane)).restore(sums)
            total.merge(more)
            first += 1
        now = at(REPLAYING, self._pieces[first]) if first < len(self._ends) else at(FINISHED, mark)
        self._keeper.note(
            number, policies_in(snapshot) | prefixed(LEDGER, total.arrays()) | now, {}
        )
