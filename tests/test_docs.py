"""The manual's `sh` and `python` blocks run, and it names every option, policy and estimator."""

import re
import shlex

import click
import pytest

import nbreplay
from nbreplay.cli import main
from nbreplay.estimators.registry import ESTIMATORS
from tests.helpers import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nbreplay.simulate("nonlinear", "logs.parquet", rows=2000)
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(block, {})
        for line in re.findall(r"^nbreplay (.*)", block.replace("\\\n", ""), re.MULTILINE):
            if language == "sh":
                assert cli(*shlex.split(line)).exit_code == 0, line
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_policy_and_estimator_is_documented():
    for name in [*ESTIMATORS, *(policy["name"] for policy in nbreplay.list_policies())]:
        assert re.search(f"`{name}[`,]", MANUAL), name


def test_every_option_of_evaluate_is_documented():
    for option in main.commands["evaluate"].params:
        assert not isinstance(option, click.Option) or option.opts[-1] in MANUAL, option.name
