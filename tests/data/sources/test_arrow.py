"""Valid Arrow types and column names that polars lacks."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import cloudpickle
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import nbreplay
from nbreplay.data.sources.arrow import from_arrow
from nbreplay.data.sources.fingerprint import column_digests
from nbreplay.data.sources.opening import open_source

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
INDIA = pa.timestamp("us", "+05:30")
TIMES = pa.array([NOON, None, NOON], INDIA)
LOG = pa.table({"action": [0, 1, 0], "reward": [1.0, 0.0, 0.5], "propensity": [0.5] * 3})


def same(values, kind):
    return pa.array(values, kind), values


COLUMNS = {
    "half-hour zone": (TIMES, [NOON, None, NOON]),
    "unknown zone": (TIMES.cast(pa.timestamp("us", "tzlocal()")), [NOON, None, NOON]),
    "zone in a dictionary": (TIMES.dictionary_encode(), [NOON, None, NOON]),
    "zone in a list": same([[NOON], None, [None, NOON]], pa.list_(INDIA)),
    "zone in a sized list": same([[NOON], [None], [NOON]], pa.list_(INDIA, 1)),
    "zone in a struct": same([{"at": NOON}, None, {"at": None}], pa.struct({"at": INDIA})),
    "zone in a map": same([{"a": NOON}, None, {"b": NOON}], pa.map_(pa.string(), INDIA)),
    "short decimal256": same([Decimal("0.1"), None, Decimal("2.5")], pa.decimal256(9, 1)),
    "long decimal256": (
        pa.array([Decimal("0.1"), None, Decimal("0.3")], pa.decimal256(76, 38)),
        [0.1, None, 0.3],
    ),
    "float16": same([0.5, None, 2.0], pa.float16()),
    "list view": same([[1], None, [2, 3]], pa.list_view(pa.int64())),
    "json": same(["{}", None, "[1]"], pa.json_()),
    "bool8": (pa.array([1, None, 0], pa.int8()).cast(pa.bool8()), [True, None, False]),
    "tensor": (
        pa.array([[1, 2]] * 3, pa.list_(pa.int8(), 2)).cast(pa.fixed_shape_tensor(pa.int8(), [2])),
        [[1, 2]] * 3,
    ),
    "repeated fields": (
        pa.StructArray.from_arrays([[1] * 3, [2] * 3], ["a", "a"]),
        [{"a": 1, "a_2": 2}] * 3,
    ),
}
NOT_IN_PARQUET = {
    "run ends": (pc.run_end_encode(pa.array([7, 7, None])), [7, 7, None]),
    "negative scale": (pa.array([Decimal(100)] * 3, pa.decimal128(3, -2)), [100.0] * 3),
    "union": (
        pa.UnionArray.from_sparse(
            pa.array([0, 1, 0], pa.int8()), [pa.array([1, 2, 3]), pa.array(list("abc"))]
        ),
        ["1", "b", "3"],
    ),
}


@pytest.mark.parametrize("name", COLUMNS | NOT_IN_PARQUET)
def test_values_survive_and_types_do_not_depend_on_them(name):
    array, expected = (COLUMNS | NOT_IN_PARQUET)[name]
    batch = pa.record_batch({"x": array})
    assert from_arrow(batch)["x"].to_list() == expected
    assert from_arrow(pa.Table.from_batches([batch[:1], batch[1:]]))["x"].to_list() == expected
    assert from_arrow(pa.Table.from_batches([], batch.schema)).schema == from_arrow(batch).schema


@pytest.mark.parametrize("name", COLUMNS)
def test_a_file_with_such_a_column_is_read_whole(tmp_path, name):
    array, expected = COLUMNS[name]
    pq.write_table(LOG.append_column("x", array), tmp_path / "log.parquet")
    source = open_source(tmp_path / "log.parquet")
    assert pl.concat(source.read(["x"]))["x"].to_list() == expected
    assert "x" in column_digests(source)


def test_an_extension_that_nobody_registered_is_its_stored_type():
    field = pa.field("x", pa.int64(), metadata={"ARROW:extension:name": "shop.cents"})
    nested = pa.field("y", pa.list_(field))
    frame = from_arrow(pa.table([[3], [[4]]], schema=pa.schema([field, nested])))
    assert frame.schema == {"x": pl.Int64, "y": pl.List(pl.Int64)}


@pytest.mark.parametrize("kind", [pa.float16(), pa.decimal256(60, 2)])
def test_such_columns_fill_roles(tmp_path, kind):
    times = pa.array([NOON + timedelta(minutes=minutes) for minutes in (0, 20, 10)], INDIA)
    log = LOG.set_column(1, "reward", LOG["reward"].cast(kind)).append_column("timestamp", times)
    pq.write_table(log, tmp_path / "log.parquet")
    summary = nbreplay.evaluate(tmp_path / "log.parquet", "uniform").log
    assert summary.mean_reward == 0.5
    assert any("row 2" in warning for warning in summary.warnings)


def test_odd_names_keep_their_own_values(tmp_path):
    stored = ["a", "", "a", "a_2", "*", "^a$", "b\0", "column_1"]
    pq.write_table(pa.table([[n] for n in range(8)], names=stored), tmp_path / "log.parquet")
    source = open_source(tmp_path / "log.parquet")
    assert list(source.schema) == ["a", "column_1_2", "a_3", "a_2", "*", "^a$", "b", "column_1"]
    assert [next(source.read([name]))[name][0] for name in source.schema] == list(range(8))
    assert next(source.read(list(source.schema)[::-1])).row(0)[:8] == tuple(range(8))[::-1]
    assert "share a name" in source.remarks[0]


def test_a_type_that_only_polars_has_is_read(save):
    path = save(pl.DataFrame(LOG).with_columns(x=pl.Series([2**100] * 3, dtype=pl.Int128)))
    assert nbreplay.evaluate(path, "uniform").log.mean_reward == 0.5
    source = cloudpickle.loads(cloudpickle.dumps(open_source(path)))
    assert (source.files, next(source.read(["x"]))["x"][0]) == ([path], 2**100)
