"""The options are declared once, and the keywords, the flags and the gate's keys agree."""

import inspect

import click
import pytest

import nbreplay
from nbreplay.cli import main
from nbreplay.gate.config import KEYS, make_check
from nbreplay.replay.options import ExecutionOptions, Options, names_of
from nbreplay.replay.setup.command import flag_of
from nbreplay.sweeps.passes import KEYWORDS
from tests.environment import ROOT

DECLARED = {name: v for group in vars(Options.of()).values() for name, v in vars(group).items()}


def options_of(command):
    options = [each for each in main.commands[command].params if isinstance(each, click.Option)]
    return {each.name: each for each in options if each.name not in ("policies", "dry_run", "form")}


def test_the_keywords_of_evaluate_are_the_options_with_their_defaults():
    assert nbreplay.evaluate.__kwdefaults__ == DECLARED | {"trace": False, "progress": False}
    assert len(DECLARED) == len(names_of(*map(type, vars(Options.of()).values())))
    explained = inspect.getdoc(nbreplay.evaluate)
    assert [name for name in DECLARED if f"    {name}: " not in explained] == []


def test_the_flags_of_evaluate_are_the_options():
    flags = {name: option.opts for name, option in options_of("evaluate").items()}
    assert flags == {name: [flag_of(name)] for name in DECLARED}


def test_the_flags_of_sweep_are_its_keywords():
    own = {"grid", *nbreplay.sweep.__kwdefaults__} - {"progress"}
    assert set(options_of("sweep")) == own | set(KEYWORDS)


def test_the_gate_takes_every_option_but_those_of_execution():
    assert set(DECLARED) - set(KEYS) == set(names_of(ExecutionOptions))
    page = (ROOT / "docs/gate.md").read_text()
    assert [key for key in KEYS if key not in DECLARED and f"`{key}`" not in page] == []


def test_a_key_of_the_gate_is_checked_by_the_options_type():
    check = {"name": "a", "log": "log.parquet", "baseline": "a"}
    given = {"delay": 5, "warm_start": ["a", "b"], "reward_range": [0, 2]}
    assert make_check(check | given).options == given | {"reward_range": (0.0, 2.0)}
    for key, value in (("delay", "5"), ("items", 3), ("features", [1]), ("reward_range", [0])):
        with pytest.raises(nbreplay.InputError, match=rf"\$\.{key}"):
            make_check(check | {key: value})


def test_a_run_records_its_options_in_the_order_of_the_keywords():
    recorded = list(Options.of().recorded())
    assert recorded == [name for name in nbreplay.evaluate.__kwdefaults__ if name in recorded]
