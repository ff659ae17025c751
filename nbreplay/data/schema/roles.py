"""Which column of a log plays which role."""

import fnmatch
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from nbreplay.arrays import inner, is_number
from nbreplay.data.ids import can_be_id
from nbreplay.data.schema.suggestions import suggestion
from nbreplay.data.source import Source
from nbreplay.errors import InputError, listing, require, require_choice

TypeTest = Callable[[pl.DataType], bool]


def list_of(test: TypeTest, depth: int = 1) -> TypeTest:
    return lambda dtype: (entry := inner(dtype, depth)) is not None and test(entry)


def _is_entry(dtype: pl.DataType) -> bool:
    """Whether it is a struct of a sparse feature's `index` and `value`."""
    fields = pl.Schema(dtype.to_schema()) if isinstance(dtype, pl.Struct) else pl.Schema()
    index, value = (fields.get(name, pl.Null()) for name in ("index", "value"))
    return index.is_integer() and is_number(value)


_ID = (can_be_id, "integers or strings")
_NUMBER = (is_number, "numbers")
_NUMBERS = (list_of(is_number), "lists of numbers")
_SCALAR = (lambda dtype: not dtype.is_nested(), "single values")
ROLES: dict[str, tuple[TypeTest, str]] = {
    "action": (lambda dtype: can_be_id(inner(dtype) or dtype), "integers or strings"),
    "reward": (is_number, "numbers or booleans"),
    "propensity": _NUMBER,
    "context": _NUMBERS,
    "user": _ID,
    "timestamp": _SCALAR,
    "event_id": _SCALAR,
    "impression": _ID,
    "position": (lambda dtype: dtype.is_numeric(), "whole numbers"),
    "cluster": _SCALAR,
    "weight": _NUMBER,
    "candidates": (list_of(can_be_id), "lists of action ids"),
    "arm_features": (list_of(is_number, 2), "lists of lists of numbers"),
    "logging_probs": _NUMBERS,
    "expected_rewards": _NUMBERS,
    "side_rewards": _NUMBERS,
    "facet_rewards": _NUMBERS,
    "prefix_propensity": _NUMBER,
    "slate_propensity": _NUMBER,
    "slot_propensities": _NUMBERS,
    "logging_scores": _NUMBERS,
    "slate_reward": (is_number, "numbers or booleans"),
    "logger": _ID,
    "logger_propensities": _NUMBERS,
    "category_propensity": _NUMBER,
    "all_rewards": _NUMBERS,
    "costs": (lambda dtype: is_number(inner(dtype) or dtype), "numbers, or lists of numbers"),
    "judge": (is_number, "numbers or booleans"),
    "label_weight": _NUMBER,
    "rival": _ID,
    "winner": _ID,
    "sparse_context": (list_of(_is_entry), "lists of structs with an index and a value"),
    "sparse_arm_features": (
        list_of(_is_entry, 2),
        "lists of lists of structs with an index and a value",
    ),
}
SPARSE_ROLES = ("sparse_context", "sparse_arm_features")
REWARD_ROLES = ("all_rewards", "costs", "judge", "label_weight", "rival", "winner")
"""The roles that, beside `reward`, say what the actions of a row paid."""
ONLY_WHEN_MAPPED = (
    "weight",
    "prefix_propensity",
    "slate_propensity",
    "logging_scores",
    "slate_reward",
    "logger",
    "category_propensity",
    *REWARD_ROLES,
    *SPARSE_ROLES,
)
"""Roles that no column fills by its name alone."""
SLOT_PROPENSITY_ROLES = ("propensity", "slot_propensities", "logging_scores")
"""Each of these gives the logged action's probability in its slot."""
PROPENSITY_ROLES = (*SLOT_PROPENSITY_ROLES, "prefix_propensity", "slate_propensity")
CONTINUOUS_ACTION = "continuous_action"
"""Where actions are numbers in a range, their column has this role, and one id stands for all."""
TOTAL_COST = "total_cost"
"""The metric that adds up all of an action's costs, and the role of the column that holds it."""
OUTCOMES = (
    "action",
    "reward",
    "propensity",
    "logging_probs",
    "expected_rewards",
    "weight",
    "side_rewards",
    "facet_rewards",
    "facet_arms",
    "cost",
    "prefix_propensity",
    "slate_propensity",
    "slot_propensities",
    "logger_propensities",
    "category_propensity",
    CONTINUOUS_ACTION,
    *REWARD_ROLES,
)
"""Roles that are known only after the choice. No policy may read them."""
LOGGING = ("uniform", "estimate")


@dataclass(frozen=True)
class LogOptions:
    """The options that say how to read a log. docs/logs.md explains each field."""

    action_cost: Mapping[Any, float] | None = None
    map: Mapping[str, str] | None = None
    features: Sequence[str] | None = None
    items: Any = None
    logging: str | None = None
    where: str | None = None
    on_invalid: str = "stop"
    user_key: Sequence[str] | None = None
    user_graph: Any = None
    logging_temperature: float | None = None
    metrics: Sequence[str] | None = None
    continuous: tuple[float, float] | None = None
    all_items: bool = False
    unit_cost: Mapping[Any, float] | None = None
    price: float = 1.0

    def __post_init__(self) -> None:
        require(0 <= self.price < 1e100, "--price must be a number from 0.")
        if (ends := self.continuous) is not None:
            is_pair = isinstance(ends, list | tuple) and len(ends) == 2
            require(
                is_pair
                and all(isinstance(each, int | float) for each in ends)
                and -1e100 < ends[0] < ends[1] < 1e100,
                "--continuous must be two finite numbers: the lowest action, then the highest.",
            )
        if self.logging_temperature is not None:
            require(
                0 < self.logging_temperature < math.inf, "--logging-temperature must be over 0."
            )
        if self.logging is not None:
            require_choice("logging", self.logging, LOGGING)
        require_choice("on_invalid", self.on_invalid, ("stop", "skip"))

    @property
    def roles(self) -> dict[str, str]:
        """`map`, whose roles may be in any letter case."""
        return {role.strip().lower(): name for role, name in (self.map or {}).items()}

    @property
    def priced_action_cost(self) -> dict[Any, float]:
        """`action_cost` in the reward's units."""
        return {action: self.price * cost for action, cost in (self.action_cost or {}).items()}


class EarlierLogOptions(LogOptions):
    """The options of a checkpoint or a baseline that knows nothing of loggers and large catalogues.

    No role of a logger is then filled unasked, and every row is read with all of its candidates.
    """


@dataclass(frozen=True)
class Metric:
    """An outcome beside the reward.

    Attributes:
        columns: its own, or a ratio's numerator and denominator.
        limits: the smallest and largest possible value of a column, if the user has stated them.
    """

    name: str
    columns: tuple[str, ...]
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Layout:
    """How to read a log.

    Attributes:
        columns: role to column name. An empty name keeps a role from being filled by default.
        features: the columns to encode as the context; empty for the constant context alone,
            and None to use the `context` role.
        items: a row per action: its id, then its features.
        actions: every action on offer, where the rows might not show them all.
        first_position: the position of the top slot, where the rows might not show it.
        user_graph: a row per edge: `one`, `other` and `weight`.
        facets: each facet's arms, where an action is a combination of them.
        categories: the columns that were declared to be categories, whatever they look like.
        skipped: the invalid rows that were dropped when the log was written, by cause.
        has_actions: false where the log does not say which actions were played.
        user_key: the columns that make up a user's id, in the order in which they were given.
        logging_temperature: what the logger divided its `logging_scores` by.
        metrics: the further outcomes that are evaluated.
        continuous: the lowest and the highest action, where an action is a number between them.
        hashed_from: the format whose names of features were hashed into the sparse roles.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    features: tuple[str, ...] | None = None
    items: pl.DataFrame | None = None
    logging: str | None = None
    actions: Sequence[int | str] | None = None
    first_position: int = 1
    user_graph: pl.DataFrame | None = None
    facets: tuple[pl.Series, ...] = ()
    categories: tuple[str, ...] = ()
    skipped: Mapping[str, int] = field(default_factory=dict)
    has_actions: bool = True
    user_key: tuple[str, ...] = ()
    logging_temperature: float = 1.0
    metrics: tuple[Metric, ...] = ()
    continuous: tuple[float, float] | None = None
    hashed_from: str | None = None

    def get(self, role: str) -> str | None:
        return self.columns.get(role) or None

    def named(self, roles: Iterable[str]) -> list[str]:
        return [column for role in roles if (column := self.get(role))]

    @property
    def action_column(self) -> str:
        """The user's own, even where actions are continuous or none was played."""
        offers = self.is_full_information and self.get("candidates")
        return offers or self.get(CONTINUOUS_ACTION) or self.columns["action"]

    @property
    def is_full_information(self) -> bool:
        """Whether each row has the reward of every candidate."""
        return self.get("all_rewards") is not None

    @property
    def has_pairs(self) -> bool:
        """Whether each row is a comparison of two actions."""
        return self.get("rival") is not None

    @property
    def has_logger(self) -> bool:
        """Whether each row has the reward of one action, which a logging policy chose."""
        return not (self.is_full_information or self.has_pairs)

    @property
    def needs_logger_model(self) -> bool:
        return self.logging == "estimate" and self.has_logger

    @property
    def stored_roles(self) -> dict[str, str]:
        """The roles without those that are worked out from others whenever the log is read."""
        derived = ["action", "reward"] if self.is_full_information else []
        derived += ["reward"] if self.get("winner") else []
        return {r: name for r, name in self.columns.items() if r in ROLES and r not in derived}

    @property
    def has_propensities(self) -> bool:
        """In a column, or from what the user says about the logger."""
        return bool(self.named(PROPENSITY_ROLES) or self.logging)

    @property
    def has_slot_propensities(self) -> bool:
        """False where the log has only those of whole slates, or of their first items."""
        return bool(self.named(SLOT_PROPENSITY_ROLES) or self.logging)

    @property
    def propensity_role(self) -> str | None:
        """The role that each row's propensity is read or worked out from."""
        roles = PROPENSITY_ROLES[:1] if self.logging else PROPENSITY_ROLES
        return next((role for role in roles if self.get(role)), None)

    @property
    def metric_columns(self) -> list[str]:
        return list(dict.fromkeys(column for each in self.metrics for column in each.columns))

    @property
    def outcome_columns(self) -> list[str]:
        return [*self.named(OUTCOMES), *self.metric_columns]

    @property
    def taken_columns(self) -> list[str]:
        """Those that no wildcard makes a feature."""
        return [*self.named([*ROLES, "cost", CONTINUOUS_ACTION]), *self.metric_columns]

    @property
    def has_context(self) -> bool:
        return self.features is not None or self.get("context") is not None

    @property
    def has_arm_features(self) -> bool:
        return self.items is not None or self.get("arm_features") is not None

    @property
    def has_dense_features(self) -> bool:
        return self.has_context or self.has_arm_features

    @property
    def is_sparse(self) -> bool:
        """Whether it has features that only sparse models can read."""
        return bool(self.named(SPARSE_ROLES))

    @property
    def feature_columns(self) -> list[str]:
        context = self.named(["context"]) if self.features is None else self.features
        return [*context, *self.named(["arm_features", *SPARSE_ROLES])]


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column of that name, in any letter case if there is no exact match."""
    if name in columns:
        return name
    matches = [column for column in columns if column.strip().lower() == name.strip().lower()]
    if len(matches) > 1:
        raise InputError(f"{name!r} could mean any of {listing(matches)}. Give the exact name.")
    return matches[0] if matches else None


def unused_name(name: str, columns: Collection[str]) -> str:
    """The name, with as many underscores after it as it takes to match none of the columns."""
    while find_column(name, columns):
        name += "_"
    return name


def require_column(source: Source, name: str, purpose: str) -> str:
    column = find_column(name, source.schema)
    if column is None:
        raise InputError(
            f"{source.name}: no column {name!r} for {purpose}. "
            f"The columns are {listing(source.schema)}."
        )
    return column


def find_roles(source: Source, mapping: Mapping[str, str], needed: Sequence[str]) -> dict[str, str]:
    """Mapped roles, then roles whose default name is a column that is still free."""
    columns = {}
    for role, name in mapping.items():
        require_choice("role", role, ROLES)
        columns[role] = name and require_column(source, name, f"the role {role}")
    for role in ROLES:
        if role not in columns and role not in ONLY_WHEN_MAPPED:
            column = find_column(role, source.schema)
            if column and role == "slot_propensities" and not _has_slots(source, columns, column):
                continue
            if column and role == "logger_propensities":
                columns |= _logger_roles(source, columns, column)
                continue
            has_fields = column and role not in needed and source.schema[column] == pl.Struct
            if column and column not in columns.values() and not has_fields:
                columns[role] = column
    if missing := [role for role in needed if not columns.get(role)]:
        missing += [] if "propensity" in columns else ["propensity"]
        likely = suggestion(missing, [c for c in source.schema if c not in columns.values()])
        raise InputError(
            f"{source.name}: no column {missing[0]!r}. Name the one that holds it with "
            f"--map {missing[0]}=COLUMN.{likely} The columns are {listing(source.schema)}."
        )
    return {role: columns[role] for role in ROLES if role in columns}


def _has_slots(source: Source, columns: Mapping[str, str], column: str) -> bool:
    """With a row per impression, a column `slot_propensities` holds each slot's own propensity."""
    return bool(columns.get("position")) and list_of(is_number)(source.schema[column])


def _logger_roles(source: Source, columns: Mapping[str, str], lists: str) -> dict[str, str]:
    """The two roles of several loggers are filled by their names only together."""
    logger = columns.get("logger", find_column("logger", source.schema))
    fits = list_of(is_number)(source.schema[lists]) and lists not in columns.values()
    if not (logger and fits and can_be_id(source.schema[logger])):
        return {}
    return {"logger": logger, "logger_propensities": lists}


def check_role_types(source: Source, layout: Layout) -> None:
    for role, (fits, description) in ROLES.items():
        column = layout.get(role)
        if column and not fits(source.schema[column]) and source.schema[column] != pl.Null:
            ignore = "" if role in ("action", "reward") else f", or ignore it with --map {role}="
            raise InputError(
                f"{source.name}: column {column!r} is of type {source.schema[column]}, but the "
                f"role {role} needs {description}. Convert it, map another column{ignore}."
            )


def refuse_other_roles(source: Source, layout: Layout, fitting: Collection[str], who: str) -> None:
    for role in ROLES:
        require(
            role in fitting or not layout.get(role),
            f"{source.name}: {who} cannot take the role {role}. Ignore its column with --map "
            f"{role}=.",
        )


def can_be_feature(dtype: pl.DataType) -> bool:
    of_values = inner(dtype) or dtype
    return can_be_id(of_values) or of_values == pl.Null


def match_columns(source: Source, layout: Layout, patterns: Sequence[str], flag: str) -> list[str]:
    """The columns that names and wildcards stand for. A struct stands for its fields.

    Wildcards and structs pass over columns with roles.
    """
    taken = layout.taken_columns
    spare = [name for name in source.schema if name not in taken]
    fields = [name for name in spare if name in source.fields]
    columns: list[str] = []
    for pattern in patterns.split(",") if isinstance(patterns, str) else patterns:
        matches = []
        if not find_column(pattern, source.schema):
            matches = [name for name in spare if fnmatch.fnmatchcase(name.lower(), pattern.lower())]
        matches = matches or [require_column(source, pattern, flag)]
        for name in matches:
            parts = [each for each in fields if each.startswith(f"{name}.")]
            columns += parts or [name]
    return list(dict.fromkeys(columns))


def resolve_features(source: Source, layout: Layout, patterns: Sequence[str]) -> tuple[str, ...]:
    if [each.lower() for each in patterns] in ([], [""], ["none"]) and not any(
        each in source.schema for each in patterns
    ):
        return ()
    features = match_columns(source, layout, patterns, "--features")
    for name in features:
        refuse_outcome(source, layout, name, "a feature")
        if not can_be_feature(source.schema[name]):
            raise InputError(
                f"{source.name}: column {name!r} is of type {source.schema[name]}, but a feature "
                "must hold numbers, categories or lists of either. Convert it or leave it out."
            )
    return tuple(features)


def refuse_outcome(source: Source, layout: Layout, column: str, use: str) -> None:
    if column in layout.outcome_columns:
        roles = (f"the log's {role}" for role in OUTCOMES if layout.get(role) == column)
        raise InputError(
            f"{source.name}: column {column!r} is {next(roles, 'a metric')}, which is not known "
            f"when a policy chooses, so it cannot be {use}. Leave it out."
        )
