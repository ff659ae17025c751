"""Costs that differ from row to row, such as tokens times a price, and the total of all costs."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, constant, is_list
from nbreplay.data.batch import Batch
from nbreplay.data.ids import Vocabulary
from nbreplay.data.schema.roles import TOTAL_COST, Layout, LogOptions, find_column
from nbreplay.data.side_tables.costs import OTHERS, action_costs
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require


def check_cost_options(source: Source, layout: Layout, options: LogOptions) -> None:
    column = layout.get("costs")
    require(
        bool(column) or not options.unit_cost,
        f"{source.name}: --unit-cost needs the amounts that it prices, such as tokens. Name their "
        "column with --map costs=COLUMN.",
    )
    require(
        options.price in (0, 1) or bool(column or options.action_cost),
        f"{source.name}: --price needs costs. Give --action-cost, or --map costs=COLUMN.",
    )
    if not column or not options.price:
        return
    require(
        not layout.get("slate_reward"),
        f"{source.name}: costs by row need a reward for each slot. Put them in the reward.",
    )
    if layout.has_logger and not is_list(source.schema[column]):
        for role in ("expected_rewards", "side_rewards"):
            require(
                not layout.get(role),
                f"{source.name}: column {column!r} has only the logged action's cost, and the role "
                f"{role} needs every candidate's. Give a list, or say --map {role}=.",
            )


def with_total_cost(source: Source, layout: Layout, options: LogOptions) -> tuple[Source, Layout]:
    """A column for the metric `total_cost`, if that is asked for. `RowCosts` fills it in.

    Where the log has a column of that name, underscores after it name the total.
    """
    named = (part for text in options.metrics or () for part in re.split("[/=]", text.lower()))
    wanted = [name for name in named if name.rstrip("_") == TOTAL_COST]
    wanted = [name for name in wanted if not find_column(name, source.schema)]
    if not wanted or not (layout.get("costs") or options.action_cost):
        return source, layout
    derived = DerivedSource(source)
    name = derived.add(wanted[0], pl.Float64(), [layout.columns["reward"]], _zeros)
    derived.fields |= {name}
    return derived, replace(layout, columns={**layout.columns, TOTAL_COST: name})


def _zeros(frame: pl.DataFrame) -> pl.Series:
    return pl.Series(constant(0.0, frame.height))


def for_candidates(checks: RowValidator, column: str, batch: Batch) -> Floats:
    """[n, K] from a list for each row. A single number stands for all of a row's candidates."""
    if is_list(checks.frame[column].dtype):
        return checks.per_candidate(column, batch.count, batch.candidates.shape[1])
    return np.broadcast_to(checks.numbers(column)[:, None], batch.candidates.shape)


class RowCosts:
    """The reader of a log's costs, in their own units."""

    def __init__(self, layout: Layout, options: LogOptions, actions: Vocabulary) -> None:
        self._column, self._price = layout.get("costs"), options.price
        self._fixed = action_costs(options.action_cost or {}, actions)
        units = {OTHERS: 1.0, **(options.unit_cost or {})}
        self._unit = action_costs(units, actions, "--unit-cost")

    def net(self, checks: RowValidator, batch: Batch) -> tuple[Batch, Floats]:
        """The batch with its rewards less the costs by row, and [n, K] the total of all costs."""
        total = self._fixed[batch.candidates]
        if not self._column:
            return batch, total
        own = for_candidates(checks, self._column, batch) * self._unit[batch.candidates]
        batch = batch.less(self._price * batch.at_logged(own), lambda: self._price * own)
        return replace(batch, gross_reward=batch.reward), total + own
