"""Every command and snippet of the manual runs, and it names all of the public interface.

`.ci/run` runs the README's commands for installing, and tests/reports/test_query.py the SQL.
"""

import glob
import re
import shlex
from pathlib import Path

import pytest

import nbreplay
from nbreplay.estimators.registry import ESTIMATORS
from tests.environment import DASK_COMMANDS, ROOT
from tests.helpers import cli, needs_embedding_model
from tests.manual_files import write_files
from tests.test_surface import flags

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
RANKER = """
class Ranker:
    columns = ("age",)

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def score(self, frame):
        return frame["age"] * self.alpha * (frame["candidate"] == "hat")
"""


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    text = page.read_text().replace("\\\n", "").replace("$GITHUB_STEP_SUMMARY", "summary.md")
    if "nbreplay.embed(" in text:
        needs_embedding_model()
    if "127.0.0.1:8786" in text:
        text = text.replace("127.0.0.1:8786", request.getfixturevalue("scheduler"))
    monkeypatch.chdir(tmp_path)
    write_files()
    Path("ranker.py").write_text(RANKER)
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        assert language in ("text", "sql", "sh", "python", "toml") or block.startswith(
            "python3 -m venv"
        )
        if language == "python":
            exec(block, {})
        if language == "toml" or "\nclass Ranker" in block:
            Path("nbreplay.toml" if language == "toml" else "ranker.py").write_text(block)
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            assert program in ("nbreplay", "dask"), line
            expanded = [each for word in words for each in glob.glob(word) or [word]]
            if program == "nbreplay":
                assert (done := cli(*expanded)).exit_code == 0, (line, done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


def described(page):
    """The names that head a row of a table with more in it."""
    rows = re.findall(r"^\| ([^|]*)\|.*\w", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return {name for cell in rows for name in re.findall(r"`([\w-]+)[`,]", cell)}


def test_every_policy_and_estimator_has_its_row_on_its_page():
    assert {policy["name"] for policy in nbreplay.list_policies()} <= described("policies.md")
    assert set(ESTIMATORS) <= described("estimators.md")


def test_every_public_name_is_on_the_python_page():
    functions = {name for name in nbreplay.__all__ if name.islower()}
    assert functions <= described("python.md")
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/python.md").read_text()))
    assert {*nbreplay.__all__, *nbreplay.testing.__all__} <= named


def test_every_flag_is_on_a_page_that_names_its_command():
    """Other commands' pages may leave the flags that they share with `evaluate` to its pages."""
    missing, of_evaluate = [], [each for path, *each in flags() if path == "nbreplay evaluate"]
    for path, *spellings in flags():
        if spellings in of_evaluate and path != "nbreplay evaluate":
            continue
        command = rf"(nbreplay |`){path.removeprefix('nbreplay ')}\b"
        flag = rf"(?<![\w-])({'|'.join(spellings)})(?![\w-])"
        texts = [page.read_text() for page in PAGES]
        if not any(re.search(command, text) and re.search(flag, text) for text in texts):
            missing.append((path, *spellings))
    assert missing == [], missing


def test_the_manual_starts_dask_as_the_tests_do():
    for line in DASK_COMMANDS.format(port=8786).splitlines():
        assert f"{line} &" in (ROOT / "docs/scale.md").read_text()
