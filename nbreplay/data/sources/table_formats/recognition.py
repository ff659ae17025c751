"""Telling a table from a plain folder. It needs none of the tables' libraries."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from nbreplay.data.sources.folders import Disk, Folders, inside, on_this_machine
from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.paths import PathLike, is_url

DELTA, ICEBERG = "Delta", "Iceberg"
METADATA_ENDINGS = (".metadata.json", ".metadata.json.gz")

# For each format, a folder that its tables have, and a name in it where the folder proves little.
_SIGNS = {
    DELTA: ("_delta_log", None),
    ICEBERG: ("metadata", "*.metadata.json*"),
    "Hudi": (".hoodie", None),
    "Paimon": ("schema", "schema-0"),
}
_LIBRARIES = {DELTA: "deltalake", ICEBERG: "pyiceberg"}
_VERSION = re.compile(r"@v([0-9]+)/*$")


class Table(NamedTuple):
    """A table, as a user named it.

    Attributes:
        path: its folder, or one of an Iceberg table's metadata files.
        version: a Delta version or an Iceberg snapshot id. None stands for the current one.
    """

    kind: str
    path: str
    version: int | None = None

    def refusal(self, given: str) -> InputError:
        """The error for a path that would read the table's files as plain files."""
        if self.kind not in _LIBRARIES:
            remedy = f"{self.kind} tables cannot be read. Export it as plain Parquet."
        elif is_url(self.path):
            remedy = "Tables at URLs cannot be read. Copy its whole folder to this machine."
        else:
            remedy = f"Give the table's own folder, {self.path}, and choose rows with --where."
        return InputError(
            f"{given}: this would read the {self.kind} table {self.path} as plain files, which "
            f"also hold rows that were replaced or deleted. {remedy}"
        )

    @contextmanager
    def reading_records(self) -> Iterator[None]:
        """For the calls to its library, which raises errors of many types."""
        library = _LIBRARIES[self.kind]
        require(
            find_spec(library) is not None,
            f"{self.path}: this {self.kind} table needs the library {library}, which tells its "
            f"current rows from replaced ones. Install nbreplay's extra `{self.kind.lower()}`.",
        )
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.path}: {library} cannot read the records of this {self.kind} table "
                f"({first_line(error)}). Copy the table again if it is incomplete, or else export "
                "it as plain Parquet."
            ) from error


def find_table(path: PathLike) -> Table | None:
    """The Delta or Iceberg table on this machine that a path names, perhaps as `TABLE@v3`."""
    place, version = on_this_machine(os.fspath(path)), None
    if is_url(place):
        return None
    if not os.path.lexists(place) and (named := _VERSION.search(place)):
        place, version = without_version(place), int(named[1])
    if place.endswith(METADATA_ENDINGS) and os.path.isfile(place):
        return Table(ICEBERG, place, version)
    table = table_at(Disk(), str(Path(place)))
    if table and table.kind not in _LIBRARIES:
        raise table.refusal(os.fspath(path))
    require(
        bool(table) or version is None or not os.path.exists(place),
        f"{path}: {place} is not the folder of a Delta or Iceberg table, so it has no versions. "
        f"Leave out @v{version}.",
    )
    return table._replace(version=version) if table else None


def without_version(path: str) -> str:
    return _VERSION.sub("", path)


def table_at(folders: Folders, folder: str) -> Table | None:
    for kind, (records, pattern) in _SIGNS.items():
        if folders.holds(inside(folder, records), pattern):
            return Table(kind, folder or ".")
    return None


def table_around(folders: Folders, path: str, plain: set[str]) -> Table | None:
    """The table that a path is, or lies in. Folders that are no tables are added to `plain`."""
    for folder in folders.folders_above(path):
        if folder not in plain and (table := table_at(folders, folder)):
            return table
        plain.add(folder)
    return None
