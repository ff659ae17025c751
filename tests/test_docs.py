"""Every command and snippet of the manual runs, and it names all of the public interface.

`.ci/run` installs as the README does and builds the site.
tests/reports/test_query.py runs the SQL.
"""

import re
from pathlib import Path

import pytest

import nbreplay
from nbreplay.estimators.registry import ESTIMATORS
from tests.environment import DASK_COMMANDS, ROOT
from tests.helpers import needs_embedding_model
from tests.manual import is_printed, run_page
from tests.manual_files import write_files
from tests.test_surface import flags

DOCS = ROOT / "docs"
GUIDES = [ROOT / "README.md", DOCS / "first-log.md", DOCS / "notebooks.md"]
GUIDES += sorted(DOCS.glob("how-to/*.md"))
"""These need nothing but a clone, and show what they print."""
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TOPICS = [page for page in PAGES if page not in GUIDES and "```" in page.read_text()]
LINKING = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"]
RANKER = """
class Ranker:
    columns = ("age",)

    def __init__(self, alpha=1.0):
        self.alpha = alpha

    def score(self, frame):
        return frame["age"] * self.alpha * (frame["candidate"] == "hat")
"""


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_guide_runs_to_its_end_and_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    outputs = list(run_page(page.read_text()))
    assert outputs
    for shown, printed in outputs:
        for paragraph in shown.split("\n\n"):
            assert is_printed(paragraph, printed), f"{paragraph}\nis not in\n{printed}"


def test_only_a_last_digit_may_differ_from_what_is_shown():
    printed = "linucb   0.2611  dr   2,004"
    assert is_printed("linucb 0.2612\ndr 2,004", printed)
    assert not is_printed("linucb 0.2621 dr 2,004", printed)
    assert not is_printed("linucb 0.2611 dr 2,005", printed)


@pytest.mark.slow
@pytest.mark.parametrize("page", TOPICS, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    text = page.read_text().replace("$GITHUB_STEP_SUMMARY", "summary.md")
    if "nbreplay.embed(" in text:
        needs_embedding_model()
    if "127.0.0.1:8786" in text:
        text = text.replace("127.0.0.1:8786", request.getfixturevalue("scheduler"))
    monkeypatch.chdir(tmp_path)
    write_files()
    Path("ranker.py").write_text(RANKER)
    for shown, _ in run_page(text):
        assert not shown.startswith("nbreplay "), "a command belongs in a block that is run"


@pytest.mark.parametrize("page", LINKING, ids=lambda page: page.name)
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


def test_every_public_name_is_in_the_reference():
    listed = re.findall(
        r"^(?:::: | +- ).*?(\w+)$", (DOCS / "reference/python.md").read_text(), re.M
    )
    modules = nbreplay, nbreplay.estimators, nbreplay.testing
    assert {name for module in modules for name in module.__all__} <= set(listed)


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
