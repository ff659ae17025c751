import datetime as dt
import gzip
import json

import polars as pl
import pyarrow.parquet as pq
import pytest

import nbreplay
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from tests.environment import ROOT
from tests.helpers import Bench, cli, one, refusal, shared, values

CLEAN = """timestamp,action,reward,propensity,age
2024-03-01 10:00:00,007,1,0.5,31
2024-03-02 10:00:00,7,0,0.25,42.5
2024-03-03 10:00:00,007,0,0.8,19
2024-03-13 10:00:00,7,1,0.5,64
"""


@pytest.fixture
def imported(tmp_path):
    def run(text, *flags, name="log.csv", expect=cli):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        output = tmp_path / "log.parquet"
        outcome = expect("import", "table", tmp_path / name, "-o", output, *flags)
        if expect is refusal:
            assert [path.name for path in tmp_path.iterdir()] == [name]
            return outcome
        assert outcome.exit_code == 0, outcome.output
        return pl.read_parquet(output)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (CLEAN.replace(",", ";"), []),
        (CLEAN.replace(",", "\t"), []),
        (CLEAN.replace(",", " , "), []),
        (CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace("\n", "\r\n", 2), []),
        (CLEAN.replace("19\n", "19\n   \n"), []),
        ("\ufeff" + CLEAN, []),
        (CLEAN.upper(), []),
        ("Export of March\n\n" + CLEAN, []),
        ("Export of March,,,,\n,,,,\n" + CLEAN, []),
        (CLEAN.replace("19\n", "19\n\n,,,,\n") + "\n", []),
        (CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",no,"), []),
        (CLEAN.replace("2024-03-", "2024/03/"), []),
        (CLEAN.replace(" 10:00:00", "T11:00:00+01:00"), []),
        (CLEAN.replace(",", ";").replace(".", ","), ["--decimal-comma"]),
        (CLEAN.replace("2024-03-", "03/2024/"), ["--time-format", "%m/%Y/%d %H:%M:%S"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
    ],
)
def test_a_csv_as_people_save_it(imported, tmp_path, text, flags):
    frame = imported(text, "--features", "age", *flags)
    assert frame.row(1) == (dt.datetime(2024, 3, 2, 10, tzinfo=dt.UTC), "7", 0, 0.25, 42.5)
    assert values(one(tmp_path / "log.parquet", "constant,action=007"))["snips"] == 8 / 13


def test_gzip_and_awkward_file_names(imported):
    assert imported(gzip.compress(CLEAN.encode()), name="it's [1].csv.gz").height == 4


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("", ["empty"]),
        (CLEAN.splitlines()[0], ["no rows"]),
        (CLEAN.replace(",", ";").replace(".", ","), ["'propensity'", "row 1 ", "--decimal-comma"]),
        (CLEAN.replace("2024-03-02", "02/03/2024"), ["'timestamp'", "row 2 ", "--time-format"]),
        (CLEAN.replace("42.5", "forty"), ["'age'", "row 2 ", "'forty'", "--text"]),
        (CLEAN.replace("0.25", "NA"), ["'propensity' is null", "row 2 "]),
        (CLEAN.replace("007", "1").replace(",7,", ",NA,"), ["'action' is null", "row 2 "]),
        (CLEAN.replace("0.8", "0"), ["'propensity' is outside", "row 3 "]),
        (CLEAN.replace(",19", ""), ["line 4", "the header 5"]),
        (CLEAN.replace(",19", ",19,20"), ["line 4", "the header 5"]),
        (CLEAN.replace(",19", ',"19'), ["quote"]),
        (CLEAN.replace("age", "Reward"), ["twice"]),
        (CLEAN.replace("action", "item"), ["--map action=", "'item'"]),
        (CLEAN.replace("007", "é").encode("latin-1"), ["--encoding"]),
    ],
)
def test_a_bad_csv_names_its_cause_and_writes_nothing(imported, text, parts):
    message = imported(text, "--features", "age", expect=refusal)
    assert all(part in message for part in ["log.csv", *parts]), message


def test_types_come_from_every_row(imported):
    rows = "".join(f"{9 * 10**18 + i},{i % 2},0,{i},{i}\n" for i in range(120_000))
    frame = imported(f"user,action,reward,late,code\n{rows}1,None,0,0.5,01\n")
    assert frame.dtypes == [pl.Int64, pl.String, pl.Int64, pl.Float64, pl.String]
    assert frame["user"][1] == 9 * 10**18 + 1


def test_lists_in_cells(imported):
    frame = imported(
        'action,reward,context,candidates\na,1,"[1, 0.5]","[\'a\', \'b\']"\nb,0,"[2,3]",[b]\n'
    )
    assert frame.row(0)[2:] == ([1, 0.5], ["a", "b"])


def test_skipped_rows_are_counted(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN.replace("0.8", "0"))
    written = nbreplay.import_table(tmp_path / "log.csv", tmp_path / "out", on_invalid="skip")
    assert written.rows == 3
    assert "1 where propensity is outside" in written.warnings[0]


def test_a_filtered_import_remembers_its_actions_and_slots(imported, tmp_path):
    imported(
        "action,reward,position\na,1,0\nb,0,1\n", "--where", "position = 1", "--logging", "uniform"
    )
    rows = Bench(tmp_path / "log.parquet", "uniform").rows
    assert (rows.slot.tolist(), rows.propensity.tolist()) == ([1], [0.5])


def test_the_item_table_is_read_in_the_logs_dialect(imported, tmp_path):
    (items := tmp_path / "items.csv").write_text("Action;price;size\n007;1,5;1\n7;2,5;2\n")
    text = CLEAN.replace(",", ";").replace(".", ",")
    imported(text, "--decimal-comma", "--items", items, "--text", "size")
    assert Log(tmp_path / "log.parquet", LogOptions()).items.tolist() == [[-1, 1, 0], [1, 0, 1]]


def test_a_separator_at_the_end_of_each_line_adds_no_feature(imported, tmp_path):
    (items := tmp_path / "items.csv").write_text("action,price,\n007,1.5,\n7,2.5,\n")
    imported(CLEAN, "--items", items)
    assert Log(tmp_path / "log.parquet", LogOptions()).items.tolist() == [[-1], [1]]


def test_a_log_of_format_1_opens_whole():
    rows = Bench(ROOT / "tests/data/stored/log-format-1.parquet", "uniform").rows
    assert (rows.action.tolist(), rows.reward.tolist()) == ([0, 1, 0, 1], [1, 0, 0, 1])
    assert (rows.slot.tolist(), rows.propensity.tolist()) == ([1] * 4, [1 / 3] * 4)
    assert rows.context[:, 0].tolist() == [-1, -1, 1, 1]
    assert rows.items.tolist() == [[1, 0], [0, 1], [1, 0]]


def test_the_input_is_never_overwritten(tmp_path):
    (path := tmp_path / "log.csv").write_text(CLEAN)
    assert "also an input" in refusal("import", "table", path, "-o", path)
    assert path.read_text() == CLEAN


def test_a_log_from_a_newer_release_is_refused(imported, tmp_path):
    table = imported(CLEAN).to_arrow().replace_schema_metadata({"nbreplay": '{"format": 2}'})
    pq.write_table(table, path := tmp_path / "newer.parquet")
    assert "Upgrade" in refusal("evaluate", path, "-p", "uniform")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "actions", "clicks", "smallest"),
    [("random/all/all", 80, 38, 1 / 80), ("bts/men/men", 34, 69, 0.000165)],
)
def test_open_bandit_logs_need_no_flags_and_get_wide_intervals(
    tmp_path, file, actions, clicks, smallest
):
    log = tmp_path / "logs.parquet"
    assert cli("import", "obd", shared(f"data/obd/{file}.csv.gz"), "-o", log).exit_code == 0
    opened = Log(log, LogOptions())
    assert (opened.statistics.slots, len(opened.items)) == (3, actions)
    assert opened.statistics.smallest_propensity == pytest.approx(smallest)
    found = json.loads(cli("evaluate", "--policy", "neuralts", log, "--format", "json").stdout)
    assert (found["log"]["actions"], found["log"]["mean_reward"]) == (actions, clicks / 10_000)
    result = found["results"][0]
    assert "too few" in result["warnings"][0]
    assert result["estimates"]["dr"]["high"] > 1.5 * result["estimates"]["dr"]["low"]


def test_obd_needs_its_item_table(tmp_path):
    (tmp_path / "men.csv").write_text(CLEAN)
    assert "item_context.csv" in refusal(
        "import", "obd", tmp_path / "men.csv", "-o", tmp_path / "x"
    )


def test_constant_policies_give_hillstroms_means(tmp_path):
    log, arms = tmp_path / "log.parquet", ["Mens E-Mail", "No E-Mail", "Womens E-Mail"]
    roles = {"action": "segment", "reward": "visit"}
    nbreplay.import_table(
        shared("data/hillstrom/hillstrom.csv.gz"), log, map=roles, logging="uniform"
    )
    for reward, means in {
        "visit": [0.182757, 0.106167, 0.151400],
        "conversion": [0.012531, 0.005726, 0.008837],
        "spend": [1.422617, 0.652789, 1.077202],
    }.items():
        policies = [f"constant,action={arm}" for arm in arms]
        found = nbreplay.evaluate(log, policies, map={"reward": reward}).results
        assert [result.accepted for result in found] == [21_307, 21_306, 21_387]
        for name in ("replay", "snips"):
            assert [values(result)[name] for result in found] == pytest.approx(means, abs=5e-7)
        assert [values(result)["dr"] for result in found] == pytest.approx(means, rel=0.005)


def test_the_header_is_told_by_common_names_and_not_by_their_letters(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("Export\nitem,click,prob,f,g\na,1,0.5,t,e\nm,0,0.5,i,c\n")
    with pytest.raises(
        nbreplay.InputError, match='"action": "item", "reward": "click", "propensity": "prob"'
    ):
        nbreplay.import_table(file, tmp_path / "log.parquet")
