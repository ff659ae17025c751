"""Tables in any of the formats that `import table` reads, told by their files' endings."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from nbreplay.data.cells.column_type import ColumnHint, CsvOptions
from nbreplay.data.importers.staging import Staging
from nbreplay.data.schema.roles import find_column
from nbreplay.data.source import Source, require_distinct, short_name
from nbreplay.data.sources.csv import CsvSource
from nbreplay.data.sources.file_kinds import (
    CSV,
    DUCKDB,
    ENDINGS,
    JSON,
    PARQUET,
    arrow_frames,
    kind_by_ending,
    kind_of,
)
from nbreplay.data.sources.json_lines import JsonFile
from nbreplay.data.sources.listing import FileFinder
from nbreplay.data.sources.opening import open_source
from nbreplay.data.sources.parquet import ParquetSource
from nbreplay.data.sources.structs import unpacked
from nbreplay.data.sources.table_formats.recognition import find_table
from nbreplay.data.sources.typed_text import with_typed_text
from nbreplay.errors import require
from nbreplay.storage.paths import PathLike, is_url
from nbreplay.storage.sql import literal, quoted

_NEVER_TEXT = (
    ColumnHint.NUMBER,
    ColumnHint.TIME,
    ColumnHint.IDS,
    ColumnHint.NUMBERS,
    ColumnHint.ONE_OR_MORE,
)


def open_any(
    tables: Any, uses: Mapping[str, ColumnHint], dialect: CsvOptions, staging: Staging
) -> Source:
    """Files of one format, or a table in memory, with the types that `uses` asks for."""
    paths = list(tables) if isinstance(tables, list | tuple) else [tables]
    require(bool(paths), "name a file to import, or give --query.")
    if not all(isinstance(each, str | os.PathLike) for each in paths):
        return typed(open_source(tables), uses, dialect)
    paths, remarks = _with_files_of_folders(paths)
    kinds = sorted({kind_of(path) for path in paths})
    require(
        len(kinds) == 1, f"{short_name(paths)} are {' and '.join(kinds)}. Give files of one kind."
    )
    require(kinds != [DUCKDB], f"{paths[0]} is a database. Say what to import with --query.")
    require(
        kinds == [CSV] or not dialect.columns, "--columns is for CSV without a header. Drop it."
    )
    if kinds == [PARQUET]:
        keeps_times = dialect.time_format is None
        uses = {c: use for c, use in uses.items() if use is not ColumnHint.TIME or not keeps_times}
        return typed(open_source(paths), uses, dialect)
    if kinds == [CSV]:
        source: Source = CsvSource(paths, uses, dialect)
    else:
        source = typed(_drafts(paths, kinds[0], uses, staging), uses, dialect)
    source.remarks += remarks
    return source


def typed(source: Source, uses: Mapping[str, ColumnHint], dialect: CsvOptions) -> Source:
    """Text gets the type that its role needs, and so do values of several types, as in CSV."""
    hints = {find_column(name, source.schema): use for name, use in uses.items()}
    stated = {name: use for name, use in hints.items() if name and use in _NEVER_TEXT}
    mixed = {name: hints.get(name, ColumnHint.ANY) for name in source.mixed}
    found = with_typed_text(source, mixed | stated, (), dialect)
    found.categories |= {name for name, use in hints.items() if name and use is ColumnHint.TEXT}
    found.mixed |= {name for name in mixed if found.schema[name] == pl.String}
    return found


def _with_files_of_folders(paths: Sequence[PathLike]) -> tuple[list[PathLike], tuple[str, ...]]:
    """Folders and globs of other files than Parquet, as those files."""
    finder, found = FileFinder(paths, ENDINGS), list[PathLike]()
    for path in paths:
        if is_url(path) or Path(path).is_file() or find_table(path):
            found.append(path)
            continue
        files = [place for place, _ in finder.files(path)]
        kinds = {kind_by_ending(file) for file in files}
        found += [path] if PARQUET in kinds or kinds == {None} else files
    return found, tuple(finder.remarks())


def _drafts(
    paths: Sequence[PathLike], kind: str, uses: Mapping[str, ColumnHint], staging: Staging
) -> Source:
    ids = [name for name, use in uses.items() if use in (ColumnHint.ID, ColumnHint.IDS)]
    drafts, mixed = [], frozenset[str]()
    for path in paths:
        require(Path(path).is_file(), f"{path}: no such file. Check the name.")
        lines = JsonFile(path, staging.database, ids) if kind == JSON else None
        drafts.append(_draft(lines.frames() if lines else arrow_frames(path), path, staging))
        mixed |= lines.mixed if lines else set()
    require_distinct(short_name(paths), [Path(path).resolve() for path in paths])
    source = _named(drafts, list(map(str, paths)))
    source.mixed |= mixed
    return source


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


def _draft(frames: Iterator[pl.DataFrame], name: object, staging: Staging) -> Path:
    draft = staging.write(frame for frame in frames if frame.height)
    require(draft.exists(), f"{name} has no rows. Export it again.")
    return draft


def _named(drafts: list[Path], names: list[str]) -> Source:
    source = ParquetSource(drafts)
    source.name = short_name(names)
    source.parts = [(name, rows) for name, (_, rows) in zip(names, source.parts, strict=True)]
    return unpacked(source)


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
