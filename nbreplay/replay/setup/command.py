"""A call of `evaluate` in a form that can be stored, and as the command that repeats it."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from nbreplay.policies.specs import label_of
from nbreplay.replay.options import Options, Unstated
from nbreplay.storage.paths import is_url, paths_of, without_secrets

_FLAGS = {"estimators": "--estimator", "metrics": "--metric", "guardrails": "--guardrail"}


def flag_of(keyword: str) -> str:
    return _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))


def plain_options(options: Options) -> dict[str, Any]:
    """Every option as JSON can hold it. An object of Python's is named in angle brackets."""
    return {name: _plain(value) for name, value in options.recorded().items()}


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return without_secrets(value) if is_url(value) else str(value)
    if isinstance(value, int | float | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else f"<{label_of(value)}>"


def command_line(log: Any, policies: Any, options: Options) -> str | None:
    """None where a table or an object was passed, which a command cannot name."""
    specs = policies if isinstance(policies, list | tuple) else [policies]
    named = (*specs, options.estimation.against or "", options.estimation.reward_model)
    files = (log, *options.files)
    if not all(isinstance(each, str) for each in named):
        return None
    if not all(each is None or paths_of(each) for each in files):
        return None
    words = ["nbreplay", "evaluate", *paths_of(log)]
    words += [word for spec in specs for word in ("--policy", spec)]
    defaults = plain_options(Options.of())
    # Stating one of these defaults says that nothing is to be chosen in its place.
    stated = options.recorded()
    defaults |= {
        n: None for n in ("learn_from", "reward_model") if not isinstance(stated[n], Unstated)
    }
    for name, value in plain_options(options).items():
        if value != defaults[name] and value != {}:
            words += _arguments(flag_of(name), value)
    return shlex.join(words)


def _arguments(flag: str, value: Any) -> Sequence[str]:
    if flag in ("--reward-range", "--continuous"):
        return [flag, *map(str, value)]
    if isinstance(value, bool):
        return [flag]
    if isinstance(value, dict):
        value = [f"{key}={each}" for key, each in value.items()]
    values = (value or ["none"]) if isinstance(value, list) else [value]
    return [word for each in values for word in (flag, str(each))]
