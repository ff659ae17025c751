"""The formats of tables, told by their files' endings, and the reader of Arrow's own files."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa

from nbreplay.data.sources.arrow import from_arrow
from nbreplay.data.sources.table_formats.recognition import find_table
from nbreplay.errors import InputError, first_line
from nbreplay.storage.access import require_permission
from nbreplay.storage.paths import PathLike, is_url

CSV, JSON, ARROW, PARQUET, DUCKDB = "CSV", "JSON Lines", "Arrow", "Parquet", "DuckDB"
ENDINGS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), CSV),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JSON),
    **dict.fromkeys((".arrow", ".arrows", ".ipc", ".feather"), ARROW),
    **dict.fromkeys((".parquet", ".parq", ".pq"), PARQUET),
    **dict.fromkeys((".duckdb", ".ddb", ".db"), DUCKDB),
}


def kind_by_ending(path: PathLike) -> str | None:
    endings = [each for each in Path(path).suffixes if each not in (".gz", ".zst")]
    return ENDINGS.get("".join(endings[-1:]).lower())


def kind_of(path: PathLike) -> str:
    """A file without a known ending is CSV. What is no file, such as a folder, is Parquet."""
    if is_url(path) or Path(path).is_dir() or find_table(path):
        return PARQUET
    return kind_by_ending(path) or (CSV if Path(path).exists() else PARQUET)


def arrow_frames(path: PathLike) -> Iterator[pl.DataFrame]:
    """An Arrow IPC file or stream."""
    require_permission(path)
    try:
        with pa.OSFile(str(path)) as file:
            is_file = file.read(6) == b"ARROW1"
            file.seek(0)
            reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            for batch in batches:
                batch.validate(full=True)
                yield from_arrow(batch, str(path))
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"{path} cannot be read as Arrow IPC ({first_line(error)}). Write or copy it again."
        ) from error
