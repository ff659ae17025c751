"""Tables in any of the formats that `import table` reads, told by their files' endings."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from nbreplay.data.importers.dsjson import MAX_NESTING
from nbreplay.data.importers.lines import MAX_LINE
from nbreplay.data.importers.staging import Staging
from nbreplay.data.source import Source, require_distinct, short_name
from nbreplay.data.sources.csv import CsvSource
from nbreplay.data.sources.csv_types import ColumnHint, CsvOptions
from nbreplay.data.sources.opening import open_source
from nbreplay.data.sources.parquet import ParquetSource
from nbreplay.data.sources.structs import unpacked
from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.paths import PathLike, is_url
from nbreplay.storage.sql import literal, quoted

_ENDINGS = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "JSON Lines"),
    **dict.fromkeys((".arrow", ".arrows", ".ipc", ".feather"), "Arrow"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "Parquet"),
    **dict.fromkeys((".duckdb", ".ddb", ".db"), "DuckDB"),
}


def open_any(
    tables: Any, uses: Mapping[str, ColumnHint], dialect: CsvOptions, staging: Staging
) -> Source:
    """Files of one format, or a table in memory. What has no known ending is CSV."""
    paths = list(tables) if isinstance(tables, list | tuple) else [tables]
    require(bool(paths), "name a file to import, or give --query.")
    if not all(isinstance(each, str | os.PathLike) for each in paths):
        return open_source(tables)
    kinds = sorted({_kind(path) for path in paths})
    require(
        len(kinds) == 1, f"{short_name(paths)} are {' and '.join(kinds)}. Give files of one kind."
    )
    require(kinds != ["DuckDB"], f"{paths[0]} is a database. Say what to import with --query.")
    if kinds == ["CSV"]:
        return CsvSource(paths, uses, dialect)
    if kinds == ["Parquet"]:
        return open_source(paths)
    drafts = []
    for path in paths:
        require(Path(path).is_file(), f"{path}: no such file. Check the name.")
        frames = _arrow(path) if kinds == ["Arrow"] else _json_lines(path, staging)
        drafts.append(_draft(frames, path, staging))
    require_distinct(short_name(paths), [Path(path).resolve() for path in paths])
    return _named(drafts, list(map(str, paths)))


def open_query(sql: str, databases: Sequence[PathLike], staging: Staging) -> Source:
    """A database is opened for reading only."""
    require(
        len(databases) <= 1 and all(Path(each).is_file() for each in databases),
        "with --query, name one DuckDB file that exists, or none; name other files in the query.",
    )

    def frames() -> Iterator[pl.DataFrame]:
        with staging.sql_errors("--query failed: {}. Fix it."):
            for path in databases:
                staging.database.execute(f"ATTACH {literal(path)} AS given (READ_ONLY); USE given")
            kinds = [each.type.name for each in staging.database.extract_statements(sql)]
            require(kinds == ["SELECT"], "--query must be one SELECT, such as 'FROM events'.")
            yield from staging.frames(_portable(staging.database.sql(sql)))

    return _named([_draft(frames(), "the query", staging)], ["the query"])


def _kind(path: PathLike) -> str:
    if is_url(path) or Path(path).is_dir():
        return "Parquet"
    endings = [each for each in Path(path).suffixes if each not in (".gz", ".zst")]
    return _ENDINGS.get("".join(endings[-1:]).lower(), "CSV")


def _draft(frames: Iterator[pl.DataFrame], name: object, staging: Staging) -> Path:
    draft = staging.write(frame for frame in frames if frame.height)
    require(draft.exists(), f"{name} has no rows. Export it again.")
    return draft


def _named(drafts: list[Path], names: list[str]) -> Source:
    source = ParquetSource(drafts)
    source.name = short_name(names)
    source.parts = [(name, rows) for name, (_, rows) in zip(names, source.parts, strict=True)]
    return unpacked(source)


def _arrow(path: PathLike) -> Iterator[pl.DataFrame]:
    try:
        with pa.OSFile(str(path)) as file:
            is_file = file.read(6) == b"ARROW1"
            file.seek(0)
            reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            for batch in batches:
                batch.validate(full=True)
                yield pl.DataFrame(batch)
    except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{path} cannot be read as Arrow IPC ({first_line(error)}). Write or copy it again."
        ) from error


def _json_lines(path: PathLike, staging: Staging) -> Iterator[pl.DataFrame]:
    """Types are found from all lines. Only ISO dates are taken for dates."""
    options = (
        "format = 'newline_delimited', records = true, sample_size = -1, dateformat = 'ISO', "
        "timestampformat = 'ISO', hive_partitioning = false, field_appearance_threshold = 0, "
        f"map_inference_threshold = -1, maximum_depth = {MAX_NESTING}, "
        f"maximum_object_size = {MAX_LINE}"
    )
    with staging.sql_errors(f"{path} cannot be read: {{}}. Give one JSON object a line."):
        lines = staging.database.sql(
            f"FROM read_json({literal(glob.escape(str(path)))}, {options})"
        )
        yield from staging.frames(_portable(lines))


def _portable(relation: Any) -> Any:
    """Types that Parquet lacks become text, so that no long id is rounded to a float."""
    relation = relation.project("*")
    forms = {"HUGEINT": "{}::VARCHAR", "UHUGEINT": "{}::VARCHAR", "UUID": "{}::VARCHAR"}
    forms |= {"INTERVAL": "{}::VARCHAR", "JSON": "{} ->> '$'"}
    names = list(map(quoted, relation.columns))
    kinds = [forms.get(str(kind), "{}") for kind in relation.types]
    return relation.project(
        ", ".join(f"{kind.format(c)} AS {c}" for c, kind in zip(names, kinds, strict=True))
    )
