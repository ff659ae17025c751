"""How this package calls numba."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without reference counting, which would cost more
# than the arithmetic of a row.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def _kernel_sources_checksum() -> int:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return zlib.crc32(b"".join(text for text in sources if b"from nbreplay.jit import" in text))


_CHECKSUM = _kernel_sources_checksum()


def entry(function: F) -> F:
    """A kernel that Python calls. Its machine code, callees included, is kept on disk.

    numba notices edits only in a function's own file, and would go on running the old code
    of a callee. Its cache files are named after the function, so the name carries a
    checksum of every file that holds kernels.
    """
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    return cast(F, numba.njit(cache=True, **_OPTIONS)(function))


def kernel(function: F) -> F:
    """A function that is compiled where kernels call it, and stays plain Python elsewhere."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """A kernel that runs on every row with many arrays, which are too costly to pass."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def vectorised(function: F) -> F:
    """A kernel whose sums may be reordered for SIMD. NaN and infinity keep their meaning."""
    flags = {"reassoc", "contract"}
    return cast(F, register_jitable(forceinline=True, fastmath=flags, **_OPTIONS)(function))


def template(function: F) -> F:
    """A kernel that takes other kernels as arguments; it is pasted into its cached caller."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))
