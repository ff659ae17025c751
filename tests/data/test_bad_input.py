import json
import math

import polars as pl
import pytest

from tests.helpers import cli, log_l, random_log, refusal

VECTORS = [[1.0, 2.0]] * 4


def third(values, bad):
    return [*values[:2], bad, *values[3:]]


BAD_ROWS = [
    ("reward", third([1.0] * 4, None), "is null"),
    ("reward", third([1.0] * 4, math.nan), "NaN or infinite"),
    ("reward", third([1.0] * 4, math.inf), "NaN or infinite"),
    ("reward", third([1.0] * 4, 1e300), "beyond"),
    ("action", third([0, 1, 0, 1], None), "is null"),
    ("action", third([0.0, 1.0, 0.0, 1.0], 0.5), "whole number"),
    ("propensity", third([0.5] * 4, 0.0), "outside (0, 1]"),
    ("propensity", third([0.5] * 4, 1.01), "outside (0, 1]"),
    ("propensity", third([0.5] * 4, math.nan), "NaN"),
    ("context", third(VECTORS, [1.0]), "ragged"),
    ("context", third(VECTORS, [1.0, 2.0, 3.0]), "ragged"),
    ("context", third(VECTORS, [1.0, -math.inf]), "is infinite"),
    ("candidates", third([[0, 1]] * 4, [1]), "not among the row's candidates"),
    ("candidates", third([[0, 1]] * 4, []), "not among the row's candidates"),
    ("candidates", third([[0, 1]] * 4, [0, None]), "null"),
    ("arm_features", third([[[1.0], [2.0]]] * 4, [[1.0]]), "one entry per candidate"),
    ("arm_features", third([[[1.0], [2.0]]] * 4, [[1.0], [2.0, 3.0]]), "ragged"),
    ("arm_features", third([[[1.0], [2.0]]] * 4, [[1.0], [math.inf]]), "is infinite"),
    ("position", third([1, 2, 1, 2], 3), "slot"),
    ("user", third(["a"] * 4, None), "is null"),
    ("logging_probs", [[0.5, 0.5], [0.75, 0.25], [0.2, 0.8], [0.5, 0.5]], "propensity"),
    ("logging_probs", [[0.5, 0.5], [0.75, 0.25], [0.8, 0.8], [0.5, 0.5]], "sum to 1"),
]


@pytest.mark.parametrize(("column", "cells", "cause"), BAD_ROWS)
def test_a_bad_row_is_named_or_skipped_and_counted(save, column, cells, cause):
    path = save(log_l(**{"context": VECTORS, column: cells}))
    message = refusal("evaluate", path, "-p", "linucb")
    for part in (str(path), repr(column), cause, "row 2,"):
        assert part in message
    assert ("--on-invalid skip" in message) == (column in ("context", "arm_features"))
    outcome = cli("evaluate", path, "-p", "linucb", "--on-invalid", "skip", "--format", "json")
    log = json.loads(outcome.stdout)["log"]
    assert (log["rows"], sum(log["skipped"].values())) == (3, 1)
    assert "Skipped 1 invalid" in outcome.stderr


@pytest.mark.parametrize("column", ["action", "reward", "propensity", "context", "candidates"])
@pytest.mark.parametrize("typed", [True, False])
def test_a_column_of_nothing_but_nulls(save, column, typed):
    frame = log_l(context=VECTORS, candidates=[[0, 1]] * 4)
    path = save(
        frame.with_columns(pl.lit(None, frame.schema[column] if typed else None).alias(column))
    )
    assert f"{column!r} is null" in refusal("evaluate", path, "-p", "linucb")


@pytest.mark.parametrize("column", ["action", "reward", "propensity"])
def test_a_missing_column_is_named_with_those_present(save, column):
    message = refusal("evaluate", save(log_l().rename({column: "other"})), "-p", "uniform")
    assert f"--map {column}=" in message
    assert "'other'" in message


def test_a_null_deep_in_a_large_log_is_placed_in_its_own_file(save, tmp_path):
    frame = random_log(90_000).with_columns(pl.col("context").arr.to_list())
    save(frame, "log/1.parquet")
    holed = frame.with_columns(pl.when(pl.int_range(pl.len()) != 77_777).then("reward"))
    path = save(holed, "log/2.parquet", row_group_size=10_000)
    message = refusal("evaluate", tmp_path / "log", "-p", "linucb", "--where", "action >= 0")
    assert f"{path}: column 'reward' is null (first at row 77777," in message


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:4] + bytes(200) + data[204:], "damaged"),
        (lambda data: b"action,reward\n1,0\n", "import table"),
    ],
)
def test_a_damaged_file(save, damage, cause):
    path = save(random_log())
    path.write_bytes(damage(path.read_bytes()))
    assert cause in refusal("evaluate", path, "-p", "linucb")


@pytest.mark.parametrize(
    ("frame", "arguments", "cause"),
    [
        (log_l().head(0), [], "no rows"),
        (log_l(reward=["1", "0", "0", "1"]), [], "needs numbers"),
        (log_l(context=[1.0] * 4), [], "lists of numbers"),
        (log_l(impression=[1, 2, 1, 2]), [], "goes on after"),
        (log_l(), ["--where", "reward > 5"], "no rows are left"),
        (log_l(), ["--where", "nothing = 1"], "no column 'nothing'"),
        (log_l(), ["--where", "reward >"], "cannot be used"),
        (log_l(), ["--where", "reward > avg(reward)"], "other rows"),
        (log_l(), ["--where", "true; DROP TABLE self"], "cannot be used"),
        (log_l(), ["--map", "acton=action"], "Did you mean 'action'"),
        (log_l(), ["--features", "age"], "no column 'age'"),
        (log_l(), ["--logging", "uniform"], "is not uniform"),
        (log_l(), ["--reward-range", "0", "0.5"], "does not hold"),
        (log_l(), ["--estimator", "snip"], "Did you mean 'snips'"),
        (log_l(), ["--repeats", "0"], "--repeats"),
        (log_l(q=[0.5] * 4), ["--reward-model", "column:q"], "per candidate"),
        (log_l(w=[1, 1, 0, 1]), ["--map", "weight=w"], "not positive"),
        (pl.DataFrame({"action": range(100_001), "reward": 0}), ["--logging", "uniform"], "limit"),
    ],
)
def test_other_refusals(save, frame, arguments, cause):
    assert cause in refusal("evaluate", save(frame), "-p", "uniform", *arguments)


def test_paths_that_hold_no_log(save, tmp_path):
    assert "no such file" in refusal("evaluate", tmp_path / "none.parquet", "-p", "uniform")
    assert "no files" in refusal("evaluate", tmp_path, "-p", "uniform")
    path = save(log_l())
    assert "twice" in refusal("evaluate", path, path, "-p", "uniform")
    other = save(log_l().drop("reward"), "other.parquet")
    assert f"{other}: no column 'reward'" in refusal("evaluate", path, other, "-p", "uniform")


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ({"action": [0], "price": [1]}, "no row for the action 1"),
        ({"action": [0, 1, 1], "price": [1, 2, 3]}, "repeats an id"),
        ({"action": [0, 1], "price": [1.0, math.inf]}, "'price' is infinite"),
        ({"id": [0, 1], "price": [1, 2]}, "column 'action'"),
    ],
)
def test_a_bad_item_table(save, items, cause):
    table = save(pl.DataFrame(items), "items.parquet")
    assert cause in refusal("evaluate", save(log_l()), "-p", "linucb", "--items", table)
