"""Delta tables, against what deltalake itself reads."""

import json
import shutil
import struct
import subprocess
import sys
import uuid
import zlib
from datetime import date

import cloudpickle
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyroaring import BitMap64

import nbreplay
from nbreplay.data.source import ROW
from nbreplay.data.sources.opening import open_source
from tests.helpers import refusal


def events(start, stop, **more):
    numbers = range(start, stop)
    columns = {"n": numbers, "action": [n % 3 for n in numbers], "reward": [n % 2 for n in numbers]}
    constants = {"propensity": 1 / 3} | more
    return pa.table(columns | {name: [value] * len(numbers) for name, value in constants.items()})


def rows(path):
    source = path if hasattr(path, "read") else open_source(path)
    frame = pl.concat(source.read(source.own_columns))
    assert frame[ROW].to_list() == list(range(source.rows))
    return frame.drop(ROW)


def agrees(table):
    theirs = pl.DataFrame(pa.table(DeltaTable(table).scan()))
    return rows(table).sort("n").to_dicts() == theirs.sort("n").to_dicts()


def last(table, verb):
    commits = sorted(table.glob("_delta_log/*.json"))
    actions = [json.loads(line) for file in commits for line in file.read_text().splitlines()]
    return [action[verb] for action in actions if verb in action][-1]


def commit(table, *actions):
    """For what Spark can write and deltalake cannot."""
    file = table / "_delta_log" / f"{len(list(table.glob('_delta_log/*.json'))):020}.json"
    file.write_text("\n".join(map(json.dumps, actions)))


def delete_by_vector(table, add, places):
    bitmap = struct.pack("<I", 1681511377) + BitMap64(places).serialize()
    file = table.parent / f"{uuid.uuid4()}.bin"
    size, checksum = struct.pack(">I", len(bitmap)), struct.pack(">I", zlib.crc32(bitmap))
    file.write_bytes(b"\1" + size + bitmap + checksum)
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(places)}
    removal = {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}
    commit(table, {"remove": removal}, {"add": add | {"deletionVector": vector}})


@pytest.fixture
def table(tmp_path):
    for start in (0, 10, 20):
        write_deltalake(tmp_path / "log", events(start, start + 10), mode="append")
    return tmp_path / "log"


def test_appends_come_in_order_and_rewritten_rows_count_once(table):
    assert rows(table)["n"].to_list() == list(range(30))
    DeltaTable(table).optimize.compact()
    DeltaTable(table).delete("n < 4")
    DeltaTable(table).update({"reward": "5"}, predicate="n = 9")
    assert agrees(table)
    assert nbreplay.evaluate(table, "uniform").log.mean_reward == pytest.approx(17 / 26)
    assert list(map(str, open_source(table).files)) == DeltaTable(table).file_uris()


def test_a_version_is_named_in_the_path(table):
    assert rows(f"{table}@v1")["n"].to_list() == list(range(20))
    assert "Name one from 0 to 2" in refusal("inspect", f"{table}@v3")
    assert "has no versions" in refusal("inspect", f"{table.parent}@v1")
    pq.write_table(events(0, 1), f"{table}@v1")
    assert rows(f"{table}@v1").height == 1


def test_a_checkpoint_stands_for_the_commits_before_it(table):
    DeltaTable(table).create_checkpoint()
    write_deltalake(table, events(30, 40), mode="append")
    for version in range(3):
        (table / "_delta_log" / f"{version:020}.json").unlink()
    assert rows(table)["n"].to_list() == list(range(40))


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_partition_values_come_from_the_log(tmp_path, mapping):
    table, settings = tmp_path / "a b[1]#", {"delta.columnMapping.mode": mapping}
    shops = ["007", "a/b %20", None]
    parts = [events(n, n + 1, day=date(2024, 1, 1 + n)) for n in range(3)]
    log = pa.concat_tables(parts).append_column("shop", [shops])
    write_deltalake(tmp_path / "new", log, partition_by=["day", "shop"], configuration=settings)
    (tmp_path / "new").rename(table)
    assert rows(table).to_dicts() == log.to_pylist()
    assert "a path without it" in refusal("inspect", table.rename(tmp_path / "a%20b"))


def test_an_added_column_is_null_in_older_rows(tmp_path):
    table = tmp_path / "log"
    write_deltalake(table, events(0, 2, user={"age": 1}))
    wider = events(2, 4, user={"age": 2, "city": "Pune"}, score=0.5)
    write_deltalake(table, wider, mode="append", schema_mode="merge")
    assert rows(table)["score"].to_list() == [None, None, 0.5, 0.5]
    assert agrees(table)


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_renamed_columns_keep_their_values(tmp_path, mapping):
    table, log = tmp_path / "log", events(0, 4, seen=[{"a": 1, "b": 2}], tags={"x": {"y": 3}})
    write_deltalake(table, log, configuration={"delta.columnMapping.mode": mapping})
    metadata = last(table, "metaData")
    schema = json.loads(metadata["schemaString"])
    fields = schema["fields"]
    for one, other in (fields[1:3], fields[4]["type"]["elementType"]["fields"]):
        one["name"], other["name"] = other["name"], one["name"]
    commit(table, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    expected = {"n": 2, "reward": 2, "action": 0, "seen": [{"b": 1, "a": 2}]}
    assert expected.items() <= rows(table).row(2, named=True).items()
    assert agrees(table)


def test_deletion_vectors_remove_rows_and_keep_the_order(tmp_path):
    table, settings = tmp_path / "a b%", {"delta.enableDeletionVectors": "true"}
    write_deltalake(table, events(0, 300, shop="a b%"), partition_by="shop", configuration=settings)
    add = last(table, "add")
    write_deltalake(table, events(300, 310, shop="a"), mode="append")
    (file,) = table.glob("shop=a%*/*.parquet")
    pq.write_table(pq.ParquetFile(file).read(), file, row_group_size=50)
    gone = [0, 7, *range(50, 100), 220]
    delete_by_vector(table, add | {"size": file.stat().st_size}, gone)
    left = [n for n in range(310) if n not in gone]
    assert rows(table)["n"].to_list() == left
    assert agrees(table)
    source = open_source(table)
    assert sum(frame.height for frame in source.read([])) == len(left)
    late = pl.concat(source.read(["n"], lambda start, end: end > 160))
    assert 0 < late[ROW][0] <= 160
    assert late["n"].to_list() == left[late[ROW][0] :]


def test_a_source_stays_at_its_version(table):
    pickled = cloudpickle.dumps(open_source(table))
    write_deltalake(table, events(50, 51), mode="overwrite")
    assert rows(cloudpickle.loads(pickled))["n"].to_list() == list(range(30))


def test_a_copy_is_read_from_its_own_files(table):
    copy = shutil.copytree(table, table.parent / "copy")
    assert {file.parent for file in open_source(copy).files} == {copy}


@pytest.mark.slow
def test_workers_runs_and_imports_read_a_table(table, tmp_path):
    policies = ["uniform", "constant,action=1"]
    expected = nbreplay.evaluate(events(0, 20), policies).results
    run = nbreplay.evaluate(f"{table}@v1", policies, jobs=2, out=tmp_path / "run")
    assert run.results == expected
    assert nbreplay.import_table(table, tmp_path / "copy.parquet").rows == 30


def test_the_files_of_a_table_are_never_read_as_plain_ones(table, tmp_path):
    file = next(table.glob("*.parquet"))
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "a.parquet").symlink_to(file)
    for path in (file, table / "*.parquet", table / "_delta_log", tmp_path, tmp_path / "links"):
        assert f"Give the table's own folder, {table}," in refusal("inspect", path)
    pq.write_table(events(0, 1), tmp_path / "beside.parquet")
    assert rows(tmp_path / "*.parquet").height == 1


def test_without_the_extra_a_table_is_refused(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "Install nbreplay's extra `delta`" in refusal("inspect", table)


def test_a_table_that_cannot_be_read_rightly_is_refused(table):
    write_deltalake(table, events(0, 0), mode="overwrite")
    assert "no rows" in refusal("inspect", table)
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert "cleaned up" in refusal("inspect", f"{table}@v1")
    features = {"readerFeatures": ["rowShuffling"], "writerFeatures": ["rowShuffling"]}
    commit(table, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    assert "rowShuffling" in refusal("inspect", table)
    (table / "_delta_log" / f"{1:020}.json").unlink()
    assert "Copy the table again" in refusal("inspect", f"{table}@v2")


@pytest.mark.slow
def test_plain_files_load_no_table_library(tmp_path):
    pq.write_table(events(0, 3), tmp_path / "log.parquet")
    code = (
        "import sys; from nbreplay.data.sources.opening import open_source;"
        "list(open_source(sys.argv[1]).read(['n'])); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert not {"deltalake", "pyiceberg", "pandas"} & set(loaded)
