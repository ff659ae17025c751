"""The page in a real browser, and users' text in every format."""

import csv
import io
import json
import shlex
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

        def load(file, width=1200, **options):
            page, faults = browser.new_page(viewport={"width": width, "height": 800}, **options), []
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
    log = random_log(1000, actions=4, users=4)
    texts = {"user": names[log["user"]], "action": names[log["action"]]}
    texts |= dict.fromkeys(["cluster", "row", "ROW", *HOSTILE], names[log["user"]])
    nbreplay.evaluate(log.with_columns(**texts), dict.fromkeys(HOSTILE, "linucb"), out=run)
    return run


def test_the_demo_finds_the_viewers_that_a_learner_misses(demo, tmp_path):
    assert demo[1].startswith("Ship neuralts")
    advice = json.loads(cli("report", demo[0] / "run", "--format", "json").stdout)["advice"]
    assert (advice["verdict"], advice["policy"]) == ("ship", "neuralts")
    assert sorted(advice["tied"]) == ["dynucb,clusters=5", "linucb", "neuralts"]
    fans = ["sports fans"]
    assert advice["hurt"] == {"linucb": fans, "neuralts": [], "dynucb,clusters=5": fans}
    (tmp_path / "log.parquet").write_text("mine")
    assert "Name a new folder" in refusal("demo", "--out", tmp_path)


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_tells_the_whole_story_offline(demo, browse, width):
    page = browse(demo[0] / "report.html", width)
    assert "more than the logging policy" in page.inner_text("h1")
    assert "sports fans" in page.inner_text(".caveat")
    assert "sports fans" in page.inner_text("#harm")
    sections = page.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert (
        " ".join(sections) == "advice harm time estimates regret users exposure weights reproduce"
    )
    boxes = [svg.bounding_box() for svg in page.locator("figure svg").all()]
    assert len(boxes) == 7
    assert all(250 < box["width"] <= width for box in boxes)
    assert "--policy linucb" in page.inner_text("pre")
    assert width < 1200 or boxes[0]["y"] + boxes[0]["height"] < 800


FAULTS = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (c) => (c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4);
  const light = (colour) => [0.2126, 0.7152, 0.0722].reduce(
    (sum, share, i) => sum + share * linear(parts(colour)[i]), 0.05);
  const ground = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return parts(colour)[3] === 0 ? ground(node.parentElement) : colour;
  };
  const faults = [];
  for (const node of document.querySelectorAll("body *:not(script)")) {
    const texts = [...node.childNodes].filter((each) => each.nodeType === 3 && each.data.trim());
    const box = node.getBoundingClientRect(), style = getComputedStyle(node);
    if (!texts.length || !box.width || style.opacity === "0") continue;
    const both = [light(node.closest("svg") ? style.fill : style.color), light(ground(node))];
    if (Math.max(...both) / Math.min(...both) < 4.5) faults.push(`faint: ${node.textContent}`);
    const frame = node.closest("svg, .card, figure, body").getBoundingClientRect();
    const outside = box.left < frame.left - 1 || box.right > frame.right + 1;
    if (outside && !node.closest(".scroll")) faults.push(`cut off: ${node.textContent}`);
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def pages(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    shared_part = "linucb,model=per-arm,encoding=block,intercept=true,ridge=1.0"
    long_names = [f"{shared_part},alpha={alpha}" for alpha in (0.01, 0.02, 0.1, 0.5, 1, 2)]
    long_names += [f"lints,model=per-arm,encoding=block,ridge={ridge},v=0.25" for ridge in (1, 10)]
    runs = {
        "long": (random_log(6000, users=300), long_names, {"learn_from": "completed"}),
        "thin": (random_log(90, users=9), ["linucb", "uniform"], {}),
    }
    for name, (log, policies, options) in runs.items():
        nbreplay.evaluate(log, policies, out=folder / name, reward_model="ridge", **options)
        nbreplay.report_html(folder / name, folder / f"{name}.html")
    return {"demo": demo[0] / "report.html"} | {name: folder / f"{name}.html" for name in runs}


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("width", [375, 1200])
@pytest.mark.parametrize("name", ["demo", "long", "thin"])
def test_all_text_is_whole_and_has_contrast(pages, browse, name, width, theme):
    page = browse(pages[name], width, color_scheme=theme)
    assert page.evaluate(FAULTS) == []
    ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (ground == "rgb(17, 21, 27)") == (theme == "dark")
    page.emulate_media(media="print")
    assert page.evaluate(FAULTS) == []


def test_that_check_finds_faint_and_cut_text(pages, browse):
    page = browse(pages["demo"], 375)
    page.evaluate("document.querySelector('h2').style.color = '#ccc'")
    page.evaluate("document.querySelector('.finding').style.width = '900px'")
    assert [fault.split(":")[0] for fault in page.evaluate(FAULTS)] == ["faint", "cut off"]


def test_eight_long_names_each_have_one_short_label_and_colour(pages, browse):
    keys = browse(pages["long"], 375).locator(".policy")
    pairs = keys.evaluate_all(
        "all => all.map(e => [e.textContent, e.querySelector('path').getAttribute('stroke')])"
    )
    labels, colours = zip(*set(map(tuple, pairs)), strict=True)
    assert len(labels) == len(set(labels)) == len(set(colours)) == 9
    assert {"linucb,alpha=0.02", "lints,ridge=10"} < set(labels)


def test_a_thin_log_gets_sentences_and_no_chart(pages, browse):
    page = browse(pages["thin"])
    assert page.inner_text("h1").startswith("Undecided")
    assert page.locator("figure, table.groups, .sortable").count() == 0
    assert "says too little" in page.inner_text("#time")


def test_the_page_works_by_keyboard(pages, browse):
    page = browse(pages["demo"], 375)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.url.endswith("#harm")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.locator("th[aria-sort]").inner_text() == "policy"


def test_the_pages_commands_make_the_same_page(save, browse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = save(random_log(900).with_columns(side=pl.int_range(900) % 2))
    cli("evaluate", log, "-p", "uniform", "-p", "constant,action=1", "--seed", 3, "--out", "first")
    cli("report", "first", "--by", "side", "--against", "uniform", "--html", "first.html")
    for line in browse(tmp_path / "first.html").inner_text("pre").splitlines():
        assert cli(*shlex.split(line)[1:]).exit_code == 0
    first, again = (browse(tmp_path / f"{n}.html").inner_text("body") for n in ("first", "report"))
    assert again == first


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
    assert nbreplay.query(hostile, "SELECT count(*) FROM trace").item() == 4000
    sql = """SELECT DISTINCT "=1+1" FROM log WHERE user = '=1+1'"""
    assert cli("query", hostile, sql, "--format", "csv").stdout == "'=1+1\n'=1+1\n"
    for command in (("query", hostile, "FROM log"), ("explain", hostile, "--row", 0)):
        assert "<b>" not in cli(*command, "--format", "markdown").stdout
        assert "\x1b" not in cli(*command).stdout


@pytest.mark.parametrize(
    ("log", "policy", "words"),
    [
        (log_l(), "constant,action=0", "cannot tell constant,action=0 from the logging policy"),
        (log_l().head(1), "logged", "no policy to compare"),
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
