"""A lock for objects that a server shares between its threads, and hands on to its workers."""

import os
import threading
import weakref
from typing import Any


class ProcessLock:
    """A lock that is open in a forked process and in a copy, whichever thread held it before."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        _LOCKS.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessLock, ()


_LOCKS = weakref.WeakSet[ProcessLock]()


def _open_all() -> None:
    for each in _LOCKS:
        each.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_all)
