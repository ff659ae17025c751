"""Keeping workers busy with tasks, and taking in what they send back."""

import math
from bisect import bisect_right
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from nbreplay.errors import InputError
from nbreplay.replay.engine.loop import FINISHED, REPLAYING, Engine
from nbreplay.replay.execution.checkpointer import Checkpointer
from nbreplay.replay.execution.pickling import pickle_job
from nbreplay.replay.execution.snapshots import TOTALS, at, policies_in, position
from nbreplay.replay.execution.tasks import Job, Task, Workers
from nbreplay.replay.progress import Advance
from nbreplay.replay.trace.parts import store_part
from nbreplay.storage.array_file import Arrays, prefixed

_TASK_SECONDS = 10.0
"""Seconds: what a worker's death or a Ctrl-C can cost."""
_BYTES_A_SECOND = 3e6
"""A large snapshot makes a longer task, or its journey there and back would take a tenth of it."""
Key = tuple[int, int | None]
"""A group's number, and a shard if the task is one."""


class Dispatch:
    """The loop that hands tasks to workers, and records what they send back."""

    def __init__(
        self, engine: Engine, checkpointer: Checkpointer, parts: Path | None, workers: Workers
    ) -> None:
        self._engine, self._checkpointer = engine, checkpointer
        self._parts, self._workers = parts, workers
        self._groups = checkpointer.progress.groups
        self._snapshots = checkpointer.progress.snapshots
        self._shards = engine.log.statistics.shards
        self._ends = [*(offset.row for offset in self._shards[1:]), engine.log.statistics.rows]
        self._early: dict[int, Arrays | InputError] = {}

    def run(self, job: Job, advance: Advance) -> None:
        workers = self._workers
        most = sum(len(self._shards) if each.group.sharded else 1 for each in self._groups)
        workers.load(pickle_job(job, list(self._engine.first_repeats.values())), most)
        running: dict[Future[Any], Key] = {}
        while wanted := self._tasks(2 * workers.count):
            for key in sorted(wanted.keys() - running.values(), key=lambda key: key[1] or 0):
                running[workers.submit(wanted[key])] = key
            finished: set[Future[Any]] = set()
            while not finished and not self._checkpointer.interrupted:
                finished = wait(running, 0.2, FIRST_COMPLETED).done
            before = self._checkpointer.rows
            for future in finished:
                self._take(*running.pop(future), future)
            advance(self._checkpointer.rows - before)
            self._checkpointer.between_tasks()

    def _tasks(self, window: int) -> dict[Key, Task]:
        """All that could be done now."""
        found: dict[Key, Task] = {}
        for number, snapshot in enumerate(self._snapshots):
            group = self._groups[number].group
            phase, offset = position(self._engine.study, snapshot)
            if group.sharded and phase == REPLAYING:
                first = bisect_right(self._ends, offset.row)
                for shard in set(range(len(self._ends))[first : first + window]) - set(self._early):
                    start = policies_in(snapshot) | at(phase, self._shards[shard])
                    found[number, shard] = Task(group, start, math.inf, self._ends[shard])
            elif phase != FINISHED:
                size = sum(values.nbytes for values in snapshot.values())
                seconds = min(self._checkpointer.every, max(_TASK_SECONDS, size / _BYTES_A_SECOND))
                found[number, None] = Task(group, snapshot, seconds)
        return found

    def _take(self, number: int, shard: int | None, future: Future[Any]) -> None:
        """A shard's refusal waits for its turn too, since an earlier one may have a bad row."""
        try:
            done = self._workers.result(future)
        except InputError as error:
            if shard is None or future.exception() is not error:
                raise
            self._merge(number, shard, error)
            return
        if done and shard is not None:
            self._merge(number, shard, done.snapshot)
        elif done:
            files = {table: store_part(self._parts, data) for table, data in done.tables.items()}
            self._checkpointer.record(number, done.snapshot, files)

    def _merge(self, number: int, shard: int, answer: Arrays | InputError) -> None:
        """In the shards' order, whichever comes back first."""
        self._early[shard] = answer
        group, snapshot = self._groups[number].group, self._snapshots[number]
        total, offset = self._engine.empty(group), position(self._engine.study, snapshot)[1]
        if offset.row:
            total.restore(snapshot, TOTALS)
        first = bisect_right(self._ends, offset.row)
        while first in self._early:
            if isinstance(sums := self._early.pop(first), InputError):
                raise sums
            (more := self._engine.empty(group)).restore(sums)
            total.merge(more)
            first += 1
        more_to_do = first < len(self._ends)
        now = at(REPLAYING, self._shards[first]) if more_to_do else at(FINISHED, offset)
        merged = policies_in(snapshot) | prefixed(TOTALS, total.arrays()) | now
        self._checkpointer.record(number, merged, {})
