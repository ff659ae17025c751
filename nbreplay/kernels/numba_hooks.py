"""Savings of time that use numba's private parts. Where those differ, numba works as usual."""

from contextlib import suppress
from functools import cache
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


def load_from_read_only_folder(dispatcher: Any) -> None:
    """Has machine code load from the cache's usual folder even if that cannot be written to.

    numba passes over such a folder, so a container could not use what its image was built with.
    """
    with suppress(ImportError, AttributeError, RuntimeError):
        usual_load = dispatcher._cache.load_overload
        filled = _unchecked_cache()(dispatcher.py_func)

        def load(*arguments: Any, **keywords: Any) -> Any:
            found = usual_load(*arguments, **keywords)
            with suppress(OSError):
                return found or filled.load_overload(*arguments, **keywords)
            return None

        dispatcher._cache.load_overload = load


@cache
def _unchecked_cache() -> Any:
    """numba's class for a function's cache, without its test of whether it can write."""
    from numba.core import caching

    unchecked = {"ensure_cache_path": lambda self: None}
    usual = caching.UserProvidedCacheLocator, caching.InTreeCacheLocator
    locators = [type(each.__name__, (each,), unchecked) for each in usual]
    files = type("Files", (caching.CompileResultCacheImpl,), {"_locator_classes": locators})
    return type("UncheckedCache", (caching.FunctionCache,), {"_impl_class": files})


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
