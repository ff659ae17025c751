"""The advice: which policy to ship, and whom it hurts."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import nbreplay
from benchmarks import advice as study
from nbreplay.estimators import Estimate
from nbreplay.replay.results.gains import gains_over
from nbreplay.reports.database import opened
from nbreplay.reports.harm import testing
from nbreplay.reports.page.looks import short_labels
from tests.helpers import cli, random_log, refusal, shared, text_of

FIRST, SECOND = "constant,action=0", "constant,action=1"


@pytest.fixture
def advised(tmp_path):
    def advise(log, policies, by="cluster", against=None, **options):
        nbreplay.evaluate(log, policies, out=tmp_path / "run", force=True, **options)
        return nbreplay.report(tmp_path / "run", by, against=against).advice

    return advise


def log_of(many, few=None, rows=40_000):
    """Each action's click rate for most users, and for the tenth who form the cluster `few`."""
    rng = np.random.default_rng(0)
    user, action = rng.integers(2000, size=rows), rng.integers(len(many), size=rows)
    rates = np.where(user < 200, np.take(few or many, action), np.take(many, action))
    columns = {"user": user, "action": action, "reward": rng.random(rows) < rates}
    cluster = np.where(user < 200, "few", "many")
    return pl.DataFrame(columns | {"cluster": cluster, "propensity": np.full(rows, 1 / len(many))})


def test_of_tied_policies_the_harmless_one_is_advised(advised):
    found = advised(log_of([0.55, 0.5, 0.1], [0.1, 0.5, 0.5]), [FIRST, SECOND])
    assert (found.verdict, found.policy, sorted(found.tied)) == ("ship", SECOND, [FIRST, SECOND])
    assert found.hurt == {FIRST: ["few"], SECOND: []}
    assert "could have gone unseen" in found.reasons[2]


def test_a_clear_winner_that_hurts_is_advised_with_whom_and_how_much(advised):
    found = advised(log_of([0.8, 0.5, 0.0], [0.1, 0.6, 0.5]), [FIRST, SECOND])
    assert (found.policy, found.tied) == (FIRST, [])
    assert found.reasons[2] in [
        f"{FIRST} would hurt few (by {x} a row)." for x in (0.29, 0.3, 0.31)
    ]
    assert f"If nobody may lose, {SECOND}" in found.reasons[3]


def test_keep_needs_every_policy_to_be_shown_no_better(advised):
    log = log_of([0.2, 0.4, 0.6])
    assert advised(log, FIRST).verdict == "keep"
    assert advised(log_of([0.0, 0.5]), FIRST).verdict == "keep"
    assert advised(log, [FIRST, SECOND]).verdict == "undecided"
    assert advised(log, [FIRST, SECOND], against=SECOND).verdict == "keep"
    assert advised(log, [FIRST, SECOND], against=FIRST).policy == SECOND


def test_the_rows_that_it_asks_for_would_decide(advised):
    words = advised(log_of([0.5] * 3, rows=3000), SECOND).reasons[2].split()
    needed, effect = int(words[1].replace(",", "")), float(words[-3])
    assert needed > 3000
    rates = [0.5 - effect, 0.5 + effect, 0.5]
    words = advised(log_of(rates, rows=2 * needed), SECOND).reasons[1].split()
    half_width = (float(words[-3]) - float(words[-5])) / 2
    assert half_width * 2**0.5 == pytest.approx(effect * 1.96 / 2.8, rel=0.15)


def test_more_policies_need_more_evidence(advised):
    log = log_of([0.7, 0.5, 0.3], rows=20_000)
    widths = []
    for policies in ([FIRST], {"a": FIRST, "b": SECOND, "c": "uniform", "d": "constant,action=2"}):
        words = advised(log, policies).reasons[1].split()
        widths.append(float(words[-3]) - float(words[-5]))
    assert widths[1] / widths[0] == pytest.approx(2.5 / 1.96, rel=0.06)


@pytest.mark.parametrize(
    ("log", "policy", "words"),
    [
        (log_of([0.9, 0.1], rows=120), FIRST, "rows, against these 120"),
        (log_of([0.9, 0.1]), "constant,action=7", "Log some traffic that explores them"),
        (log_of([0.9, 0.1]).with_columns(propensity=0.25), FIRST, "Check the propensity column"),
        (random_log(200), "linucb", "--learn-from completed"),
    ],
)
def test_an_obstacle_leaves_it_undecided_and_says_what_would_decide(advised, log, policy, words):
    found = advised(log, policy)
    assert (found.verdict, found.policy, found.hurt) == ("undecided", None, {policy: []})
    assert words in " ".join(found.reasons)
    assert "No harm" not in " ".join(found.reasons)


def test_a_learner_that_is_behind_after_few_rounds_is_not_turned_down(advised):
    log = log_of([0.9, 0.1], rows=8000)
    action = 1 * (np.random.default_rng(1).random(8000) < 0.05)
    log = log.with_columns(action=action, reward=1 - action, propensity=0.95 - 0.9 * action)
    assert advised(log, "uniform").verdict == "keep"
    found = advised(log, "epsilon-greedy,epsilon=0.9", features=[])
    assert found.verdict == "undecided"
    assert "--learn-from completed" in found.reasons[1]


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["accepted", "completed"])
@pytest.mark.parametrize("campaign", ["all", "men"])
def test_the_open_bandit_thompson_samples_decide_nothing(advised, campaign, rule, tmp_path):
    source = shared(f"data/obd/bts/{campaign}/{campaign}.csv.gz")
    log = nbreplay.import_obd([source], tmp_path / "log").path
    found = advised(log, ["linucb", "uniform"], learn_from=rule, reward_model="ridge")
    assert found.verdict == "undecided"


def test_harm_in_a_crossing_that_nobody_named_is_found():
    assert study.with_harm(1000, harm=0.2) == (True, True)
    assert study.without_effect(1000) == (False, False)


def test_rules_come_from_the_users_table_too_with_missing_values_and_odd_text(tmp_path):
    log = log_of([0.6, 0.4], [0.1, 0.9]).drop("cluster")
    nbreplay.evaluate(log, FIRST, out=tmp_path / "run")
    user = pl.int_range(2000)
    users = pl.select(
        user=user,
        plan=pl.when(user % 1000 < 200).then(pl.lit("o'; --")).otherwise(pl.lit("free")),
        income=pl.when(user >= 1000).then(user * 1.5),
    )
    found = nbreplay.report(tmp_path / "run", users=users).advice
    assert found.hurt == {FIRST: ["plan = o'; -- and income is missing"]}


def test_by_crosses_columns_and_the_advice_tests_those_segments(tmp_path):
    log = log_of([0.6, 0.4], [0.1, 0.9]).drop("cluster")
    log = log.with_columns(old=pl.col("user") % 1000 < 200, place=pl.col("user") // 1000)
    log = log.with_columns(pl.col("place").replace_strict({0: "Paris, TX", 1: "Rome"}))
    nbreplay.evaluate(log, FIRST, out=(run := tmp_path / "run"))
    found = nbreplay.report(run, ["place", "old"], against="logged")
    assert found.groups["place, old"][0] == '"Paris, TX", true'
    assert found.groups["rows"].to_list()[0] == (log["user"] < 200).sum()
    assert found.groups.height == 4
    assert found.advice.hurt[FIRST][0] == '"Paris, TX", true'
    for flags in (["--by", "place,old"], ["--by", "place", "--by", "old"]):
        printed = cli("report", run, *flags, "--against", "logged", "--format", "json").stdout
        assert json.loads(printed)["advice"] == found.to_dict()["advice"]
    assert nbreplay.report(run, "cold-start,place").groups.height == 4
    assert "cannot be crossed" in refusal("report", run, "--by", "action,place")


def test_harm_is_tested_in_the_logs_clusters_and_a_policys_own_are_another_view(tmp_path):
    log = random_log(3000, users=20).with_columns(cluster=pl.format("c{}", pl.col("user") % 2))
    nbreplay.evaluate(log, "dynucb,clusters=3", out=(run := tmp_path / "run"))
    common, own = (nbreplay.report(run, by, against="logged") for by in ("cluster", "own-cluster"))
    assert set(common.groups["cluster"]) == {"c0", "c1"}
    assert set(own.groups["cluster"]) <= {"0", "1", "2"}


def test_every_output_leads_with_the_same_answer(tmp_path):
    result = nbreplay.evaluate(log_of([0.6, 0.4]), [SECOND, FIRST], out=(run := tmp_path / "run"))
    answer = nbreplay.report(run).advice.reasons[0]
    assert answer.startswith(f"Ship {FIRST}: it would have earned")
    assert text_of(result).startswith(answer.replace("Ship ", "").replace(": it", ""))
    for form in ("table", "markdown"):
        assert cli("report", run, "--format", form).stdout.startswith(answer)
    nbreplay.report_html(run, tmp_path / "page.html")
    assert f"<h1>{answer}</h1>" in (tmp_path / "page.html").read_text()


def test_evaluate_answers_about_the_policy_that_against_names():
    result = nbreplay.evaluate(log_of([0.2, 0.5, 0.6]), SECOND, against="constant,action=2")
    assert text_of(result).startswith("Keep constant,action=2")


def test_an_estimate_without_an_interval_decides_nothing():
    result = nbreplay.evaluate(log_of([0.6, 0.4]), FIRST, estimators="dm")
    assert "since the estimate for it has no interval" in text_of(result)


def test_the_search_takes_empty_constant_and_odd_columns(advised):
    log = log_of([0.6, 0.4], rows=4000).with_columns(
        no_text=pl.lit(None, pl.String),
        no_number=pl.lit(None, pl.Float64),
        same=1,
        flag=pl.col("user") % 2 == 0,
        huge=pl.col("user") * 1e300,
        unbounded=1 / (pl.col("user") % 3),
        money=pl.col("user").cast(pl.Decimal(10, 2)),
        day=pl.col("user").cast(pl.Date),
    )
    found = advised(log, FIRST)
    assert (found.verdict, found.hurt) == ("ship", {FIRST: []})


def test_warnings_with_one_cause_share_a_heading_and_its_remedy(save):
    policies = [word for action in range(3) for word in ("-p", f"constant,action={action}")]
    lines = cli("evaluate", save(log_of([0.5] * 3, rows=150)), *policies).stderr.splitlines()
    start = lines.index("warning: Too little data. Use a longer log, or one closer to this policy.")
    assert lines[start + 1].startswith(f"- {FIRST}")
    assert sum("one closer" in line for line in lines) == 1


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["linucb,alpha=1", "lints"], ["linucb,alpha=1", "lints"]),
        (["/a/very/long/folder/of/models/ranker.py:R"], ["ranker.py:R"]),
        ([f"/a/very/long/folder/{at}/model.csv" for at in "ab"], ["1: model.csv", "2: model.csv"]),
    ],
)
def test_short_labels(names, labels):
    assert short_labels(names) == labels


def test_gains_that_are_not_paired_hold_together():
    own = Estimate(0.5, 0.47, 0.53)
    values = {"logged": Estimate(0.4, 0.36, 0.44), "a": own, "b": own, "c": own}
    reach = 0.05 * norm.isf(0.025 / 3) / 1.96
    gain = gains_over("logged", values, [])["a"]
    assert (gain.low, gain.high) == pytest.approx((0.1 - reach, 0.1 + reach), rel=1e-3)


@pytest.mark.parametrize(("groups", "hurt"), [(1, True), (10, False)])
def test_the_more_groups_are_tested_the_clearer_a_loss_must_be(groups, hurt, tmp_path):
    """A loss of two standard errors is significant at 5% alone, but not as one of ten."""
    nbreplay.evaluate(random_log(), "uniform", out=tmp_path / "run")
    means = (
        "SELECT 'a' AS policy, range AS label, 100 AS rows, 0.2 AS regret, 0.01 AS variance, "
        f"0 AS jump, 0 AS unsupported, false AS weights_off FROM range({groups})"
    )
    with opened(tmp_path / "run", None, None) as (connection, _):
        assert {each["hurt"] for each in testing.tested(connection, means, 0.05)} == {hurt}
