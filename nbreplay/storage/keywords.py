"""Errors name options as their reader wrote them: flags in a shell, and keywords in Python.

Every message is written with flags. A public function rewrites them as its error passes through.
"""

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from nbreplay.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")

_KEEPS_FLAGS = ContextVar("keeps_flags", default=False)
_PLURALS = {name: f"{name}s" for name in ("estimator", "metric", "guardrail", "learner")}
_PLURALS |= {"policy": "policies"}
_DICTS = ("map", "action_cost", "unit_cost", "guardrails")
_NUMBER = r"-?\d+(?:\.\d+)?(?!\w)"
_CHOICES = (
    "uniform|estimate|skip|stop|accepted|all|completed|auto|none|snips|tree|first|user|row|time"
    "|action|cb_adf|cb|eval|fixed|square"
)
_PARTS = re.compile(
    rf"""
    `[^`]*` | (?<!\w)'[^']*'(?!\w) | "[^"]*"    # A command, or the user's own text.
    | (?<![\w(/.-])--(?P<flag>[a-z]+(?:-[a-z]+)*)(?![\w/])   # In brackets it is another tool's.
      (?:\ (?P<value>
          LOW?\ HI(?:GH)? | [^\s=`'"]+=(?:\S*[^\s.,;?)])? | [a-z]+(?:,[a-z]+)+ | column:\w+
          | (?:[A-Z]+|{_CHOICES})(?![\w-]) | {_NUMBER} | \d+[a-z]\b
      ))?
    """,
    re.VERBOSE,
)


@contextmanager
def keeping_flags() -> Iterator[None]:
    """Within this block, errors go on naming flags."""
    token = _KEEPS_FLAGS.set(True)
    try:
        yield
    finally:
        _KEEPS_FLAGS.reset(token)


def naming_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """A decorator for a public function. Where such functions nest, the outermost one rewrites."""

    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            with keeping_flags():
                return function(*arguments, **keywords)
        except InputError as error:
            if not _KEEPS_FLAGS.get():
                error.args = (as_keywords(str(error), inspect.signature(function).parameters),)
            raise

    call.__kwdefaults__ = function.__kwdefaults__
    return functools.wraps(function)(call)


def as_keywords(message: str, parameters: Collection[str]) -> str:
    """`--holdout 0.3` becomes `holdout=0.3`, as a function with these parameters spells it."""

    def rewritten(part: re.Match[str]) -> str:
        if not part["flag"]:
            return part[0]
        name = part["flag"].replace("-", "_")
        if name not in parameters:
            name = f"{name}s" if f"{name}s" in parameters else _PLURALS.get(name, name)
        return f"`{name}={_literal(name, part['value'])}`" if part["value"] else f"`{name}`"

    return _PARTS.sub(rewritten, message)


def _literal(name: str, value: str) -> str:
    """A flag's value as Python spells it. A word in capitals stands for a value in both."""
    if name in _DICTS and "=" in value:
        pairs = (pair.partition("=") for pair in value.split(","))
        return "{" + ", ".join(f"{_scalar(key)}: {_scalar(each)}" for key, _, each in pairs) + "}"
    if " " in value:
        return f"({value.replace(' ', ', ')})"
    if name in ("features", "estimators", "columns") and (value == "none" or "," in value):
        return json.dumps([] if value == "none" else value.split(","))
    return _scalar(value)


def _scalar(text: str) -> str:
    is_bare = re.fullmatch(rf"{_NUMBER}|[A-Z]+", text)
    return text if is_bare else json.dumps(text, ensure_ascii=False)
