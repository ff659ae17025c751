"""An item table that is too large for a log's footer, and lies in a file beside the log.

The file's name holds a digest of its contents, so writing one never changes another log's table.
It starts with an underscore, so that nobody who reads the folder takes it for rows of the log.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from nbreplay.data.source import Source
from nbreplay.errors import require
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.paths import PathLike


def _digest(table: bytes) -> str:
    return hashlib.sha256(table).hexdigest()[:16]


def digest_in(name: str) -> str:
    return Path(name).stem.rpartition("-")[2]


@contextmanager
def written_beside(log: PathLike, table: bytes) -> Iterator[str]:
    """Gives the file's name. The file appears only if the block ends well."""
    file = Path(log).with_name(f"_{Path(log).stem}.items-{_digest(table)}.parquet")
    with whole_or_absent(file) as draft:
        draft.write_bytes(table)
        yield file.name


def read_beside(source: Source, name: str) -> pl.DataFrame:
    places = [file.with_name(Path(name).name) for file in source.files]
    found = next((place for place in places if place.is_file()), None)
    table = found.read_bytes() if found else b""
    require(
        _digest(table) == digest_in(name),
        f"{source.name}: its item table {name!r} {'has changed' if found else 'is not beside it'}. "
        "Put the file as it was written in the log's local folder, or import the log again.",
    )
    return pl.read_parquet(table)
