"""A policy as the user names it: `NAME[,key=value...]`, a class, or an object."""

import copy
import importlib
import inspect
import json
import os
import re
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from nbreplay.data.batch import Batch
from nbreplay.data.decisions import DecisionFile
from nbreplay.errors import InputError, PolicyError, first_line, require, require_choice
from nbreplay.policies.base import LearningPolicy, Policy
from nbreplay.policies.fixed.basic import FixedPolicy
from nbreplay.policies.fixed.decision_file import FromFile
from nbreplay.policies.fixed.ranker import RankerPolicy
from nbreplay.policies.protocol import Learner, Ranker
from nbreplay.policies.registry import BUILT_IN, Parameter, find_class, parameters
from nbreplay.policies.saved import StoredPolicy
from nbreplay.policies.user_learner import UserLearner
from nbreplay.storage.arguments import plain, plain_arguments
from nbreplay.storage.paths import PACKAGE_ROOT

_PLAIN = (str, int, float, bool, type(None))
_MACHINERY = (str(PACKAGE_ROOT), str(Path(importlib.__file__).parent), "<")


@dataclass(frozen=True)
class Spec:
    """A policy as the user asked for it. `make` gives a new, unstarted policy each time."""

    label: str
    make: Callable[[], FixedPolicy | LearningPolicy]
    learns: bool
    saved: StoredPolicy | None = None


def parse_specs(policies: Any) -> list[Spec]:
    """One policy, a list of them, or a dict by label. A repeated label is numbered."""
    policies = plain(policies)
    if isinstance(policies, Mapping):
        return [parse_spec(policy, str(label)) for label, policy in policies.items()]
    listed = policies if isinstance(policies, list | tuple) else [policies]
    return numbered([parse_spec(policy, label_of(policy)) for policy in listed])


def numbered(specs: list[Spec]) -> list[Spec]:
    seen: Counter[str] = Counter()
    for index, spec in enumerate(specs):
        seen[spec.label] += 1
        if seen[spec.label] > 1:
            specs[index] = replace(spec, label=f"{spec.label} #{seen[spec.label]}")
    return specs


def label_of(policy: Any) -> str:
    return policy if isinstance(policy, str) else getattr(policy, "__name__", type(policy).__name__)


@plain_arguments
def make_policy(name: str, **values: Any) -> Any:
    """A built-in policy, for parameters that a SPEC cannot spell, such as a network."""
    with policy_errors(name):
        require_choice("policy", name, BUILT_IN)
        known = parameters(cls := find_class(name))
        for key, value in values.items():
            require_choice("parameter", key, known)
            if isinstance(value, _PLAIN):
                values[key] = _convert(
                    known[key], value if isinstance(value, str) else json.dumps(value)
                )
        policy = cls(**values)
    policy.__name__ = ",".join([name, *(f"{k}={_short(v)}" for k, v in values.items())])
    return policy


def _short(value: Any) -> str:
    return str(value) if isinstance(value, _PLAIN) else label_of(value)


def loaded_spec(saved: StoredPolicy, given: Sequence[Spec], file: object) -> tuple[Spec, int]:
    """A saved policy, and the place of the given one that it stands for, or else their number.

    A file names built-in policies only. The code of any other must be among those given.
    """
    record, free = saved.record, [at for at, spec in enumerate(given) if spec.saved is None]
    indices = [at for at in free if given[at].label == record.label]
    if record.name is not None:
        stated = {key: value for key, value in record.parameters.items() if value is not None}
        spec = parse_spec(make_policy(record.name, **stated), record.label)
        return replace(spec, saved=saved), [*indices, len(given)][0]
    indices += [at for at in free if type(given[at].make().owner).__name__ == record.class_name]
    require(
        bool(indices),
        f"{file} holds {record.label!r}, which needs code of your own, and a file is never trusted "
        "to name code. Give that policy too, as it was given for training.",
    )
    return replace(given[indices[0]], saved=saved), indices[0]


def parse_spec(policy: Any, label: str) -> Spec:
    with policy_errors(label):
        first = build(policy) if isinstance(policy, str | type) else policy
        if isinstance(first, FixedPolicy | LearningPolicy):
            return Spec(label, lambda: copy.deepcopy(first), isinstance(first, LearningPolicy))
        if isinstance(first, Learner):
            return Spec(label, lambda: UserLearner(copy.deepcopy(first)), learns=True)
        require(
            isinstance(first, Ranker),
            "it is neither a learner (methods start, choose and learn) nor a ranker (an attribute "
            "`columns` and a method score).",
        )
        return Spec(label, lambda: RankerPolicy(first), learns=False)


def decisions_spec(table: Any) -> Spec:
    """It is labelled by the file's name. All repeats share one reading of the file."""
    label = Path(table).name if isinstance(table, str | os.PathLike) else "decisions"
    opened: list[DecisionFile] = []
    return Spec(label, lambda: FromFile(table, opened), learns=False)


def settings(policy: Policy) -> dict[str, Any]:
    """A started policy's parameters, with `auto` resolved."""
    values = {name: getattr(policy.owner, name, ...) for name in parameters(type(policy.owner))}
    return {name: value for name, value in plain(values).items() if isinstance(value, _PLAIN)}


def replaced_defaults(policy: Policy) -> dict[str, Any]:
    """The defaults of the parameters for which an unstarted policy was given other values."""
    known, given = parameters(type(policy.owner)), settings(policy)
    return {name: known[name].default for name in given if given[name] != known[name].default}


@contextmanager
def policy_errors(label: str, batch: Batch | None = None, kind: str = "policy") -> Iterator[None]:
    """Name the policy, and the row if it is known, in whatever goes wrong inside."""
    try:
        yield
    except PolicyError as error:
        location = f" at {batch.location(error.index)}" if batch else ""
        raise InputError(f"{kind} {label!r} stopped{location}: {error}") from error
    except InputError as error:
        raise InputError(f"{kind} {label!r}: {error}") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not frame.filename.startswith(_MACHINERY)]
        line = f" in {theirs[0].filename}, line {theirs[0].lineno}" if theirs else ""
        raise InputError(
            f"{kind} {label!r} raised {type(error).__name__}{line}: {first_line(error)}."
        ) from error


def build(policy: str | type) -> Any:
    name, *pairs = re.split(r",\s*(?=[\w-]+\s*=)", policy) if isinstance(policy, str) else [""]
    require(
        "," not in name, "write parameters as NAME,key=value, and give --policy once per policy."
    )
    cls = policy if isinstance(policy, type) else find_class(name.strip())
    known, values = parameters(cls), {}
    for pair in pairs:
        key, text = (part.strip() for part in pair.split("=", 1))
        key = key.replace("-", "_")
        require_choice("parameter", key, known)
        require(key not in values, f"{key} is given twice. Keep one.")
        values[key] = _convert(known[key], text)
    for parameter in known.values():
        needed = parameter.default is inspect.Parameter.empty and parameter.name not in values
        require(not needed, f"it needs {parameter.name}. Add ,{parameter.name}=VALUE.")
    return cls(**values)


def _convert(parameter: Parameter, text: str) -> Any:
    """Text as the annotated type; without one, as a number or JSON value if it is one."""
    value: Any = text
    for read in (msgspec.json.decode, float, int):
        with suppress(ValueError):
            value = read(text.lower() if text.lower() in ("true", "false") else text)
    wanted = parameter.type
    if wanted is inspect.Parameter.empty or isinstance(wanted, str):
        return text if wanted == "str" else value
    with suppress(msgspec.ValidationError):
        return msgspec.convert(text, wanted)
    try:
        return msgspec.convert(value, wanted, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{parameter.name}={text} is invalid: {error}. {parameter.help}".strip()
        ) from error
