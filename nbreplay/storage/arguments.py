"""A caller's arguments as Python's own values, which JSON can hold."""

import functools
from collections.abc import Callable, KeysView, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np

from nbreplay.storage.keywords import naming_keywords

P = ParamSpec("P")
R = TypeVar("R")


def plain(value: Any) -> Any:
    """numpy's numbers, booleans and strings as Python's, and an array or a series as a list.

    Tables, also those given as a dict of arrays, and all other objects stay the very same ones.
    """
    if isinstance(value, np.generic):
        return _scalar(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return plain(value[()])
    if isinstance(value, Mapping):
        has_scalars = any(isinstance(each, np.generic) for each in (*value, *value.values()))
        if not has_scalars:
            return value
        return {_scalar(key): _scalar(each) for key, each in value.items()}
    if isinstance(value, tuple) and type(value) is tuple:
        return tuple(map(plain, value))
    if isinstance(value, list | range | KeysView) or _is_vector(value):
        return list(map(plain, value))
    return value


def plain_arguments(function: Callable[P, R]) -> Callable[P, R]:
    """A decorator for a public function, which then gets each of its arguments through `plain`.

    Its errors name keywords, and not flags.
    """

    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        return function(*plain(arguments), **{name: plain(v) for name, v in keywords.items()})

    call.__kwdefaults__ = function.__kwdefaults__
    return naming_keywords(functools.wraps(function)(call))


def _scalar(value: Any) -> Any:
    if isinstance(value, np.floating):
        # By way of its text, a 32-bit 0.1 stays 0.1.
        return float(str(value))
    return value.item() if isinstance(value, np.integer | np.bool_ | np.str_) else value


def _is_vector(value: Any) -> bool:
    """Whether it is an array, a series or an index of one dimension. Records make a table."""
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and not value.dtype.names
    return hasattr(type(value), "to_list") and hasattr(type(value), "dtype")
