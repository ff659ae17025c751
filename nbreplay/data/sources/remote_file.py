"""Parquet files at a URL. polars reads them, with the credentials that it finds."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from nbreplay.data.source import LAYOUT_KEY, Wanted, numbered
from nbreplay.errors import InputError, first_line
from nbreplay.storage.paths import without_secrets

_FILE = "__nbreplay_file"
_STEP = 1 << 16


class RemoteFile:
    """A Parquet file at a URL, with the attributes of `LocalFile`."""

    def __init__(self, url: str) -> None:
        self.name = without_secrets(url)
        with _read_errors(url):
            self._scan = pl.scan_parquet(url, glob=False, hive_partitioning=False)
            self.empty = pl.DataFrame(schema=self._scan.collect_schema())
            self.rows: int = self._scan.select(pl.len()).collect().item()
            stored = pl.read_parquet_metadata(url).get(LAYOUT_KEY.decode())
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
                    yield numbered(chunk, start)
                start += chunk.height


def remote_files(url: str) -> set[str]:
    """The files at a URL, which may name a folder or hold wildcards."""
    if url.startswith(("http://", "https://")):
        return {url}
    with _read_errors(url):
        try:
            found = _listed(url)
        except FileNotFoundError:
            found = _listed(f"{url.rstrip('/')}/")
    # What Spark leaves of a failed job lies in folders such as _temporary.
    root = len(re.split(r"[*?\[]", url)[0].rstrip("/"))
    return {each for each in found if not re.search("/[_.]", each[root:])} or {url}


def _listed(url: str) -> set[str]:
    scan = pl.scan_parquet(
        url,
        include_file_paths=_FILE,
        hive_partitioning=False,
        hidden_file_prefix=["_", "."],
        extra_columns="ignore",
        missing_columns="insert",
    )
    return set(scan.select(pl.col(_FILE).unique()).collect(engine="streaming")[_FILE])


@contextmanager
def _read_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ImportError, pl.exceptions.PolarsError) as error:
        told = re.sub(r"(\?|%3F)\S*=\S*", "", without_secrets(first_line(error))).split(": <")[0]
        raise InputError(
            f"{without_secrets(url)} cannot be read ({told}). Check the address, your "
            "credentials, and that it holds Parquet files."
        ) from error
