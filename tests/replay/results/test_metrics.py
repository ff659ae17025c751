"""Several metrics at once, and guardrails: in a result, its advice, its reports and the gate."""

import csv
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks.slate_world import PROPENSITIES, SlateWorld
from nbreplay import InputError
from tests.helpers import cli, one, refusal, text_of, values

CLICKS, PRICES, DELAYS = np.array([[0.1, 0.3, 0.4, 0.2], [10, 5, 1, 6], [50, 50, 50, 90]])
SAFE, CHEAP, SLOW = (f"constant,action={action}" for action in (1, 2, 3))


def shop(rows=20_000, seed=0):
    """Action 2 gets the most clicks and the least revenue. Action 3 is slow."""
    rng = np.random.default_rng(seed)
    action = rng.choice(4, rows, p=(odds := np.array([0.55, 0.15, 0.15, 0.15])))
    click = rng.random(rows) < CLICKS[action]
    return pl.DataFrame(
        {
            "action": action,
            "propensity": odds[action],
            "reward": click * 1,
            "revenue": click * PRICES[action] * rng.uniform(0.5, 1.5, rows),
            "latency": DELAYS[action] + rng.uniform(-20, 20, rows),
            "region": rng.integers(3, size=rows),
            "context": rng.normal(size=(rows, 2)),
        }
    )


LOG = shop()


def test_a_metric_gets_what_it_would_as_the_reward():
    policies, names = [SAFE, CHEAP], ["dr", "snips", "ips", "replay", "dm", "switch-dr"]
    result = nbreplay.evaluate(LOG, policies, metrics=["revenue", "LATENCY"], estimators=names)
    assert result.results[0].estimates == one(LOG, SAFE, estimators=names).estimates
    for metric in ("revenue", "latency"):
        alone = nbreplay.evaluate(LOG, policies, map={"reward": metric}, estimators=names)
        for found, expected in zip(result.results, alone.results, strict=True):
            assert found.metrics[metric].estimates == expected.estimates
        assert result.results[1].metrics[metric].comparisons == alone.comparisons
        logged = result.log.metrics[metric]
        assert (logged.value, logged.range) == (alone.log.mean_reward, alone.log.reward_range)


def test_no_policy_sees_a_metric():
    with_metric = one(LOG, "linucb", features="re*", metrics="revenue")
    assert with_metric.estimates == one(LOG, "linucb", features="region").estimates
    for policy, features in (("linucb", "revenue"), ("column,name=revenue", None)):
        with pytest.raises(InputError, match="'revenue' is a metric"):
            one(LOG, policy, features=features, metrics="revenue")


def test_a_ratios_interval_covers_and_is_no_wider_than_it_must_be():
    options = {"metrics": "revenue/reward", "estimators": ["dr", "ips", "replay"], "against": SLOW}
    results = [nbreplay.evaluate(shop(3000, seed), SAFE, **options) for seed in range(40)]
    found = [
        r.metrics["revenue/reward"] for each in results for r in each.results if r.policy == SAFE
    ]
    for name in options["estimators"]:
        value, low, high = np.array([list(vars(e.estimates[name]).values()) for e in found]).T
        assert np.mean((low < 5) & (high > 5)) >= 0.9
        assert np.mean(high - low) < 3 * 3.92 * value.std()
    assert np.mean([e.comparisons[0].low < -1 < e.comparisons[0].high for e in found]) >= 0.9


def test_a_ratio_of_next_to_nothing_has_no_interval():
    log = LOG.with_columns(rare=(pl.int_range(LOG.height) == LOG["action"].arg_max()) * 1)
    found = one(log, SLOW, guardrails={"revenue/rare": 0.5}, estimators="ips").metrics[
        "revenue/rare"
    ]
    assert (found.headline.low, found.guardrail) == (None, "undecided")
    assert "cannot be told from 0" in found.warnings[-1]


@pytest.mark.parametrize(
    ("policies", "guardrails", "verdict", "words"),
    [
        ([SAFE, CHEAP], None, CHEAP, "would have earned"),
        ([SAFE, CHEAP], "revenue=2%", SAFE, "but breaks the guardrail on revenue"),
        ([CHEAP], {"revenue": 0.02}, "keep", "no policy here does better within the guardrails"),
        ([CHEAP], {"revenue": 0.9}, CHEAP, "keeps within the guardrail on revenue"),
        ([CHEAP], {"revenue/reward": 0.5}, "keep", "breaks the guardrail on revenue/reward"),
        ([CHEAP], {"revenue": 0.6}, "undecided", "cannot show that it keeps within the guardrail"),
        ([CHEAP, SLOW], ["revenue=0.1", "-latency=0.05"], "keep", "may rise by"),
        ([SAFE], ["-latency=0"], SAFE, "keeps within"),
        ([SAFE], ["latency=0.01"], "keep", "may fall by"),
    ],
)
def test_the_advice_ships_nothing_that_may_break_a_guardrail(
    policies, guardrails, verdict, words, tmp_path
):
    result = nbreplay.evaluate(LOG, policies, guardrails=guardrails, out=tmp_path / "run")
    advice = nbreplay.report(tmp_path / "run").advice
    assert (advice.policy or advice.verdict) == verdict
    assert words in " ".join(advice.reasons) and words in text_of(result)
    assert text_of(result).lower().startswith(verdict)


def test_a_guardrail_is_judged_against_the_reference_of_the_advice(tmp_path):
    options = {"guardrails": {"revenue": 0.05}, "out": tmp_path / "run"}
    result = nbreplay.evaluate(LOG, ["constant,action=0", SAFE, CHEAP], against=SLOW, **options)
    verdicts = {each.policy: each.metrics["revenue"].guardrail for each in result.results}
    assert (verdicts[SAFE], verdicts[CHEAP], verdicts[SLOW]) == ("holds", "broken", None)
    assert nbreplay.report(tmp_path / "run", against=SAFE).advice.verdict == "keep"


def test_a_starved_learners_guardrail_is_judged_on_all_rounds(automatic_completed_replay):
    result = nbreplay.evaluate(shop(4000), "linucb", guardrails={"revenue": 0.02})
    assert result.results[0].completed.metrics["revenue"].guardrail == "broken"
    assert "breaks the guardrail on revenue" in text_of(result)


def test_the_command_prints_metrics_in_every_format(save):
    command = "evaluate", save(LOG), "-p", SAFE, "--metric", "revenue", "--guardrail", "-latency=5%"
    found = json.loads(cli(*command, "--format", "json").stdout)["results"][0]["metrics"]
    assert found["revenue"]["estimates"]["dr"]["value"] == pytest.approx(1.5, rel=0.1)
    assert found["latency"]["comparisons"][0]["verdict"] == "better"
    rows = list(csv.DictReader(cli(*command, "--format", "csv").stdout.splitlines()))
    assert [row["metric"] for row in rows if row["estimator"] == "dr"] == ["", "revenue", "latency"]
    assert "guardrail of +5%" in cli(*command).stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--metric profit", "no column 'profit'"),
        ("--metric day", "needs numbers or booleans"),
        ("--metric context", "is the log's context"),
        ("--metric action", "is the log's action"),
        ("--metric gaps", "row 1"),
        ("--metric revenue=0:1", "--metric revenue: the rewards run from"),
        ("--guardrail revenue", "METRIC=MARGIN"),
        ("--guardrail revenue=2", "A margin of 2% is 0.02"),
        ("--guardrail revenue=0.1 --guardrail -Revenue=0.1", "given twice"),
    ],
)
def test_refusals(flags, words, save):
    log = LOG.with_columns(
        gaps=pl.when(pl.int_range(LOG.height) != 1).then(1.0), day=pl.date(2026, 1, 1)
    )
    assert words in refusal("evaluate", save(log), "-p", SAFE, *flags.split())


def test_reports_take_a_metric(tmp_path):
    run, options = tmp_path / "run", {"metrics": "revenue/reward", "guardrails": "-latency=0.05"}
    nbreplay.evaluate(LOG, [CHEAP, SLOW], out=run, **options)
    nbreplay.evaluate(LOG, [CHEAP, SLOW], out=tmp_path / "plain", map={"reward": "revenue"})
    found = nbreplay.report(run, "region", against="logged", metric="revenue")
    expected = nbreplay.report(tmp_path / "plain", "region", against="logged").groups
    figures = ["loss", "low", "high"]
    np.testing.assert_allclose(found.groups[figures], expected[figures], atol=0.02)
    assert (found.metric, found.advice) == (
        "revenue",
        nbreplay.report(run, "region", against="logged").advice,
    )
    for metric, slow in (("latency", True), ("-revenue", True), ("revenue", False)):
        groups = nbreplay.report(run, "region", against=CHEAP, metric=metric).groups
        assert groups["flagged"].to_list() == [slow] * 3
    regret = nbreplay.query(
        run, "SELECT regret FROM policy_regret ORDER BY policy", metric="latency"
    )
    assert regret["regret"].to_list() == pytest.approx([-6, 34], abs=1)
    assert nbreplay.query(run, "FROM trace").columns == (
        nbreplay.query(tmp_path / "plain", "FROM trace").columns
    )
    broken = "SELECT DISTINCT policy, metric FROM metrics WHERE guardrail = 'broken'"
    assert nbreplay.query(run, broken).rows() == [(SLOW, "latency")]
    assert cli("report", run, "--metric", "latency", "--html", tmp_path / "p.html").exit_code == 0
    page = (tmp_path / "p.html").read_text()
    assert "worse off in latency" in page and "guardrail of +5%" in page
    assert "numerator" in refusal("report", run, "--metric", "revenue/reward")
    assert "no metric 'profit'" in refusal("query", run, "FROM trace", "--metric", "profit")
    assert "is a metric" in refusal("report", run, "--by", "latency")


def gate(**keys):
    """The outcome of one check, whose baseline is recorded first if there is none."""
    keys = {"name": "home", "log": "log.parquet", "baseline": "base"} | keys
    lines = (f"{key} = {json.dumps(value).replace(':', '=')}\n" for key, value in keys.items())
    Path("nbreplay.toml").write_text("[[check]]\n" + "".join(lines))
    return nbreplay.check(update=not Path("base").exists()).checks[0]


def test_the_gate_fails_a_broken_guardrail(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_parquet("log.parquet")
    gate(policy=SAFE)
    assert gate(policy=CHEAP).verdict == "pass"
    for keys in ({"guardrail": "revenue=2%"}, {"guardrails": {"revenue/reward": 0.02}}):
        assert gate(policy=CHEAP, **keys).verdict == "fail"
        assert gate(policy=SAFE, **keys).verdict == "pass"
    (found,) = gate(policy=CHEAP, guardrail="revenue=2%").guardrails
    paired = one(LOG, CHEAP, map={"reward": "revenue"}).headline.value - found.baseline_value
    assert (found.difference, found.baseline_value) == pytest.approx((paired, 1.5), rel=0.05)
    assert "breaks a guardrail, with a fall in revenue" in " ".join(cli("check").stdout.split())
    assert gate(policy=CHEAP, guardrails=["-latency=0.05"]).verdict == "pass"
    assert gate(policy=CHEAP, guardrails=["-latency=0"]).verdict == "undecided"


@pytest.mark.parametrize("estimator", ["sn-rips", "cascade-dr", "pbm", "slate-ips"])
def test_the_gate_goes_by_a_weighting_of_slates(estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = SlateWorld(items=6, slots=3, distance=1.0)
    world.log(4000, 0).write_parquet("log.parquet")
    keys = {"estimator": estimator, "map": PROPENSITIES, "guardrail": "revenue=0.02"}
    gate(policy=world.policy, **keys)
    assert gate(policy=world.policy, **keys).changed == 0
    found = gate(policy="uniform", **keys)
    options = {"estimators": estimator, "map": PROPENSITIES, "against": world.policy}
    paired = nbreplay.evaluate("log.parquet", "uniform", **options).comparisons[0]
    assert (found.verdict, found.guardrails[0].verdict) == ("fail", "fail")
    assert found.difference == pytest.approx(paired.difference, rel=0.1)


def test_metrics_of_slates_come_per_impression_too():
    log = SlateWorld(items=6, slots=3).log(500, 0)
    options = {"map": PROPENSITIES, "estimators": ["cascade-dr", "rips", "pbm"]}
    found = one(log, "uniform", metrics="revenue", position_bias=[1, 0.7, 0.6], **options)
    options["map"] = PROPENSITIES | {"reward": "revenue"}
    alone = one(log, "uniform", position_bias=[1, 0.7, 0.6], **options)
    assert values(found.metrics["revenue"]) == pytest.approx(values(alone))
    assert found.metrics["revenue"].per_impression["rips"] == alone.per_impression["rips"]


def test_pbm_judges_no_guardrail_on_a_metric_that_does_not_fall_with_the_slot(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    world, guardrails = SlateWorld(items=6, slots=3), {"revenue": 0.02, "-latency": 0.5}
    world.log(3000, 0).write_parquet("log.parquet")
    found = one("log.parquet", world.policy, estimators="pbm", guardrails=guardrails).metrics
    assert (found["revenue"].guardrail, found["revenue"].warnings) == ("holds", [])
    assert found["latency"].guardrail == "undecided"
    assert "latency is not shown to fall from slot to slot" in found["latency"].warnings[0]
    keys = {"estimator": "pbm", "guardrails": guardrails}
    gate(policy="uniform", **keys)
    assert [e.verdict for e in gate(policy=world.policy, **keys).guardrails] == [
        "pass",
        "undecided",
    ]


def test_the_gate_lets_nothing_through_on_a_false_assumption(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = SlateWorld("cascade")
    world.log(6000, 0).write_parquet("log.parquet")
    gate(policy="logged", map=PROPENSITIES)
    found = gate(policy=world.policy, map=PROPENSITIES, undecided="pass")
    assert (found.exit_code, "assumption fails" in found.reasons[0]) == (3, True)
