"""One CSV file as text cells. DuckDB parses it strictly, and names the line that it rejects."""

import csv
import glob
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from nbreplay.data.source import PathLike
from nbreplay.errors import InputError, first_line, require_choice

ENCODINGS = {"utf-8": "utf-8-sig", "utf-16": "utf-16", "latin-1": "latin-1"}
_SEPARATORS = ",;\t|"
_HEADER_LINES = 20
_PIECE_CELLS = 1 << 19
_READ = """
    FROM read_csv($path, auto_detect = false, header = false, delim = $separator, skip = $skip,
        quote = '"', escape = '"', columns = $columns, encoding = $encoding,
        hive_partitioning = false, buffer_size = 4194304)
"""


class CsvFile:
    """
    Args:
        expected: names that the header should hold. The header is the line with most of them,
            which settles the separator and passes over a title.
    """

    def __init__(self, path: PathLike, expected: Collection[str], encoding: str) -> None:
        self.path, self._encoding = Path(path), encoding
        require_choice("encoding", encoding, ENCODINGS)
        names = {name.strip().lower() for name in expected}
        with self._explained():
            with io.TextIOWrapper(pa.input_stream(self.path), ENCODINGS[encoding]) as text:
                lines = [text.readline(1 << 20) for _ in range(_HEADER_LINES)]
            readings = [
                ([cell.strip() for cell in next(csv.reader([line], delimiter=mark))], number, mark)
                for (number, line), mark in itertools.product(enumerate(lines, 1), _SEPARATORS)
                if line.strip(_SEPARATORS + " \r\n")
            ]
        if not readings:
            raise InputError(f"{path}: the file is empty. Export it again, with a header line.")
        cells, self._skip, self._separator = max(
            readings, key=lambda r: (len(names & {c.lower() for c in r[0]}), -r[1], len(r[0]))
        )
        self.header = [cell or f"unnamed_{place}" for place, cell in enumerate(cells)]
        lowered = [name.lower() for name in self.header]
        if twice := [name for name in self.header if lowered.count(name.lower()) > 1]:
            raise InputError(f"{path}: the header names {twice[0]!r} twice. Rename one column.")

    def cells(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Trimmed text, null where empty, under `names`. Rows without any text are left out."""
        with self._explained(), connect() as database:
            arguments = {
                "path": glob.escape(str(self.path.absolute())),
                "separator": self._separator,
                "skip": self._skip,
                "columns": {f"c{place}": "VARCHAR" for place in range(len(names))},
                "encoding": self._encoding,
            }
            rows = database.sql(_READ, params=arguments)
            for piece in rows.to_arrow_reader(max(_PIECE_CELLS // len(names), 2048)):
                frame = pl.DataFrame(piece).select(pl.all().str.strip_chars().replace("", None))
                frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
                if frame.height:
                    frame.columns = list(names)
                    yield frame

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise InputError(f"{self.path}: no such file. Check the name.") from error
        except (OSError, UnicodeError, csv.Error, duckdb.Error, pa.ArrowException) as error:
            raise InputError(f"{self.path}: {self._cause(error)}") from error

    def _cause(self, error: Exception) -> str:
        said = str(error)
        line = f"line {found[1]}" if (found := re.search(r"Line: (\d+)", said)) else "the file"
        if isinstance(error, UnicodeError) or "Invalid unicode" in said:
            return f"{line} is not {self._encoding} text. Save it as UTF-8 CSV, or give --encoding."
        if "Expected Number of Columns" in said:
            return (
                f"{line} does not have the header's {len(self.header)} fields. Fix or remove it, "
                f"and quote values that hold {self._separator!r}."
            )
        if "unterminated quote" in said:
            return f"{line} has a quote that is not closed. Double a quote that is inside a value."
        return f"cannot be read as CSV ({first_line(error)}). Export or copy it again."


def connect() -> duckdb.DuckDBPyConnection:
    """A connection that downloads nothing and streams in little memory."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "threads": 1,
        "memory_limit": "256MB",
        "temp_directory": "",
    }
    database = duckdb.connect(config=config)
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database
