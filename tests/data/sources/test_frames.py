"""A table from Python means what its index and its types say, under any names."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nbreplay
from tests.helpers import Bench, log_l, one, random_log


def test_named_levels_of_an_index_are_columns():
    frame = log_l(user=[1, 1, 2, 3], age=[1, 2, 3, 4]).to_pandas()
    expected = nbreplay.evaluate(frame, "linucb", features=["age"])
    assert expected.log.users == 3
    for indexed in (frame.set_index(["user", "age"]), frame.set_index("user", drop=False)):
        assert nbreplay.evaluate(indexed, "linucb", features=["age"]) == expected


def test_declared_categories_are_categories_even_if_they_are_numbers(tmp_path):
    frame = (
        log_l(zone=[10, 20, 30, 10]).to_pandas().astype({"zone": "category", "action": "category"})
    )
    imported = nbreplay.import_table(frame, tmp_path / "log").path
    for log in (frame, pa.Table.from_pandas(frame), imported):
        bench = Bench(log, "uniform", features=["zone"])
        assert bench.rows.context[:, :3].tolist() == np.eye(3)[[0, 1, 2, 0]].tolist()
        assert bench.log.actions.ids.to_list() == [0, 1]
    items = pd.DataFrame({"kind": pd.Categorical([5, 9])}).rename_axis("action")
    assert Bench(frame, "uniform", items=items).log.items.tolist() == [[1, 0], [0, 1]]


def test_pandas_own_types():
    frame = log_l().to_pandas()
    frame["band"] = pd.cut([1, 5, 9, 1], [0, 3, 10])
    frame["month"] = pd.period_range("2024-01", periods=4, freq="M")
    frame["rare"] = pd.arrays.SparseArray([0, 0, 1, 0])
    frame[7] = pd.array([1, None, 3, 2], dtype="Int64")
    frame["unused"] = [object(), 1, "a", {"b": 2}]
    rows = Bench(frame, "uniform", features=["band", "month", "rare", "7"]).rows
    assert rows.context.shape == (4, 2 + 4 + 1 + 2 + 1)


def test_times_that_are_text_get_the_checks_of_csv(tmp_path):
    log = log_l(timestamp=["28/03/2026", "27/03/2026", "01/04/2026", "02/04/2026"])
    log.write_ndjson(tmp_path / "a.jsonl")
    assert "'28/03/2026', which is not a time" in nbreplay.evaluate(log, "uniform").log.warnings[0]
    for source in (log, tmp_path / "a.jsonl"):
        with pytest.raises(nbreplay.InputError, match=r"'28/03/2026'.*`time_format`"):
            nbreplay.import_table(source, tmp_path / "log")
        written = nbreplay.import_table(source, tmp_path / "log", time_format="%d/%m/%Y")
        assert "runs backwards" in written.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("spell", ["^{}$", "{}, 'x' \"y\"", "{} *[0]", "{}.1"])
def test_any_name_serves_for_any_role(tmp_path, spell):
    log = random_log(200, users=9).with_columns(
        pl.col("context").arr.to_list(),
        timestamp=pl.int_range(200),
        impression=pl.int_range(200) // 2,
        position=pl.int_range(200) % 2,
        cluster=pl.col("user") % 2,
        candidates=[0, 1, 2],
    )
    features = log.select(
        age=pl.when(pl.col("user") > 0).then(pl.col("user") / 2),
        tier=pl.when(pl.col("user") > 1).then(pl.lit("t") + pl.col("cluster").cast(str)),
        seen=["a"],
    )
    expected = one(log.hstack(features), "linucb", features=features.columns)
    renamed = pl.DataFrame({spell.format(c.name): c for c in log.hstack(features)})
    options = {
        "map": {name: spell.format(name) for name in log.columns},
        "features": [spell.format(name) for name in features.columns],
    }
    renamed.write_parquet(tmp_path / "a.parquet")
    renamed.to_pandas().to_csv(tmp_path / "a.csv", index=False)
    assert one(renamed, "linucb", **options) == expected
    assert one(tmp_path / "a.parquet", "linucb", out=tmp_path / "run", **options) == expected
    assert nbreplay.inspect(renamed, **options).rows == 200
    for source in (renamed, tmp_path / "a.csv"):
        written = nbreplay.import_table(source, tmp_path / "log", sort=True, **options)
        assert one(written.path, "linucb", save_policy=tmp_path / "policy") == expected
