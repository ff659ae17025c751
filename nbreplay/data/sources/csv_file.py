"""One CSV file as text cells, streamed by pyarrow."""

import csv
import io
import itertools
import re
import reprlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from nbreplay.arrays import flatten
from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.access import require_permission
from nbreplay.storage.paths import PathLike

_SEPARATORS = ",;\t|"
_SPACES = " "
_WORD = r'"[^"]*"|\S+'
_HEADER_LINES = 20
_BLOCK_BYTES = 1 << 22
UNNAMED = "unnamed_"


def unnamed(place: int) -> str:
    """What a column is called whose cell in the header is empty."""
    return f"{UNNAMED}{place}"


class CsvFile:
    """One CSV file, as cells of text.

    Args:
        expected: names that the header should hold. The header is the line with most of them,
            which settles the separator and passes over a title.
        columns: the first columns' names, for a file without a header.
    """

    def __init__(
        self, path: PathLike, expected: Collection[str], encoding: str, columns: Sequence[str] = ()
    ) -> None:
        self.path, self._encoding = Path(path), encoding
        self._ragged: Any = None
        require_permission(path)
        names = set() if columns else {name.strip().lower() for name in expected}

        def fit(reading: tuple[list[str], int, str]) -> tuple[int, int, int]:
            cells, number, _ = reading
            return len(names & {cell.lower() for cell in cells}), -number, len(cells)

        with self._explained():
            with io.TextIOWrapper(pa.input_stream(self.path), encoding) as text:
                lines = [text.readline(_BLOCK_BYTES).lstrip("\ufeff") for _ in range(_HEADER_LINES)]
            readings = [
                ([cell.strip() for cell in next(csv.reader([line], delimiter=mark))], number, mark)
                for (number, line), mark in itertools.product(enumerate(lines, 1), _SEPARATORS)
                if not _is_blank(line)
            ]
        if not readings:
            raise InputError(f"{path}: the file is empty. Export it again, with a header line.")
        cells, self._skip, self._separator = max(readings, key=fit)
        if len(cells) == 1:
            by_spaces = [(_words(lines[number - 1]), number, _SPACES) for _, number, _ in readings]
            # In a file of one column, such as a list of prompts, spaces part nothing.
            if len((spaced := max(by_spaces, key=fit))[0]) > 1:
                cells, self._skip, self._separator = spaced
        if columns:
            require(
                len(columns) <= len(cells),
                f"{path}: its lines have {len(cells)} fields, and --columns names {len(columns)}. "
                "Name no more than there are.",
            )
            others = (f"column_{place + 1}" for place in range(len(columns), len(cells)))
            self._skip, cells = self._skip - 1, [*columns, *others]
        elif _are_values(cells) and not names & {cell.lower() for cell in cells}:
            raise InputError(
                f"{path}: its first line, {reprlib.repr(lines[self._skip - 1].strip())}, holds "
                "values and no names. Add a header, or name the log's first columns in order, as "
                "in `import table --columns action,reward`."
            )
        self._has_rows = not all(map(_is_blank, lines[self._skip :])) or bool(lines[-1])
        self.header = [cell or unnamed(place) for place, cell in enumerate(cells)]
        lowered = [name.lower() for name in self.header]
        if twice := [name for name in self.header if lowered.count(name.lower()) > 1]:
            raise InputError(f"{path}: the header names {twice[0]!r} twice. Rename one column.")

    def cells(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Trimmed text, null where empty, under `names`. Rows without any text are left out."""
        if self._separator == _SPACES:
            yield from self._spaced_cells(names)
            return
        last = ""
        with self._explained():
            for chunk in self._open(names) if self._has_rows else ():
                last = chunk.column(len(names) - 1)[-1].as_py() if len(chunk) else last
                frame = pl.DataFrame(chunk).select(pl.all().str.strip_chars().replace("", None))
                frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
                if frame.height:
                    yield frame
        # The parser lets a quote that is never closed swallow the rest of the file.
        if last.partition("\n")[2].count(self._separator) >= max(len(names) - 1, 1):
            raise InputError(
                f"{self.path}: the quote before {reprlib.repr(last)} in column {names[-1]!r} is "
                "not closed. Close it, and double any quote inside a value."
            )

    def _spaced_cells(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Runs of spaces line columns up, so whole lines are read and then split."""
        number = self._skip + 1
        with self._explained():
            for chunk in self._open(["line"]) if self._has_rows else ():
                words = pl.Series(chunk.column(0)).str.extract_all(_WORD)
                counts = words.list.len().to_numpy()
                if (ragged := (counts != len(names)) & (counts > 0)).any():
                    at = int(ragged.argmax())
                    raise InputError(
                        f"{self.path}: line {number + at} has {counts[at]} fields, and the first "
                        f"{len(names)}. Fix or remove it, and quote values that hold spaces."
                    )
                number += len(chunk)
                cells = flatten(words)[0].str.strip_chars('" ').replace("", None)
                if len(cells):
                    yield pl.DataFrame(
                        {c: cells.gather_every(len(names), at) for at, c in enumerate(names)}
                    )

    def _open(self, names: Sequence[str]) -> Any:
        spaced = self._separator == _SPACES
        return arrow_csv.open_csv(
            self.path,
            arrow_csv.ReadOptions(
                column_names=names,
                skip_rows=self._skip,
                encoding=self._encoding,
                block_size=_BLOCK_BYTES,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter="\x1f" if spaced else self._separator,
                quote_char=False if spaced else '"',
                newlines_in_values=not spaced,
                ignore_empty_lines=False,
                invalid_row_handler=self._on_ragged,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _on_ragged(self, row: Any) -> str:
        if _is_blank(row.text):
            return "skip"
        self._ragged = row
        return "error"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise InputError(f"{self.path}: no such file. Check the name.") from error
        except (OSError, UnicodeError, LookupError, csv.Error, pa.ArrowException) as error:
            raise InputError(f"{self.path}: {self._cause(error)}") from error

    def _cause(self, error: Exception) -> str:
        if row := self._ragged:
            return (
                f"line {row.number} has {row.actual_columns} fields, and the header "
                f"{row.expected_columns}: {reprlib.repr(row.text)}. Fix or remove it, and quote "
                f"values that hold {self._separator!r}."
            )
        if isinstance(error, UnicodeError | LookupError) or "invalid UTF8" in str(error):
            return f"this is not {self._encoding} text. Save it as UTF-8 CSV, or give --encoding."
        if "straddl" in str(error):
            return (
                f"a row is over {_BLOCK_BYTES >> 20} MB long. Look for a quote that is not closed."
            )
        return f"cannot be read as CSV ({first_line(error)}). Export or copy it again."


def _is_blank(line: str) -> bool:
    return not line.strip(_SEPARATORS + " \r\n")


def _words(line: str) -> list[str]:
    """numpy starts a header with #."""
    return [word.strip('"') for word in re.findall(_WORD, line.removeprefix("#"))]


def _are_values(cells: Sequence[str]) -> bool:
    """Whether most are numbers, but not 0, 1, 2 and so on, which pandas gives as names."""
    named = [cell for cell in cells if cell]
    numeric = [
        cell for cell in named if re.fullmatch(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?", cell)
    ]
    return 2 * len(numeric) > len(named) and numeric != list(map(str, range(len(numeric))))
