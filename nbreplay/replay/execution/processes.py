"""`--jobs`: worker processes on this machine."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from loky import ProcessPoolExecutor

from nbreplay.errors import InputError, require
from nbreplay.replay.execution.pickling import pickle_by_value, run_pickled
from nbreplay.replay.execution.tasks import PickledJob, Task, TaskResult

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
# loky would take a worker's policies and libraries for a leak, and restart it with a warning.
_ENVIRONMENT = dict.fromkeys(_ONE_THREAD, "1") | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
_MOST_DEATHS = 5
T = TypeVar("T")
_held: tuple[int, PickledJob] | None = None
Answer = Future[TaskResult | None]


class ProcessWorkers:
    """A pool of processes. If one dies, so does the pool, and a new one does the lost tasks.

    It serves one pass after another. A job can be large, so it goes with only as many tasks as
    there are workers that may lack it; a worker that still does hands its task back.
    """

    def __init__(self, count: int) -> None:
        self.count, self._deaths, self._passes, self._size = count, 0, 0, 0
        self._pool: ProcessPoolExecutor | None = None
        self._current: set[Answer] = set()

    def start(self, most_tasks: int) -> ProcessPoolExecutor:
        """Called early, it lets the workers import their libraries while the log is opened."""
        if (size := min(self.count, most_tasks)) > self._size:
            self.close()
            self._size = size
        if self._pool is None:
            start = {"initializer": _start_worker, "initargs": (os.getpid(),)}
            self._pool = ProcessPoolExecutor(self._size, **start, env=_ENVIRONMENT)
            self._lacking = self._size
            with _holding_ctrl_c():
                self._pool.submit(int)  # The first task starts the processes.
        return self._pool

    def load(self, pickled: PickledJob, most_tasks: int) -> None:
        self.start(most_tasks)
        self._pickled, self._passes, self._lacking = pickled, self._passes + 1, self._size

    def submit(self, task: Task) -> Answer:
        try:
            pool = self.start(self._size)
            pickled = self._pickled if self._lacking else None
            self._lacking = max(self._lacking - 1, 0)
            future: Answer = pool.submit(_work, self._passes, pickled, task)
        except (BrokenExecutor, BrokenPipeError) as error:
            future = Future()
            future.set_exception(BrokenExecutor(error))
        self._current.add(future)
        return future

    def result(self, future: Answer) -> TaskResult | None:
        """None if the task was lost or handed back."""
        if not isinstance(future.exception(), BrokenExecutor):
            self._current.discard(future)
            if done := future.result():
                self._deaths = 0
            else:
                self._lacking += 1
            return done
        if future in self._current:
            self._deaths += 1
            require(
                self._deaths < _MOST_DEATHS,
                "the workers keep dying, most likely for want of memory. Use fewer --jobs, and see "
                "what --dry-run says.",
            )
            self.close()
        return None

    def map(self, calls: Sequence[Callable[[], T]]) -> Iterator[T]:
        """The results of calls that need no job, in their order."""
        pool = self.start(len(calls))
        try:
            for future in [pool.submit(_call, pickle_by_value(each)) for each in calls]:
                yield future.result()
        except BrokenExecutor as error:
            raise InputError(
                "a worker died, most likely for want of memory. Use fewer --jobs."
            ) from error

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
        self._pool, self._current = None, set()


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """A process that starts meanwhile inherits this, so Ctrl-C cannot break into its imports."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # Its own start would lift the block.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _start_worker(parent: int) -> None:
    """Ctrl-C reaches every process of a terminal, but is the parent's to act on."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    import psutil

    while psutil.pid_exists(parent) and psutil.Process().ppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(number: int, pickled: PickledJob | None, task: Task) -> TaskResult | None:
    global _held
    if pickled:
        _held = number, pickled
    return run_pickled(_held[1], task) if _held and _held[0] == number else None


def _call(pickled: bytes) -> Any:
    """The bytes come from this worker's parent."""
    return pickle.loads(pickled)()
