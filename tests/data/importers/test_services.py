"""Logs as services and scripts write them."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import Bench, cli, log_l, one, refusal, values


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_cost_is_a_negated_reward_and_never_a_feature():
    log = log_l(age=[1, 2, 3, 4]).rename({"reward": "cost"})
    log.write_csv("a.csv")
    assert "--map reward=-cost?" in refusal("import", "table", "a.csv", "-o", "log")
    options = {"map": {"reward": "-cost"}, "features": ["*"]}
    nbreplay.import_table("a.csv", "log", **options)
    for bench in (Bench("log", "uniform"), Bench(log, "uniform", **options)):
        assert bench.rows.reward.tolist() == [-1, 0, 0, -1]
        assert bench.log.layout.features == ("age",)
    assert "is the log's cost" in refusal("evaluate", "log", "-p", "linucb", "--features", "cost")
    assert (
        "--map reward=-cost"
        in nbreplay.evaluate(log, "uniform", map={"reward": "cost"}).log.warnings[0]
    )


def test_an_outcome_goes_to_its_users_latest_decision():
    def at(*minutes):
        return [datetime(2024, 1, 1) + timedelta(minutes=each) for each in minutes]

    shown = log_l(user=["a", "b", "a", "a"], timestamp=at(0, 0, 100, 110)).drop("reward")
    paid = {"user": ["a", "a", "a", "b", "b"], "timestamp": at(5, 110, 105, 31, -1)}
    paid = pl.DataFrame(paid | {"reward": [1, 2, 4, 8, 16]})
    for roles in ({}, {"event_id": "user"}):
        written = nbreplay.import_table(shown, "log", outcomes=paid, window="30m", map=roles)
        assert pl.read_parquet("log")["reward"].to_list() == [1, 0, 4, 2]
        assert "1 matched no decision; 1 came after the window" in written.notes[-1]
        assert "window of 1 decisions their user had another" in written.warnings[0]
    with pytest.raises(nbreplay.InputError, match="give `window`"):
        nbreplay.import_table(shown, "log", outcomes=paid)
    with pytest.raises(nbreplay.InputError, match="'a' has two decisions at one time"):
        nbreplay.import_table(pl.concat([shown, shown.head(1)]), "log", outcomes=paid, window="1h")


def test_a_log_without_actions_judges_only_a_column_of_probabilities():
    log = log_l(mine=[0.25, 0.5, 0.5, 1.0]).drop("action")
    assert "has no actions" in nbreplay.import_table(log, "log").warnings[0]
    assert pl.read_parquet("log").columns == log.columns
    for source in (log, "log"):
        assert values(one(source, "column,name=mine"))["ips"] == (0.5 + 2) / 4
        assert one(source, "logged").headline.value == 0.5
        assert nbreplay.inspect(source).findings == []
    for arguments in (["uniform"], ["linucb", "--features", "none"], ["logged", "--out", "run"]):
        assert "needs the logged actions" in refusal("evaluate", "log", "-p", *arguments)


def test_a_candidate_that_is_offered_twice_is_one_action():
    log = pl.DataFrame(
        {"action": ["a", "b"], "reward": 1, "candidates": [["a", "b", "a", "c"]] * 2}
    )
    by_entry = log.with_columns(
        propensity=pl.Series([0.1, 0.2]),
        logging_probs=[0.1, 0.2, 0.3, 0.4],
        arm_features=pl.Series([[[1.0], [2.0], [1.5], [3.0]]] * 2),
        scores=[3.0, 4.0, 3.0, 0.0],
    )
    for source, options, expected in (
        (log, {"logging": "uniform"}, [1 / 3, 1 / 3]),
        (log.with_columns(propensity=0.25), {}, [0.5, 0.25]),
        (log.with_columns(propensity=pl.Series([0.7, 0.2])), {}, [0.7, 0.2]),
        (by_entry, {}, [0.4, 0.2]),
    ):
        assert "list an action twice" in nbreplay.import_table(source, "log", **options).warnings[0]
        for rows in (Bench(source, "uniform", **options).rows, Bench("log", "uniform").rows):
            assert (rows.count.tolist(), rows.propensity.tolist()) == ([3, 3], expected)
    assert rows.arm_lists[0, :, 0].tolist() == [1, 2, 3]
    assert values(one(by_entry, "column,name=scores,holds=scores"))["ips"] == 2.5


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ('action reward x\n"a b" 1 0.5\nc 0 2\n', []),
        ('# action reward x\n  "a b"   1  0.5 \r\n\n  c       0  2 \r\n', []),
        ('"a b" 1 0.5 \nc 0 2 \n', ["--columns", "action,reward"]),
        ("a b;1;0.5\nc;0;2\n", ["--columns", "action,reward,x"]),
    ],
)
def test_spaces_as_separators_and_no_header(tmp_path, text, flags):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert cli("import", "table", "a.txt", "-o", "log", *flags).exit_code == 0
    assert pl.read_parquet("log").rows() == [("a b", 1, 0.5), ("c", 0, 2)]
    if flags:
        assert "--columns action,reward" in refusal("import", "table", "a.txt", "-o", "log")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "the file is empty"),
        ('{"action": 1}\n{"action": \n{"action": 1}\n', "line 2 is not valid JSON"),
        ('{"action": 1}\n[1]\n', "line 2 is not a JSON object"),
        ('[{"action": 1},\n{"action', "cut short"),
        ('{"action": 1}\n{"Action": 1}\n', "two letter cases"),
    ],
)
def test_json_that_cannot_be_read_names_its_cause(tmp_path, text, cause):
    (tmp_path / "a.jsonl").write_text(text)
    assert cause in refusal("import", "table", "a.jsonl", "-o", "log")


def test_json_as_an_array_with_any_line_ends_or_in_a_folder(tmp_path):
    lines = list(map(json.dumps, rows := log_l().to_dicts()))
    (tmp_path / "parts").mkdir()
    texts = {"a.json": json.dumps(rows, indent=2), "b.jsonl": "\r".join(lines)}
    texts |= {
        "parts/9.jsonl": lines[0],
        "parts/10.jsonl": "\n".join(lines[1:]),
        "parts/_SUCCESS": "",
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode())
    for source in ("a.json", "b.jsonl", "parts", "parts/*.jsonl"):
        assert pl.read_parquet(nbreplay.import_table(source, "log").path).equals(log_l())


def uniform_day(actions, rows=300):
    return pl.DataFrame({"action": np.arange(rows) % actions, "reward": 1.0})


def test_files_that_were_each_uniform_stay_so(save, tmp_path):
    for name, actions in (("a", 2), ("b", 4)):
        nbreplay.import_table(uniform_day(actions), f"log/{name}", logging="uniform")
        save(uniform_day(actions), f"plain/{name}")
    rows = Bench("log", "uniform").rows
    assert rows.propensity.tolist() == [0.5] * 300 + [0.25] * 300
    assert (
        values(one("log", "constant,action=0"))["ips"] == values(one("log", "uniform"))["ips"] == 1
    )
    assert Bench(nbreplay.import_table("log", "both").path, "uniform").rows.count[0] == 2
    (said,) = nbreplay.evaluate("plain", "uniform", logging="uniform").log.warnings
    assert "plain/a never plays 2, 3" in said


def test_a_short_file_may_lack_an_action_by_chance():
    for name, rows in (("a", 3), ("b", 300)):
        nbreplay.import_table(uniform_day(4, rows), f"log/{name}", logging="uniform")
    assert set(Bench("log", "uniform").rows.propensity) == {0.25}


def test_rows_that_an_import_skipped_are_told_in_every_later_result():
    log = pl.concat([log_l(reward=[1, None, 0, 1])] * 30)
    nbreplay.import_table(log, "log/a", on_invalid="skip")
    nbreplay.import_table(log.head(4), "log/b", on_invalid="skip")
    nbreplay.import_table(log_l(), "log/c")
    said, result = "lacks 31 invalid rows", nbreplay.evaluate("log", "uniform", out="run")
    assert result.log.skipped == {"reward is null": 31} and said in result.log.warnings[0]
    assert said in nbreplay.inspect("log").findings[0].message
    assert said in " ".join(nbreplay.report("run").notes)
    for copy in (nbreplay.sample("log", "part", rows=50), nbreplay.import_table("log", "whole")):
        assert said in nbreplay.evaluate(copy.path, "uniform").log.warnings[0]
    sweep = ["sweep", "log", "-p", "linucb", "--features", "none", "--grid", "alpha=1,2"]
    for command in (sweep, ["evaluate", "log", "-p", "uniform", "--dry-run"]):
        assert said in cli(*command).output
