"""The decorators by which this package calls numba. A function that it compiles is a kernel."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from nbreplay.kernels.checksum import checksum, source_of
from nbreplay.kernels.notice import announce_compiling
from nbreplay.kernels.numba_hooks import (
    callee_options,
    load_from_read_only_folder,
    load_without_compiler,
)

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without reference counting, which would cost more
# than the arithmetic of a row.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_CALLEE = _OPTIONS | callee_options()
announce_compiling()


def cached_kernel(function: F) -> F:
    """A kernel that Python calls. Its machine code, callees included, is kept on disk.

    numba names its cache files after the function, so the name gains a checksum of the callees
    and of this file. That is taken at the first call, when all callees have been defined.
    """

    @functools.cache
    def dispatcher() -> Any:
        function.__qualname__ = f"{call.__qualname__}_{checksum(function, cached_kernel):08x}"
        try:
            compiled = numba.njit(cache=True, **_OPTIONS)(function)
        except RuntimeError:  # Neither the package nor the home folder can be written to.
            compiled = numba.njit(**_OPTIONS)(function)
        load_from_read_only_folder(compiled)
        load_without_compiler(compiled)
        return compiled

    @functools.wraps(_with_source_read(function))
    def call(*arguments: Any) -> Any:
        return dispatcher()(*arguments)

    return cast(F, call)


def kernel(function: F) -> F:
    """A function that is compiled where kernels call it, and stays plain Python elsewhere."""
    return _callee(function)


def inlined(function: F) -> F:
    """A kernel that runs on every row with many arrays, which are too costly to pass."""
    return _callee(function, forceinline=True)


def vectorised(function: F) -> F:
    """A kernel whose sums may be reordered for SIMD. NaN and infinity keep their meaning."""
    return _callee(function, forceinline=True, fastmath={"reassoc", "contract"})


def generic_kernel(function: F) -> F:
    """A kernel that takes other kernels as arguments; it is pasted into its cached caller."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(_with_source_read(function)))


def _callee(function: F, **options: Any) -> F:
    return cast(F, register_jitable(**_CALLEE, **options)(_with_source_read(function)))


def _with_source_read(function: F) -> F:
    """An edit after the import must not put its checksum on the code from before."""
    source_of(function.__code__.co_filename)
    return function
