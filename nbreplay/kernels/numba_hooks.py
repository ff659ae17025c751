"""Two savings of time that use numba's private parts. Where those differ, numba works as usual."""

from contextlib import suppress
from typing import Any


def callee_options() -> dict[str, Any]:
    """Leaves a callee for its caller to optimise, which saves a third of the time to compile.

    numba would optimise each function together with all that it calls, at every level of calls,
    though only the outermost one's code is ever run.
    """
    try:
        from numba.core.compiler import Compiler
    except ImportError:
        return {}

    class DeferringCompiler(Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any, *more: Any, **keywords: Any) -> Any:
            with suppress(AttributeError, TypeError):
                library = self.state.targetctx.codegen().create_library(function.__qualname__)
                library._optimize_final_module = lambda *_, **__: None
                self.state.library = library
            return super().compile_extra(function, *more, **keywords)

    return {"pipeline_class": DeferringCompiler}


def load_without_compiler(dispatcher: Any) -> None:
    """Has cached machine code load without numba's compiler, which takes most of a second.

    Kernels need none of its runtime. Compiling, if the code is not there, loads it anyway.
    """

    def quick_load(*arguments: Any, **keywords: Any) -> Any:
        with suppress(Exception):  # Whatever a changed numba makes of this, its own way follows.
            dispatcher.targetctx.refresh = lambda: None  # numba holds its global lock.
            try:
                return usual_load(*arguments, **keywords)
            finally:
                del dispatcher.targetctx.refresh
        return usual_load(*arguments, **keywords)

    with suppress(AttributeError):
        usual_load = dispatcher._cache.load_overload
        dispatcher._cache.load_overload = quick_load
