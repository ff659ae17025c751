"""Logs whose action is a number in a range, such as a price, and whose propensity is a density."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nbreplay.arrays import is_number, numbers
from nbreplay.data.cells.column_type import ColumnHint
from nbreplay.data.schema.roles import CONTINUOUS_ACTION, Layout, LogOptions, refuse_other_roles
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.data.sources.typed_text import with_typed_text
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require

_ROLES_THAT_FIT = (
    *("action", "reward", "propensity", "context", "user", "timestamp", "event_id"),
    *("impression", "cluster", "weight"),
)
_MANY = 20
"""With so many different fractions, a column of actions is not one of ids with a few faults."""
_ROUNDING = 1e-6
"""Of the range. A float of single precision can land this far outside it."""


def with_continuous_action(
    source: Source, layout: Layout, options: LogOptions
) -> tuple[Source, Layout]:
    """The engine sees one action, which is the whole range. No copy of the log holds its column."""
    low, high = map(float, options.continuous or layout.continuous or ())
    column, refusal = layout.columns["action"], f"{source.name}: continuous actions"
    refuse_other_roles(source, layout, _ROLES_THAT_FIT, "continuous actions")
    require(options.items is None, f"{refusal} have no item table. Drop --items.")
    require(not options.action_cost, f"{refusal} take no --action-cost. Put it in the reward.")
    require(
        layout.logging != "estimate",
        f"{refusal} need logged densities, or --logging uniform. Drop --logging estimate.",
    )
    if source.schema[column] == pl.String:
        source = with_typed_text(source, {column: ColumnHint.NUMBER}, ())
    require(
        is_number(source.schema[column]),
        f"{refusal} must be numbers, and column {column!r} is of type {source.schema[column]}. "
        "Convert it, or drop --continuous.",
    )
    derived, whole_range = DerivedSource(source), partial(_repeated, f"{low:g} to {high:g}")
    name = derived.add("range of actions", pl.String(), [column], whole_range)
    derived.fields |= {name}
    columns = {**layout.columns, "action": name, CONTINUOUS_ACTION: column}
    return derived, replace(layout, columns=columns, continuous=(low, high), actions=None)


def _repeated(text: str, frame: pl.DataFrame) -> pl.Series:
    return pl.repeat(text, frame.height, eager=True)


def is_outside(actions: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    low, high = limits
    slack = _ROUNDING * (high - low)
    return np.asarray((actions < low - slack) | (actions > high + slack))


def check_actions(checks: RowValidator, column: str, limits: tuple[float, float]) -> None:
    cause = f"is outside the range of {limits[0]:g} to {limits[1]:g}"
    remedy = "Give --continuous the limits of the logger's actions"
    checks.flag(is_outside(checks.numbers(column), limits), column, cause, remedy)


def many_fractions(actions: pl.Series) -> bool:
    """Whether these are numbers, or text that spells numbers, of which many are not whole."""
    values = numbers(actions.cast(pl.Float64, strict=False))
    return len(np.unique(values[np.isfinite(values) & (values != np.round(values))])) >= _MANY


def about_fractions(column: str) -> str:
    return (
        f"column {column!r} holds many fractional actions. If an action is a number such as a "
        "price, and its propensity a density, give its range with --continuous LO HI."
    )
