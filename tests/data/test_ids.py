import json

import polars as pl
import pytest

import nbreplay
from nbreplay.data.ids import Vocabulary, as_ids
from tests.helpers import Bench, log_l, one, random_log, values


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("known", [[3, 7], ["3", "7"], ["3.0", "7.0"]])
def test_a_whole_number_is_one_id_however_it_is_stored(known):
    index = Vocabulary(pl.Series(known)).index
    for seven in (7, 7.0, "7", "7.0", "7.00"):
        assert index(pl.Series([seven])).tolist() == [1]
    for other in ("007", "+7", "7.5", "07.0", "7e0", 7.5):
        assert index(pl.Series([other])).tolist() == [-1]


def test_files_that_store_ids_in_different_types_have_the_same_users(save, tmp_path):
    for number, users in enumerate(([1, 2, 1, 2], [1.0, 2.0, 1.0, 2.0], ["1", "2", "01", "2.0"])):
        save(log_l(user=users), f"log/{number}.parquet")
    assert nbreplay.inspect(tmp_path / "log").users == 3


def test_joined_tables_follow_the_same_rule(tmp_path):
    log = log_l(event_id=[1001, 1002, 1003, 1004], user=["007", "7", "7", "8"]).drop("reward")
    (tmp_path / "paid.csv").write_text("event_id,reward\n1001.0,5\n01002,9\n")
    (tmp_path / "users.csv").write_text("user,age\n7.0,70\n007,1\n8,80\n")
    (tmp_path / "items.jsonl").write_text('{"action": 0.0, "p": 2}\n{"action": "1", "p": 4}\n')
    tables = {"outcomes": "paid.csv", "users": "users.csv", "items": "items.jsonl"}
    nbreplay.import_table(log, "log", **tables)
    assert pl.read_parquet("log")["reward", "age"].rows() == [(5, 1), (0, 70), (0, 70), (0, 80)]
    assert Bench("log", "uniform").log.items.tolist() == [[-1], [1]]
    assert Bench(pl.read_parquet("log"), "uniform", items="items.jsonl").log.items.shape == (2, 1)
    with pytest.raises(nbreplay.InputError, match="no row for the action 0"):
        one(log_l(), "linucb", items=pl.DataFrame({"action": ["00", "1"], "p": [1, 2]}))


def test_json_text_is_never_recast(tmp_path):
    texts = [
        "E3E70682-C209-4CAC-829F-6FBED82C07CD",
        "10:30",
        "2024-1-1",
        "2024-01-01T10:00:00+02:00",
    ]
    row = {"action": 2**64 + 1, "reward": 1}
    row |= {f"c{n}": text for n, text in enumerate(texts)} | {"in": {"a": texts[1], "b": texts[:1]}}
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    nbreplay.import_table("a.jsonl", "log")
    assert pl.read_parquet("log").to_dicts() == [row | {"action": str(2**64 + 1)}]


def test_a_role_may_be_a_column_of_any_joined_table(tmp_path):
    log = pl.DataFrame({"event_id": [1, 2, 3], "user": [1, 2, 1], "action": ["a", "b", "a"]})
    (tmp_path / "users.csv").write_text("user,segment\n1,007\n2,7\n")
    (tmp_path / "items.csv").write_text("action,share,price\na,0.8,1\nb,0.2,3\n")
    (tmp_path / "paid.csv").write_text("event_id,spent,times\n3,4,2\n2,1,1\n1,0,5\n")
    roles = {"cluster": "segment", "propensity": "share", "reward": "-spent", "weight": "times"}
    tables = {"users": "users.csv", "items": "items.csv", "outcomes": "paid.csv"}
    nbreplay.import_table(log, "log", map=roles, **tables)
    bench = Bench("log", "uniform")
    assert bench.rows.propensity.tolist() == [0.8, 0.2, 0.8]
    assert (bench.rows.reward.tolist(), bench.rows.weight.tolist()) == ([0, -1, -4], [5, 1, 2])
    assert pl.read_parquet("log")["segment"].to_list() == ["007", "7", "007"]
    assert bench.log.layout.items.columns == ["action", "price"]


def keyed_log(seed=0):
    log = random_log(600, users=12, seed=seed)
    return log.with_columns(region=pl.col("user") // 3, os=pl.col("user") % 3).drop("user")


def test_a_users_key_depends_on_neither_the_order_nor_the_types_of_its_columns():
    log, options = keyed_log(), {"holdout": 0.5, "estimators": "snips"}
    floats = log.with_columns(pl.col("os").cast(pl.Float64))
    found = [
        values(one(frame, "dynucb", user_key=key, **options))
        for frame, key in (
            (log, ["region", "os"]),
            (log, ["os", "region"]),
            (floats, ["region", "os"]),
        )
    ]
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(("dtype", "exact"), [(pl.Float32, 2**24), (pl.Float64, 2**53)])
def test_a_float_that_may_have_lost_digits_is_no_id(dtype, exact):
    assert as_ids(pl.Series([exact - 1.0, exact + 2.0], dtype=dtype)).to_list() == [exact - 1, None]
