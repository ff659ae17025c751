"""Rules of one or two conditions that describe where a policy loses, found without a hint.

A rule is a leaf of a tree of depth two. Every pair of splits is tried, since a loss that needs two
conditions may show in neither of them alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, Mask
from nbreplay.storage.sql import literal, quoted

_MOST_CUTS, _QUANTILES, _MOST_VALUES = 64, 32, 24
_MOST_NUMBERS_AS_CATEGORIES = 12
_FEWEST_ROWS = 30
_LEAST_SCORE = 1.5
_FOR_ONE_CONDITION = 0.3
"""Added to a score, so that a second condition must be worth its place."""


@dataclass(frozen=True)
class Condition:
    """A test of one column, as words, as SQL, and as the codes that pass it."""

    text: str
    sql: str
    codes: Mask


@dataclass(frozen=True)
class Column:
    """A column whose values are coded as small numbers. The first condition is always true."""

    name: str
    codes: Ints
    conditions: list[Condition]

    @classmethod
    def of(cls, name: str, values: pl.Series) -> "Column":
        """`values` are text or floats, under their name in SQL."""
        codes, tests = (_categories if values.dtype == pl.String else _numbers)(values)
        size, column = int(codes.max()) + 1, quoted(values.name)
        tests += [("is missing", "IS NULL", [0])] if values.null_count() else []
        conditions = [
            Condition(f"{name} {text}", f"{column} {sql}", np.isin(np.arange(size), passing))
            for text, sql, passing in tests
        ]
        return cls(name, codes, [Condition("", "true", np.ones(size, np.bool_)), *conditions])


Tests = list[tuple[str, str, Sequence[int]]]


def _categories(values: pl.Series) -> tuple[Ints, Tests]:
    """Code 0 is a missing value, and 1 any but the commonest."""
    counts = values.drop_nulls().rename("value").value_counts()
    common = counts.sort("count", "value", descending=[True, False])["value"].head(_MOST_VALUES)
    known = range(2, len(common) + 2)
    codes = (
        values.replace_strict(common, known, default=1).to_numpy() * values.is_not_null().to_numpy()
    )
    tests: Tests = []
    for code, value in zip(known, common, strict=True):
        tests.append((f"= {value}", f"= {literal(value)}", [code]))
        if len(common) > 2:
            tests.append((f"!= {value}", f"<> {literal(value)}", [1, *set(known) - {code}]))
    return codes.astype(np.int64), tests


def _numbers(values: pl.Series) -> tuple[Ints, Tests]:
    """Code 0 is a missing value. The others count the cuts up to a value, from 1."""
    numbers = values.to_numpy()
    finite = numbers[np.isfinite(numbers)]
    distinct = np.unique(finite)
    cuts = distinct[1:]
    if len(distinct) > _MOST_CUTS:
        points = np.quantile(finite, np.arange(1, _QUANTILES) / _QUANTILES, method="lower")
        spread = points[-1] - points[0] or distinct[-1] - distinct[0]
        cuts = np.unique(points.round(2 - int(np.floor(np.log10(spread)))))
    codes = np.where(np.isnan(numbers), 0, 1 + cuts.searchsorted(numbers, "right"))
    tests: Tests = []
    for below, cut in enumerate(cuts.tolist(), 1):
        text, sql = f"{cut:.15g}", f"'{cut!r}'::DOUBLE"
        if len(distinct) <= _MOST_NUMBERS_AS_CATEGORIES:
            tests.append((f"= {text}", f"= {sql}", [below + 1]))
        tests.append((f"< {text}", f"< {sql}", range(1, below + 1)))
        tests.append((f">= {text}", f">= {sql}", range(below + 1, len(cuts) + 2)))
    return codes, tests


@dataclass(frozen=True)
class Rule:
    """Conditions that must all hold. `rows` are those of the sample on which they do."""

    text: str
    sql: str
    columns: list[str]
    rows: Mask


def find_rules(
    columns: Sequence[Column], loss: Floats, jump: float, grown_on: Mask, most: int
) -> Iterator[Rule]:
    """The rule with the clearest loss on the given rows, then that on the rest, and so on.

    Args:
        jump: how far one reward that the log does not show could move a sum of losses.
    """
    left = grown_on.copy()
    for _ in range(most):
        own, codes = loss[left], [column.codes[left] for column in columns]
        pairs = combinations_with_replacement(range(len(columns)), 2)
        found = (_best((columns[a], columns[b]), (codes[a], codes[b]), own, jump) for a, b in pairs)
        score, tests = max(found, key=lambda each: each[0], default=(0.0, []))
        if score < _LEAST_SCORE:
            return
        rule = Rule(
            text=" and ".join(condition.text for _, condition in tests),
            sql=" AND ".join(condition.sql for _, condition in tests),
            columns=[column.name for column, _ in tests],
            rows=np.logical_and.reduce([test.codes[column.codes] for column, test in tests]),
        )
        yield rule
        left &= ~rule.rows


def _best(
    columns: tuple[Column, Column], codes: tuple[Ints, Ints], loss: Floats, jump: float
) -> tuple[float, list[tuple[Column, Condition]]]:
    """The pair of these columns' conditions whose loss is the most standard errors above 0."""
    first, second = (np.array([c.codes for c in each.conditions], float) for each in columns)
    cell, shape = codes[0] * second.shape[1] + codes[1], (first.shape[1], second.shape[1])
    rows, total, squares = (
        first @ np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape) @ second.T
        for weights in (None, loss, loss * loss)
    )
    variance = (squares - total**2 / rows.clip(1)).clip(0) + np.abs(total) * jump
    scores = total / np.sqrt(variance.clip(1e-300))
    scores[0, :] += _FOR_ONE_CONDITION
    scores[1:, 0] += _FOR_ONE_CONDITION
    scores[(rows < _FEWEST_ROWS) | (rows == len(loss))] = -np.inf
    places = np.unravel_index(scores.argmax(), scores.shape)
    tests = [(each, each.conditions[at]) for each, at in zip(columns, places, strict=True) if at]
    return float(scores[places]), tests
