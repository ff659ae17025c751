"""The files, columns and deleted rows of a Delta table, as `deltalake` tells them."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from nbreplay.arrays import Ints
from nbreplay.data.sources.folders import natural_order, on_this_machine
from nbreplay.data.sources.local_file import LocalFile
from nbreplay.data.sources.table_formats.columns import Column, columns_of
from nbreplay.data.sources.table_formats.data_file import DataFile, Version, require_present
from nbreplay.data.sources.table_formats.recognition import Table
from nbreplay.errors import listing, require
from nbreplay.storage.paths import is_url

_READER_VERSION = 3
_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_FACTS = ("path", "modification_time", "partition", "deletion_vector")


def read_delta(table: Table) -> Version:
    """`deltalake`'s own scan promises no order of rows, so its files are read one by one."""
    with table.reading_records():
        from deltalake import DeltaTable

        _require_version(table)
        folder = os.path.realpath(table.path)
        require(
            unquote(folder) == folder,
            f"{table.path}: deltalake takes the % in {folder} for an escape, and would look in "
            "another folder. Move the table to a path without it.",
        )
        delta = DeltaTable(folder, version=table.version)
        _require_known_protocol(table, delta.protocol())
        mapping = delta.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
        columns = columns_of(pa.schema(delta.schema().to_arrow()), partial(_column, mapping))
        actions = pa.table(delta.get_add_actions())
        added = actions.select(
            [fact for fact in _FACTS if fact in actions.schema.names]
        ).to_pylist()
        added.sort(key=partial(_writing_order, _first_commits(table)))
        has_vectors = any(action.get("deletion_vector") for action in added)
        deleted = _deleted_rows(table, delta) if has_vectors else {}
    files = []
    for action in added:
        path = require_present(table, _place(table, action["path"]))
        rows = deleted.get(os.path.realpath(path), np.empty(0, np.int64))
        require(
            len(rows) == (action.get("deletion_vector") or {}).get("cardinality", 0),
            f"{table.path}: the deletion vector of {path} does not agree with the table's log. "
            "Rewrite the table without deletion vectors, or export it as plain Parquet.",
        )
        files.append(DataFile(LocalFile(path), columns, action.get("partition") or {}, rows))
    return Version(files)


def _log_files(table: Table) -> list[tuple[int, Path]]:
    """The commits and checkpoints, each after its version."""
    files = Path(table.path, "_delta_log").iterdir()
    return sorted((int(file.name[:20]), file) for file in files if file.name[:20].isdecimal())


def _require_version(table: Table) -> None:
    versions = [version for version, _ in _log_files(table)]
    require(
        bool(versions),
        f"{table.path}: this Delta table has no commit in _delta_log. Write or copy it again.",
    )
    require(
        table.version is None or table.version in versions,
        f"{table.path}: this Delta table has no version {table.version}. Name one from "
        f"{versions[0]} to {versions[-1]}.",
    )


def _require_known_protocol(table: Table, protocol: Any) -> None:
    unknown = sorted(set(protocol.reader_features or ()) - _READER_FEATURES)
    if protocol.min_reader_version > _READER_VERSION:
        unknown.append(f"reader version {protocol.min_reader_version}")
    require(
        not unknown,
        f"{table.path}: this Delta table uses {listing(unknown)}, which nbreplay cannot read. "
        "Export it as plain Parquet.",
    )


def _column(mapping: str, field: Any) -> Column:
    notes = (field.metadata or {}) if mapping != "none" else {}
    name = notes.get(b"delta.columnMapping.physicalName", field.name.encode()).decode()
    number = notes.get(b"delta.columnMapping.id") if mapping == "id" else None
    return Column(field, [name], None if number is None else int(number))


def _place(table: Table, uri: str) -> str:
    """Where a file lies. The log gives a URI, which is mostly relative to the table."""
    path = unquote(on_this_machine(uri))
    return path if is_url(path) else os.path.join(table.path, path)


def _first_commits(table: Table) -> dict[str, int]:
    """The version that wrote each file, for the commits that have not been cleaned up."""
    first: dict[str, int] = {}
    for version, file in _log_files(table):
        if file.name[20:] != ".json" or (table.version is not None and version > table.version):
            continue
        actions = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
        added, removed = (
            {unquote(action[verb]["path"]) for action in actions if action.get(verb)}
            for verb in ("add", "remove")
        )
        # A file that gains a deletion vector is removed and added in one commit.
        for path in added - removed:
            first.setdefault(path, version)
    return first


def _writing_order(first_commits: dict[str, int], action: dict[str, Any]) -> tuple[Any, ...]:
    """By commit, or by time for the older files that only a checkpoint knows."""
    version = first_commits.get(unquote(action["path"]))
    when = (-1, action["modification_time"]) if version is None else (version, 0)
    partition = [natural_order(str(value)) for value in (action.get("partition") or {}).values()]
    return when, partition, natural_order(os.path.basename(action["path"])), action["path"]


def _deleted_rows(table: Table, delta: Any) -> dict[str, Ints]:
    """By the real path of each file that has a deletion vector."""
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(delta.deletion_vectors()):
        for uri, keep in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            kept = keep.values.to_numpy(zero_copy_only=False)
            deleted[os.path.realpath(_place(table, uri))] = np.flatnonzero(~kept)
    return deleted
