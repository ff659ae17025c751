"""The notice that kernels are being compiled, which goes to the logger `nbreplay`."""

import logging
from typing import Any

from numba.core import event

_NOTICE = (
    "Compiling for this machine, which takes up to a minute. Later runs start at once, and "
    "`nbreplay compile` does this ahead of time."
)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """A listener that speaks once. numba tells it nothing of code that it loads from disk."""

    has_spoken = False

    def on_start(self, started: Any) -> None:
        module = getattr(started.data["dispatcher"].py_func, "__module__", None) or ""
        if module.startswith("nbreplay.") and not self.has_spoken:
            self.has_spoken = True
            logging.getLogger("nbreplay").info(_NOTICE)

    def on_end(self, ended: Any) -> None:
        pass


def announce_compiling() -> None:
    event.register("numba:compile", _FirstCompilation())
