"""The page in a real browser, and users' text in every format."""

import csv
import io
import json
import shutil

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import nbreplay
from benchmarks import flags
from tests.helpers import cli, log_l, random_log, refusal, shared

pytestmark = pytest.mark.slow

HOSTILE = ["'); DROP TABLE trace;--", "</script><b>", "=1+1", '"{{ 7*7 }}" | $x \x1b[2J']


@pytest.fixture(scope="module")
def browse():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def load(file, width=1200):
            page, faults = browser.new_page(viewport={"width": width, "height": 800}), []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: faults.append(message.text))
            page.on("request", lambda r: r.url == file.as_uri() or faults.append(r.url))
            page.goto(file.as_uri())
            assert not faults
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield load
        browser.close()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, cli("demo", "--out", folder).stdout


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    names, run = np.array(HOSTILE), tmp_path_factory.mktemp("hostile") / "run"
    log = random_log(actions=4, users=4)
    texts = {"user": names[log["user"]], "action": names[log["action"]]}
    texts |= dict.fromkeys(["cluster", "row", "ROW", *HOSTILE], names[log["user"]])
    nbreplay.evaluate(log.with_columns(**texts), dict.fromkeys(HOSTILE, "linucb"), out=run)
    return run


def test_the_demo_finds_the_viewers_that_a_learner_misses(demo, tmp_path):
    assert "sports fans" in demo[1]
    assert "hurt" in demo[1]
    (tmp_path / "log.parquet").write_text("mine")
    assert "Name a new folder" in refusal("demo", "--out", tmp_path)


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_tells_the_whole_story_offline(demo, browse, width):
    page = browse(demo[0] / "report.html", width)
    assert "more than the logging policy" in page.inner_text("h1")
    # A CPU's rounding decides whether the network, which may hurt no one, comes out first.
    if page.inner_text("h1").startswith("linucb"):
        assert "sports fans" in page.inner_text(".caveat")
    assert "sports fans" in page.inner_text("#harm")
    sections = page.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert " ".join(sections) == "estimates harm regret time users exposure weights reproduce"
    boxes = [svg.bounding_box() for svg in page.locator("figure svg").all()]
    assert len(boxes) == 6
    assert all(250 < box["width"] <= width for box in boxes)
    assert "--policy linucb" in page.inner_text("pre")


def test_the_worst_users_can_be_sorted(demo, browse):
    page = browse(demo[0] / "report.html")
    for descending in (True, False):
        page.click(".sortable button:text-is('rows')")
        rows = list(map(int, page.locator(".sortable td:nth-child(5)").all_inner_texts()))
        assert rows == sorted(rows, reverse=descending)
    assert len(set(rows)) > 5


@pytest.mark.parametrize("by", ["cluster", HOSTILE[1]])
def test_text_stays_text_on_the_page(hostile, browse, by, tmp_path):
    nbreplay.report_html(hostile, tmp_path / "page.html", by=by, against=HOSTILE[0])
    page = browse(tmp_path / "page.html", 360)
    assert (page.locator("b").count(), page.locator("script").count()) == (0, 1)
    for part in ("#regret", ".sortable", "#exposure"):
        assert all(text[:14] in page.inner_text(part) for text in HOSTILE)


@pytest.mark.parametrize("by", ["user", "action", "ROW", *HOSTILE])
def test_text_stays_text_in_sql_csv_and_markdown(hostile, by):
    def printed(form):
        return cli("report", hostile, "--by", by, "--against", HOSTILE[0], "--format", form).stdout

    found = json.loads(printed("json"))
    assert {row[found["by"]] for row in found["groups"]} == set(HOSTILE)
    cells = [cell for row in csv.reader(io.StringIO(printed("csv"))) for cell in row]
    assert "'=1+1" in cells
    assert "=1+1" not in cells
    markdown = printed("markdown")
    assert not any(raw in markdown for raw in ("<b>", "\x1b", '" | $'))


def test_text_stays_text_in_queries_and_explanations(hostile):
    assert nbreplay.query(hostile, "SELECT count(*) FROM trace").item() == 1600
    sql = """SELECT DISTINCT "=1+1" FROM log WHERE user = '=1+1'"""
    assert cli("query", hostile, sql, "--format", "csv").stdout == "'=1+1\n'=1+1\n"
    for command in (("query", hostile, "FROM log"), ("explain", hostile, "--row", 0)):
        assert "<b>" not in cli(*command, "--format", "markdown").stdout
        assert "\x1b" not in cli(*command).stdout


@pytest.mark.parametrize(
    ("log", "policy", "words"),
    [
        (log_l(), "constant,action=0", "cannot tell constant,action=0 from the logging policy"),
        (log_l().head(1), "logged", "cannot tell logged"),
        (log_l(), "constant,action=9", "cannot say what these policies would earn"),
        (log_l(reward=[0] * 4, p=[0.5] * 4, user=[1] * 4), "column,name=p", "cannot tell"),
    ],
)
def test_the_verdict_claims_no_more_than_the_log_shows(log, policy, words, tmp_path):
    nbreplay.evaluate(log, policy, out=tmp_path / "run")
    assert cli("report", tmp_path / "run", "--html", tmp_path / "page.html").exit_code == 0
    assert words in (tmp_path / "page.html").read_text()


def test_the_verdict_says_when_a_policy_is_worse(tmp_path):
    log = flags.make_log(flags.Case(20_000, 2000, 0.2, 0), False, 0)
    log = log.with_columns(model=(pl.col("context").arr.arg_max() + 1) % 4)
    nbreplay.evaluate(log, "column,name=model", out=tmp_path / "run")
    nbreplay.report_html(tmp_path / "run", tmp_path / "page.html")
    assert "% less than the logging policy" in (tmp_path / "page.html").read_text()


def test_the_open_bandit_log_is_reported_by_the_users_that_its_features_identify(tmp_path):
    log = nbreplay.import_obd([shared("data/obd/random/all/all.csv.gz")], tmp_path / "l").path
    result = nbreplay.evaluate(log, "linucb", user_key="user_feature_*", out=tmp_path / "run")
    found = nbreplay.report(tmp_path / "run", "user")
    assert found.groups.height == result.log.users > 100
    assert not found.groups["flagged"].any()
    assert "too thin to rank" in repr(found)
