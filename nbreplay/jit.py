"""How this package calls numba."""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without reference counting, which would cost more
# than the arithmetic of a row.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


class _Deferred(Compiler):  # type: ignore[misc]
    """Leaves a callee for its entry to optimise, which saves a third of the time to compile.

    numba would optimise each function together with all that it calls, at every level of calls,
    though only the entry's code is ever run. Should it rename the hook, it does that again.
    """

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        library._optimize_final_module = lambda: None
        self.state.library = library
        return super().compile_extra(function)


_CALLEE = _OPTIONS | {"pipeline_class": _Deferred}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without loading numba's compiler, which takes most of a second.

    Kernels need none of its runtime. Compiling, if the code is not there, loads it anyway.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh = lambda: None  # numba holds its global lock.
        try:
            return super().load_overload(signature, context)
        finally:
            del context.refresh


@cache
def _kernel_files(module: str) -> dict[str, bytes]:
    """A module's source if it holds kernels, with those of the kernels that it imports."""
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    text = path.read_bytes() if path.is_file() else b""
    if b"\nfrom nbreplay.jit import" not in text:
        return {}
    imported = re.findall(r"^from (nbreplay\.[\w.]+) import", text.decode(), re.MULTILINE)
    return {module: text} | {k: v for each in imported for k, v in _kernel_files(each).items()}


def entry(function: F) -> F:
    """A kernel that Python calls. Its machine code, callees included, is kept on disk.

    numba notices edits only in a function's own file, and would go on running the old code
    of a callee. Its cache files are named after the function, so the name carries a
    checksum of every file whose kernels it may call.
    """
    sources = b"".join(_kernel_files(function.__module__).values())
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    # numba refuses where neither the package nor the home folder can be written to.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def kernel(function: F) -> F:
    """A function that is compiled where kernels call it, and stays plain Python elsewhere."""
    return cast(F, register_jitable(**_CALLEE)(function))


def inlined(function: F) -> F:
    """A kernel that runs on every row with many arrays, which are too costly to pass."""
    return cast(F, register_jitable(forceinline=True, **_CALLEE)(function))


def vectorised(function: F) -> F:
    """A kernel whose sums may be reordered for SIMD. NaN and infinity keep their meaning."""
    flags = {"reassoc", "contract"}
    return cast(F, register_jitable(forceinline=True, fastmath=flags, **_CALLEE)(function))


def template(function: F) -> F:
    """A kernel that takes other kernels as arguments; it is pasted into its cached caller."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))
