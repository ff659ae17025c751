"""Feature columns as one vector: numbers scaled, categories one-hot, many-valued text hashed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import polars as pl

from nbreplay.arrays import Floats, inner, is_list, is_number, matrix, numbers, usual_length
from nbreplay.data.ids import Vocabulary
from nbreplay.kernels.hashing import hash_text

HASH_WIDTH = 64
"""A column with more distinct strings than this is hashed into this many indicators."""


@dataclass(frozen=True)
class Scaling:
    """A standardisation. Indicators (only 0 and 1) stay as they are; constants become 0.

    Attributes:
        power: the mean squared length of a scaled row.
    """

    center: Floats
    scale: Floats
    power: float

    @classmethod
    def fit(cls, values: Floats) -> "Scaling":
        constant = (values == values[0]).all(axis=0)
        indicator = ((values == 0) | (values == 1)).all(axis=0)
        mean = values.mean(axis=0)
        center = np.where(constant, values[0], np.where(indicator, 0, mean))
        spread = values.std(axis=0, mean=mean[None])
        scale = np.where(constant | indicator | (spread == 0), 1, spread)
        return cls(center, scale, float((((mean - center) ** 2 + spread**2) / scale**2).sum()))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.center) / self.scale


def low_and_high(name: str) -> tuple[str, str]:
    return f"low {name}", f"high {name}"


class _Numbers(msgspec.Struct, tag="numbers", dict=True):
    name: str
    is_list: bool
    center: list[float]
    scale: list[float]

    @classmethod
    def fit(cls, sample: pl.Series) -> "_Numbers":
        lists = is_list(sample.dtype)
        values = matrix(sample, usual_length(sample))[0] if lists else numbers(sample)[:, None]
        scaling = Scaling.fit(values)
        return cls(sample.name, lists, scaling.center.tolist(), scaling.scale.tolist())

    @property
    def width(self) -> int:
        return len(self.center)

    @property
    def labels(self) -> list[tuple[str, str]]:
        places = [f"[{at}]" for at in range(self.width)] if self.is_list else [""]
        return [low_and_high(self.name + place) for place in places]

    def fits(self, dtype: pl.DataType) -> bool:
        return is_number((inner(dtype) or pl.Null()) if self.is_list else dtype)

    def write(self, column: pl.Series, out: Floats) -> None:
        values = matrix(column, self.width)[0] if self.is_list else numbers(column)[:, None]
        out[:] = (values - self.center) / self.scale


class _Categories(msgspec.Struct, tag="categories", dict=True):
    """A one-hot encoding, in which an unknown value is all zeros. Without `values` it hashes."""

    name: str
    values: list[str] | None

    @classmethod
    def fit(cls, sample: pl.Series) -> "_Categories":
        values = sample.cast(pl.String).unique().sort()
        return cls(sample.name, values.to_list() if len(values) <= HASH_WIDTH else None)

    @property
    def width(self) -> int:
        return HASH_WIDTH if self.values is None else len(self.values)

    @property
    def labels(self) -> list[tuple[str, str]]:
        shown = self.values or ["a certain value"] * HASH_WIDTH
        return [(f"{self.name} ≠ {value}", f"{self.name} = {value}") for value in shown]

    @cached_property
    def _known(self) -> Vocabulary:
        return Vocabulary(pl.Series(self.values))

    def fits(self, dtype: pl.DataType) -> bool:
        return not dtype.is_nested() and not dtype.is_float()

    def write(self, column: pl.Series, out: Floats) -> None:
        text = column.cast(pl.String)
        place = hash_text(text) % HASH_WIDTH if self.values is None else self._known.index(text)
        rows = np.flatnonzero(place >= 0)
        out[rows, place[rows]] = 1


class Encoder(msgspec.Struct):
    """An encoding of columns side by side, then perhaps a constant 1. Saved policies store it."""

    parts: list[_Numbers | _Categories]
    constant: bool

    @classmethod
    def fit(cls, sample: pl.DataFrame, columns: Sequence[str], constant: bool) -> "Encoder":
        def kind(dtype: pl.DataType) -> type[_Numbers | _Categories]:
            return _Numbers if is_number(dtype) or is_list(dtype) else _Categories

        return cls([kind(sample[name].dtype).fit(sample[name]) for name in columns], constant)

    @classmethod
    def as_it_is(cls, column: str, width: int) -> "Encoder":
        return cls([_Numbers(column, True, [0.0] * width, [1.0] * width)], False)

    @property
    def names(self) -> list[str]:
        """The column that each number comes from."""
        names = [part.name for part in self.parts for _ in range(part.width)]
        return [*names, "constant"] if self.constant else names

    @property
    def labels(self) -> list[tuple[str, str]]:
        labels = [label for part in self.parts for label in part.labels]
        return [*labels, low_and_high("constant")] if self.constant else labels

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts) + self.constant

    def __call__(self, frame: pl.DataFrame) -> Floats:
        out, start = np.zeros((frame.height, self.width)), 0
        for part in self.parts:
            part.write(frame[part.name], out[:, start : start + part.width])
            start += part.width
        out[:, start:] = 1
        return out
