"""What is wrong with rows, and what is done about it: stop, or skip and count."""

import reprlib
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.arrays import (
    Floats,
    Ints,
    Mask,
    anonymous,
    feature_matrix,
    flatten,
    is_number,
    matrix,
    nonfinite_rows,
    numbers,
    pad_rows,
    read_only,
)
from nbreplay.data.source import ROW, Source
from nbreplay.errors import InputError
from nbreplay.kernels.jit import cached_kernel

MAX_FEATURES = 20_000
LARGEST = 1e100
"""The estimators square and cube their terms, which must stay finite."""


@cached_kernel
def _all_usable(values: Floats) -> bool:
    usable = 0
    for i in range(len(values)):
        usable += abs(values[i]) < LARGEST
    return usable == len(values)


@cached_kernel
def _find_improper(odds: Floats, out: Mask) -> None:
    for i in range(len(odds)):
        total = negative = 0.0
        for b in range(odds.shape[1]):
            total, negative = total + odds[i, b], min(negative, odds[i, b])
        out[i] = not (abs(total - 1) <= 0.01) & (negative == 0)


def differ(one: Floats, other: Floats) -> Mask:
    """Where two probabilities are further apart than the rounding of an export explains."""
    return np.asarray(np.abs(one - other) > 0.01 * other + 1e-6)


@dataclass(frozen=True)
class _Fault:
    rows: Mask
    column: str
    cause: str
    remedy: str


class RowValidator:
    """A reader of one frame's columns, which notes each fault with the rows that have it."""

    def __init__(self, source: Source, frame: pl.DataFrame) -> None:
        self.source, self.frame = source, frame
        self._faults: list[_Fault] = []

    def flag(self, rows: Mask, column: str, cause: str, remedy: str = "Fix that row") -> None:
        if rows.any():
            self._faults.append(_Fault(rows, column, cause, remedy))

    def present(self, column: str, remedy: str = "Fill it in") -> pl.Series:
        values = anonymous(self.frame[column])
        if values.has_nulls():
            self.flag(values.is_null().to_numpy(), column, "is null", remedy)
        return values

    def finite(self, column: str, values: Floats) -> None:
        if not _all_usable(read_only(values.reshape(-1))):
            cause = "is NaN or infinite" if values.ndim == 1 else "holds a null, NaN or infinity"
            self.flag(nonfinite_rows(values), column, cause, "Give a finite number")
            huge = nonfinite_rows(np.where(np.abs(values) < LARGEST, 0, np.inf))
            self.flag(huge, column, f"is beyond {LARGEST:g}", "Rescale the column")

    def numbers(self, column: str) -> Floats:
        values = numbers(self.present(column))
        self.finite(column, values)
        return values

    def finite_or_missing(self, column: str, values: Floats) -> Mask | None:
        """The rows that lack a value, which NaN stands for. None if no row does."""
        if _all_usable(read_only(values.reshape(-1))):
            return None
        sizes = np.abs(values).reshape(len(values), -1)
        remedy = "Give a finite number, or leave it empty"
        largest = np.fmax.reduce(sizes, axis=1)
        self.flag(largest == np.inf, column, "is infinite", remedy)
        self.flag(largest >= LARGEST, column, f"is beyond {LARGEST:g}", "Rescale the column")
        return np.asarray(np.isnan(sizes).any(axis=1))

    def vectors(self, column: str, width: int) -> tuple[Floats, Mask | None]:
        """A feature whose lists have `width` numbers or none, and the rows that lack some."""
        values, lengths = feature_matrix(self.frame[column], width)
        if (ragged := (lengths != width) & (lengths > 0)).any():
            remedy = "Give every row the same number of features"
            if flatten(self.frame[column])[0].dtype.is_integer():
                remedy += ", or if they are ids name the column in `import table --text`"
            cause = f"is ragged: a list's length is not the usual {width}"
            self.flag(ragged, column, cause, remedy)
        return values, self.finite_or_missing(column, values)

    def feature(self, column: str, width: int | None) -> Mask | None:
        """Check lists of `width` numbers, or else single values, and give the rows with gaps."""
        values = self.frame[column]
        if width is not None:
            return self.vectors(column, width)[1]
        if is_number(values.dtype):
            return self.finite_or_missing(column, numbers(values))
        return anonymous(values).is_null().to_numpy() if values.has_nulls() else None

    def per_candidate(self, column: str, count: Ints, width: int) -> Floats:
        """A column with a number for each candidate, padded with 0 to `width`."""
        values, lengths = self._lists(column, width)
        self.finite(column, values)
        self.one_each(column, lengths, count)
        return values

    def with_gaps(self, column: str, count: Ints, width: int, each: str) -> Floats:
        """`count` numbers a row, with NaN for those that are null, and for a list that is."""
        lists = anonymous(self.frame[column]).cast(pl.List(pl.Float64))
        entries, lengths = flatten(lists)
        values = pad_rows(numbers(entries), lengths, width, np.nan)
        self.finite(column, np.where(np.isnan(values), 0, values))
        wrong = (lengths != count) & lists.is_not_null().to_numpy()
        self.flag(wrong, column, f"does not have one entry per {each}", "Put a null in each gap")
        return values

    def one_each(self, column: str, lengths: Ints, count: Ints) -> None:
        remedy = "Follow the row's candidates, or else the log's actions in sorted order"
        self.flag(lengths != count, column, "does not have one entry per candidate", remedy)

    def probabilities(
        self, column: str, count: Ints, width: int, remedy: str = "Fix that row"
    ) -> Floats:
        """A distribution over the candidates. Its sum may be off by the rounding of an export."""
        values, lengths = self._lists(column, width)
        _find_improper(read_only(values), wrong := np.empty(len(values), np.bool_))
        if wrong.any():
            self.finite(column, values)
        self.one_each(column, lengths, count)
        self.flag(wrong, column, "is not a set of probabilities that sum to 1", remedy)
        return values

    def _lists(self, column: str, width: int) -> tuple[Floats, Ints]:
        lists = self.present(column)
        if lists.dtype == pl.Null:
            return np.zeros((len(lists), width)), np.full(len(lists), width)
        return matrix(lists, width)

    def stop(self, can_skip: Collection[str] = ()) -> None:
        """Raise for the first bad row, if there is one.

        Args:
            can_skip: the columns for whose faults it is safe to suggest leaving rows out.
        """
        if not self._faults:
            return
        fault = min(self._faults, key=lambda fault: int(fault.rows.argmax()))
        index = int(fault.rows.argmax())
        file, row = self.source.locate(self.frame[ROW][index])
        value = self.frame[fault.column].slice(index, 1).to_list()[0]
        shown = "" if value is None else f": {reprlib.repr(value)}"
        skip = ""
        if fault.column in can_skip:
            skip = ". If such rows are few, --on-invalid skip drops them"
        raise InputError(
            f"{file}: column {fault.column!r} {fault.cause} (first at {row}{shown}). "
            f"{fault.remedy}{skip}."
        )

    def skip(self, counts: Counter[str]) -> Mask:
        """The good rows. Each bad one is counted once, under its first fault."""
        good = np.ones(self.frame.height, dtype=np.bool_)
        for fault in self._faults:
            if found := int((fault.rows & good).sum()):
                counts[f"{fault.column} {fault.cause}"] += found
            good &= ~fault.rows
        return good


def check_width(name: str, width: int) -> None:
    if width > MAX_FEATURES:
        raise InputError(
            f"{name}: the features make {width:,} numbers a row, over the limit of "
            f"{MAX_FEATURES:,}. Use fewer features."
        )
