"""Logs of a continuous action. Each row's `best_action` gives the true reward of any other."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, is_number
from nbreplay.data.schema.roles import require_column
from nbreplay.data.side_tables.items import open_table
from nbreplay.data.simulators.classification import read_examples
from nbreplay.data.simulators.worlds import as_lists
from nbreplay.errors import require

BEST_ACTION = "best_action"
PEAK_WIDTH = 0.3
_EVEN_SHARE = 0.2
"""How often a logger that favours some actions draws evenly from the whole range."""


def click_rate(action: Floats, best: Floats) -> Floats:
    return np.asarray(0.1 + 0.8 * np.exp(-np.square((action - best) / PEAK_WIDTH)))


def synthetic(sizes: list[int], dim: int, logging: str, seed: int) -> Iterator[pl.DataFrame]:
    """Actions from 0 to 1. A click is likeliest at the best one, which follows the context."""
    rng = np.random.default_rng([seed, 1])
    taste = rng.standard_normal(dim)
    for size in sizes:
        context = rng.standard_normal((size, dim))
        best = 0.5 + 0.4 * np.tanh(context @ taste / np.linalg.norm(taste))
        action, density = _logged(size, (0.0, 1.0), (0.5, 0.25), logging, rng)
        reward = (rng.random(size) < click_rate(action, best)).astype(np.float64)
        columns = {"action": action, "reward": reward, "propensity": density, BEST_ACTION: best}
        yield pl.DataFrame({"context": as_lists(context), **columns})


class LabelledAmounts:
    """A table whose label is each example's right amount, such as a dose.

    The reward is minus the distance from it, and the range is that of the labels.
    """

    def __init__(self, table: Any, label: str, text: Sequence[str]) -> None:
        source = open_table(table, [], text)
        label = require_column(source, label, "--label")
        require(
            is_number(source.schema[label]),
            f"{source.name}: column {label!r} is of type {source.schema[label]}. Give --label a "
            "column with a number in every row.",
        )
        checks, self.features = read_examples(source, label, is_id=False)
        self._best = checks.numbers(label)
        checks.stop()
        self.limits = float(self._best.min()), float(self._best.max())
        require(
            self.limits[0] < self.limits[1],
            f"{source.name}: column {label!r} has only one value. Give --label one that varies.",
        )

    def rows(self, sizes: list[int], logging: str, seed: int) -> Iterator[pl.DataFrame]:
        """Examples are drawn with replacement."""
        rng, usual = np.random.default_rng([seed, 1]), (self._best.mean(), self._best.std())
        for size in sizes:
            drawn = rng.integers(len(self._best), size=size)
            action, density = _logged(size, self.limits, usual, logging, rng)
            best = self._best[drawn]
            columns = {"action": action, "reward": -np.abs(action - best), "propensity": density}
            yield self.features[drawn].hstack(pl.DataFrame(columns | {BEST_ACTION: best}))


def _logged(
    size: int,
    limits: tuple[float, float],
    usual: tuple[float, float],
    logging: str,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Actions and their densities. `usual` is the mean and the deviation of the favoured ones."""
    from scipy.stats import truncnorm

    (low, high), (mean, deviation) = limits, usual
    share = 1.0 if logging == "uniform" else _EVEN_SHARE
    normal = truncnorm((low - mean) / deviation, (high - mean) / deviation, mean, deviation)
    is_even = rng.random(size) < share
    action = np.where(is_even, rng.uniform(low, high, size), normal.ppf(rng.random(size)))
    return action, share / (high - low) + (1 - share) * normal.pdf(action)
