"""The type of a CSV column, decided from all of its cells so that none is misread."""

from dataclasses import dataclass
from enum import Enum, auto

import polars as pl

from nbreplay.data.ids import are_integers
from nbreplay.errors import first_line
from nbreplay.storage.sql import open_database, sql_errors

_MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_NUMBER = r"^(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"
_FORMATTED_NUMBER = r"^[-+−('$€£\s]*[\d.,][\d.,'’\s]*[-%$€£)\s]*$"
_CODE_DIGITS = 17
_CODE = rf"^(0\d+|\d{{{_CODE_DIGITS},}})$"
"""Digits that a float would change: a leading zero, or more of them than it holds."""


class ColumnHint(Enum):
    """What is known about a column before it is read."""

    ANY = auto()
    ID = auto()
    TEXT = auto()
    NUMBER = auto()
    TIME = auto()


@dataclass(frozen=True)
class CsvOptions:
    """The options for reading CSV. docs/importing.md explains each field."""

    decimal_comma: bool = False
    time_format: str | None = None
    encoding: str = "utf-8"


class ColumnType:
    """A column's type, found as its text goes by. `convert` gives the one that all of it fits."""

    def __init__(self, use: ColumnHint, options: CsvOptions) -> None:
        self._use, self._options = use, options
        self._integer = self._number = self._truth = use is not ColumnHint.TEXT
        self._list = use is ColumnHint.ANY
        self._code = False
        self._entries: ColumnType | None = None
        self._cells = self._like_numbers = 0
        self._odd: tuple[int, str] | None = None

    def watch(self, text: pl.Series, start: int) -> None:
        """Take in the cells of the rows from `start` on."""
        if self._use is ColumnHint.TEXT:
            return
        seen = text.unique().drop_nulls()
        if self._integer and are_integers(seen):
            self._truth &= set(seen.head(3)) <= {"0", "1"}
            self._list &= seen.is_empty()
            self._code |= bool(len(seen) and seen.str.len_bytes().to_numpy().max() >= _CODE_DIGITS)
            self._cells += len(seen)
            self._like_numbers += len(seen)
            return
        seen = self._without_missing(seen)
        numbers = self._plain(seen).str.contains(_NUMBER).fill_null(False)
        self._integer &= are_integers(seen)
        self._number &= numbers.all()
        self._code |= seen.str.contains(_CODE).any()
        self._truth &= seen.str.to_lowercase().is_in([*_TRUTH, "0", "1"]).all()
        self._list &= seen.str.contains(r"^\[.*\]$").all()
        if self._list and len(seen):
            self._entries = self._entries or ColumnType(ColumnHint.ANY, CsvOptions())
            self._entries.watch(_split(seen).explode(), start)
        self._cells += len(seen)
        self._like_numbers += int((numbers | seen.str.contains(_FORMATTED_NUMBER)).sum())
        is_time = self._use is ColumnHint.TIME
        fits = numbers | self._times(seen).is_not_null() if is_time else numbers
        if self._truth:
            return
        if self._odd is None and not fits.all():
            row = text.is_in(seen.filter(~fits).implode()).arg_true()[0]
            self._odd = (start + row, text[row])

    def doubt(self, is_feature: bool) -> tuple[int, str] | None:
        """The first cell that cannot be what the column is used for: its row, and what to say."""
        mostly_numbers = is_feature and 2 * self._like_numbers >= self._cells and not self._list
        needs_type = self._use in (ColumnHint.NUMBER, ColumnHint.TIME) or (
            self._use is ColumnHint.ANY and mostly_numbers
        )
        if self._odd is None or not needs_type:
            return None
        row, value = self._odd
        if self._use is ColumnHint.TIME:
            return row, (
                f"holds {value!r}, which is not a time in a known form. Give its form with "
                "--time-format, such as '%d/%m/%Y %H:%M', or ignore it with --map timestamp="
            )
        hints = " If a comma marks the decimals, pass --decimal-comma." if "," in value else ""
        if self._use is ColumnHint.ANY:
            hints += " If it is a category, name the column in --text."
        remedy = "Write plain numbers, without units or thousands separators"
        return row, f"holds {value!r}, which is not a number.{hints} {remedy}"

    def convert(self, text: pl.Series) -> pl.Series:
        if self._integer:
            return text.cast(pl.Int64, strict=False)
        if self._use in (ColumnHint.ID, ColumnHint.TEXT):
            return text
        if self._number and not (self._code and self._use is ColumnHint.ANY):
            return self._plain(text).cast(pl.Float64, strict=False)
        if self._use is ColumnHint.TIME:
            return self._times(text)
        if self._truth and not self._number:
            truth = {**_TRUTH, "1": True, "0": False}
            return text.str.to_lowercase().replace_strict(truth, default=None)
        if self._list and self._entries:
            entries = self._entries
            dtype = entries.convert(pl.Series([], dtype=pl.String)).dtype
            return _split(text).cast(pl.List(dtype), strict=False).alias(text.name)
        return text

    def _without_missing(self, text: pl.Series) -> pl.Series:
        """An id may well be "None" or "NA"; a number may not."""
        return (
            text
            if self._use is ColumnHint.ID
            else text.filter(~text.str.to_lowercase().is_in(_MISSING))
        )

    def _plain(self, text: pl.Series) -> pl.Series:
        """With decimal commas a point separates thousands, which is refused, not guessed at."""
        if not self._options.decimal_comma:
            return text
        return text.str.replace_many([".", ","], ["'", "."])

    def _times(self, text: pl.Series) -> pl.Series:
        return as_times(text, self._options.time_format)


def as_times(text: pl.Series, form: str | None) -> pl.Series:
    """Without a stated form, only dates that start with the year: 01/02 is ambiguous."""
    parse = "try_strptime(x, $form)" if form else "if(regexp_matches(x, $form), x, NULL)"
    times = _select(f"TRY_CAST({parse} AS TIMESTAMPTZ)", text, form=form or r"^\d{4}\D")
    return times.alias(text.name)


def _split(text: pl.Series) -> pl.Series:
    return _select("TRY_CAST(x AS VARCHAR[])", text)


def _select(expression: str, text: pl.Series, **parameters: str) -> pl.Series:
    """DuckDB reads times and lists in the spellings of most languages, cell by cell."""
    with open_database() as database, sql_errors(f"column {text.name!r}: {{}}.", first_line, ()):
        database.execute("SET TimeZone = 'UTC'")
        database.register("cells", text.alias("x").to_frame().to_arrow())
        result = database.sql(f"SELECT {expression} FROM cells", params=parameters)
        return pl.DataFrame(result).to_series()
