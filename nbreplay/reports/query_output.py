"""A query's rows in each output format, a chunk at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl
from duckdb import DuckDBPyRelation

from nbreplay.errors import require
from nbreplay.reports.database import Runs, answer
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.paths import PathLike
from nbreplay.storage.sql import quoted
from nbreplay.tables import FORMULA, Table

MOST_PRINTED = 1000
_SUFFIXES = {".parquet": "parquet", ".csv": "csv", ".json": "json", ".md": "markdown"}


def query_text(runs: Runs, sql: str, form: str, width: int, **options: Any) -> Iterator[str]:
    with answer(runs, sql, **options) as rows:
        yield from _text(rows, form, width)


def query_file(runs: Runs, sql: str, file: PathLike, form: str | None, **options: Any) -> None:
    """Without a `form`, the file's ending says which."""
    form = form or _SUFFIXES.get(Path(file).suffix.lower())
    require(form is not None, f"{file}: end its name in {', '.join(_SUFFIXES)}, or give --format.")
    with ExitStack() as last, answer(runs, sql, file, **options) as rows:
        # The file is put in place only after `answer` has seen what the query read.
        draft = last.enter_context(whole_or_absent(file))
        if form == "parquet":
            rows.write_parquet(str(draft), compression="zstd")
            return
        with draft.open("w", encoding="utf-8", newline="") as stream:
            stream.writelines(_text(rows, str(form), 10_000))


def frame_csv(frame: pl.DataFrame, header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    guarded = frame.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$1"))
    lines = guarded.write_csv(include_header=False)
    return Table(frame.columns, []).csv() + "\n" + lines if header else lines


def _text(rows: DuckDBPyRelation, form: str, width: int) -> Iterator[str]:
    rows = _printable(rows, form)
    if form in ("table", "markdown"):
        frame = pl.DataFrame(rows.limit(MOST_PRINTED + 1))
        right = [place for place, dtype in enumerate(frame.dtypes) if dtype.is_numeric()]
        cells = [list(map(_cell, row)) for row in frame.head(MOST_PRINTED).iter_rows()]
        table = Table(frame.columns, cells, right)
        yield (table.text(width) if form == "table" else table.markdown()) + "\n"
        if frame.height > MOST_PRINTED:
            yield f"\nThese are the first {MOST_PRINTED:,} rows. CSV, JSON and Parquet hold all.\n"
        return
    frames = (pl.DataFrame(batch) for batch in rows.to_arrow_reader(1 << 16) if len(batch))
    first = next(frames, None)
    if form == "csv":
        yield Table(rows.columns, []).csv() + "\n" if first is None else frame_csv(first)
        yield from (frame_csv(frame, header=False) for frame in frames)
        return
    yield "[" + ("" if first is None else first.write_json()[1:-1])
    yield from ("," + frame.write_json()[1:-1] for frame in frames)
    yield "]\n"


def _printable(rows: DuckDBPyRelation, form: str) -> DuckDBPyRelation:
    """Numbers and truth values stay as they are, and so do lists in JSON. The rest is text."""
    nested = ("list", "array", "struct") if form == "json" else ()
    kept = ("int", "float", "double", "bool", *nested)
    columns = []
    for name, kind in zip(map(quoted, rows.columns), rows.types, strict=True):
        plain = "" if any(word in kind.id for word in kept) else "::VARCHAR"
        columns.append(f"{name}{'::DOUBLE' if kind.id == 'decimal' else plain} AS {name}")
    return rows.project(", ".join(columns))


def _cell(value: object) -> object:
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else value
