import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest

import nbreplay
from nbreplay.replay.results.result import as_csv, result_sections
from nbreplay.tables import render_sections
from tests.helpers import cli, log_l, random_log


def test_json_is_the_python_result(save):
    path, policies = save(random_log()), ["linucb,alpha=0.5", "constant,action=9"]
    printed = cli("evaluate", path, "-p", policies[0], "-p", policies[1], "--format", "json").stdout
    found = json.loads(printed, parse_constant=pytest.fail)
    assert found == nbreplay.evaluate(path, policies).to_dict()
    assert {"rows", "actions", "mean_reward"} <= found["log"].keys()
    assert found["results"][0]["policy"] == policies[0]
    assert found["results"][1]["estimates"]["ips"] == {"value": None, "low": None, "high": None}


def test_the_table_names_each_numbers_estimator_and_warnings_go_to_stderr(save):
    outcome = cli("evaluate", save(log_l()), "-p", "constant,action=0", "--estimator", "snips,ips")
    lines = [line.split() for line in outcome.stdout.splitlines()]
    assert ["constant,action=0", "0.62", "0.00", "to", "1.00", "snips", "+23.1%", "(unclear)"] in [
        line[:8] for line in lines
    ]
    assert ["constant,action=0", "ips", "0.50"] in [line[:3] for line in lines]
    assert "warning" in outcome.stderr
    assert "warning" not in outcome.stdout


def test_users_text_stays_text():

    label = "=1+1|<b>[red]\x1b"
    result = nbreplay.evaluate(log_l(), {label: "uniform"})
    assert list(csv.reader(io.StringIO(as_csv(result))))[1][0] == f"'{label}"
    assert r"=1+1\|\<b\>\[red\]" in render_sections(result_sections(result), "markdown")
    assert "<b>" not in result._repr_html_()
    assert "<b>[red]" in str(result)
    assert "\x1b" not in render_sections(result_sections(result), "table", 100)


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown"])
def test_policies_lists_and_explains(form):
    listed = cli("policies", "--format", form).stdout
    assert all(name in listed for name in ("uniform", "linucb", "neuralts"))
    assert "per-user" in cli("policies", "linucb", "--format", form).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ("--help", {"numpy", "polars", "numba", "torch", "duckdb", "pyarrow", "scipy"}),
        ("policies", {"torch"}),
        ("evaluate {log} -p linucb", {"torch", "scipy.stats", "duckdb"}),
    ],
)
def test_heavy_libraries_load_only_when_needed(save, arguments, absent):
    words = [word.format(log=save(random_log())) for word in arguments.split()]
    assert not absent & imported_by(*words)


@pytest.mark.slow
def test_kept_kernels_run_without_the_compiler(save):
    words = "evaluate", save(random_log()), "-p", "linucb"
    imported_by(*words)
    assert not {"numba.np.arraymath", "scipy.linalg", "pandas"} & imported_by(*words)


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "nbreplay", *words]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "click" in loaded
    return loaded


def test_a_terminal_gets_a_progress_bar(save):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "nbreplay", "evaluate", save(random_log()), "-p", "uniform"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:
            while True:
                shown += terminal.read(4096)
        assert b"Replaying" not in process.stdout.read()
    assert b"Replaying 400 rows" in shown
