"""Taking every lane to the end of the log, here or on workers, with checkpoints on the way."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from msgspec import structs
from threadpoolctl import threadpool_limits

from nbreplay.data.array_file import Arrays, prefixed
from nbreplay.errors import InputError, Interrupted
from nbreplay.replay.engine import FINISHED, REPLAYING, Engine, Watcher
from nbreplay.replay.progress import Begin
from nbreplay.replay.trace.parts import store_part
from nbreplay.replay.work import snapshots
from nbreplay.replay.work.checkpoint import Checkpoint, Course, Progress
from nbreplay.replay.work.lanes import plan_lanes
from nbreplay.replay.work.legs import Done, Job, Runner, Task
from nbreplay.replay.work.plan import Work

if TYPE_CHECKING:
    from nbreplay.replay.work.cluster import Cluster
    from nbreplay.replay.work.pool import Pool

_LONGEST_LEG = 10.0
"""Seconds: what a worker's death or a Ctrl-C can cost."""


class Driver:
    """It leaves `engine`, which has all the lanes in it, as if it had made the pass itself.

    Args:
        parts: the folder for the trace, if there is one.
    """

    def __init__(
        self,
        engine: Engine,
        job: Job,
        work: Work,
        begin: Begin,
        checkpoint: Checkpoint | None = None,
        parts: Path | None = None,
    ) -> None:
        self._engine, self._job, self._work, self._checkpoint = engine, job, work, checkpoint
        self._parts = parts
        self._study, self._begin, self._interrupted = engine.study, begin, False
        self._due = time.monotonic() + work.checkpoint_every if checkpoint else math.inf

    def run(self, watchers: Sequence[Watcher] = ()) -> Progress:
        resumed = self._checkpoint.open(self._work.resume) if self._checkpoint else None
        with self._workers() as workers, self._stopping_gently():
            traced, count = self._job.tracing is not None, workers.count if workers else 1
            lanes = plan_lanes(self._engine, count, traced)
            self._progress = resumed or Progress([*map(Course, lanes)], [{} for _ in lanes])
            rows = self._study.warm_rows + self._study.log.survey.rows
            self._advance = self._begin(rows * len(self._progress.courses))
            self._advance(sum(self._rows_done()))
            if workers:
                self._on_workers(workers)
            else:
                with nullcontext() if self._work.jobs is None else threadpool_limits(1):
                    self._here(watchers)
        return self._progress

    def keep(self) -> None:
        """Write a checkpoint now."""
        if self._checkpoint:
            began = time.monotonic()
            self._checkpoint.save(self._progress, fmean(self._rows_done()))
            every, now = self._work.checkpoint_every, time.monotonic()
            self._due = now + (every and max(every, 10 * (now - began)))

    def _rows_done(self) -> list[int]:
        return [snapshots.rows_done(self._study, each) for each in self._progress.snapshots]

    def _phase(self, number: int) -> int:
        return snapshots.position(self._study, self._progress.snapshots[number])[0]

    def _note(self, number: int, snapshot: Arrays, files: dict[str, str]) -> None:
        self._progress.snapshots[number] = snapshot
        for table, file in files.items():
            self._progress.courses[number].parts.setdefault(table, []).append(file)

    def _between_legs(self) -> None:
        if self._interrupted or time.monotonic() >= self._due:
            self.keep()
        if self._interrupted:
            raise KeyboardInterrupt

    def _gather(self) -> None:
        for course, snapshot in zip(self._progress.courses, self._progress.snapshots, strict=True):
            snapshots.restore_snapshot(self._engine, course.lane, snapshot)

    def _here(self, watchers: Sequence[Watcher]) -> None:
        """Lanes that workers began go one after another."""
        alone = len(self._progress.courses) == 1
        for number, course in enumerate(self._progress.courses):
            course.lane = structs.replace(course.lane, in_pieces=False)
            engine = self._engine if alone else Engine(self._study, course.lane)
            start, overlap = self._progress.snapshots[number], self._work.jobs is None
            with closing(Runner(self._job, engine, start, watchers, overlap=overlap)) as runner:

                def enough(rows: int, runner: Runner = runner) -> bool:
                    self._advance(rows)
                    if self._interrupted and not runner.pausing.possible():
                        raise Interrupted(_OBSTACLE.format(runner.pausing.obstacle))
                    return self._interrupted or time.monotonic() >= self._due

                while engine.phase != FINISHED:
                    files = runner.leg(self._parts, enough)
                    self._note(number, runner.snapshot(), files)
                    if engine.phase != FINISHED:
                        self._between_legs()
        if not alone:
            self._gather()

    def _on_workers(self, workers: "Pool | Cluster") -> None:
        from nbreplay.replay.work.shipping import pack

        courses, pieces = self._progress.courses, self._study.log.survey.pieces
        most = sum(len(pieces) if course.lane.in_pieces else 1 for course in courses)
        workers.load(pack(self._job, list(self._engine.firsts.values())), most)
        running: dict[Future[Done], tuple[int, int | None]] = {}
        self._early: dict[int, Arrays | InputError] = {}
        while wanted := self._tasks(2 * workers.count):
            for key in sorted(wanted.keys() - running.values(), key=lambda key: key[1] or 0):
                running[workers.submit(wanted[key])] = key
            finished: set[Future[Done]] = set()
            while not finished and not self._interrupted:
                finished = wait(running, 0.2, FIRST_COMPLETED).done
            before = sum(self._rows_done())
            for future in finished:
                key = running.pop(future)
                if key[1] is not None and isinstance(error := future.exception(), InputError):
                    # An earlier piece may hold an earlier bad row.
                    self._early[key[1]] = error
                    self._merge_pieces(key[0])
                elif done := workers.result(future):
                    self._take(*key, done)
            self._advance(sum(self._rows_done()) - before)
            self._between_legs()
        self._gather()

    def _tasks(self, window: int) -> dict[tuple[int, int | None], Task]:
        """All that could be done now, by lane and piece."""
        pieces, found = self._study.log.survey.pieces, dict[tuple[int, int | None], Task]()
        ends = [mark.row for mark in pieces[1:]] + [self._study.log.survey.rows]
        for number, course in enumerate(self._progress.courses):
            snapshot = self._progress.snapshots[number]
            phase, mark = snapshots.position(self._study, snapshot)
            if course.lane.in_pieces and phase == REPLAYING:
                policies = {k: v for k, v in snapshot.items() if k.startswith(("run", "reference"))}
                first = sum(end <= mark.row for end in ends)
                for piece in set(range(first, min(first + window, len(ends)))) - set(self._early):
                    start = policies | snapshots.at(phase, pieces[piece])
                    found[number, piece] = Task(course.lane, start, math.inf, ends[piece])
            elif phase != FINISHED:
                seconds = min(self._work.checkpoint_every, _LONGEST_LEG)
                found[number, None] = Task(course.lane, snapshot, seconds)
        return found

    def _take(self, number: int, piece: int | None, done: Done) -> None:
        if piece is None:
            files = {table: store_part(self._parts, data) for table, data in done.tables.items()}
            self._note(number, done.snapshot, files)
            return
        self._early[piece] = done.snapshot
        self._merge_pieces(number)

    def _merge_pieces(self, number: int) -> None:
        """In their order, whichever comes back first."""
        lane, snapshot = self._progress.courses[number].lane, self._progress.snapshots[number]
        pieces, total = self._study.log.survey.pieces, self._engine.blank(lane)
        if any(name.startswith(snapshots.LEDGER) for name in snapshot):
            total.restore(snapshot, snapshots.LEDGER)
        mark = snapshots.position(self._study, snapshot)[1]
        first = sum(each.row <= mark.row for each in pieces) - 1
        while first in self._early:
            if isinstance(sums := self._early.pop(first), InputError):
                raise sums
            (more := self._engine.blank(lane)).restore(sums)
            total.merge(more)
            first += 1
        now = (REPLAYING, pieces[first]) if first < len(pieces) else (FINISHED, mark)
        policies = {k: v for k, v in snapshot.items() if k.startswith(("run", "reference"))}
        self._note(
            number, policies | prefixed(snapshots.LEDGER, total.arrays()) | snapshots.at(*now), {}
        )

    @contextmanager
    def _workers(self) -> Iterator["Pool | Cluster | None"]:
        if not self._work.parallel:
            yield None
            return
        from nbreplay.replay.work.cluster import Cluster
        from nbreplay.replay.work.pool import Pool

        address = self._work.scheduler
        with closing(
            Pool(self._work.jobs or 1) if address is None else Cluster(address)
        ) as workers:
            yield workers

    @contextmanager
    def _stopping_gently(self) -> Iterator[None]:
        """A first Ctrl-C or SIGTERM waits for the batch to end, and a second does not."""

        def notice(*_: object) -> None:
            if self._interrupted:
                raise KeyboardInterrupt
            self._interrupted = True

        main = threading.current_thread() is threading.main_thread()
        stops = (signal.SIGINT, signal.SIGTERM) if self._checkpoint and main else ()
        caught = [each for each in stops if signal.getsignal(each) is signal.default_int_handler]
        for each in caught:
            signal.signal(each, notice)
        try:
            yield
        except Interrupted:
            raise
        except KeyboardInterrupt:
            if not (self._checkpoint and self._checkpoint.rows):
                raise
            share = self._checkpoint.rows / (self._study.warm_rows + self._study.log.survey.rows)
            raise Interrupted(
                f"{int(share * 100)}% of the pass is kept in {self._checkpoint.folder}. To go on, "
                "run the same command with --resume."
            ) from None
        finally:
            for each in caught:
                signal.signal(each, signal.default_int_handler)


_OBSTACLE = (
    "The run cannot be resumed, since {!r} changes attributes other than `state`, a dict of "
    "numpy arrays."
)
