"""Feature columns as one vector: numbers scaled, categories one-hot, many-valued text hashed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.data.arrays import (
    Floats,
    is_list,
    is_number,
    matrix,
    numbers,
    usual_length,
)
from nbreplay.data.hashing import hash_text
from nbreplay.data.ids import Vocabulary

HASH_WIDTH = 64
"""A column with more distinct strings than this is hashed into this many indicators."""


@dataclass(frozen=True)
class Scaling:
    """Standardises each column. Indicators (only 0 and 1) stay as they are; constants become 0.

    Attributes:
        power: the mean squared length of a scaled row.
    """

    center: Floats
    scale: Floats
    power: float

    @classmethod
    def fit(cls, values: Floats) -> "Scaling":
        constant = values.min(axis=0) == values.max(axis=0)
        indicator = ((values == 0) | (values == 1)).all(axis=0)
        center = np.where(constant, values[0], np.where(indicator, 0, values.mean(axis=0)))
        spread = values.std(axis=0)
        scale = np.where(constant | indicator | (spread == 0), 1, spread)
        return cls(
            center,
            scale,
            float((((values.mean(axis=0) - center) ** 2 + spread**2) / scale**2).sum()),
        )

    def __call__(self, values: Floats) -> Floats:
        return (values - self.center) / self.scale


def low_and_high(name: str) -> tuple[str, str]:
    return f"low {name}", f"high {name}"


class _Numbers:
    def __init__(self, sample: pl.Series) -> None:
        self.width = usual_length(sample) if is_list(sample.dtype) else 1
        self._scaling = Scaling.fit(self._raw(sample))
        places = [f"[{at}]" for at in range(self.width)] if is_list(sample.dtype) else [""]
        self.labels = [low_and_high(sample.name + place) for place in places]

    def _raw(self, column: pl.Series) -> Floats:
        return matrix(column, self.width)[0] if is_list(column.dtype) else numbers(column)[:, None]

    def write(self, column: pl.Series, out: Floats) -> None:
        out[:] = self._scaling(self._raw(column))


class _Categories:
    """A value that the sample did not show is all zeros."""

    def __init__(self, sample: pl.Series) -> None:
        values = sample.cast(pl.String).unique().sort()
        self._known = Vocabulary(values) if len(values) <= HASH_WIDTH else None
        self.width = min(len(values), HASH_WIDTH)
        shown = values if self._known else ["a certain value"] * HASH_WIDTH
        self.labels = [(f"{sample.name} ≠ {value}", f"{sample.name} = {value}") for value in shown]

    def write(self, column: pl.Series, out: Floats) -> None:
        text = column.cast(pl.String)
        place = hash_text(text) % HASH_WIDTH if self._known is None else self._known.index(text)
        rows = np.flatnonzero(place >= 0)
        out[rows, place[rows]] = 1


class Encoder:
    """Encodes some columns side by side, followed by a constant 1 if asked."""

    def __init__(self, sample: pl.DataFrame, columns: Sequence[str], constant: bool) -> None:
        self._parts: dict[str, _Numbers | _Categories] = {}
        for name in columns:
            numeric = is_number(sample.schema[name]) or is_list(sample.schema[name])
            self._parts[name] = _Numbers(sample[name]) if numeric else _Categories(sample[name])
        self.names = [name for name, part in self._parts.items() for _ in range(part.width)]
        self.names += ["constant"] * constant
        self.labels = [label for part in self._parts.values() for label in part.labels]
        self.labels += [low_and_high("constant")] * constant
        self.width = len(self.names)

    def __call__(self, frame: pl.DataFrame) -> Floats:
        out, start = np.zeros((frame.height, self.width)), 0
        for name, part in self._parts.items():
            part.write(frame[name], out[:, start : start + part.width])
            start += part.width
        out[:, start:] = 1
        return out
