"""How far a pass has come, when that is written down, and what Ctrl-C does to it."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from nbreplay.errors import Interrupted
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.study import Study
from nbreplay.replay.execution.checkpoint import Checkpoint, Progress
from nbreplay.replay.execution.snapshots import restore_snapshot, rows_done
from nbreplay.storage.array_file import Arrays

_TIME_RATIO = 10
"""The time between two checkpoints is at least this many times what writing one takes."""


class Checkpointer:
    """The record of how far a pass has come, which decides when that is saved.

    Attributes:
        total: the rows of a pass, the warm start's included.
        interrupted: whether the user has asked to stop.
    """

    def __init__(
        self, study: Study, progress: Progress, checkpoint: Checkpoint | None, every: float
    ) -> None:
        self._study = study
        self.progress = progress
        self._checkpoint = checkpoint
        self.every = every
        self.total, self.interrupted = study.warm_rows + study.last_round, False
        self._due = time.monotonic() + every if checkpoint else math.inf

    @property
    def rows(self) -> float:
        """The groups' mean."""
        return fmean(rows_done(self._study, each) for each in self.progress.snapshots)

    @property
    def due(self) -> bool:
        return self.interrupted or time.monotonic() >= self._due

    def record(self, number: int, snapshot: Arrays, files: dict[str, str]) -> None:
        """A group has finished a task, with these parts of the trace."""
        self.progress.snapshots[number] = snapshot
        for table, file in files.items():
            self.progress.groups[number].parts.setdefault(table, []).append(file)

    def between_tasks(self) -> None:
        if self.due:
            self.save()
        if self.interrupted:
            raise KeyboardInterrupt

    def save(self) -> None:
        if self._checkpoint:
            began = time.monotonic()
            self._checkpoint.save(self.progress, self.rows)
            now = time.monotonic()
            self._due = now + (self.every and max(self.every, _TIME_RATIO * (now - began)))

    def merge_into(self, engine: Engine) -> None:
        """Put the groups together, in the engine that has them all."""
        for group_progress, snapshot in zip(
            self.progress.groups, self.progress.snapshots, strict=True
        ):
            restore_snapshot(engine, group_progress.group, snapshot)

    @contextmanager
    def deferring_interrupts(self) -> Iterator[None]:
        """A first Ctrl-C or SIGTERM waits for the batch to end, and a second does not."""

        def notice(*_: object) -> None:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True

        main = threading.current_thread() is threading.main_thread()
        stops = (signal.SIGINT, signal.SIGTERM) if self._checkpoint and main else ()
        caught = [each for each in stops if signal.getsignal(each) is signal.default_int_handler]
        for each in caught:
            signal.signal(each, notice)
        try:
            yield
        except KeyboardInterrupt as stop:
            if isinstance(stop, Interrupted) or not self._checkpoint:
                raise
            share, folder = int(100 * self._checkpoint.rows / self.total), self._checkpoint.folder
            kept = f"{share}% of the pass is kept in {folder}"
            raise Interrupted(
                f"{kept if self._checkpoint.rows else 'this pass had nothing to keep yet'}. To go "
                "on, run the same command with --resume."
            ) from None
        finally:
            for each in caught:
                signal.signal(each, signal.default_int_handler)
