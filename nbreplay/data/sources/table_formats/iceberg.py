"""The files, columns and deleted rows of an Iceberg table, as `pyiceberg` tells them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.data.sources.folders import on_this_machine
from nbreplay.data.sources.local_file import LocalFile
from nbreplay.data.sources.table_formats.columns import Column, columns_of, field_id
from nbreplay.data.sources.table_formats.data_file import DataFile, Version, require_present
from nbreplay.data.sources.table_formats.iceberg_metadata import current_metadata, read_metadata
from nbreplay.data.sources.table_formats.recognition import Table
from nbreplay.errors import listing, require

# What a manifest says that a file holds. The third kind is deletes by position.
_DATA, _EQUALITY_DELETES = 0, 2


def read_iceberg(table: Table) -> Version:
    """`pyiceberg`'s own scan holds whole files in memory, so they are read here as streams."""
    with table.reading_records():
        from pyiceberg.table.metadata import TableMetadataUtil

        file, remarks = current_metadata(table)
        records = _Records(table, file, TableMetadataUtil.parse_raw(read_metadata(file)))
        return Version(records.data_files(), remarks)


class _Records:
    """A table's metadata and manifests. Their paths are absolute, and the table may have moved."""

    def __init__(self, table: Table, metadata_file: Path, metadata: Any) -> None:
        self._table, self._metadata = table, metadata
        folder = Path(os.path.abspath(metadata_file)).parent
        self._root = folder.parent if folder.name == "metadata" else None

    def data_files(self) -> list[DataFile]:
        snapshot, schema = self._snapshot()
        entries = [] if snapshot is None else self._entries(snapshot)
        for entry in entries:
            self._require_readable(entry.data_file)
        data = [entry for entry in entries if entry.data_file.content == _DATA]
        deletes = [entry for entry in entries if entry.data_file.content != _DATA]
        columns, deleted = self._columns(schema), self._deleted_rows(data, deletes)
        files = []
        for entry in data:
            path = entry.data_file.file_path
            file = LocalFile(self._local(path))
            require(
                any(field_id(field) is not None for field in file.stored)
                or self._metadata.name_mapping() is not None,
                f"{file.name}: its columns have no Iceberg ids, and the table has no name mapping "
                "for them. Rewrite the table's files.",
            )
            constants = self._partition_values(entry.data_file, file, columns)
            files.append(DataFile(file, columns, constants, deleted.get(path)))
        return files

    def new_input(self, location: str) -> Any:
        """pyiceberg calls this to open a manifest, or a list of them."""
        from pyiceberg.io.pyarrow import PyArrowFileIO

        return PyArrowFileIO().new_input(str(self._local(location).absolute()))

    def _local(self, location: str) -> Path:
        """A table that was copied is read from the copy, even where the original still exists."""
        place = _without_scheme(location)
        written_at = f"{_without_scheme(self._metadata.location).rstrip('/')}/"
        if self._root and place.startswith(written_at):
            location = str(self._root / place.removeprefix(written_at).lstrip("/"))
        return require_present(self._table, on_this_machine(location))

    def _snapshot(self) -> tuple[Any, Any]:
        """An older snapshot is read with the schema that it had."""
        metadata, asked = self._metadata, self._table.version
        if asked is None:
            return metadata.current_snapshot(), metadata.schema()
        snapshot = metadata.snapshot_by_id(asked)
        newest_first = [each.snapshot_id for each in reversed(metadata.snapshots)]
        require(
            snapshot is not None,
            f"{self._table.path}: this Iceberg table has no snapshot {asked}. Leave out @v{asked}, "
            f"or name one of these, newest first: {listing(newest_first, 5) or 'it has none'}.",
        )
        return snapshot, metadata.schema_by_id(snapshot.schema_id) or metadata.schema()

    def _entries(self, snapshot: Any) -> list[Any]:
        """The snapshot's files by commit, and within a commit as its manifests list them."""
        commits = {each.snapshot_id: each.timestamp_ms for each in self._metadata.snapshots}
        found = []
        for place, manifest in enumerate(snapshot.manifests(self)):
            for entry in manifest.fetch_manifest_entry(self, discard_deleted=True):
                # Format 1 has no sequence numbers. Its expired commits have no times either,
                # but their manifests are listed newest first.
                order = _sequence(entry), commits.get(entry.snapshot_id, -place)
                found.append((order, entry))
        return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]

    def _require_readable(self, file: Any) -> None:
        require(
            file.content != _EQUALITY_DELETES,
            f"{self._table.path}: this Iceberg table has equality deletes, which pyiceberg cannot "
            "apply. Compact the table to remove them, or export it as plain Parquet.",
        )
        require(
            file.file_format.name in ("PARQUET", "PUFFIN"),
            f"{self._table.path}: this Iceberg table has {file.file_format.name} files, and only "
            "Parquet ones can be read. Export it as plain Parquet.",
        )

    def _columns(self, schema: Any) -> list[Column]:
        from pyiceberg.io.pyarrow import schema_to_pyarrow

        stored_names = dict(_mapped_names(self._metadata.name_mapping() or ()))

        def describe(field: Any) -> Column:
            number = field_id(field)
            default = None if number is None else schema.find_field(number).initial_default
            return Column(field, stored_names.get(number, ()), number, default)

        return columns_of(schema_to_pyarrow(schema), describe)

    def _partition_values(
        self, record: Any, file: LocalFile, columns: Sequence[Column]
    ) -> dict[str, Any]:
        """Files that were taken over from a Hive table lack the columns of their partitions."""
        values = {
            field.source_id: record.partition[place]
            for place, field in enumerate(self._metadata.specs()[record.spec_id].fields)
            if str(field.transform) == "identity"
        }
        return {
            column.field.name: values[column.id]
            for column in columns
            if column.id in values and column.place_in(list(file.stored)) is None
        }

    def _deleted_rows(self, data: Sequence[Any], deletes: Sequence[Any]) -> dict[str, Ints]:
        """By each data file's recorded path. A delete does not apply to a file added after it."""
        added = {entry.data_file.file_path: _sequence(entry) for entry in data}
        # One Puffin file has an entry for each of its deletion vectors, and is read once.
        distinct = {entry.data_file.file_path: entry for entry in deletes}
        found = defaultdict[str, list[Ints]](list)
        for entry in distinct.values():
            for path, rows in self._positions(entry.data_file):
                if path in added and added[path] <= _sequence(entry):
                    found[path].append(rows)
        return {path: np.unique(np.concatenate(parts)) for path, parts in found.items()}

    def _positions(self, record: Any) -> Iterator[tuple[str, Ints]]:
        path = self._local(record.file_path)
        if record.file_format.name == "PUFFIN":
            from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
            from pyiceberg.table.puffin import PuffinFile

            for vector in deletion_vectors_from_puffin_file(PuffinFile(path.read_bytes())):
                yield vector.referenced_data_file, vector.to_vector().to_numpy()
            return
        for frame in LocalFile(path).frames(["file_path", "pos"], 0, None):
            for (data_file,), rows in frame.group_by("file_path"):
                yield str(data_file), rows["pos"].to_numpy()


def _sequence(entry: Any) -> int:
    return entry.sequence_number or 0


def _without_scheme(location: str) -> str:
    """Writers spell one place as file:/a, file:///a and /a, or with s3:// and s3a://."""
    return re.sub(r"^([a-z][a-z0-9]+:)?/+", "", location)


def _mapped_names(fields: Any) -> Iterator[tuple[int | None, list[str]]]:
    """Each column's id, and its names in files that were written without ids."""
    for field in fields:
        yield field.field_id, field.names
        yield from _mapped_names(field.fields)
