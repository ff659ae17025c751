"""The type of a column of text, decided from all of its cells so that none is misread."""

import reprlib
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import polars as pl

from nbreplay.arrays import Ints, flatten, regroup
from nbreplay.data.cells import parsing
from nbreplay.data.ids import are_integers, as_ids

_NO_VALUE = ["na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"]
"""What tools write in a gap. Among whole numbers these are no ids, though "none" may be one."""
MISSING = [*_NO_VALUE, "none", "nat", "?", ""]
NUMBER = r"^(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"
FORMATTED_NUMBER = r"^[-+−('$€£\s]*[\d.,][\d.,'’\s]*[-%$€£)\s]*$"
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_CODE_DIGITS = 17
CODE = rf"^(0\d+|\d{{{_CODE_DIGITS},}})$"
"""Digits that a float would change: a leading zero, or more of them than it holds."""
MAX_FIELDS, MAX_DEPTH = 1000, 32
_FEW_CATEGORIES = 64


class ColumnHint(Enum):
    """What is known about a column before it is read.

    A STRING was stored as text, so it is never a number, though it may be an array or an object.
    TEXT is a category whatever it looks like. IDS and NUMBERS are arrays of those.
    ONE_OR_MORE is a number in each cell, or an array of numbers in each.
    """

    ANY = auto()
    ID = auto()
    IDS = auto()
    NUMBER = auto()
    NUMBERS = auto()
    ONE_OR_MORE = auto()
    STRING = auto()
    TEXT = auto()
    TIME = auto()


_OF_ENTRIES = {
    ColumnHint.ANY: ColumnHint.ANY,
    ColumnHint.STRING: ColumnHint.ANY,
    ColumnHint.IDS: ColumnHint.ID,
    ColumnHint.NUMBERS: ColumnHint.NUMBERS,
    ColumnHint.ONE_OR_MORE: ColumnHint.NUMBERS,
}


@dataclass(frozen=True)
class CsvOptions:
    """The options for reading CSV. docs/importing.md explains each field."""

    decimal_comma: bool = False
    time_format: str | None = None
    encoding: str = "utf-8"
    columns: tuple[str, ...] = ()


class Doubt(NamedTuple):
    """A cell that would be misread: its row, and the rest of a sentence about its column."""

    row: int
    cause: str


class ColumnType:
    """A column's type, found as its text goes by. `convert` gives the one that all of it fits.

    Args:
        objects: whether cells may be JSON objects. If not, those stay text.

    Attributes:
        gap_words: the words that stand for missing values among its numbers.
    """

    def __init__(
        self, use: ColumnHint, options: CsvOptions, objects: bool = False, depth: int = 0
    ) -> None:
        self._use, self._options, self._depth = use, options, depth
        self._integer = self._number = use not in (ColumnHint.TEXT, ColumnHint.STRING)
        self._truth = self._number
        self._array = use in _OF_ENTRIES and depth < MAX_DEPTH
        self._object = self._may_be_object = objects and self._array
        self._code = self._quoted = False
        self._entries: ColumnType | None = None
        self._fields: dict[str, ColumnType] = {}
        self._only_strings: dict[str, bool] = {}
        self._cells = self._like_numbers = self._like_nested = 0
        self._odd: tuple[int, str] | None = None
        self._not_nested: tuple[int, str] | None = None
        self._gap_words: set[str] = set()

    @property
    def gap_words(self) -> set[str]:
        return self._gap_words if self._number and self._cells else set()

    @property
    def is_plain_text(self) -> bool:
        """Whether the cells so far show that a column which may be arrays or objects is not."""
        may_be_text = self._use in (ColumnHint.STRING, ColumnHint.IDS, ColumnHint.NUMBERS)
        return may_be_text and 2 * self._like_nested < self._cells

    def watch(self, text: pl.Series, rows: Ints) -> None:
        """Take in the cells of these rows."""
        if self._use is ColumnHint.TEXT:
            return
        text = text.alias("cell")
        seen = text.unique().drop_nulls()
        if self._integer and len(seen) and are_integers(seen):
            self._truth &= set(seen.head(3)) <= {"0", "1"}
            self._rule_out_nesting(text, rows, seen)
            self._code |= bool(seen.str.len_bytes().to_numpy().max() >= _CODE_DIGITS)
            self._cells += len(seen)
            self._like_numbers += len(seen)
            return
        gaps = seen.str.to_lowercase().is_in(_NO_VALUE if self._use is ColumnHint.ID else MISSING)
        self._gap_words |= set(seen.filter(gaps))
        if len(seen := seen.filter(~gaps)):
            self._cells += len(seen)
            if self._use is not ColumnHint.STRING:
                self._watch_single_values(text, rows, seen)
            if self._number:
                self._rule_out_nesting(text, rows, seen)
            else:
                self._watch_nested(text, rows, seen)

    def _rule_out_nesting(self, text: pl.Series, rows: Ints, seen: pl.Series) -> None:
        self._array = self._object = False
        self._not_nested = self._not_nested or _first(text, rows, seen)

    def _watch_single_values(self, text: pl.Series, rows: Ints, seen: pl.Series) -> None:
        numbers = self._plain(seen).str.contains(NUMBER)
        self._integer &= are_integers(as_ids(seen) if self._use is ColumnHint.ID else seen)
        self._number &= numbers.all()
        self._code |= seen.str.contains(CODE).any()
        self._truth = self._truth and seen.str.to_lowercase().is_in([*_TRUTH, "0", "1"]).all()
        formatted = seen.filter(~numbers).str.contains(FORMATTED_NUMBER)
        self._like_numbers += int(numbers.sum()) + int(formatted.sum())
        if self._use is ColumnHint.TIME and not numbers.all():
            numbers |= parsing.as_times(seen, self._options.time_format).is_not_null()
        if not self._truth and self._odd is None and not numbers.all():
            self._odd = _first(text, rows, seen.filter(~numbers))

    def _watch_nested(self, text: pl.Series, rows: Ints, seen: pl.Series) -> None:
        if self._use not in _OF_ENTRIES:
            return
        arrays = seen.str.contains(parsing.ARRAY)
        objects = seen.str.contains(parsing.OBJECT) & self._may_be_object
        meant = seen.str.contains(parsing.STARTS_NESTED)
        if not self._may_be_object:
            meant &= ~seen.str.starts_with("{")
        self._like_nested += int((arrays | objects | meant).sum())
        fits = objects if self._fields or objects.sum() > arrays.sum() else arrays
        if self._not_nested is None and not fits.all():
            self._not_nested = _first(text, rows, seen.filter(~fits))
        self._array &= arrays.all()
        self._object &= objects.all()
        filled = text.is_in(seen.implode()).fill_null(False).to_numpy()
        if self._array:
            self._watch_arrays(text.filter(filled), rows[filled])
        elif self._object:
            self._watch_objects(text.filter(filled), rows[filled])

    def _watch_arrays(self, text: pl.Series, rows: Ints) -> None:
        arrays = parsing.split_arrays(text)
        if arrays.has_nulls():
            self._array = False
            self._not_nested = _first(text, rows, text.filter(arrays.is_null()))
            return
        entries, lengths = flatten(arrays)
        self._quoted |= text.str.contains("""['"]""").any()
        self._entries = self._entries or self._part(_OF_ENTRIES[self._use])
        self._entries.watch(entries, rows.repeat(lengths))

    def _watch_objects(self, text: pl.Series, rows: Ints) -> None:
        objects = []
        for row, cell in zip(rows, text, strict=True):
            if (found := parsing.parse_object(cell)) is None:
                self._object, self._not_nested = False, (int(row), cell)
                return
            objects.append(found)
        for name in dict.fromkeys(name for each in objects for name in each):
            if name not in self._fields:
                self._fields[name] = self._part(ColumnHint.ANY)
            if len(self._fields) > MAX_FIELDS:
                self._object = False
                return
            values = [each.get(name) for each in objects]
            strings = all(isinstance(value, str | None) for value in values)
            self._only_strings[name] = self._only_strings.get(name, True) and strings
            self._fields[name].watch(parsing.as_text(values), rows)

    def _part(self, use: ColumnHint) -> "ColumnType":
        return ColumnType(use, CsvOptions(), self._may_be_object, self._depth + 1)

    def doubt(self, is_feature: bool) -> Doubt | None:
        """The first cell that cannot be what the column is used for."""
        if self._array or self._object:
            parts = [self._entries, *(t for n, t in self._fields.items() if self._is_typed(n))]
            return next(filter(None, (each.doubt(is_feature) for each in parts if each)), None)
        if is_feature and len(self._fields) > MAX_FIELDS:
            return Doubt(0, f"has over {MAX_FIELDS:,} keys, which is the limit. Use fewer of them")
        is_list_role = self._use in (ColumnHint.IDS, ColumnHint.NUMBERS, ColumnHint.ONE_OR_MORE)
        # A few distinct cells make good categories, whatever they look like.
        needs_nesting = is_list_role or (is_feature and self._cells > _FEW_CATEGORIES)
        if needs_nesting and self._not_nested and 2 * self._like_nested >= self._cells:
            row, value = self._not_nested
            return Doubt(
                row,
                f"holds {reprlib.repr(value)}, which is no whole array or object like its other "
                "cells. Fix it. If it is a category, name the column in `import table --text`",
            )
        mostly_numbers = 2 * self._like_numbers >= self._cells
        needs_type = self._use in (ColumnHint.NUMBER, ColumnHint.TIME)
        needs_type |= mostly_numbers and self._use is ColumnHint.NUMBERS and self._depth > 0
        needs_type |= self._use is ColumnHint.ONE_OR_MORE and 2 * self._like_nested < self._cells
        needs_type |= mostly_numbers and self._use is ColumnHint.ANY and is_feature
        if self._odd is None or not needs_type:
            return None
        return Doubt(self._odd[0], self._about(self._odd[1]))

    def _about(self, value: str) -> str:
        if self._use is ColumnHint.TIME:
            return (
                f"holds {value!r}, which is not a time in a known form. Give its form with "
                "--time-format, such as '%d/%m/%Y %H:%M', or ignore it with --map timestamp="
            )
        if value == "..." and self._depth:
            return "holds an array that numpy shortened with '...'. Write it whole, as a list"
        hints = " If a comma marks the decimals, pass --decimal-comma." if "," in value else ""
        if self._use is ColumnHint.ANY:
            hints += " If it is a category, name the column in `import table --text`."
        remedy = "Write plain numbers, without units or thousands separators"
        return f"holds {value!r}, which is not a number.{hints} {remedy}"

    def _is_typed(self, field: str) -> bool:
        """A field that is quoted in every object is text, as it is in JSON Lines."""
        return not self._only_strings[field]

    @property
    def dtype(self) -> pl.DataType:
        return self.convert(pl.Series([], dtype=pl.String)).dtype

    def convert(self, text: pl.Series) -> pl.Series:
        return self._converted(text.alias("cell")).alias(text.name)

    def _converted(self, text: pl.Series) -> pl.Series:
        if self._use is ColumnHint.ID:
            ids = as_ids(text)
            return ids.cast(pl.Int64, strict=False) if self._integer and self._cells else ids
        if self._integer:
            return text.cast(pl.Int64, strict=False)
        if self._number and not (self._code and self._use is ColumnHint.ANY):
            return self._plain(text).cast(pl.Float64, strict=False).fill_nan(None)
        if self._use is ColumnHint.TIME:
            return parsing.as_times(text, self._options.time_format)
        if self._truth and not self._number:
            truth = {**_TRUTH, "1": True, "0": False}
            return text.str.to_lowercase().replace_strict(truth, default=None)
        if self._array and self._entries:
            return self._arrays(text, self._entries)
        if self._object and self._fields:
            return self._objects(text)
        return text

    def _arrays(self, text: pl.Series, of_entries: "ColumnType") -> pl.Series:
        """Whole numbers in quotes are names, unless the column's role says otherwise."""
        arrays = parsing.split_arrays(text)
        if self._quoted and of_entries._integer and of_entries._use is ColumnHint.ANY:
            return arrays
        return regroup(of_entries.convert(flatten(arrays)[0]), arrays)

    def _objects(self, text: pl.Series) -> pl.Series:
        objects = [parsing.parse_object(cell) or {} for cell in text]
        fields = {}
        for name, kind in self._fields.items():
            cells = parsing.as_text([each.get(name) for each in objects])
            fields[str(name)] = kind.convert(cells) if self._is_typed(name) else cells
        return pl.DataFrame(fields).to_struct()

    def _plain(self, text: pl.Series) -> pl.Series:
        """With decimal commas a point separates thousands, which is refused, not guessed at."""
        if not self._options.decimal_comma:
            return text
        return text.str.replace_many([".", ","], ["'", "."])


def _first(text: pl.Series, rows: Ints, among: pl.Series) -> tuple[int, str]:
    place = int(np.argmax(text.is_in(among.implode()).fill_null(False).to_numpy()))
    return int(rows[place]), text[place]
