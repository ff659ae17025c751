"""The checks in nbreplay.toml, or under [tool.nbreplay] in pyproject.toml."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from nbreplay.errors import InputError, first_line, require, require_choice
from nbreplay.replay.guardrails import margins_of
from nbreplay.replay.options import OPTION_TYPES, ExecutionOptions, names_of
from nbreplay.storage.arguments import plain
from nbreplay.storage.paths import PathLike

_FILES = ("nbreplay.toml", "pyproject.toml")
_LISTS = ("estimators", "features", "user_key", "segments", "metrics", "guardrails")
_SINGULARS = {"estimator": "estimators", "metric": "metrics", "guardrail": "guardrails"}
_OPTION_TYPES = {
    name: kind for name, kind in OPTION_TYPES.items() if name not in names_of(ExecutionOptions)
}
_OBJECTS = ["log", "policy", "baseline", "users"]
_OBJECTS += [name for name, kind in _OPTION_TYPES.items() if kind is Any]
"""The keys that from Python may hold any object. In a file they hold text."""


class GateConfig(msgspec.Struct, frozen=True, kw_only=True):
    """One check. docs/gate.md explains each field, and `options` has those given of `evaluate`."""

    name: str
    log: str | list[str]
    baseline: str
    policy: str | None = None
    decisions: str | None = None
    margin: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.02
    exact: bool = False
    undecided: Literal["undecided", "pass", "fail"] = "undecided"
    min_value: float | None = None
    min_effective_sample_size: float | None = None
    segments: list[str] = []
    users: str | None = None
    options: dict[str, Any] = {}


def _key_type(name: str, kind: Any) -> Any:
    text = str | list[str] if name == "warm_start" else str
    return (text if kind is Any else kind) | None


_OptionKeys = msgspec.defstruct(
    "_OptionKeys", [(name, _key_type(name, kind), None) for name, kind in _OPTION_TYPES.items()]
)
_OWN_KEYS = [name for name in GateConfig.__struct_fields__ if name != "options"]
KEYS = list(dict.fromkeys([*_OWN_KEYS, *_OPTION_TYPES]))


def make_check(keys: Mapping[str, Any], typed: bool = True) -> GateConfig:
    """A key may be spelled as its flag is, and one value may stand for a list."""
    known = {}
    for key, value in keys.items():
        name = _SINGULARS.get(key, key.replace("-", "_"))
        require_choice("key", name, KEYS)
        require(name not in known, f"{name} is given twice. Keep one.")
        split = name in _LISTS and isinstance(value, str)
        known[name] = [part.strip() for part in value.split(",")] if split else plain(value)
    if known.get("guardrails") is not None:
        known["guardrails"] = margins_of(known["guardrails"])
    objects = {} if typed else {name: known[name] for name in _OBJECTS if name in known}
    for name in () if typed else ("action_cost", "unit_cost"):
        if isinstance(costs := known.get(name), Mapping):
            known[name] = {str(action): cost for action, cost in costs.items()}
    try:
        as_text = known | dict.fromkeys(objects, "")
        check, options = msgspec.convert(as_text, GateConfig), msgspec.convert(as_text, _OptionKeys)
    except msgspec.ValidationError as error:
        hint = " A margin of 2% is 0.02." if "$.margin" in str(error) else ""
        raise InputError(f"{error}. docs/gate.md lists the keys.{hint}") from error
    require(
        "policy" not in known or "decisions" not in known,
        "it has both a policy and decisions. Keep one.",
    )
    values = msgspec.structs.asdict(options) | objects
    own = {name: objects[name] for name in _OWN_KEYS if name in objects}
    given = {name: v for name, v in values.items() if name not in _OWN_KEYS and v is not None}
    return msgspec.structs.replace(check, options=given, **own)


def read_config(config: PathLike | None) -> tuple[Path, list[GateConfig]]:
    """The file, which by default is the nearest one upward from here, and its checks."""
    path = _find() if config is None else Path(config)
    tables = _section(path)
    for key in tables:
        require(key == "check", f"{path}: unknown key {key!r}. Put it under a [[check]].")
    found = tables.get("check")
    header = "tool.nbreplay.check" if path.name == _FILES[1] else "check"
    if not found or not isinstance(found, list) or not all(isinstance(c, dict) for c in found):
        raise InputError(f"{path} has no checks. Start each with the line [[{header}]].")
    checks = []
    for number, keys in enumerate(found, 1):
        try:
            checks.append(make_check(keys))
        except InputError as error:
            raise InputError(f"{path}, check {keys.get('name', number)!r}: {error}") from error
    name, count = Counter(check.name for check in checks).most_common(1)[0]
    require(count == 1, f"{path}: {count} checks are named {name!r}. Give each its own name.")
    return path, checks


def _find() -> Path:
    for folder in (Path(), *Path.cwd().parents):
        for path in (folder / name for name in _FILES):
            if path.is_file() and (path.name == _FILES[0] or _section(path)):
                return path
    raise InputError(
        "there is no nbreplay.toml here or above, and no pyproject.toml with [tool.nbreplay]. "
        "Write one as docs/gate.md shows, or name it with --config."
    )


def _section(path: Path) -> dict[str, Any]:
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        denied = isinstance(error, PermissionError)
        remedy = "Make the file readable" if denied else "Name the file with --config"
        raise InputError(f"{path}: {error.strerror}. {remedy}.") from error
    except ValueError as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else first_line(error)
        raise InputError(f"{path} is not valid TOML: {cause}. Fix it.") from error
    if path.name != _FILES[1] and "tool" not in tables:
        return tables
    tool = tables.get("tool")
    section = tool.get("nbreplay") if isinstance(tool, dict) else None
    return section if isinstance(section, dict) else {}
