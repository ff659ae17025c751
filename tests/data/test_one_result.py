"""One log gives one result, whichever format holds it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from deltalake import write_deltalake

import nbreplay

ROWS = 400
ACTIONS = [
    [3, 10, 1001],
    ["007", "7", "+7", "1e3"],
    ["10:30", "11:00", "2024-01-01"],
    ["E3E70682-C209-4CAC-829F-6FBED82C07CD", "e3e70682-c209-4cac-829f-6fbed82c07cd"],
    ["None", "NA", "a,b", 'say "hi"', "猫"],
    [2**62 + 1, 2**62 + 2],
]
USERS = [list(range(30)), [f"{n:03}" for n in range(30)], [str(10**19 + n) for n in range(30)]]
FEATURES = ["age", "tier", "member", "seen", "vector", "profile"]


def random_rows(seed):
    rng = np.random.default_rng(seed)
    actions, users = ACTIONS[seed % len(ACTIONS)], USERS[seed % len(USERS)]

    def or_gap(value):
        return None if rng.random() < 0.15 else value

    def pick(values):
        return values[rng.integers(len(values))]

    return [
        {
            "user": pick(users),
            "action": (action := pick(actions)),
            "propensity": 1 / len(actions),
            "age": or_gap(age := round(rng.normal(40, 9), 3)),
            "reward": float(rng.random() < 0.2 + 0.6 * ((age > 40) == (action == actions[0]))),
            "tier": or_gap(pick(["gold", "basic", "10:30"])),
            "member": or_gap(pick([True, False])),
            "seen": or_gap([pick(["x", "y z", "it's"]) for _ in range(rng.integers(3))]),
            "vector": or_gap([round(rng.normal(), 4), or_gap(round(rng.normal(), 4))]),
            "profile": {"visits": or_gap(int(rng.integers(9))), "city": or_gap(pick(["a", "b"]))},
        }
        for _ in range(ROWS)
    ]


def figures(log, **options):
    found = nbreplay.evaluate(log, ["linucb", "uniform"], **options).to_dict()
    found["log"].pop("name")
    return found


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_every_format_gives_the_same_result(tmp_path, seed):
    rows = random_rows(seed)
    frame, table = pl.DataFrame(rows, infer_schema_length=None), pd.DataFrame(rows)
    frame.write_parquet(tmp_path / "log.parquet")
    frame.write_ipc(tmp_path / "log.arrow")
    table.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    write_deltalake(tmp_path / "delta", frame.reverse().to_arrow())
    write_deltalake(tmp_path / "delta", frame.to_arrow(), mode="overwrite")
    expected = figures(frame, features=FEATURES)
    assert expected["log"]["actions"] == len(ACTIONS[seed])
    assert expected["log"]["missing"]["age"] == sum(row["age"] is None for row in rows)
    assert set(expected["log"]["missing"]) == {*FEATURES[:5], "profile.visits", "profile.city"}
    for log in (tmp_path / "log.parquet", tmp_path / "delta", table, table.set_index("user")):
        assert figures(log, features=FEATURES) == expected
    files = ("log.parquet", "log.arrow", "log.csv", "log.jsonl", "delta")
    for source in (*(tmp_path / name for name in files), table):
        written = nbreplay.import_table(source, tmp_path / "imported", features=FEATURES)
        assert figures(written.path) == expected, source
