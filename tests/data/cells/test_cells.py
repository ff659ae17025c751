import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nbreplay
from tests.helpers import Bench, log_l


@pytest.fixture
def through_csv(tmp_path):
    def run(cells, name="x", **options):
        frame = pd.DataFrame({"action": "a", "reward": 1, name: cells})
        frame.to_csv(tmp_path / "a.csv", index=False)
        features = ["x"] if name == "x" else None
        nbreplay.import_table(tmp_path / "a.csv", tmp_path / "log", features=features, **options)
        return pl.read_parquet(tmp_path / "log")[name].to_list()

    return run


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (np.array([1.0, -0.5, 2e-12]), [1, -0.5, 2e-12]),
        (np.array([1.0, np.nan]), [1, None]),
        (np.arange(40), list(range(40))),
        (np.array([True, False]), [True, False]),
        (np.array(["a b", "1 2, 3", "c"]), ["a b", "1 2, 3", "c"]),
        (list(np.array([0.5, 2.0])), [0.5, 2]),
        (repr(np.array([0.5, 2.0], np.float32)), [0.5, 2]),
        ([1.5, None], [1.5, None]),
        ((1, 2), [1, 2]),
        (["101", "205"], ["101", "205"]),
        ("[Mens E-Mail]", ["Mens E-Mail"]),
        ('{"a": 1.5, "b": {"c": "007", "d": [1, 2]}}', {"a": 1.5, "b": {"c": "007", "d": [1, 2]}}),
        ({"a": np.float64(1.5), "b": "12", "c": True}, {"a": 1.5, "b": "12", "c": True}),
    ],
)
def test_cells_as_python_writes_them(through_csv, cell, expected):
    assert through_csv([cell, cell]) == [expected] * 2


@pytest.mark.parametrize("cell", [np.array([[1.0, 2.5]]), [np.array([1.0, 2.5])], [[1, 2.5]]])
def test_arrays_of_arrays(through_csv, cell):
    assert through_csv([cell], "arm_features") == [[[1, 2.5]]]


def test_objects_may_differ_in_their_keys(through_csv):
    cells = ['{"a": 1}', "{}", None, '{"b": "x", "a": "2.5"}', "{'a': nan}"]
    gap = {"a": None, "b": None}
    assert through_csv(cells) == [gap | {"a": 1}, gap, gap, {"a": 2.5, "b": "x"}, gap]


@pytest.mark.parametrize(
    ("odd", "cause"),
    [(np.arange(2000), "numpy shortened"), ("[1, 2", "no whole array"), ("[1, two]", "'two'")],
)
def test_an_array_that_cannot_be_read_is_named(through_csv, odd, cause):
    with pytest.raises(nbreplay.InputError, match=f"'x', at row 81 below the header, .*{cause}"):
        through_csv([*([n, 0.5] for n in range(80)), odd])


def test_cells_and_maps_are_read_without_an_import(save):
    expected = Bench(log_l(a=[1, 2, None, 4]), "uniform", features=["a"]).rows.context.tolist()
    as_text = log_l(x=['{"a": 1}', '{"a": 2}', "{}", '{"a": 4}'])
    maps = pa.array([[("a", 1)], [("a", 2)], [], [("a", 4)]], pa.map_(pa.string(), pa.int64()))
    for log in (as_text, save(as_text), log_l().to_arrow().append_column("x", maps)):
        for name in ("x", "x.a"):
            assert Bench(log, "uniform", features=[name]).rows.context.tolist() == expected
    assert Bench(log_l(context=["[1. 2.]"] * 4), "uniform").rows.context.tolist() == [[1, 2]] * 4
