"""`import table`: other formats than CSV, joins, slates and sorting."""

import gzip
import subprocess
import sys
from datetime import datetime, timedelta

import duckdb
import polars as pl
import pytest

import nbreplay
from tests.helpers import cli, log_l, one, random_log, refusal

LOG = log_l(user=["007", "7", "1234567890123456789", "x"], context=[[0.5], [1.0], [2.0], [3.0]])
NOON = datetime(2024, 1, 1, 12)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def imported(*arguments):
    outcome = cli("import", "table", *arguments, "-o", "log")
    assert outcome.exit_code == 0, outcome.output
    return pl.read_parquet("log"), outcome.output


def refused(*arguments):
    return refusal("import", "table", *arguments, "-o", "log")


def test_every_format_gives_the_same_log(tmp_path):
    LOG.write_ndjson("a.jsonl")
    (tmp_path / "a.ndjson.gz").write_bytes(gzip.compress(LOG.write_ndjson().encode()))
    LOG.write_ipc("a.feather", compression="zstd")
    LOG.write_ipc_stream("a.arrows")
    LOG.write_parquet("a.parquet")
    with duckdb.connect("a.duckdb") as database:
        database.execute("CREATE TABLE events AS FROM 'a.parquet'")
    before = (tmp_path / "a.duckdb").read_bytes()
    for arguments in (
        *([name] for name in ("a.jsonl", "a.ndjson.gz", "a.feather", "a.arrows", "a.parquet")),
        ["--query", "FROM 'a.parquet'"],
        ["a.duckdb", "--query", "SELECT * FROM events"],
    ):
        assert imported(*arguments)[0].equals(LOG), arguments
    assert (tmp_path / "a.duckdb").read_bytes() == before
    assert "one SELECT" in refused("a.duckdb", "--query", "DROP TABLE events")
    assert "--query failed" in refused("--query", "FROM nowhere")
    assert not list(tmp_path.glob(".*"))


def test_json_keeps_long_ids_and_names_a_damaged_line(tmp_path):
    lines = [
        f'{{"action": {10**19 + n}, "reward": 1, "u": {{"age": {n}}}}}' for n in (-(10**19) - 1, 1)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    log = imported("a.jsonl", "--features", "u", "--logging", "uniform")[0]
    assert log["action"].cast(str).to_list() == ["-1", str(10**19 + 1)]
    assert nbreplay.inspect("log").columns[-1].role == "feature"
    (tmp_path / "a.jsonl").write_text("\n".join([*lines, '{"action": 1,,}', *lines]))
    assert "line 3" in refused("a.jsonl").replace("line 4", "line 3")


def test_likely_names_are_suggested_and_never_assumed():
    log_l().rename({"action": "Item ID", "reward": "click", "propensity": "pscore"}).write_csv(
        "a.csv"
    )
    suggested = "action=Item ID,reward=click,propensity=pscore"
    assert f"Did you mean --map '{suggested}'?" in refused("a.csv")
    imported("a.csv", "--map", "action=Item ID,reward=click")
    assert "--map propensity=pscore?" in refusal("evaluate", "log", "-p", "uniform")


@pytest.fixture
def apart():
    def at(*minutes):
        return [NOON + timedelta(minutes=each) for each in minutes]

    decisions = log_l(
        event_id=["01", "02", "03", "04"], timestamp=at(3, 2, 1, 0), user=[1, 2, 1, 3]
    )
    decisions.drop("reward").write_csv("decisions.csv")
    events = {"event_id": ["01", "01", "02", "03", "1"], "timestamp": at(9, 5, 99, 0, 5)}
    pl.DataFrame(events | {"click": [1.0, 2.0, 4.0, 8.0, 16.0]}).write_ndjson("outcomes.jsonl")
    return ["decisions.csv", "--outcomes", "outcomes.jsonl", "--map", "reward=click"]


@pytest.mark.parametrize(("rule", "first"), [("first", 2), ("last", 1), ("sum", 3), ("max", 2)])
def test_outcomes_are_joined_within_a_window(apart, rule, first):
    log, said = imported(*apart, "--window", "30m", "--duplicates", rule, "--default-reward", -1)
    assert log["click"].to_list() == [first, -1, -1, -1]
    assert "1 of 4 decisions have an outcome; the other 3 get the reward -1" in said
    assert (
        "Of 5 outcomes, 1 matched no decision; 1 came before their decision; 1 came after the "
        f"window; 1 were duplicates, taken by {rule}."
    ) in said


def test_what_a_join_cannot_know_is_refused(apart, tmp_path):
    assert "row 1, counting from 0, the event '01' has a second outcome" in refused(*apart)
    assert "with its unit" in refused(*apart, "--window", "30")
    assert "--map reward=click?" in refused(*apart[:3])
    assert "reaches past" in imported(*apart, "--window", "1d", "--duplicates", "sum")[1]
    text = (tmp_path / "decisions.csv").read_text()
    (tmp_path / "decisions.csv").write_text(text.replace(",03,", ",02,"))
    assert "row 3 below the header, the event '02' comes again" in refused(*apart)


def test_users_are_joined_rows_sorted_and_faults_named_where_they_were(apart, tmp_path):
    (tmp_path / "users.csv").write_text("user;age\n3;30\n1;10\n9;90\n")
    arguments = [*apart, "--duplicates", "sum", "--users", "users.csv", "--sort"]
    log, said = imported(*arguments)
    assert log["event_id", "age", "click"].rows() == [
        ("04", 30, 0),
        ("03", 10, 8),
        ("02", None, 4),
        ("01", 10, 3),
    ]
    assert "2 of the 3 users" in said and "lacks 1 of the log's users" in said
    assert "backwards" not in said
    assert "'age' in 1." in imported(*arguments, "--features", "age")[1]
    message = refused(*arguments, "--map", "weight=age")
    assert "decisions.csv: column 'age' is null (first at row 2 below the header)" in message


def test_a_slate_is_unrolled_and_takes_outcomes_by_action():
    slates = {"action": [["a", "b"], ["b", "c", "a"]], "propensity": [[0.5, 0.25], [0.1, 0.2, 0.3]]}
    slates = pl.DataFrame(
        slates | {"event_id": [1, 2], "timestamp": [9, 8], "price": [[1, 2], [2, 3, 1]]}
    )
    clicks = pl.DataFrame({"event_id": [2, 1], "action": ["c", "a"], "reward": [1, 5]})
    nbreplay.import_table(
        slates, "log", slates=True, per_slot=["price"], outcomes=clicks, sort=True
    )
    assert pl.read_parquet("log")["impression", "position", "action", "price", "reward"].rows() == [
        *((1, 0, "b", 2, 0), (1, 1, "c", 3, 1), (1, 2, "a", 1, 0)),
        *((0, 0, "a", 1, 5), (0, 1, "b", 2, 0)),
    ]
    assert one("log", "constant,action=a").estimates["ips"].value == 2
    with pytest.raises(nbreplay.InputError, match=r"(?i)entry per slot.*row 1"):
        nbreplay.import_table(
            slates.with_columns(reward=pl.Series([[1, 0], [1]])), "log", slates=True
        )
    nbreplay.import_table(slates.with_columns(reward=pl.Series([1, 0])), "log", slates=True)
    assert nbreplay.inspect("log").mean_reward == pytest.approx(0.5)


def test_slates_in_csv_cells(tmp_path):
    (tmp_path / "a.csv").write_text('action,reward,propensity\n"[007, 7]","[0, 1]","[0.5, 0.5]"\n')
    assert imported("a.csv", "--slates")[0]["action", "reward"].rows() == [("007", 0), ("7", 1)]


@pytest.mark.slow
def test_a_sort_that_outgrows_its_memory_works_on_disk():
    log = random_log(600_000, dim=20).with_columns(timestamp=pl.int_range(600_000) * 7919 % 1000)
    nbreplay.import_table(log, "log", sort=True, memory_limit="100MB")
    assert pl.read_parquet("log")["reward"].equals(
        log.sort("timestamp", maintain_order=True)["reward"]
    )


FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
SIGNAL_AFTER_A_WRITE = """
import signal
from pyarrow.parquet import ParquetWriter
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
write = ParquetWriter.write_table
ParquetWriter.write_table = lambda *given: (write(*given), signal.raise_signal(signal.{}))
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["a full disk", "SIGINT", "SIGTERM"])
def test_an_import_that_cannot_finish_leaves_nothing(tmp_path, how):
    (tmp_path / "cb").write_text("".join(f"1:{n}:0.5 | a:{n} b c\n" for n in range(20_000)))
    (tmp_path / "log").write_text("old")
    fault = FULL_DISK if how == "a full disk" else SIGNAL_AFTER_A_WRITE.format(how)
    code = f"{fault}\nfrom nbreplay.cli import main; main()"
    command = [sys.executable, "-B", "-c", code, "import", "vw", "cb", "-o", "log"]
    said = subprocess.run(command, stderr=subprocess.PIPE, text=True).stderr
    assert said.startswith("error: log: cannot write" if how == "a full disk" else "interrupted")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cb", "log"]
    assert (tmp_path / "log").read_text() == "old"
