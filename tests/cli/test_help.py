import json
import re

import pytest

from nbreplay.cli import main
from nbreplay.cli.grouped_help import _HEADING_OF, EVERYDAY
from tests.helpers import cli


def flags_under(text):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)


@pytest.mark.parametrize("name", ["evaluate", "sweep", "learn", "monitor", "plan", "frontier"])
def test_help_lists_each_option_once_under_a_heading(name):
    text = cli(name, "--help").stdout
    assert len(flags_under(text)) == len(main.commands[name].params)  # --help takes LOG's place.
    assert re.findall(r"^(\w[\w ]*):$", text, re.MULTILINE)[0] == EVERYDAY


def test_the_everyday_options_of_evaluate_are_few():
    text = cli("evaluate", "--help").stdout
    everyday = flags_under(text.partition("Reading the log:")[0])
    assert everyday == [
        "--policy",
        "--decisions",
        "--against",
        "--out",
        "--force",
        "--format",
        "--help",
    ]
    assert set(flags_under(text)) == set(_HEADING_OF)


@pytest.mark.parametrize("flag", ["--seeds", "--repeats"])
def test_bench_takes_the_word_of_evaluate_too(flag):
    printed = cli("bench", "linear", "-p", "uniform", "--rounds", 9, flag, 3, "--format", "json")
    assert json.loads(printed.stdout)["seeds"] == [0, 1, 2]
