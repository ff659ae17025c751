"""Only a failed gate exits with 1."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import click
import polars as pl
import pytest
from click.testing import CliRunner
from pyarrow.parquet import ParquetWriter

import nbreplay
from nbreplay.cli import main
from tests.helpers import cli, random_log, refusal

CHECK = '[[check]]\nname="a"\nlog="log.parquet"\nbaseline="a"\nexact=true\npolicy="{}"\n'


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    return save(random_log())


def launch(*words, stdout, stderr=subprocess.PIPE, before="pass"):
    code = f"{before}; from nbreplay.cli import main; main()"
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    done = subprocess.run(
        [sys.executable, "-B", "-c", code, *words],
        stdout=stdout,
        stderr=stderr,
        text=True,
        env=environment,
    )
    return done.returncode, done.stderr


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (KeyError("k"), 2, "unexpected error: KeyError in"),
        (EOFError(), 2, "unexpected error: EOFError in"),
        (pl.exceptions.PanicException("no"), 2, "unexpected error: PanicException in"),
        (MemoryError(), 2, "the memory ran out"),
        (PermissionError(errno.EACCES, "said by a library", "a.csv"), 2, "a.csv: Permission den"),
        (click.ClickException("no"), 2, "Error: no"),
        (click.Abort(), 130, "interrupted"),
    ],
)
def test_any_error_is_one_line(error, code, words, monkeypatch):
    def fail(name):
        raise error

    monkeypatch.setattr(nbreplay, "list_policies", fail)
    done = cli("policies")
    assert (done.exit_code, done.stderr.count("\n")) == (code, 1)
    assert words in done.stderr


@pytest.mark.parametrize("code", [0, 1])
def test_a_policy_that_exits_gives_no_verdict(code):
    Path("quitter.py").write_text(f"import sys\nsys.exit({code})\n")
    Path("nbreplay.toml").write_text(CHECK.format("quitter.py:Policy"))
    assert "quitter.py, line 2" in refusal("check", "--update")


@pytest.mark.slow
@pytest.mark.parametrize("words", ["--help", "report --help", "inspect log.parquet"])
def test_a_full_stdout_is_an_error_and_a_closed_one_is_quiet(words, closed_pipe):
    with open("/dev/full", "w") as full:
        code, said = launch(*words.split(), stdout=full)
    assert (code, said.count("\n")) == (2, 1)
    assert "No space left on device" in said
    assert launch(*words.split(), stdout=closed_pipe) == (141, "")


def test_a_full_stderr_keeps_the_exit_code():
    with open("/dev/full", "w") as full:
        assert launch("--no-such-flag", stdout=full, stderr=full)[0] == 2


@pytest.mark.slow
def test_the_gate_keeps_its_verdict_when_nobody_reads_it(closed_pipe):
    Path("nbreplay.toml").write_text(CHECK.format("constant,action=0"))
    nbreplay.check(update=True)
    assert launch("check", stdout=closed_pipe) == (0, "")
    Path("nbreplay.toml").write_text(CHECK.format("constant,action=1"))
    assert launch("check", stdout=closed_pipe) == (1, "")


@pytest.mark.slow
@pytest.mark.parametrize("words", [("query", "run", "FROM trace"), ("export", "run")])
def test_a_full_disk_is_not_blamed_on_the_query(words):
    nbreplay.evaluate("log.parquet", "uniform", out="run")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    ended = launch(*words, "-o", "big.parquet", stdout=None, before=limit)
    said = "error: big.parquet: cannot write (File too large). Fix that or write elsewhere.\n"
    assert ended == (2, said)
    assert sorted(os.listdir()) == ["log.parquet", "run"]


def test_a_full_disk_during_the_pass_is_named(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "said by a library")

    monkeypatch.setattr(ParquetWriter, "write_table", fail)
    with pytest.raises(nbreplay.InputError, match=r"run.partial.*cannot write \(No space left"):
        nbreplay.evaluate("log.parquet", "uniform", out="run")
    assert os.listdir() == ["log.parquet"]


@pytest.mark.parametrize("name", ["run/manifest.json", "run/trace/0.parquet"])
def test_an_unreadable_file_is_not_called_damaged(name, monkeypatch):
    nbreplay.evaluate("log.parquet", "uniform", out="run")
    own = Path.open

    def guarded(path, *given, **keywords):
        if path == Path(name):
            raise PermissionError
        return own(path, *given, **keywords)

    monkeypatch.setattr(Path, "open", guarded)
    assert f"{name}: permission denied" in refusal("report", "run")


def test_too_little_memory_is_not_blamed_on_the_run():
    nbreplay.evaluate("log.parquet", "uniform", out="run")
    assert "than --memory-limit 100KB" in refusal("report", "run", "--memory-limit", "100KB")


def test_an_encoding_that_lacks_a_character_gets_plain_ones():
    def printed(*words):
        done = CliRunner("latin-1").invoke(main, words, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    assert "\n------" in printed("evaluate", "log.parquet", "-p", "uniform", "--out", "run")
    sql = "SELECT 'é α ≤ 猫🙂' AS name"
    assert r"é alpha <= \u732b" in printed("query", "run", sql)
    assert json.loads(printed("query", "run", sql, "--format", "json")) == [{"name": "é α ≤ 猫🙂"}]
