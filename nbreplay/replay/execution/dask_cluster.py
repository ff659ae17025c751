"""`--scheduler`: the workers of a Dask cluster."""

import asyncio
import logging
import warnings
from collections.abc import Awaitable
from concurrent.futures import CancelledError, Future
from typing import Any

from nbreplay.errors import InputError, first_line
from nbreplay.replay.execution.pickling import run_pickled
from nbreplay.replay.execution.tasks import PickledJob, Task, TaskResult

_WAIT_SECONDS = 15


class DaskWorkers:
    """The workers of a Dask cluster. Dask itself gives a dead worker's tasks to the others."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError("--scheduler needs Dask. Install nbreplay's extra `dask`.") from error
        self._address, self._client = address, None
        try:
            self._client = client = distributed.Client(
                address, timeout=_WAIT_SECONDS, set_as_default=False
            )
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = "has no workers" if self._client else f"cannot be reached ({first_line(error)})"
            self.close()
            raise InputError(
                f"the scheduler {address} {cause}. Start it with `dask scheduler`, and workers "
                "with `dask worker ADDRESS`."
            ) from error
        self.count: int = sum(client.nthreads().values())
        self._loop = client.loop.asyncio_loop

    def load(self, pickled: PickledJob, most_tasks: int) -> None:
        """As a task's result, which the scheduler can make again and forgets with this client."""
        self._pickled = self._quietly(_as_it_is, _Opaque(pickled))

    def submit(self, task: Task) -> Future[TaskResult]:
        """Not by Dask's executor, which fails if a worker dies just as its answer arrives."""
        future = self._quietly(_work, self._pickled, _Opaque(task), pure=False)
        return asyncio.run_coroutine_threadsafe(_answer(future), self._loop)

    def result(self, future: Future[TaskResult]) -> TaskResult:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker as error:
            raise InputError(
                "a task has killed several workers, most likely for want of memory. Give them "
                "more, and see what --dry-run says."
            ) from error
        except (CancelledError, OSError) as error:
            raise self._lost() from error

    def close(self) -> None:
        """A client that has lost its scheduler would log a traceback as it stops reconnecting."""
        logger = logging.getLogger("distributed.client")
        before, logger.disabled = logger.disabled, True
        try:
            if self._client:
                self._client.close()
        finally:
            logger.disabled = before

    def _quietly(self, *call: Any, pure: bool = True) -> Any:
        if self._client is None or self._client.status != "running":
            raise self._lost()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, pure=pure)

    def _lost(self) -> InputError:
        return InputError(f"the scheduler {self._address} has gone. Start it, and run again.")


class _Opaque:
    """A wrapper that keeps Dask from looking for keys and tasks inside a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


async def _answer(future: Awaitable[TaskResult]) -> TaskResult:
    return await future


def _as_it_is(pickled: _Opaque) -> _Opaque:
    return pickled


def _work(pickled: _Opaque, task: _Opaque) -> TaskResult:
    return run_pickled(pickled.value, task.value)
