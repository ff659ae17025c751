"""`--jobs`: worker processes on this machine."""

import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future

from loky import ProcessPoolExecutor

from nbreplay.errors import require
from nbreplay.replay.work.legs import Done, Task
from nbreplay.replay.work.shipping import Parcel, receive

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
_MOST_DEATHS = 5
_parcel: Parcel


class Pool:
    """A worker's death takes the whole pool with it. A new one does the lost tasks again."""

    def __init__(self, count: int) -> None:
        self.count, self._deaths = count, 0
        self._pool: ProcessPoolExecutor | None = None
        self._current: set[Future[Done]] = set()

    def load(self, parcel: Parcel, most_tasks: int) -> None:
        self._parcel, self._size = parcel, min(self.count, most_tasks)

    def submit(self, task: Task) -> Future[Done]:
        if self._pool is None:
            start = {"initializer": _settle, "initargs": (self._parcel, os.getpid())}
            self._pool = ProcessPoolExecutor(
                self._size, **start, env=dict.fromkeys(_ONE_THREAD, "1")
            )
        try:
            future: Future[Done] = self._pool.submit(_work, task)
        except (BrokenExecutor, BrokenPipeError) as error:
            future = Future()
            future.set_exception(BrokenExecutor(error))
        self._current.add(future)
        return future

    def result(self, future: Future[Done]) -> Done | None:
        """None if the task was lost."""
        if not isinstance(future.exception(), BrokenExecutor):
            self._current.discard(future)
            self._deaths = 0
            return future.result()
        if future in self._current:
            self._deaths += 1
            require(
                self._deaths < _MOST_DEATHS,
                "the workers keep dying, most likely for want of memory. Use fewer --jobs, and see "
                "what --dry-run says.",
            )
            self.close()
        return None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
        self._pool, self._current = None, set()


def _settle(parcel: Parcel, parent: int) -> None:
    """Ctrl-C reaches every process of a terminal, but is the parent's to act on."""
    global _parcel
    _parcel = parcel
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    import psutil

    while psutil.pid_exists(parent) and psutil.Process().ppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(task: Task) -> Done:
    return receive(_parcel, task)
