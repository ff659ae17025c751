"""Iceberg tables, against what pyiceberg itself reads."""

import gzip
import json
import shutil
import struct
import sys
import zlib
from pathlib import Path

import cloudpickle
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType
from pyroaring import BitMap64

from nbreplay.data.sources.opening import open_source
from tests.data.sources.test_delta import events, rows
from tests.helpers import refusal


@pytest.fixture
def catalog(tmp_path):
    with SqlCatalog("test", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri()) as catalog:
        catalog.create_namespace("shop")
        yield catalog


@pytest.fixture
def root(tmp_path):
    return tmp_path / "shop" / "log"


@pytest.fixture
def table(catalog):
    return appended(catalog)


def appended(catalog, **properties):
    table = catalog.create_table("shop.log", events(0, 1).schema, properties=properties)
    for start in (0, 10, 20):
        table.append(events(start, start + 10))
    return table


def agrees(root, table):
    theirs = pl.DataFrame(table.scan().to_arrow())
    return rows(root).sort("n").to_dicts() == theirs.sort("n").to_dicts()


def metadata_files(root):
    return sorted(root.glob("metadata/*.metadata.json"))


def add_file(table, path, content, file_format=FileFormat.PARQUET, partition=()):
    """For what Spark can write and pyiceberg cannot."""
    file = DataFile.from_args(
        content=content,
        file_path=path.as_uri(),
        file_format=file_format,
        partition=Record(*partition),
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = table.spec().spec_id
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(file)


def oldest_file(table):
    return list(table.scan().plan_files())[-1].file.file_path


@pytest.mark.parametrize("version", ["1", "2"])
def test_appends_come_in_order_and_rewritten_rows_count_once(catalog, root, version):
    table = appended(catalog, **{"format-version": version})
    assert rows(root)["n"].to_list() == list(range(30))
    table.delete("n < 4")
    assert rows(root)["n"].to_list() == [*range(10, 30), *range(4, 10)]
    table.overwrite(events(5, 8))
    assert agrees(root, table)
    assert [file.as_uri() for file in open_source(root).files] == [oldest_file(table)]


def test_a_snapshot_is_named_by_its_id_or_its_metadata_file(table, root):
    first, second, _ = (each.snapshot_id for each in table.snapshots())
    assert rows(f"{root}@v{first}").height == rows(metadata_files(root)[1]).height == 10
    assert str(second) in refusal("inspect", f"{root}@v1")
    assert "no rows" in refusal("inspect", metadata_files(root)[0])
    table.manage_snapshots().rollback_to_snapshot(second).commit()
    assert rows(root).height == 20


def test_columns_are_followed_by_their_ids(catalog, root):
    log = events(0, 2, seen=[{"a": 1, "b": 2}], old=7, shelf={"rank": 3})
    log = log.append_column("narrow", pa.array([1, 2], pa.int32()))
    kind = pa.map_(pa.string(), pa.struct({"count": pa.int64()}))
    log = log.append_column("tags", pa.array([{"x": {"count": 1}}, {}], kind))
    table = catalog.create_table("shop.log", log.schema)
    table.append(log)
    with table.update_schema() as change:
        change.rename_column("reward", "click").rename_column("seen.element.a", "c")
        change.delete_column("old").update_column("narrow", LongType())
        change.add_column(("shelf", "name"), StringType())
        change.rename_column("tags.value.count", "times")
    table.update_schema().add_column("old", LongType()).commit()
    expected = {"click": 0, "seen": [{"c": 1, "b": 2}], "old": None, "tags": {"x": {"times": 1}}}
    assert expected.items() <= rows(root).row(0, named=True).items()
    assert agrees(root, table)
    assert rows(f"{root}@v{table.current_snapshot().snapshot_id}")["old"].to_list() == [7, 7]


def test_files_taken_over_from_hive_have_neither_ids_nor_partition_columns(catalog, root, tmp_path):
    table = catalog.create_table("shop.log", events(0, 1, shop="a").schema)
    table.update_spec().add_identity("shop").commit()
    pq.write_table(events(0, 2), tmp_path / "hive.parquet")
    add_file(table, tmp_path / "hive.parquet", DataFileContent.DATA, partition=["007"])
    assert "no name mapping" in refusal("inspect", root)
    mapping = {"schema.name-mapping.default": table.schema().name_mapping.model_dump_json()}
    table.transaction().set_properties(mapping).commit_transaction()
    table.append(events(2, 3, shop="b/c"))
    table.update_schema().rename_column("reward", "click").commit()
    assert rows(root)["shop", "click"].rows() == [("007", 0), ("007", 1), ("b/c", 0)]
    assert agrees(root, table)


def test_position_deletes_apply_also_after_a_move(table, root, tmp_path):
    target = oldest_file(table)
    for number, places in enumerate(([0, 3], [3, 9])):
        file = root / "data" / f"deletes-{number}.parquet"
        pq.write_table(pa.table({"file_path": [target] * 2, "pos": places}), file)
        add_file(table, file, DataFileContent.POSITION_DELETES)
    assert agrees(root, table)
    moved = root.rename(tmp_path / "moved #1")
    assert rows(moved)["n"].to_list() == [n for n in range(30) if n not in (0, 3, 9)]


def test_deletion_vectors_apply(table, root):
    bitmap = bytes.fromhex("d1d33964") + BitMap64([1, 2]).serialize()
    blob = struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    about = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
    about |= {"offset": 4, "length": len(blob)}
    about["properties"] = {"referenced-data-file": oldest_file(table), "cardinality": "2"}
    footer = json.dumps({"blobs": [about]}).encode()
    file = root / "data" / "deletes.puffin"
    file.write_bytes(b"PFA1".join([b"", blob, footer + struct.pack("<II", len(footer), 0), b""]))
    add_file(table, file, DataFileContent.POSITION_DELETES, FileFormat.PUFFIN)
    assert rows(root)["n"].to_list() == [0, *range(3, 30)]
    assert agrees(root, table)


@pytest.mark.parametrize(
    ("content", "file_format", "cause"),
    [
        (DataFileContent.EQUALITY_DELETES, FileFormat.PARQUET, "equality deletes"),
        (DataFileContent.DATA, FileFormat.ORC, "ORC files"),
    ],
)
def test_what_cannot_be_applied_is_refused(table, root, content, file_format, cause):
    pq.write_table(pa.table({"n": [3]}), root / "data" / "more")
    add_file(table, root / "data" / "more", content, file_format)
    assert cause in refusal("inspect", root)


def test_a_copy_is_read_from_its_own_files_and_stays_at_its_snapshot(table, root, tmp_path):
    pickled = cloudpickle.dumps(open_source(root))
    copy = shutil.copytree(root, tmp_path / "copy")
    table.overwrite(events(0, 1))
    assert {file.parent for file in open_source(copy).files} == {copy / "data"}
    assert rows(copy).height == rows(cloudpickle.loads(pickled)).height == 30
    next(copy.glob("data/*")).unlink()
    assert "Copy the whole table again" in refusal("inspect", copy)


def test_the_version_hint_names_the_current_metadata(table, root):
    for number, file in enumerate(metadata_files(root), 1):
        file.with_name(f"v{number}.gz.metadata.json").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    hint = root / "metadata" / "version-hint.text"
    for text, count, remarks in (("4\n", 30, 0), ("3", 20, 1), ("v2.gz.metadata.json", 10, 1)):
        hint.write_text(text)
        assert (open_source(root).rows, len(open_source(root).remarks)) == (count, remarks)
    hint.write_text("9")
    assert "does not name one of the metadata files" in refusal("inspect", root)


def test_a_commit_that_lost_a_race_is_never_taken_for_the_current_one(table, root):
    loser = root / "metadata" / "00003-ffffffff-0000-0000-0000-000000000000.metadata.json"
    shutil.copy(metadata_files(root)[1], loser)
    assert "have the same number" in refusal("inspect", root)
    assert rows(table.metadata_location).height == 30
    table.append(events(30, 31))
    assert rows(root).height == 31


def test_a_dropped_table_is_never_taken_for_its_successor(table, catalog, root):
    catalog.drop_table("shop.log")
    catalog.create_table("shop.log", events(0, 1).schema).append(events(0, 1))
    assert "another table was made in the same folder" in refusal("inspect", root)


def test_damaged_records_get_one_message(table, root):
    Path(table.current_snapshot().manifest_list.removeprefix("file://")).write_bytes(b"Obj")
    assert "Copy the table again" in refusal("inspect", root)
    metadata_files(root)[-1].write_text("{}")
    assert "Copy the table again" in refusal("inspect", root)


def test_the_files_of_a_table_are_never_read_as_plain_ones(table, root, monkeypatch):
    for path in (root / "data", root / "data" / "*.parquet", root.parent, oldest_file(table)):
        assert f"Give the table's own folder, {root}," in refusal("inspect", path)
    monkeypatch.setitem(sys.modules, "pyiceberg", None)
    assert "Install nbreplay's extra `iceberg`" in refusal("inspect", root)
