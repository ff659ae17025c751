"""A checksum of all that a kernel's machine code is made from.

numba notices edits only in a kernel's own file, and would go on running the old code of a callee.
So this follows the objects that the code refers to, however they were imported.
"""

import inspect
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np


@cache
def source_of(file: str) -> bytes:
    """A file as it was when first asked for. The decorators ask while it is being imported."""
    return Path(file).read_bytes() if Path(file).is_file() else b""


def checksum(*functions: Callable[..., Any]) -> int:
    """Of the files of the functions that these reach, and their constants and named tuples."""
    packages = {function.__module__.partition(".")[0] for function in functions}
    found, seen, waiting = set[bytes](), set[int](), list[Any](functions)
    while waiting:
        value = inspect.unwrap(waiting.pop())
        if id(value) in seen:
            continue
        seen.add(id(value))
        if inspect.isfunction(value) and value.__module__.partition(".")[0] in packages:
            found.add(source_of(value.__code__.co_filename))
            waiting += inspect.get_annotations(value).values()
            for name, used in _globals_used(value.__code__, value.__globals__, packages):
                if isinstance(used, int | float | tuple | np.generic | np.ndarray):
                    content = used.tobytes() if isinstance(used, np.ndarray) else used
                    found.add(repr((value.__module__, name, content)).encode())
                waiting.append(used)
        elif isinstance(value, type) and issubclass(value, tuple):
            fields = inspect.get_annotations(value)
            found.add(repr((value.__module__, value.__name__, *fields)).encode())
            waiting += fields.values()
    return zlib.crc32(b"".join(sorted(found)))


def _globals_used(
    code: CodeType, scope: dict[str, Any], packages: set[str]
) -> Iterator[tuple[str, Any]]:
    """What the names in some code stand for, also as attributes of these packages' modules."""
    scopes, modules = [scope], []
    for each in scopes:
        for name in each.keys() & code.co_names:
            if not isinstance(used := each[name], ModuleType):
                yield name, used
            elif used.__name__.partition(".")[0] in packages and used not in modules:
                modules.append(used)
                scopes.append(vars(used))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_used(inner, scope, packages)
