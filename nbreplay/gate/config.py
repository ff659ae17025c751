"""The checks in nbreplay.toml, or under [tool.nbreplay] in pyproject.toml."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from nbreplay.errors import InputError, first_line, require, require_choice
from nbreplay.replay.setup.start import Options
from nbreplay.storage.paths import PathLike

_FILES = ("nbreplay.toml", "pyproject.toml")
_LISTS = ("estimators", "features", "user_key", "segments")
_OBJECTS = (
    *("log", "policy", "baseline", "decisions", "users"),
    *("out", "against", "reward_model", "items", "warm_start", "load_policy", "user_graph"),
)


class GateConfig(msgspec.Struct, frozen=True, kw_only=True):
    """docs/gate.md explains each field. From Python, those in `_OBJECTS` need not be text."""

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
    out: str | None = None
    force: bool = False
    # The options of `evaluate`. Those that are None keep its defaults.
    against: str | None = None
    estimators: list[str] | None = None
    reward_model: str | None = None
    reward_range: tuple[float, float] | None = None
    action_cost: dict[str, float] | None = None
    learn_from: str | None = None
    warm_start: str | list[str] | None = None
    save_policy: str | None = None
    load_policy: str | None = None
    frozen: bool | None = None
    greedy: bool | None = None
    holdout: float | None = None
    holdout_by: str | None = None
    delay: int | None = None
    device: str | None = None
    accept_quantile: float | None = None
    seed: int | None = None
    repeats: int | None = None
    map: dict[str, str] | None = None
    features: list[str] | None = None
    items: str | None = None
    logging: str | None = None
    where: str | None = None
    on_invalid: str | None = None
    user_key: list[str] | None = None
    user_graph: str | None = None
    clusters: int | None = None
    explain_actions: int | None = None

    def options(self, repeats: int) -> Options:
        given = {field.name: getattr(self, field.name, None) for field in fields(Options)}
        given |= {"repeats": repeats, "decisions": None}
        given["load_policy"] = self.load_policy and [self.load_policy]
        return Options(**{name: value for name, value in given.items() if value is not None})


def make_check(keys: Mapping[str, Any], typed: bool = True) -> GateConfig:
    """A key may be spelled as its flag is, and one value may stand for a list."""
    known = {}
    for key, value in keys.items():
        name = {"estimator": "estimators"}.get(key, key.replace("-", "_"))
        require_choice("key", name, GateConfig.__struct_fields__)
        require(name not in known, f"{name} is given twice. Keep one.")
        split = name in _LISTS and isinstance(value, str)
        known[name] = [part.strip() for part in value.split(",")] if split else value
    objects = {} if typed else {name: known[name] for name in _OBJECTS if name in known}
    if not typed and isinstance(costs := known.get("action_cost"), Mapping):
        known["action_cost"] = {str(action): cost for action, cost in costs.items()}
    try:
        check = msgspec.convert(known | dict.fromkeys(objects, ""), GateConfig)
    except msgspec.ValidationError as error:
        hint = " A margin of 2% is 0.02." if "$.margin" in str(error) else ""
        raise InputError(f"{error}. docs/gate.md lists the keys.{hint}") from error
    require(
        "policy" not in known or "decisions" not in known,
        "it has both a policy and decisions. Keep one.",
    )
    return msgspec.structs.replace(check, **objects)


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
        raise InputError(f"{path}: {error.strerror}. Name the file with --config.") from error
    except ValueError as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else first_line(error)
        raise InputError(f"{path} is not valid TOML: {cause}. Fix it.") from error
    if path.name != _FILES[1] and "tool" not in tables:
        return tables
    tool = tables.get("tool")
    section = tool.get("nbreplay") if isinstance(tool, dict) else None
    return section if isinstance(section, dict) else {}
