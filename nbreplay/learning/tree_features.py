"""Where a tree may cut the context, and its rules in the words and units of the log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbreplay.arrays import Array, Floats, Ints
from nbreplay.data.features.encoding import Encoder, Numbers, Scaling
from nbreplay.policies.protocol import State

BINS = 16


@dataclass(frozen=True)
class Rule:
    """One leaf of a tree.

    Attributes:
        conditions: all of them hold for its rows.
        actions: the best first. There are several where slots or candidates need them.
        share: of the training rows.
    """

    conditions: list[str]
    actions: list[Any]
    share: float


class TreeFeatures:
    """The numbers of the context that rules can speak of. Hashed categories are not among them.

    Args:
        sample: standardised contexts.

    Attributes:
        columns: their places in the context.
        cuts: for each, the standardised values between its bins.
    """

    def __init__(self, encoder: Encoder, scaling: Scaling, sample: Array) -> None:
        self._words: dict[tuple[int, float], tuple[str, str]] = {}
        columns, self.cuts = list[int](), list[Floats]()
        for column, name, center, scale, labels in _readable(encoder):
            # The value in the log is `center + scale × standardised`.
            center, scale = center + scale * scaling.center[column], scale * scaling.scale[column]
            if name:
                raw = _round_cuts(center + scale * sample[:, column].astype(np.float64))
                words = [(f"{name} ≤ {cut:.15g}", f"{name} > {cut:.15g}") for cut in raw]
            else:
                raw, words = [0.5], [labels]
            if raw:
                columns.append(column)
                self.cuts.append((np.array(raw) - center) / scale)
                self._words |= {
                    (column, cut): w for cut, w in zip(self.cuts[-1], words, strict=True)
                }
        self.columns = np.array(columns, np.int64)

    def bins(self, context: Array, features: Ints | None = None) -> Array:
        """[n, features] how many cuts lie under each value."""
        asked = range(len(self.columns)) if features is None else features
        found = [self.cuts[at].searchsorted(context[:, self.columns[at]]) for at in asked]
        return np.column_stack(found).astype(np.uint8)

    def rules(self, state: State, rows: Floats, ids: Sequence[Any], shown: int) -> list[Rule]:
        """`rows` has the number that end at each node, and each rule names `shown` actions."""

        def below(node: int, conditions: list[str]) -> Iterator[Rule]:
            if (column := state["feature"][node]) < 0:
                best = np.argsort(-state["values"][node], kind="stable")[:shown]
                yield Rule(conditions, [ids[at] for at in best], float(rows[node] / rows.sum()))
                return
            for child, words in enumerate(self._words[column, state["threshold"][node]], 1):
                yield from below(2 * node + child, [*conditions, words])

        return list(below(0, []))


def _readable(encoder: Encoder) -> Iterator[tuple[int, str | None, float, float, tuple[str, str]]]:
    """Each place, with a quantity's name, centre and scale, or else an indicator's two labels."""
    start = 0
    for part in encoder.parts:
        for at, labels in enumerate(part.labels):
            if isinstance(part, Numbers) and at < part.length:
                name = f"{part.name}[{at}]" if part.is_list else part.name
                yield start + at, name, part.center[at], part.scale[at], labels
            elif isinstance(part, Numbers) or part.values is not None:
                yield start + at, None, 0.0, 1.0, labels
        start += part.width


def _round_cuts(values: Floats) -> list[float]:
    """Short numbers that lie between neighbouring values, near the quantiles."""
    distinct, counts = np.unique(values, return_counts=True)
    places = np.arange(len(distinct) - 1)
    if len(distinct) > BINS:
        reached = counts.cumsum().searchsorted(np.arange(1, BINS) * len(values) / BINS)
        places = np.unique(reached.clip(max=len(distinct) - 2))
    return sorted({_shortest_between(distinct[at], distinct[at + 1]) for at in places})


def _shortest_between(low: float, high: float) -> float:
    """It keeps clear of both, so that no rounding can put either on its other side."""
    middle = (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 16))
    return next((each for each in rounded if abs(each - middle) <= 0.4 * (high - low)), middle)
