"""Feature columns as one vector: numbers scaled, categories one-hot, many-valued text hashed.

A missing number is filled in with the mean, and a missing category is the empty text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import polars as pl

from nbreplay.arrays import (
    Floats,
    Ints,
    anonymous,
    feature_matrix,
    flatten,
    is_list,
    is_number,
    is_vector,
    usual_length,
)
from nbreplay.data.ids import Vocabulary, as_ids
from nbreplay.data.validation import LARGEST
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


class Numbers(msgspec.Struct, tag="numbers", dict=True):
    """The encoding of a column of numbers, or of lists of them.

    Attributes:
        means: what fills a gap at each place of the list. Without them, `center` does.
        gaps: the places that have an indicator of being missing, which follows the numbers.
    """

    name: str
    is_list: bool
    center: list[float]
    scale: list[float]
    means: list[float] | None = None
    gaps: list[int] = []

    @classmethod
    def fit(cls, sample: pl.Series, scaled: bool = True) -> "Numbers":
        """Places that are always missing together share an indicator."""
        lists = is_list(sample.dtype)
        values = feature_matrix(sample, usual_length(sample) if lists else 1)[0]
        width, missing = values.shape[1], ~(np.abs(values) < LARGEST)
        with_gaps = np.flatnonzero(missing.any(axis=0))
        patterns = {missing[:, place].tobytes(): int(place) for place in with_gaps[::-1]}
        known = np.where(missing, 0, values) if patterns else values
        center, scale, means = np.zeros(width), np.ones(width), known.mean(axis=0)
        if scaled:
            scaling = Scaling.fit(known)
            center, scale = scaling.center.copy(), scaling.scale.copy()
        for place in with_gaps:
            if len(seen := values[~missing[:, place], place, None]):
                means[place], own = seen.mean(), Scaling.fit(seen)
                if scaled:
                    center[place], scale[place] = own.center[0], own.scale[0]
        gaps = sorted(patterns.values())
        if not scaled:
            # Rounded, so that the same values in another order give the same encoding.
            means = np.array([float(f"{mean:.9g}") for mean in means])
        return cls(sample.name, lists, center.tolist(), scale.tolist(), means.tolist(), gaps)

    @property
    def fill(self) -> list[float]:
        return self.means or self.center

    @property
    def length(self) -> int:
        return len(self.center)

    @property
    def width(self) -> int:
        return self.length + len(self.gaps)

    @property
    def labels(self) -> list[tuple[str, str]]:
        names = [f"{self.name}[{at}]" for at in range(self.length)] if self.is_list else [self.name]
        gaps = [(f"{names[at]} known", f"{names[at]} missing") for at in self.gaps]
        return [*map(low_and_high, names), *gaps]

    def fits(self, dtype: pl.DataType) -> bool:
        return dtype == pl.Null or (is_vector(dtype) if self.is_list else is_number(dtype))

    def write(self, column: pl.Series, out: Floats) -> None:
        values = feature_matrix(column, self.length)[0]
        if (missing := np.isnan(values)).any():
            missing = np.broadcast_to(missing, (len(values), self.length))
            values = np.where(missing, self.fill, values)
            out[:, self.length :] = missing[:, self.gaps]
        out[:, : self.length] = (values - self.center) / self.scale


class Categories(msgspec.Struct, tag="categories", dict=True):
    """A one-hot encoding, in which an unknown value is all zeros. Without `values` it hashes.

    Attributes:
        is_list: whether a row holds a bag of categories, which are counted.
        commonest: where it hashes, some values by which a later log's can be told from them.
    """

    name: str
    values: list[str] | None
    is_list: bool = False
    commonest: list[str] = []

    @classmethod
    def fit(cls, sample: pl.Series) -> "Categories":
        text, lists = category_rows(sample)[0].alias("value"), is_list(sample.dtype)
        values = as_ids(text.unique()).unique().sort()
        if len(values) <= HASH_WIDTH:
            return cls(sample.name, values.to_list(), lists)
        counts = text.value_counts().filter(pl.col("count") >= max(len(sample) / 1000, 10))
        commonest = counts.sort("count", "value", descending=True)["value"].head(HASH_WIDTH)
        return cls(sample.name, None, lists, commonest.to_list())

    @property
    def width(self) -> int:
        return HASH_WIDTH if self.values is None else len(self.values)

    @property
    def labels(self) -> list[tuple[str, str]]:
        shown = ["a certain value"] * HASH_WIDTH if self.values is None else self.values
        shown = [value or "missing" for value in shown]
        low, high = ("lacks", "has") if self.is_list else ("≠", "=")
        return [(f"{self.name} {low} {value}", f"{self.name} {high} {value}") for value in shown]

    @cached_property
    def _known(self) -> Vocabulary:
        return Vocabulary(pl.Series(self.values, dtype=pl.String))

    def fits(self, dtype: pl.DataType) -> bool:
        if self.is_list:
            return is_list(dtype) or dtype == pl.Null
        return not dtype.is_nested() and not dtype.is_float()

    def places(self, text: pl.Series) -> Ints:
        """Each value's indicator, or -1."""
        if self.values is None:
            return (hash_text(text) % HASH_WIDTH).astype(np.int64)
        return self._known.index(text)

    def write(self, column: pl.Series, out: Floats) -> None:
        text, rows = category_rows(column)
        known = (place := self.places(text)) >= 0
        if self.is_list:
            np.add.at(out, (rows[known], place[known]), 1)
        else:
            out[rows[known], place[known]] = 1


def category_rows(column: pl.Series) -> tuple[pl.Series, Ints]:
    """All of a column's categories as text, and the row of each."""
    column, rows = anonymous(column), np.arange(len(column))
    if is_list(column.dtype):
        entries, lengths = flatten(column.cast(pl.List(pl.String)).fill_null([""]))
        column, rows = anonymous(entries), rows.repeat(lengths)
    text = column.cast(pl.String)
    return text.fill_null("") if text.has_nulls() else text, rows


class Encoder(msgspec.Struct):
    """An encoding of columns side by side, then perhaps a constant 1. Saved policies store it."""

    parts: list[Numbers | Categories]
    constant: bool

    @classmethod
    def fit(cls, sample: pl.DataFrame, columns: Sequence[str], constant: bool) -> "Encoder":
        def kind(dtype: pl.DataType) -> type[Numbers | Categories]:
            numeric = is_number(dtype) or is_vector(dtype) or dtype == pl.Null
            return Numbers if numeric else Categories

        return cls([kind(sample[name].dtype).fit(sample[name]) for name in columns], constant)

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
