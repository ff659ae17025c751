"""Parquet files that polars reads: mostly those at a URL, with the credentials that it finds."""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa

from nbreplay.data.source import LAYOUT_KEY, Wanted, numbered
from nbreplay.data.sources.arrow import distinct_names, from_arrow, is_lacking
from nbreplay.errors import InputError, first_line, listing, require
from nbreplay.storage.paths import without_secrets

_STEP = 1 << 16


class RemoteFile:
    """A Parquet file at a URL, with the attributes of `LocalFile`."""

    def __init__(self, url: str) -> None:
        self.name = without_secrets(url)
        with _read_errors(url):
            footer = pl.read_parquet_metadata(url)
            _require_known_types(self.name, footer)
            scan = pl.scan_parquet(url, glob=False, hive_partitioning=False)
            names = scan.collect_schema().names()
            self._scan = scan.rename(dict(zip(names, distinct_names(names), strict=True)))
            self.empty = _plain(pl.DataFrame(schema=self._scan.collect_schema()))
            self.rows: int = self._scan.select(pl.len()).collect().item()
        stored = footer.get(LAYOUT_KEY.decode())
        self.layout = None if stored is None else stored.encode()

    def frames(
        self, columns: list[str], start: int, wanted: Wanted | None
    ) -> Iterator[pl.DataFrame]:
        with _read_errors(self.name):
            # By its own name, since polars would take one like ^a$ for a pattern.
            places = [self.empty.columns.index(name) for name in columns]
            skipped = 0
            while wanted and skipped < self.rows and not wanted(start, start + _STEP):
                start, skipped = start + _STEP, skipped + _STEP
            for chunk in self._scan.select(pl.nth(places or [0])).slice(skipped).collect_batches():
                if chunk.height:
                    yield numbered(_plain(chunk), start)
                start += chunk.height


class PolarsFile(RemoteFile):
    """A file on this machine with a type that pyarrow lacks, such as polars' 128-bit integers."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        super().__init__(str(self.path))
        self.name = str(path)


def _require_known_types(name: str, footer: dict[str, str]) -> None:
    """polars would crash on a type that it lacks, and pyarrow has not got its credentials."""
    if "ARROW:schema" not in footer:
        return
    try:
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(footer["ARROW:schema"])))
    except pa.ArrowNotImplementedError:  # polars wrote it, with a type of its own.
        return
    # In Parquet, polars reads decimals of any width, if they have few enough digits.
    fields = (f for f in schema if not pa.types.is_decimal(f.type) or f.type.precision > 38)
    lacking = [field.name for field in fields if is_lacking(field.type)]
    only_here = "which can be read only from a file on this machine. Copy the log here."
    require(not lacking, f"{name}: column {listing(lacking)} has a type {only_here}")
    require(
        len(set(schema.names)) == len(schema), f"{name}: it has columns of one name, {only_here}"
    )


def _plain(frame: pl.DataFrame) -> pl.DataFrame:
    """Extension types become what they become in a file on this machine."""
    has_extension = any(isinstance(dtype, pl.BaseExtension) for dtype in frame.dtypes)
    return from_arrow(frame.to_arrow()) if has_extension else frame


def matching_urls(pattern: str) -> list[str]:
    """Every object that a glob matches, hidden or not, except those of 0 bytes."""
    with _read_errors(pattern.partition("*")[0]):
        # polars has no public way to list objects without reading each as a table.
        from polars.io._expand_paths import _expand_paths

        return _expand_paths(pattern).collect().to_series().to_list()


@contextmanager
def _read_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ImportError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        told = re.sub(r"(\?|%3F)\S*=\S*", "", without_secrets(first_line(error))).split(": <")[0]
        raise InputError(
            f"{without_secrets(url)} cannot be read ({told}). Check the address, your "
            "credentials, and that it holds Parquet files. If all are right, copy it here."
        ) from error
