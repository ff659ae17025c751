"""`--metric`: the outcomes that are evaluated beside the reward."""

import re
from collections.abc import Sequence

import polars as pl

from nbreplay.arrays import inner, is_number
from nbreplay.data.cells.column_type import ColumnHint
from nbreplay.data.schema.roles import TOTAL_COST, Layout, Metric, find_column, require_column
from nbreplay.data.source import Source
from nbreplay.data.sources.typed_text import with_typed_text
from nbreplay.errors import InputError, require

MAX_METRICS = 32
_OF_OUTCOMES = ("reward", "slate_reward", "cost", "all_rewards", "costs", "judge", TOTAL_COST)
_WITH_LIMITS = re.compile(r"(.+)=([^=:]+):([^=:]+)", re.DOTALL)


def with_metrics(
    source: Source, layout: Layout, given: Sequence[str]
) -> tuple[Source, tuple[Metric, ...]]:
    """Each is `COLUMN`, `COLUMN=LOW:HIGH` or `COLUMN/COLUMN`. One that is named twice is one."""
    metrics: dict[str, Metric] = {}
    for text in given:
        metric = find_metric(source, text)
        if metric.name not in metrics or metric.limits:
            metrics[metric.name] = metric
    require(len(metrics) <= MAX_METRICS, f"--metric takes up to {MAX_METRICS}. Name fewer.")
    columns = [column for metric in metrics.values() for column in metric.columns]
    if texts := [column for column in columns if source.schema[column] == pl.String]:
        source = with_typed_text(source, dict.fromkeys(texts, ColumnHint.NUMBER), ())
    for column in columns:
        _require_outcome(source, layout, column)
    return source, tuple(metrics.values())


def find_metric(source: Source, text: str) -> Metric:
    """A column's own name wins over any other reading."""
    if column := find_column(text, source.schema):
        return Metric(column, (column,))
    if parts := _WITH_LIMITS.fullmatch(text):
        column = require_column(source, parts[1], "--metric")
        try:
            return Metric(column, (column,), (float(parts[2]), float(parts[3])))
        except ValueError as error:
            raise InputError(f"--metric {text}: write its limits as in {column}=0:500.") from error
    names = text.split("/") if text.count("/") == 1 else [text]
    columns = tuple(require_column(source, name, "--metric") for name in names)
    return Metric("/".join(columns), columns)


def _require_outcome(source: Source, layout: Layout, column: str) -> None:
    require(
        is_number(inner(source.schema[column]) or source.schema[column]),
        f"{source.name}: column {column!r} is of type {source.schema[column]}, but a metric needs "
        "numbers or booleans, or a list of them with an entry per candidate. Convert it.",
    )
    require(
        not inner(source.schema[column]) or not layout.get("position"),
        f"{source.name}: column {column!r} holds lists, but on slates a metric needs numbers. If "
        "it lists a number per slot, name it in `import table --slates --per-slot`.",
    )
    for role, name in layout.columns.items():
        require(
            name != column or role in _OF_OUTCOMES,
            f"{source.name}: column {column!r} is the log's {role}, so it cannot be a metric. "
            "Name an outcome.",
        )
    require(
        not layout.get("judge") or column != layout.get("reward"),
        f"{source.name}: column {column!r} has labels on only some rows, so it cannot be a metric. "
        "With --price 0, the reward is its corrected value.",
    )
