"""What a pass finds in the features: missing values, and values that drown all the others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, is_list, read_only
from nbreplay.data.cells.column_type import CODE, FORMATTED_NUMBER, MISSING, NUMBER
from nbreplay.data.features.encoding import HASH_WIDTH, category_rows
from nbreplay.kernels.jit import cached_kernel

_REFERENCE_ROWS, _LEAST_ROWS = 2000, 20
_FEW = 0.02
"""The share of the rows at each end that may be outliers."""
_FAR = 30
"""An outlier lies this many times the range of the other values from their median."""
_DROWNING = 0.99
"""The share of the variance at which outliers get a warning."""
_MOST_CODES = 12


@cached_kernel
def _any_far(values: Floats, middle: Floats, reach: Floats) -> bool:
    far = 0
    for i in range(len(values)):
        for j in range(len(middle)):
            far += abs(values[i, j] - middle[j]) > reach[j]
    return far > 0


@dataclass(frozen=True)
class UsualValues:
    """Where a feature's values lie at each place of its list, but for a few at each end.

    Attributes:
        reach: how far from the middle an outlier lies. It is infinite where nearly all values are
            the same, since there the rare ones are the signal.
    """

    middle: Floats
    reach: Floats
    variance: Floats

    @classmethod
    def fit(cls, values: Floats) -> "UsualValues":
        ordered = np.sort(values[:: max(len(values) // _REFERENCE_ROWS, 1)], axis=0)
        width = values.shape[1]
        middle, reach, variance = np.zeros(width), np.full(width, np.inf), np.zeros(width)
        counts = np.count_nonzero(~np.isnan(ordered), axis=0)
        for count in np.unique(counts[counts >= _LEAST_ROWS]):
            places, few = counts == count, max(int(_FEW * count), 1)
            usual = ordered[few : count - few, places]
            middle[places], variance[places] = usual[len(usual) // 2], usual.var(axis=0)
            reach[places] = np.where(usual[-1] > usual[0], _FAR * (usual[-1] - usual[0]), np.inf)
        return cls(middle, reach, variance)


class FeatureSurvey:
    """Counts of the missing values and the outliers of some feature columns.

    Args:
        usual: for those of the columns that hold numbers.

    Attributes:
        missing: [columns] how many rows lack a value.
        far: [2, places] how many outliers there are, and the sum of their squared distances.
        ends: [2, places] the distances of the farthest above the middle, and below it.
    """

    def __init__(self, columns: list[str], usual: Mapping[str, UsualValues]) -> None:
        self._columns, self._usual, self._places = columns, usual, {}
        start = 0
        for name, each in usual.items():
            self._places[name] = slice(start, start := start + len(each.middle))
        self.rows, self.missing = 0, np.zeros(len(columns), np.int64)
        self.far, self.ends = np.zeros((2, start)), np.zeros((2, start))

    def add(self, rows: int, missing: Ints | int, values: Mapping[str, Floats]) -> None:
        self.rows += rows
        self.missing += missing
        for name, usual in self._usual.items():
            if _any_far(read_only(values[name]), usual.middle, usual.reach):
                at = self._places[name]
                distance = values[name][:, : len(usual.middle)] - usual.middle
                distance = np.where(np.abs(distance) > usual.reach, distance, 0)
                self.far[:, at] += [np.count_nonzero(distance, axis=0), (distance**2).sum(axis=0)]
                ends = [distance.max(axis=0), -distance.min(axis=0)]
                self.ends[:, at] = np.maximum(self.ends[:, at], ends)

    @property
    def missing_by_column(self) -> dict[str, int]:
        return {name: int(n) for name, n in zip(self._columns, self.missing, strict=True) if n}

    def outliers(self, whose: str = "feature") -> Iterator[str]:
        for name, usual in self._usual.items():
            count, squares = self.far[:, self._places[name]]
            above, below = self.ends[:, self._places[name]]
            few = (count > 0) & (count <= max(_FEW * self.rows, 1))
            drowned = few & (squares > _DROWNING * (squares + self.rows * usual.variance))
            if drowned.any():
                at = int(drowned.argmax())
                value = usual.middle[at] + (above[at] if above[at] > below[at] else -below[at])
                place = f" at place {at}" if len(drowned) > 1 else ""
                yield (
                    f"The {whose} {name!r}{place} has nearly all of its variance in "
                    f"{count[at]:,.0f} of its {self.rows:,} rows: it reaches {value:g}, and a "
                    f"usual value is {usual.middle[at]:.3g}. Models learn little from the other "
                    "rows. Correct those values, leave them empty, or take the logarithm."
                )


def missing_note(counts: Mapping[str, int], whose: str = "Features") -> str:
    shown = [f"{name!r} in {n:,}" for name, n in counts.items()]
    more = f", and {len(shown) - 20:,} more" if len(shown) > 20 else ""
    return (
        f"{whose} are missing in some rows: {', '.join(shown[:20])}{more}. A missing number counts "
        "as the mean, and a missing category as one of its own."
    )


def numbers_as_text(column: pl.Series, whose: str = "feature") -> Iterator[str]:
    """A warning where a column of text seems to hold quantities, which categories would hide."""
    text = category_rows(column)[0]
    if not text.head(_REFERENCE_ROWS).str.contains(r"^\W*\d|^$").any():
        return
    counts = text.alias("value").value_counts().sort("count", "value", descending=True)
    counts = counts.filter(~pl.col("value").str.to_lowercase().is_in(MISSING))
    values = counts["value"]
    plain = values.str.contains(NUMBER)
    numeric = (plain | values.str.contains(FORMATTED_NUMBER)) & ~values.str.contains(CODE)
    rows = counts["count"].to_numpy()
    if numeric.sum() <= _MOST_CODES or rows[numeric.to_numpy()].sum() < 0.9 * rows.sum():
        return
    odd, fractions = values.filter(~plain), values.str.contains(".", literal=True).any()
    if len(odd) or fractions or (len(values) > HASH_WIDTH and not is_list(column.dtype)):
        because = f", and {odd[0]!r} is not a number" if len(odd) else ""
        yield (
            f"The {whose} {column.name!r} is stored as text{because}. So its {len(values):,} "
            f"values, such as {values.filter(numeric)[0]!r}, count as unrelated categories. If "
            "they are quantities, store them as numbers. If they are codes, name the column in "
            "`import table --text`."
        )
