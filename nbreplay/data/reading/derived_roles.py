"""Roles that no stored column fills: a reward from a cost, an item's column, and no action."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from nbreplay.arrays import is_number, numbers
from nbreplay.data.ids import Vocabulary
from nbreplay.data.schema.roles import ROLES, find_column, require_column
from nbreplay.data.schema.suggestions import suggestion
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.errors import require

_FIRST_ROWS = 1000


def with_negated_cost(source: Source, reward: str | None) -> tuple[Source, str | None]:
    """For a reward named `-cost`, the source with that column, and the name of the cost's."""
    if not reward or not reward.startswith("-"):
        return source, None
    if find_column(reward, source.schema):
        return source, find_column(reward[1:], source.schema)
    cost = require_column(source, reward[1:], "the cost")
    require(
        is_number(source.schema[cost]),
        f"{source.name}: column {cost!r} is of type {source.schema[cost]}, but a cost needs "
        "numbers. Convert it, or map another column.",
    )
    negated = DerivedSource(source)
    negated.add(reward, pl.Float64(), [cost], partial(_negated, cost))
    return negated, cost


def _negated(column: str, frame: pl.DataFrame) -> pl.Series:
    return pl.Series(0.0 - numbers(frame[column]), nan_to_null=True)


def lacks_actions(source: Source, stated: Mapping[str, str]) -> bool:
    """Whether the user says so, or the log has two probabilities and nothing like an action."""
    if "action" in stated or find_column("action", source.schema):
        return stated.get("action") == ""
    named = {find_column(stated.get(role, role), source.schema) for role in ROLES}
    propensity = find_column(stated.get("propensity", "propensity"), source.schema)
    if not propensity or suggestion(["action"], source.schema):
        return False
    floats = [c for c, dtype in source.schema.items() if dtype.is_float() and c not in named]
    floats = [name for name in floats if name not in source.partial]
    head = source.head(floats, _FIRST_ROWS)
    return any(np.all(np.abs(numbers(head[name]) - 0.5) <= 0.5) for name in floats)


def with_one_action(source: Source) -> tuple[Source, str]:
    """A column that stands for whichever action was logged. No copy of the log holds it."""
    derived = DerivedSource(source)
    name = derived.add("logged action", pl.Int64(), [next(iter(source.whole_columns))], _zeros)
    derived.fields |= {name}
    return derived, name


def _zeros(frame: pl.DataFrame) -> pl.Series:
    return pl.zeros(frame.height, pl.Int64, eager=True)


def with_item_columns(
    source: Source, action: str, stated: Mapping[str, str], items: pl.DataFrame
) -> tuple[Source, pl.DataFrame | None]:
    """Columns of the item table that roles name go to the log's rows, and are no features."""
    lacking = [name for name in stated.values() if name and not find_column(name, source.schema)]
    moved = list(filter(None, (find_column(name, items.columns[1:]) for name in lacking)))
    if not moved:
        return source, items
    derived, known = DerivedSource(source), Vocabulary(items.to_series())
    for name in dict.fromkeys(moved):
        derived.add(
            name, items[name].dtype, [action], partial(_of_item, known, items[name], action)
        )
    kept = [name for name in items.columns if name not in moved]
    return derived, items[kept] if len(kept) > 1 else None


def _of_item(known: Vocabulary, values: pl.Series, action: str, frame: pl.DataFrame) -> pl.Series:
    """Null for an action that the table lacks, whose place is -1."""
    return values.alias("").extend_constant(None, 1).gather(known.index(frame[action]))
