"""One log as other writers leave it in Parquet, in memory, and in an object store."""

import boto3
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer

import nbreplay
from nbreplay.data.sources.fingerprint import column_digests
from nbreplay.data.sources.opening import open_source
from tests.helpers import refusal, shared

ROWS = 240
_rng = np.random.default_rng(0)
ARRAYS = {
    "context": _rng.integers(3, size=(ROWS, 3)) / 4,
    "action": _rng.integers(4, size=ROWS),
    "reward": _rng.integers(2, size=ROWS),
    "propensity": np.full(ROWS, 0.25),
}
LOG = pl.DataFrame(ARRAYS).with_columns(
    pl.col("context").arr.to_list(), timestamp=pl.int_range(ROWS).cast(pl.Datetime("us"))
)
TABLE = LOG.to_arrow(compat_level=pl.CompatLevel.oldest())


def found(log, **options):
    result = nbreplay.evaluate(log, ["linucb", "constant,action=1"], **options)
    return result.results, result.log.warnings


@pytest.fixture(scope="module")
def expected():
    return found(LOG)


def retyped(table=TABLE, **types):
    return pa.table(
        {name: table[name].cast(types.get(name, table[name].type)) for name in table.column_names}
    )


def spark_vector(values):
    at = np.flatnonzero(values).tolist()
    if len(at) == len(values):
        return {"type": 1, "size": None, "indices": None, "values": values}
    return {"type": 0, "size": len(values), "indices": at, "values": [values[i] for i in at]}


FORMS = {
    "int96": (TABLE, {"use_deprecated_int96_timestamps": True, "store_schema": False}),
    "zoned": (retyped(timestamp=pa.timestamp("ns", "Asia/Tokyo")), {}),
    "decimals": (retyped(propensity=pa.decimal128(9, 4), reward=pa.decimal128(20, 0)), {}),
    "dictionary": (
        retyped(retyped(action=pa.string()), action=pa.dictionary(pa.int8(), pa.string())),
        {},
    ),
    "boolean, unsigned": (retyped(reward=pa.bool_(), action=pa.uint8()), {}),
    "uint64": (retyped(action=pa.uint64(), reward=pa.uint32()), {}),
    "fixed-size lists": (retyped(context=pa.list_(pa.float32(), 3)), {}),
    "large lists": (retyped(context=pa.large_list(pa.float64())), {}),
    "legacy lists": (
        TABLE,
        {"use_compliant_nested_type": False, "version": "1.0", "store_schema": False},
    ),
    "v2 pages, tiny groups": (TABLE, {"data_page_version": "2.0", "row_group_size": 7}),
    "spark vectors": (
        TABLE.set_column(0, "context", [list(map(spark_vector, LOG["context"].to_list()))]),
        {},
    ),
    **{
        codec: (TABLE, {"compression": codec})
        for codec in ("none", "gzip", "brotli", "zstd", "lz4")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_parquet_gives_the_same_result(tmp_path, expected, form):
    table, options = FORMS[form]
    pq.write_table(table, tmp_path / "log.parquet", **options)
    assert found(tmp_path / "log.parquet") == expected


def write_like_spark(folder):
    """Its files differ in the order and the width of their columns."""
    narrow = retyped(action=pa.int16(), propensity=pa.float32(), context=pa.list_(pa.float32(), 3))
    parts = {"day=2": TABLE[:100], "day=10": narrow.select(narrow.column_names[::-1])[100:]}
    for day, table in parts.items():
        (folder / day).mkdir(parents=True)
        pq.write_table(table, folder / day / "part-0.snappy.parquet")
        (folder / day / ".part-0.snappy.parquet.crc").write_bytes(b"crc")
    (folder / "_SUCCESS").touch()
    (folder / "_temporary").mkdir()
    pq.write_table(TABLE, folder / "_temporary" / "part-0.parquet")


def test_other_writers(tmp_path, expected):
    write_like_spark(tmp_path / "spark")
    TABLE.to_pandas().set_index(pd.Index(range(5, ROWS + 5), dtype="int32")).to_parquet(
        tmp_path / "pandas"
    )
    duckdb.from_arrow(TABLE).write_parquet(str(tmp_path / "duckdb"))
    for name in ("spark", "pandas", "duckdb"):
        results, warnings = found(tmp_path / name)
        assert results == expected[0], name
        assert ["_temporary was left out" in text for text in warnings] == [True] * (
            name == "spark"
        )


def test_struct_fields_are_features_and_roles(save, tmp_path):
    flat = LOG.with_columns(pl.col("context").list.to_struct(fields=list("abc"))).unnest("context")
    nested = flat.select(
        "reward",
        "propensity",
        user=pl.struct("a", more=pl.struct("b", "c")),
        shown=pl.struct("action"),
    )
    options = {"features": ["user"], "map": {"action": "shown.action"}}
    expected = found(flat, features=list("abc"))
    assert found(save(nested), **options) == expected
    assert found(nbreplay.import_table(nested, tmp_path / "copy", **options).path) == expected


def test_a_faulty_spark_vector_is_named(save):
    vectors = [spark_vector([0.0, 1.0])] * 3 + [spark_vector([0.0, 1.0]) | {"indices": [2]}]
    log = save(LOG.head(4).with_columns(context=pl.Series(vectors)))
    assert "index beyond its size (first at row 3" in refusal("evaluate", log, "-p", "linucb")


def test_real_specimens_are_read_whole():
    files = sorted(shared("data/parquet").glob("*.parquet"))
    assert len(files) == 22
    for file in files:
        source = open_source(file)
        assert pl.concat(source.read(list(source.schema))).height == pq.read_metadata(file).num_rows
        assert set(column_digests(source)) >= set(pq.read_schema(file).names), file.name
    lists = open_source(shared("data/parquet/repeated_primitive_no_list.parquet"))
    assert next(lists.read(["Int32_list"]))["Int32_list"][0].to_list() == [0, 1, 2, 3]


def test_tables_and_arrays_in_memory(expected):
    records = np.zeros(ROWS, [(name, v.dtype, v.shape[1:]) for name, v in ARRAYS.items()])
    for name, values in ARRAYS.items():
        records[name] = values
    for log in (LOG.lazy(), TABLE, TABLE.to_pandas(), TABLE.to_reader(), ARRAYS, records):
        assert found(log) == expected, type(log)
    with pytest.raises(nbreplay.InputError, match="'reward' has 3 rows"):
        found(ARRAYS | {"reward": [1, 2, 3]})


def test_open_bandit_pipelines_feedback(expected):
    feedback = {"n_rounds": ROWS, "n_actions": 4, "position": None, "action_context": np.eye(4)}
    feedback |= {{"propensity": "pscore"}.get(name, name): v for name, v in ARRAYS.items()}
    assert found(feedback) == expected
    items, slots = _rng.normal(size=(4, 2)), _rng.integers(2, size=ROWS)
    feedback |= {"action_context": items, "position": slots, "pi_b": np.full((ROWS, 4, 2), 0.25)}
    table = pl.DataFrame({"action": range(4), "vector": items})
    assert found(feedback) == found(LOG.with_columns(position=slots), items=table)


@pytest.fixture
def store(monkeypatch, tmp_path):
    """An S3 on this machine, and settings under which nothing else is looked for."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "http://{}:{}".format(*server.get_host_and_port())
    settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "ENDPOINT_URL": address}
    settings |= dict.fromkeys(("REGION", "DEFAULT_REGION"), "us-east-1")
    settings |= dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "ALLOW_HTTP": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "*")
    client = boto3.client("s3", endpoint_url=address)
    client.create_bucket(Bucket="logs")
    yield client
    client.close()
    server.stop()


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_logs_in_an_object_store(store, tmp_path, expected):
    write_like_spark(tmp_path / "spark")
    renamed = LOG.rename({"action": "item"})
    nbreplay.import_table(renamed, tmp_path / "one.parquet", map={"action": "item"})
    for file in filter(lambda path: path.is_file(), list(tmp_path.rglob("*"))):
        store.put_object(Bucket="logs", Key=str(file.relative_to(tmp_path)), Body=file.read_bytes())
    signed = store.generate_presigned_url("get_object", {"Bucket": "logs", "Key": "one.parquet"})
    for url in (
        "s3://logs/one.parquet",
        "s3://logs/spark",
        "s3://logs/spark/day=*/*.parquet",
        signed,
    ):
        results, warnings = found(url)
        assert results == expected[0], url
        assert all("_temporary was left out" in text for text in warnings)
    assert nbreplay.evaluate("s3://logs/spark/", "uniform", where="day = 2").log.rows == 100
    nbreplay.evaluate(signed, "uniform", out=tmp_path / "run")
    assert "Signature" not in (tmp_path / "run" / "manifest.json").read_text()
    assert "cannot be read" in refusal("evaluate", "s3://logs/nothing.parquet", "-p", "uniform")
    assert "Signature" not in refusal("evaluate", signed.replace("one", "two"), "-p", "uniform")
    assert "upload it" in refusal("simulate", "linear", "-o", "s3://logs/new.parquet")


def upload(store, *keys, table=TABLE):
    body = pa.BufferOutputStream()
    pq.write_table(table, body)
    data = body.getvalue().to_pybytes()
    for key in keys:
        store.put_object(Bucket="logs", Key=key, Body=data)


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_an_object_store_has_the_rules_of_a_folder(store):
    root = "user=ann/log"
    upload(store, f"{root}/_day=1/a.parquet", f"{root}/_temporary/a.parquet", f"{root}/.a.crc")
    for ending in ("", "/", "/*", "/**/*.parquet", "/*/?.parquet"):
        source = open_source(f"s3://logs/{root}{ending}")
        assert (source.rows, list(source.schema)) == (ROWS, ["_day", *LOG.columns]), ending
        assert f"Data in s3://logs/{root}/_temporary was left out" in source.remarks[0]

    signs = {"Delta": "_delta_log/0.json", "Iceberg": "metadata/v1.metadata.json"}
    for kind, sign in (signs | {"Hudi": ".hoodie/hoodie.properties"}).items():
        upload(store, f"{kind}/log/{sign}", f"{kind}/log/data/a.parquet")
        for path in ("", "log", "log@v1", "log/data", "log/data/a.parquet", "**/*.parquet"):
            message = refusal("inspect", f"s3://logs/{kind}/{path}")
            assert f"the {kind} table s3://logs/{kind}/log " in message, path

    odd = TABLE.append_column("", TABLE["action"].cast(pa.decimal256(30)))
    upload(store, "odd.parquet", table=odd.append_column("j", pa.array(["1"] * ROWS, pa.json_())))
    frame = next(open_source("s3://logs/odd.parquet").read(["j", "column_5"]))
    assert frame.row(0)[:2] == ("1", LOG["action"][0])
    upload(store, "zoned.parquet", table=retyped(timestamp=pa.timestamp("us", "+05:30")))
    assert "'timestamp' has a type which" in refusal("inspect", "s3://logs/zoned.parquet")
