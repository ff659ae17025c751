"""The regression gate, as a repository would use it."""

import json
import os
import shlex
import shutil
import tomllib
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import polars as pl
import pytest
import yaml
from scipy.stats import norm

import nbreplay
from benchmarks import gate as study
from nbreplay.gate import noninferiority
from nbreplay.gate.noninferiority import decide
from nbreplay.testing import assert_no_regression
from tests.environment import ROOT
from tests.helpers import cli, refusal

BASE = {"name": "home", "log": "log.parquet", "baseline": "base", "margin": 0.05}
BASE |= {"policy": "column,name=baseline"}
LOG = study.make_log(study.LARGE, 0)


def configure(*checks, **keys):
    tables = [BASE | each for each in checks or [keys]]
    lines = [
        "[[check]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in t.items() if v is not None)
        for t in tables
    ]
    Path("nbreplay.toml").write_text("".join(lines))


def verdict(*arguments, **keys):
    configure(**keys)
    outcome = cli("check", "--format", "json", *arguments)
    found = json.loads(outcome.stdout)
    assert found["exit_code"] == outcome.exit_code
    return found["checks"][0]


def contents(folder="base"):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_parquet("log.parquet")
    assert verdict("--update")["verdict"] == "recorded"
    return tmp_path


def test_the_rule():
    assert decide(-0.01, -0.02, 0.0, 0.02) == "pass"
    assert decide(-0.021, -0.04, -0.001, 0.02) == "fail"
    assert decide(-0.019, -0.03, -0.01, 0.02) == "undecided"
    assert decide(-0.5, -1.0, 0.001, 0.02) == "undecided"
    assert decide(0.5, -0.021, 1.0, 0.02) == "undecided"


def test_each_verdict_has_its_exit_code(repository):
    same, worse = verdict(), verdict(policy="column,name=worse")
    assert (same["exit_code"], same["difference"], same["low"], same["high"]) == (0, 0, 0, 0)
    assert (worse["exit_code"], worse["verdict"]) == (1, "fail")
    paired = nbreplay.evaluate(LOG, "column,name=worse", against=BASE["policy"]).comparisons[0]
    assert [worse[k] for k in ("difference", "low", "high")] == pytest.approx(
        [paired.difference, paired.low, paired.high]
    )
    close = {"policy": "column,name=retrained", "margin": 0.005}
    unsure = verdict(**close)
    assert (unsure["exit_code"], unsure["rows_needed"] > 20 * LOG.height) == (3, True)
    assert verdict(**close, undecided="pass")["exit_code"] == 0
    assert verdict(**close, undecided="fail")["exit_code"] == 1
    configure({"name": "a"} | close, {"name": "b", "policy": "column,name=worse"}, {"name": "c"})
    assert [cli("check", *names).exit_code for names in ([], ["a", "c"], ["c"])] == [1, 3, 0]
    assert "share a baseline" in refusal("check", "--update")


@pytest.mark.parametrize("policy", ["lints", "uniform", "logged", "column,name=propensity"])
def test_unchanged_code_passes_and_records_the_same_bytes(repository, policy):
    keys = {"policy": policy, "margin": 0.0, "where": "user < 200"}
    recorded, first = verdict("--update", **keys), contents()
    assert recorded["repeats"] == (5 if policy == "lints" else 1)
    assert len(first["decisions.parquet"]) < 1000 + 5 * recorded["rows"] * recorded["repeats"]
    assert verdict(**keys)["exit_code"] == verdict("--exact", **keys)["exit_code"] == 0
    assert verdict("--update", **keys)["verdict"] == "unchanged"
    shutil.rmtree("base")
    verdict("--update", **keys)
    assert contents() == first


def test_any_two_kinds_of_policy_can_be_compared(repository):
    verdict("--update", policy="logged")
    assert verdict(policy="linucb")["difference"] == pytest.approx(0.25, abs=0.03)
    verdict("--update", policy="linucb")
    for policy in ("logged", "uniform"):
        found = verdict(policy=policy)
        assert (found["verdict"], found["repeats"]) == ("fail", 5)
        assert found["difference"] == pytest.approx(-0.25, abs=0.03)


def test_exact_mode_shows_the_first_rows_that_differ(repository):
    moved = pl.int_range(pl.len()).is_in([17, 19_000])
    edited = pl.when(moved).then((pl.col("baseline") + 1) % 4).otherwise("baseline")
    LOG.with_columns(edited=edited).write_parquet("log.parquet")
    assert verdict(policy="column,name=edited")["verdict"] == "pass"
    found = verdict(policy="column,name=edited", exact=True)
    assert (found["exit_code"], found["changed"]) == (1, 2)
    assert [(c["row"], c["before"], c["now"]) for c in found["changes"]] == [
        (row, LOG["baseline"][row], (LOG["baseline"][row] + 1) % 4) for row in (17, 19_000)
    ]
    assert "19,000" in cli("check").stdout


def test_the_same_rows_written_again_still_match(repository):
    Path("parts").mkdir()
    LOG.head(777).write_parquet("parts/0.parquet", compression="gzip", row_group_size=50)
    LOG.tail(-777).write_parquet("parts/1.parquet", compression="uncompressed")
    assert verdict(log="parts")["exit_code"] == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"estimator": "ips"}, 'estimators = ["dr"'),
        ({"reward-model": "logistic"}, "reward_model"),
        ({"where": "user > 5"}, "where = null"),
        ({"learn_from": "all"}, "learn_from"),
        ({"baseline": "nowhere"}, "no baseline at nowhere"),
        ({"log": "reversed.parquet"}, "the log has changed"),
        ({"log": "edited.parquet"}, "(in 'reward')"),
    ],
)
def test_what_cannot_be_compared_is_an_error_that_says_what_to_do(repository, keys, words):
    LOG.reverse().write_parquet("reversed.parquet")
    LOG.with_columns(LOG["reward"].clone().scatter(9, not LOG["reward"][9])).write_parquet(
        "edited.parquet"
    )
    configure(**keys)
    message = refusal("check")
    assert words in message
    assert "check --update" in message


def test_a_damaged_or_newer_baseline_is_an_error(repository):
    about, decisions = Path("base/baseline.json"), contents()["decisions.parquet"]
    verdict("--update", policy="uniform")
    Path("base/decisions.parquet").write_bytes(decisions)
    assert "do not belong together" in refusal("check")
    about.write_text(about.read_text().replace('"format": 1', '"format": 2'))
    assert "Upgrade nbreplay" in refusal("check")
    about.write_text("<<<<<<< HEAD")
    assert "Restore it from git" in refusal("check")


def test_an_update_writes_all_baselines_or_none_and_never_over_other_files(repository):
    before = contents()
    configure({"policy": "uniform"}, {"name": "b", "baseline": "b", "policy": "constant,action=9"})
    assert "no support" in refusal("check", "--update")
    assert contents() == before
    configure(baseline=".")
    assert "is not a baseline" in refusal("check", "--update")
    assert "also an input" in refusal("check", "--junit", "log.parquet")


def test_no_setting_lets_a_policy_without_support_pass(repository):
    study.without_support(LOG).rename({"worse": "odd"}).with_columns(LOG["worse"]).write_parquet(
        "log.parquet"
    )
    for policy in ("column,name=odd", "constant,action=9"):
        found = verdict(policy=policy, margin=0.9, undecided="pass")
        assert (found["exit_code"], "no support" in " ".join(found["reasons"])) == (3, True)


def test_a_loss_that_choices_without_support_could_make_up_does_not_fail(repository):
    LOG.with_columns(odd=study.without_support(LOG)["worse"]).write_parquet("log.parquet")
    found = verdict(policy="column,name=odd", margin=0.001)
    assert found["difference"] < -found["tolerance"]
    assert (found["verdict"], found["high"] - found["difference"] > 0.02) == ("undecided", True)


def test_a_segments_loss_must_be_surer_the_more_segments_there_are(monkeypatch):
    def normal(values, tail):
        return values[0], values[0] + norm.ppf(tail), values[0] + norm.isf(tail)

    def failed(*differences):
        parts = [SimpleNamespace(differences=[d], rows=1, baseline_value=1) for d in differences]
        found = noninferiority.judge_segments(
            {("c", str(n)): p for n, p in enumerate(parts)}, 0.1, 0
        )
        return [each.difference for each in found if each.verdict == "fail"]

    monkeypatch.setattr(noninferiority, "pooled", normal)
    assert failed(-2.1) == [-2.1]
    assert failed(-2.1, 0) == []
    assert failed(-2.1, -2.3) == [-2.3, -2.1]


def test_wrong_propensities_cannot_pass(repository):
    LOG.with_columns(propensity=0.5).write_parquet("log.parquet")
    verdict("--update")
    found = verdict(policy="column,name=retrained", margin=0.5)
    assert (found["exit_code"], "do not average 1" in found["reasons"][0]) == (3, True)


def test_floors(repository):
    value = verdict()["value"]
    floors = [value - 0.001, value + 0.001, value + 0.1]
    assert [verdict(min_value=floor)["exit_code"] for floor in floors] == [0, 3, 1]
    assert [verdict(min_effective_sample_size=n)["exit_code"] for n in (4000, 6000)] == [0, 1]


def test_segments_come_from_clusters_columns_and_a_table_of_users(repository):
    assert verdict(policy="column,name=unfair")["exit_code"] == 0
    LOG.select("user", plan=pl.col("cluster") == 3).unique().write_csv("users.csv")
    found = verdict(policy="column,name=unfair", segments="cluster,plan", users="users.csv")
    failed = {(s["column"], s["value"]) for s in found["segments"] if s["verdict"] == "fail"}
    assert (found["exit_code"], failed) == (1, {("cluster", "3"), ("plan", "true")})
    thin = verdict(policy="column,name=retrained", margin=0.1, segments=["cluster"])
    assert (thin["exit_code"], "too few rows to clear cluster" in thin["reasons"][1]) == (0, True)
    for column, words in {"user": "over 200 values", "reward": "cannot be a segment"}.items():
        configure(segments=[column])
        assert words in refusal("check")


def test_reports_for_ci_keep_text_as_text(repository):
    name, close = '<b>&"|\x01', {"policy": "column,name=retrained", "margin": 0.001}
    configure({"name": name, "policy": "column,name=worse"}, {"undecided": "pass"} | close)
    assert cli("check", "--junit", "out/j.xml", "--markdown", "out/m.md").exit_code == 1
    failed, skipped = ElementTree.parse("out/j.xml").iter("testcase")
    assert (failed.get("name"), failed.find("failure").get("type")) == ('<b>&"|\\x01', "fail")
    assert "rows" in skipped.find("skipped").get("message")
    assert Path("out/m.md").read_text().startswith("### nbreplay: the gate failed")
    assert "<b>" not in Path("out/m.md").read_text()
    assert len(cli("check", "--format", "csv").stdout.splitlines()) == 3


def test_the_configuration_is_found_and_its_paths_are_its_own(repository):
    text = Path("nbreplay.toml").read_text().replace("[[check]]", "[[tool.nbreplay.check]]")
    Path("nbreplay.toml").unlink()
    assert "there is no nbreplay.toml" in refusal("check")
    Path("pyproject.toml").write_text(f'\ufeff[project]\nname = "x"\n{text}out = "run"\n')
    Path("src").mkdir()
    os.chdir("src")
    assert cli("check", "--markdown", "here.md").exit_code == 0
    assert [file.name for file in Path().iterdir()] == ["here.md"]
    assert nbreplay.report(repository / "run").groups.height == 8


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("margin = 2", "2% is 0.02"),
        ('margin = "2%"', "2% is 0.02"),
        ("margn = 0.1", "Did you mean 'margin'"),
        ("policy = ", "not valid TOML"),
        ("[gate]", "unknown key 'gate'"),
        ('[[check]]\nname = "home"\nlog = ""\nbaseline = ""', "2 checks are named"),
        ('decisions = "d.csv"', "both a policy and decisions"),
        ("[[check]]", "missing required field"),
    ],
)
def test_a_wrong_configuration_is_refused(text, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configure(margin=None)
    Path("nbreplay.toml").write_text(Path("nbreplay.toml").read_text() + text)
    assert words in refusal("check")


def test_decisions_are_outside_the_fingerprint(repository):
    log = LOG.with_row_index("event_id")
    log.write_parquet("log.parquet")
    for name in ("baseline", "worse"):
        log.select("event_id", action=name).reverse().write_csv(f"{name}.csv")
    keys = {"policy": None, "decisions": "baseline.csv"}
    verdict("--update", **keys)
    assert verdict(**keys)["exit_code"] == 0
    assert verdict("--decisions", "worse.csv", **keys)["exit_code"] == 1


def test_in_pytest(repository):
    assert_no_regression(LOG, "column,name=baseline", Path("base"))
    assert_no_regression(name="home")
    with pytest.raises(AssertionError, match="worse than the baseline"):
        assert_no_regression("log.parquet", "column,name=worse", "base", margin=0.05)
    with pytest.raises(nbreplay.InputError, match="no baseline"):
        assert_no_regression(LOG, "uniform", "new")
    assert_no_regression(LOG, "uniform", "new", update=True)
    assert_no_regression(LOG, "uniform", "new", seed=1, margin=0.1)


def test_the_example_repositorys_workflow_passes_and_catches_a_bad_edit(tmp_path, monkeypatch):
    """Its baseline is of format 1, and is never recorded again: every release must open it."""
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/gated-repository", tmp_path / "copy"))
    steps = yaml.safe_load(Path(".github/workflows/policy.yml").read_text())["jobs"]["gate"][
        "steps"
    ]
    (line,) = (step["run"] for step in steps if step.get("name") == "Check")
    command = shlex.split(line.replace("$GITHUB_STEP_SUMMARY", "summary.md"))[1:]
    assert cli(*command, "--exact").exit_code == 0
    Path("ranker.py").write_text(Path("ranker.py").read_text().replace("age > 55", "age > 99"))
    assert cli(*command).exit_code == 1
    assert "retirees" in Path("summary.md").read_text()
    assert Path(steps[-1]["with"]["path"]).exists()


def test_our_own_gate_has_every_policy():
    checks = tomllib.loads((ROOT / "gate/nbreplay.toml").read_text())["check"]
    gated = {each["policy"].partition(",")[0] for each in checks}
    assert gated == {policy["name"] for policy in nbreplay.list_policies()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trial", "logs", "never"),
    [
        ("another seed: epsilon-greedy, 1,000 rows", 8, {"fail"}),
        ("as good a model, a skewed logger", 8, {"fail"}),
        ("loss of 10%, rare clicks", 8, {"pass"}),
        ("loss of 10%, one lucky row", 3, {"pass"}),
        ("loss of 10%, rows as `sample` says", 3, {"pass", "undecided"}),
        ("loss of 10%, rows as `check` says", 3, {"pass", "undecided"}),
        ("the same mean, one cluster hurt", 3, {"pass", "undecided"}),
    ],
)
def test_a_slice_of_the_study(trial, logs, never, tmp_path):
    found = study.study(study.TRIALS[trial], logs, tmp_path)
    assert not never & set(found)
    assert "cluster" not in trial or found["named"] == logs
