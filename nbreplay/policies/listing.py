"""`policies`: what each policy does, and the parameters that it takes."""

import inspect
import typing
from typing import Any, Literal

from nbreplay.policies.protocol import Learner
from nbreplay.policies.registry import BUILT_IN, Parameter, find_class, parameters
from nbreplay.policies.specs import policy_errors


def list_policies(name: str | None = None) -> list[dict[str, Any]]:
    """Describe every built-in policy, or the one that is named, which may be `file.py:Class`.

    Examples:
        >>> nbreplay.list_policies("linucb")[0]["name"]
        'linucb'
    """
    return [_describe(each) for each in ([name] if name else BUILT_IN)]


def _describe(name: str) -> dict[str, Any]:
    with policy_errors(name):
        policy = find_class(name)
    text = inspect.getdoc(policy) or ""
    return {
        "name": name,
        "learns": issubclass(policy, Learner),
        "summary": text.partition("\n")[0],
        "description": text,
        "parameters": [_parameter(each) for each in parameters(policy).values()],
    }


def _parameter(parameter: Parameter) -> dict[str, Any]:
    bare = getattr(parameter.type, "__origin__", None)
    required = parameter.default is inspect.Parameter.empty
    plain = isinstance(parameter.default, str | int | float | None)
    return {
        "name": parameter.name,
        "required": required,
        "default": None if required else parameter.default if plain else repr(parameter.default),
        "choices": list(typing.get_args(bare)) if typing.get_origin(bare) is Literal else None,
        "help": parameter.help,
    }
