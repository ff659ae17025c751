"""Ids, and the dense indices that stand for them.

This is the one rule for when two ids are the same, in every table and format. The numbers 7 and
7.0 and the texts "7" and "7.0" are one id. Any other text, such as "007", equals only itself.
"""

import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Ints, anonymous

_EXACT_IN_FLOAT = {pl.Float32: 2**24, pl.Float64: 2**53}
_WHOLE_WITH_POINT = r"^(0|-?[1-9][0-9]*)\.0+$"
"""How pandas writes the whole numbers of a column that has a gap."""


def can_be_id(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean)


def are_integers(text: pl.Series) -> bool:
    """Whether all are whole numbers in their one plain spelling, unlike 007 and +7."""
    return text.cast(pl.Int64, strict=False).cast(pl.String).equals(text)


def as_ids(values: pl.Series) -> pl.Series:
    """Ids as integers or strings. A number that is not whole, or has lost digits, is null."""
    values = anonymous(values)
    if values.dtype.is_integer():
        return values if values.dtype in (pl.UInt64, pl.Int128) else values.cast(pl.Int64)
    if not values.dtype.is_numeric():
        text = values.cast(pl.String)
        has_point = text.str.contains(".0", literal=True).any()
        return text.str.replace(_WHOLE_WITH_POINT, "$1") if has_point else text
    whole = values.cast(pl.Int64, strict=False)
    exact = whole == values
    if values.dtype.is_float():
        exact &= values.abs() <= _EXACT_IN_FLOAT.get(values.dtype.base_type(), 2**11)  # type: ignore[arg-type]
    return pl.select(pl.when(exact).then(whole)).to_series()


def id_text(value: Any) -> str | None:
    """One id as text, without a data frame. None for what `as_ids` makes null."""
    if isinstance(value, str):
        return re.sub(_WHOLE_WITH_POINT, r"\1", value) if ".0" in value else str(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(value)
    is_whole = isinstance(value, Real | Decimal) and abs(float(value)) <= 2**53 and value % 1 == 0
    return str(int(float(value))) if is_whole else None


def as_labels(values: pl.Series) -> pl.Series:
    """Any single values as text, with whole numbers spelled as ids are. NaN is null."""
    values = anonymous(values)
    return as_ids((values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String))


def _as_type(ids: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Null for an id that the type cannot hold. No integer holds "007"."""
    cast = ids.cast(dtype, strict=False)
    if ids.dtype == pl.String and dtype != pl.String:
        return pl.select(pl.when(cast.cast(pl.String) == ids).then(cast)).to_series()
    return cast


def _small_numbers(ids: pl.Series) -> Ints | None:
    """The ids, if they can be places in a table of about their own length."""
    if ids.dtype != pl.Int64 or ids.is_empty():
        return None
    numbers = ids.to_numpy()
    return numbers if numbers.min() >= 0 and numbers.max() <= 4 * len(numbers) + 1024 else None


def _distinct(ids: pl.Series) -> pl.Series:
    numbers = _small_numbers(ids)
    return ids.unique() if numbers is None else pl.Series(np.flatnonzero(np.bincount(numbers)))


class Distinct:
    """The distinct values of a stream, in memory that follows their number."""

    def __init__(self) -> None:
        self._parts: list[pl.Series] = []
        self._unmerged = 0

    def add(self, ids: pl.Series) -> None:
        self._parts.append(_distinct(ids.drop_nulls()).alias("id"))
        self._unmerged += len(self._parts[-1])
        if self._unmerged > 2 * len(self._parts[0]):
            self._parts, self._unmerged = [self._merged()], 0

    def at_least(self) -> int:
        return max(map(len, self._parts), default=0)

    def _merged(self) -> pl.Series:
        frames = [part.to_frame() for part in self._parts]
        return pl.concat(frames, how="vertical_relaxed").to_series().unique()

    def sorted(self) -> pl.Series:
        return self._merged().sort().rechunk() if self._parts else pl.Series("id", [], pl.Int64)


def _dense_table(ids: pl.Series) -> Ints | None:
    """Each id's place, at that id, where they are small integers. The last entry is no id's."""
    if (numbers := _small_numbers(ids)) is None:
        return None
    table = np.full(numbers.max() + 2, -1)
    table[numbers] = np.arange(len(numbers))
    return table


class Vocabulary:
    """A list of ids, which gives each its index."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids
        plain = as_ids(ids)
        order = plain.arg_sort()
        self._sorted = plain.gather(order)
        self._order = order.cast(pl.Int64).to_numpy()
        self._table = _dense_table(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def index(self, values: pl.Series) -> Ints:
        """Each value's index, or -1 for null and unknown ones."""
        ids = _as_type(as_ids(values), self._sorted.dtype)
        if not len(self):
            return np.full(len(ids), -1)
        if self._table is not None:
            # Without a sign, a negative id is past the end too.
            numbers = (ids.fill_null(-1) if ids.has_nulls() else ids).to_numpy().view(np.uint64)
            places: Ints = np.minimum(numbers, len(self._table) - 1).view(np.int64)
            return self._table.take(places)
        place = self._sorted.search_sorted(ids, side="left").clip(upper_bound=len(self) - 1)
        known = (self._sorted.gather(place) == ids).fill_null(False)
        return np.where(known.to_numpy(), self._order[place.to_numpy()], -1)

    def by_text(self) -> dict[str | None, int]:
        """Each id's index under its `id_text`, for looking up one at a time."""
        return {id_text(each): index for index, each in enumerate(self.ids.to_list())}

    def extended(self, ids: pl.Series) -> "Vocabulary":
        """These ids followed by the new ones among `ids`, so that old indices stay valid."""
        new = ids.filter(self.index(ids) < 0)
        frames = [self.ids.alias("id").to_frame(), new.alias("id").to_frame()]
        return Vocabulary(pl.concat(frames, how="vertical_relaxed").to_series().rechunk())
