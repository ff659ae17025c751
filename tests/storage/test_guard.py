"""No output of any command replaces an input, a file of a run, or another output."""

import json
import os
import shlex
import shutil
from pathlib import Path

import duckdb
import polars as pl
import pytest

import nbreplay
from nbreplay.storage.guard import refuse_overwrite
from nbreplay.storage.sql_files import guarding_sql
from tests.helpers import Stopped, cli, random_log, refusal, stopping_at_checkpoints

SCORER = """
class Scorer:
    columns = ("user",)

    def __init__(self, weights=None):
        self.weights = weights

    def score(self, frame):
        return frame["candidate"].to_numpy() * 1.0
"""
CHECK = '[[check]]\nname = "{0}"\nlog = "{1}"\npolicy = "uniform"\nbaseline = "base-{0}"\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["days/mon.parquet", "days/tue.parquet", "far/wed.parquet"]):
        save(random_log(users=6, seed=seed), name)
    Path("days/wed.parquet").symlink_to("../far/wed.parquet")
    Path("shortcut").symlink_to("days")
    os.link("days/mon.parquet", "twin.parquet")
    Path("scorer.py").write_text(SCORER)
    Path("weights.bin").write_text("1 2 3")
    Path("goods.csv").write_text("action,price\n0,1\n1,5\n2,3\n")
    checks = CHECK.format("a", "days/t*.parquet") + CHECK.format("b", "far")
    Path("nbreplay.toml").write_text(checks)


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def refused(line):
    """The message of a command that must be refused, and change no file."""
    before = contents()
    message = refusal(*shlex.split(line))
    assert contents() == before
    return message


def works(line):
    done = cli(*shlex.split(line))
    assert done.exit_code == 0, done.stderr


@pytest.mark.parametrize(
    ("given", "output"),
    [
        ("days/*.parquet", "days/tue.parquet"),
        ("**/tue.parquet", "days/tue.parquet"),
        ("d?ys", "days/tue.parquet"),
        ("days", "far/wed.parquet"),
        ("days", "twin.parquet"),
        ("days", "shortcut/new.parquet"),
        ("shortcut/tue.parquet", "days/../days/tue.parquet"),
        ("days@v3", "days/_delta_log/0.json"),
        ("file://{here}/days/tue.parquet", "days/tue.parquet"),
        ("file://{here}/d%61ys/*.parquet", "days/tue.parquet"),
    ],
)
def test_an_input_is_known_under_any_name(given, output):
    given = given.format(here=Path.cwd())
    with pytest.raises(nbreplay.InputError, match=r"also an input|inside the input"):
        refuse_overwrite(output, [None, [given]])
    refuse_overwrite("weights.bin", [given])


def test_a_link_to_a_folder_is_followed_once():
    Path("days/more").symlink_to("../far")
    Path("far/back").symlink_to("../days")
    with pytest.raises(nbreplay.InputError, match="inside the input days/more"):
        refuse_overwrite("far/new.parquet", ["days"])


@pytest.mark.parametrize(
    "line",
    [
        "evaluate 'days/*' -p linucb --save-policy days/tue.parquet",
        "evaluate far -p linucb --warm-start 'days/t*' --save-policy days/tue.parquet",
        "evaluate far -p linucb -p scorer.py:Scorer --save-policy scorer.py",
        "evaluate far -p linucb --against scorer:Scorer --save-policy scorer.py",
        "evaluate far -p linucb --reward-model scorer:Scorer --save-policy scorer.py",
        "evaluate far -p neuralts,network=scorer.py:Net --save-policy scorer.py",
        "evaluate far -p linucb -p scorer.py:Scorer,weights=weights.bin --save-policy weights.bin",
        "sample 'days/*' -o days/tue.parquet",
        "simulate classification 'days/*.parquet' -o days/tue.parquet",
        "import table 'days/*.parquet' -o days/tue.parquet",
        "check a --update --junit days/tue.parquet",
        "check a --update --markdown far/wed.parquet",
        "check --update --markdown nbreplay.toml",
    ],
)
def test_no_command_replaces_its_input(line):
    assert "also an input" in refused(line)


def test_a_module_that_a_policy_may_import_is_kept():
    assert "Python source" in refused("evaluate far -p linucb --save-policy scorer.py")


def test_a_rating_set_that_is_named_by_one_file_keeps_the_others():
    Path("ratings.csv").write_text("userId,movieId,rating\n1,1,5\n")
    Path("movies.csv").write_text("movieId,genres\n1,Drama\n")
    assert "also an input" in refused("simulate ratings ratings.csv -o movies.csv")


@pytest.mark.parametrize(
    "line",
    [
        "evaluate far -p linucb --out new --save-policy new",
        "evaluate far -p linucb --out new --save-policy new/actions.parquet",
        "evaluate far -p linucb --out new --save-policy new/trace/mine",
        "evaluate far -p linucb --out new/run --save-policy new",
        "evaluate far -p linucb --out new --save-policy new.partial",
        "evaluate far -p linucb --checkpoint new --save-policy new/pass.safetensors",
        "sweep far -p linucb --grid alpha=1 --out new --plot new/sweep.svg",
        "check --update --junit said --markdown ./said",
        "check --update --junit said --markdown said",
        "check --update --junit base-a/baseline.json",
    ],
)
def test_two_outputs_never_collide(line):
    assert "would replace one another" in refused(line)


def test_no_file_of_any_run_is_replaced():
    works("evaluate far -p uniform --out old")
    for line in (
        "simulate linear -o old/log.parquet",
        "import table far -o old/trace/0.parquet",
        "sample days -o old/scores/9.parquet",
        "evaluate days -p linucb --save-policy old/manifest.json",
        "evaluate days -p uniform --out old/trace/inner",
        "evaluate days -p uniform --checkpoint old/scores/inner",
        "sweep days -p linucb --grid alpha=1 --plot old/trace/a.svg",
        "check --update --junit old/manifest.json",
        "demo --out old/trace",
    ):
        assert "is a part of the run" in refused(line), line


def test_nor_is_a_file_of_an_unfinished_run(sizes):
    sizes(batch=64)
    with stopping_at_checkpoints(), pytest.raises(Stopped):
        nbreplay.evaluate("far", "uniform", out="old", checkpoint_every=0)
    assert "is a part of the run" in refused("simulate linear -o old.partial/pass.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize("run", ["as written", "copied", "of an earlier release"])
def test_a_run_remembers_what_it_was_made_from(run, monkeypatch, tmp_path_factory):
    works("evaluate 'days/t*' -p scorer.py:Scorer --items goods.csv --out runs/one")
    if run == "copied":
        monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("copy") / "project"))
    if run == "of an earlier release":
        manifest = json.loads((file := Path("runs/one/manifest.json")).read_text())
        del manifest["inputs"], manifest["folder"]
        file.write_text(json.dumps(manifest))
    monkeypatch.chdir("far")
    for name in ("days/tue.parquet", "goods.csv", "scorer.py"):
        for command in ("report {} --html", "export {} -o", "query {} 'FROM log' --format csv -o"):
            assert "also an input" in refused(f"{command.format('../runs/one')} ../{name}")
    for _ in range(2):
        works("query ../runs/one 'FROM log' -o goods.csv")


@pytest.mark.slow
def test_a_query_keeps_the_files_that_it_reads():
    works("evaluate far -p uniform --out run")
    for sql, output in (
        ("FROM 'days/*.parquet' LIMIT 1", "days/tue.parquet"),
        ("/* it's é */ FROM read_parquet(['days']) LIMIT 1", "days/tue.parquet"),
        ("FROM read_csv('goods' || '.csv')", "goods.csv"),
        ("CREATE TABLE t AS FROM goods.csv; FROM t", "goods.csv"),
    ):
        assert "also an input" in refused(f'query run "{sql}" -o {output}'), sql
    assert "also an input" in refused("query run \"COPY log TO 'far/wed.parquet'; SELECT 1\"")
    for _ in range(2):
        works("query run \"SELECT '*', '/', '.' FROM runs WHERE run IN ('run')\" -o run/a.csv")


def test_a_file_behind_a_view_is_kept():
    with duckdb.connect() as database:
        database.execute("CREATE VIEW prices AS FROM 'goods.csv'")
        guard = guarding_sql(database, "FROM prices", "goods.csv")
        with pytest.raises(nbreplay.InputError, match="also an input"), guard:
            database.sql("FROM prices").fetchall()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--save-policy weights.bin/policy", "cannot write (Not a directory)"),
        (f"--save-policy {'n' * 300}", "cannot write (File name too long)"),
        ("--save-policy s3://bucket/policy", "outputs go to this machine"),
        ("--checkpoint s3://bucket/kept", "outputs go to this machine"),
        ("--out s3://bucket/run", "outputs go to this machine"),
        ("--out new --features 'caf\udce9*'", "--features cannot be stored"),
    ],
)
def test_what_cannot_be_written_is_refused_before_the_log_is_opened(flags, cause):
    assert cause in refused(f"evaluate absent.parquet -p linucb {flags}")


@pytest.mark.slow
def test_what_loses_nothing_is_written():
    works("evaluate 'days/t*' -p linucb --out run --save-policy run/first.policy")
    works(
        "evaluate far --load-policy run/first.policy --checkpoint c --save-policy c/2.safetensors"
    )
    assert nbreplay.load_policy("c/2.safetensors")
    for _ in range(2):
        works("report run --html run/page.html")
    works("export run -o caf\udce9.duckdb")
    works(f"sample 'days/t*' --rows 300 -o days/{'s' * 245}.parquet")
    assert pl.read_parquet("days/s*.parquet").height
