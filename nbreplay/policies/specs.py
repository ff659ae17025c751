"""A policy as the user names it: `NAME[,key=value...]`, a class, a function or an object."""

import copy
import importlib
import inspect
import itertools
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from nbreplay.data.batch import Batch
from nbreplay.data.decisions import DecisionFile
from nbreplay.errors import InputError, PolicyError, first_line, require, require_choice
from nbreplay.policies.base import LearningPolicy, Policy, Traits
from nbreplay.policies.fixed.basic import FixedPolicy
from nbreplay.policies.fixed.column import Column
from nbreplay.policies.fixed.decision_file import FromFile
from nbreplay.policies.fixed.function import FunctionPolicy, ModelPolicy
from nbreplay.policies.fixed.ranker import ActorPolicy, ListRankerPolicy, RankerPolicy
from nbreplay.policies.fixed.scoring import ScoringPolicy
from nbreplay.policies.protocol import Actor, Learner, ListRanker, Ranker
from nbreplay.policies.registry import (
    Parameter,
    built_in_name,
    find_class,
    parameters,
    require_built_in,
)
from nbreplay.policies.saved import StoredPolicy
from nbreplay.policies.user_learner import UserLearner
from nbreplay.storage.arguments import plain, plain_arguments
from nbreplay.storage.paths import PACKAGE_ROOT, PathLike

_PLAIN = (str, int, float, bool, type(None))
_MACHINERY = (str(PACKAGE_ROOT), str(Path(importlib.__file__).parent), "<")


@dataclass(frozen=True)
class Spec:
    """A policy as the user asked for it. `make` gives a new, unstarted policy each time.

    Attributes:
        given: the SPEC, class, object or table that it was made from.
        recipe: it is equal for all the ways to ask for one and the same policy.
        stated: the parameters that were not left to their defaults.
        file: that of its decisions, or the one that it was loaded from.
        unnumbered: its label as it was given, if a number had to be added.
    """

    label: str
    make: Callable[[], FixedPolicy | LearningPolicy]
    learns: bool
    given: Any
    recipe: Any
    stated: Mapping[str, Any] = field(default_factory=dict)
    saved: StoredPolicy | None = None
    file: PathLike | None = None
    unnumbered: str | None = None

    @cached_property
    def traits(self) -> Traits:
        """Those of the policy before it is started."""
        with policy_errors(self.label):
            return self.make().traits

    @property
    def learns_online(self) -> bool:
        return self.learns and not self.traits.is_frozen


def parse_specs(policies: Any) -> list[Spec]:
    """One policy, a list of them, or a dict by label. A repeated label is numbered."""
    policies = plain(policies)
    if isinstance(policies, Mapping):
        return [parse_spec(policy, str(label)) for label, policy in policies.items()]
    listed = policies if isinstance(policies, list | tuple) else [policies]
    return numbered([parse_spec(policy, label_of(policy)) for policy in listed])


def numbered(specs: Sequence[Spec]) -> list[Spec]:
    """The policies under labels that all differ. A repeated one gets the first free number."""
    taken, found = {spec.label for spec in specs}, dict[str, Spec]()
    for spec in specs:
        if spec.label in found:
            labels = (f"{spec.label} #{number}" for number in itertools.count(2))
            label = next(each for each in labels if each not in taken and each not in found)
            found[label] = replace(spec, label=label, unnumbered=spec.label)
        else:
            found[spec.label] = spec
    return list(found.values())


def label_of(policy: Any) -> str:
    return policy if isinstance(policy, str) else getattr(policy, "__name__", type(policy).__name__)


@plain_arguments
def make_policy(name: str, **values: Any) -> Any:
    """Make a built-in policy. Unlike a SPEC, this takes any object, such as a network.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> policy = nbreplay.make_policy("linucb", alpha=0.5)
        >>> nbreplay.evaluate(log, policy).results[0].policy
        'linucb,alpha=0.5'
    """
    with policy_errors(name):
        require_built_in(name)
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


def always_playing(action: Any) -> Any:
    """The policy `constant` for any id, also one that a SPEC cannot spell."""
    return make_policy("constant", action=str(action))


def _short(value: Any) -> str:
    return str(value) if isinstance(value, _PLAIN) else label_of(value)


def parse_spec(policy: Any, label: str) -> Spec:
    with policy_errors(label):
        first, stated = policy, None
        if isinstance(policy, str | type):
            cls, stated = _parse(policy)
            first = cls(**stated)
        elif built_in_name(policy):
            known = parameters(type(policy)).values()
            values = ((each, getattr(policy, each.name)) for each in known)
            stated = {each.name: value for each, value in values if value != each.default}
        recipe = id(policy) if stated is None else _recipe(policy, type(first), stated)
        make, learns = _maker(first)
        return Spec(label, make, learns, policy, recipe, stated or {})


def _recipe(given: Any, cls: type, stated: Mapping[str, Any]) -> Any:
    """The class and all its parameters. A file is run anew for each SPEC, and gives a new class."""
    if isinstance(given, type) and not cls.__module__.startswith("nbreplay."):
        return given
    known = parameters(cls).values()
    defaults = {each.name: each.default for each in known if isinstance(each.default, _PLAIN)}
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    home = os.path.realpath(file) if file else cls.__module__
    # What a SPEC spells can be compared. Any other object, such as a network, is only itself.
    spelled = (*_PLAIN, list, dict)
    own = {name: v if isinstance(v, spelled) else id(v) for name, v in stated.items()}
    return home, cls.__qualname__, defaults | own


def _maker(first: Any) -> tuple[Callable[[], FixedPolicy | LearningPolicy], bool]:
    """What makes new policies like this object, and whether they learn."""
    if isinstance(first, FixedPolicy | LearningPolicy):
        return lambda: copy.deepcopy(first), isinstance(first, LearningPolicy)
    if isinstance(first, Learner):
        return lambda: UserLearner(copy.deepcopy(first)), True
    if isinstance(first, ListRanker) and not isinstance(first, Ranker):
        return lambda: ListRankerPolicy(first), False
    if isinstance(first, Actor) and not isinstance(first, Ranker):
        return lambda: ActorPolicy(first), False
    if isinstance(first, Ranker):
        return lambda: RankerPolicy(first), False
    if hasattr(first, "fit"):
        return lambda: ModelPolicy(first), False
    require(
        callable(first),
        "it is neither a learner (methods start, choose and learn) nor a ranker (an attribute "
        "`columns` and a method score or rank, or act for continuous actions). A function or a "
        "fitted scikit-learn model would do too.",
    )
    return lambda: FunctionPolicy(first), False


def decisions_spec(table: Any) -> Spec:
    """It is labelled by the file's name. All repeats share one reading of the file."""
    opened: list[DecisionFile] = []
    spec = Spec("decisions", lambda: FromFile(table, opened), False, table, id(table))
    if not isinstance(table, str | os.PathLike):
        return spec
    return replace(spec, label=Path(table).name, recipe=os.path.realpath(table), file=table)


def with_temperature(specs: Sequence[Spec], temperature: float) -> list[Spec]:
    """The user's rankers get it, unless they state their own."""

    def takes_it(spec: Spec) -> bool:
        policy = spec.make()
        if isinstance(policy, Column) and policy.holds not in ("scores", "ranking", "auto"):
            return False
        return isinstance(policy, ScoringPolicy) and policy.temperature is None

    def softened(make: Callable[[], Any]) -> Any:
        policy = make()
        policy.temperature = temperature
        return policy

    chosen = [not spec.learns and takes_it(spec) for spec in specs]
    require(
        any(chosen),
        "--temperature is for your own rankers: --decisions, a class, or a column with "
        "holds=scores or holds=ranking. Name one, or drop it.",
    )
    return [
        replace(spec, make=partial(softened, spec.make)) if is_chosen else spec
        for spec, is_chosen in zip(specs, chosen, strict=True)
    ]


def with_parameters(spec: Spec, values: Mapping[str, Any]) -> Spec:
    """The same built-in policy under the same label, with these values."""

    def make() -> Any:
        policy = spec.make()
        vars(policy).update(values)
        return policy

    return replace(spec, make=make) if values else spec


def can_be_saved(spec: Spec) -> bool:
    """A policy that does not learn can be, if its name and parameters are all there is to it."""
    return spec.learns or built_in_name(spec.make()) is not None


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
    cls, values = _parse(policy)
    return cls(**values)


def _parse(policy: str | type) -> tuple[type, dict[str, Any]]:
    """The class, and the parameters that are stated."""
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
    return cls, values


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
