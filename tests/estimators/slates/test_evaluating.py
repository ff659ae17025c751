"""Logs of rankings, as rankers write them, through `evaluate` and `inspect`."""

import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks.slate_world import PROPENSITIES, SlateWorld
from nbreplay import InputError
from tests.helpers import cli, one, refusal, resumed_to_the_end, text_of, values, warned

WORLD = SlateWorld(items=6, slots=3, distance=1.0)
LOG, SOFT = WORLD.log(1500, 0), WORLD.policy
ALL = ["cascade-dr", "sn-cascade-dr", "rips", "sn-slate-ips", "sn-iips", "pbm"]
MARGINALS_ONLY = LOG.drop("slot_propensities")


def test_a_log_without_the_new_roles_keeps_its_estimators_and_its_features():
    result = nbreplay.evaluate(LOG, SOFT)
    found = result.results[0]
    assert list(found.estimates) == ["dr", "snips", "ips", "replay", "dm"]
    assert found.per_impression["dr"].value == pytest.approx(3 * found.headline.value)
    assert (result.log.impressions, set(result.assumptions)) == (1500, set(found.estimates))
    assert "means per row, which is one slot" in text_of(result)
    roles = {each.name: each.role for each in nbreplay.inspect(LOG, features="pre*").columns}
    assert (roles["prefix_propensity"], roles["slot_propensities"]) == (
        "feature",
        "slot_propensities",
    )


def test_prefixes_add_a_check_and_alone_change_the_headline():
    assert list(one(LOG, SOFT, map=PROPENSITIES).estimates)[::5] == ["dr", "sn-rips"]
    alone = one(MARGINALS_ONLY.drop("propensity"), SOFT, map=PROPENSITIES)
    both = one(LOG, SOFT, map=PROPENSITIES, estimators=list(alone.estimates))
    assert alone.estimator == "cascade-dr"
    assert values(alone) == pytest.approx(values(both))


def test_the_loggers_scores_give_what_its_propensities_do():
    stated = one(LOG, SOFT, map=PROPENSITIES, estimators=ALL)
    doubled = MARGINALS_ONLY.drop("propensity").with_columns(pl.col("scores") * 2)
    options = {"map": {"logging_scores": "scores"}, "logging_temperature": 2}
    assert values(one(doubled, SOFT, estimators=ALL, **options)) == pytest.approx(values(stated))
    with pytest.raises(InputError, match=r"'scores'.*row 0.*`logging_temperature`"):
        one(LOG, SOFT, estimators=ALL, **options)


def test_a_row_per_impression_gives_the_same(tmp_path):
    lists = "action", "reward", "propensity", "prefix_propensity", "slot_propensities"
    wide = LOG.group_by("impression", maintain_order=True).agg(
        *lists, pl.col("context", "mine").first()
    )
    wide.write_parquet(table := tmp_path / "wide.parquet")
    flags = "--slates", "--map", "prefix_propensity=prefix_propensity", "-o", tmp_path / "log"
    assert cli("import", "table", table, *flags).exit_code == 0
    expected = values(one(LOG, SOFT, map=PROPENSITIES, estimators=ALL))
    assert values(one(tmp_path / "log", SOFT, estimators=ALL)) == pytest.approx(expected)


def test_slots_may_come_in_any_order():
    shuffled = LOG.sort("impression", pl.col("position") * 7 % 3 - pl.col("action"))
    names = ["rips", "sn-slate-ips", "pbm"]
    found, expected = (
        one(log, SOFT, map=PROPENSITIES, estimators=names) for log in (shuffled, LOG)
    )
    assert values(found) == pytest.approx(values(expected))


class Scorer:
    columns = ("mine",)

    def score(self, frame):
        return frame["mine"].to_numpy()[np.arange(frame.height), frame["candidate"]]


class Lister:
    columns = ("mine",)

    def rank(self, frame):
        return np.argsort(-frame["mine"].to_numpy(), axis=1)[:, :3].tolist()


def test_a_ranker_may_be_a_column_a_class_or_a_file():
    ranked = np.argsort(-LOG["mine"].to_numpy(), axis=1)
    log = LOG.with_columns(ranked=pl.Series(ranked.tolist()), event_id=pl.int_range(LOG.height))
    policies = ["column,name=mine,holds=scores", "column,name=ranked,holds=ranking", Scorer, Lister]
    options = {"map": PROPENSITIES, "estimators": ["pbm", "iips", "rips"]}
    decisions = log.select("event_id", actions="ranked")
    first, *others = nbreplay.evaluate(log, policies, decisions=decisions, **options).results
    assert [values(each) for each in others] == [pytest.approx(values(first))] * 4
    softened = nbreplay.evaluate(log, [policies[0], Scorer], temperature=1, **options).results
    expected = values(one(log, SOFT, **options))
    assert [values(each) for each in softened] == [pytest.approx(expected)] * 2
    assert expected != pytest.approx(values(first))


def test_open_bandit_pipelines_slates():
    rng = np.random.default_rng(0)
    action = np.concatenate([rng.permutation(4)[:2] for _ in range(200)])
    feedback = {
        "n_rounds": 200,
        "n_unique_action": 4,
        "slate_id": np.repeat(np.arange(200), 2),
        "context": rng.normal(size=(200, 2)),
        "action": action,
        "position": np.tile([0, 1], 200),
        "reward": (rng.random(400) < 0.1 + 0.2 * action) * 1,
        "pscore": np.full(400, 1 / 12),
        "pscore_item_position": np.full(400, 1 / 4),
    }
    found = one(feedback, "uniform", estimators=["ips", "rips", "slate-ips", "pbm"])
    assert values(found) == pytest.approx(dict.fromkeys(found.estimates, feedback["reward"].mean()))


def test_a_cascade_is_warned_of_and_blocks_the_advice():
    world = SlateWorld("cascade")
    log = world.log(6000, 0)
    result = nbreplay.evaluate(log, world.policy, map=PROPENSITIES)
    found = result.results[0]
    assert not found.per_impression["dr"].low < world.truth < found.per_impression["dr"].high
    assert warned(found, "The headline's assumption fails") and warned(found, "--estimator sn-rips")
    assert text_of(result).startswith("Undecided")
    right = nbreplay.evaluate(log, world.policy, map=PROPENSITIES, estimators=["sn-rips", "ips"])
    estimate = right.results[0].per_impression["sn-rips"]
    assert estimate.low < world.truth < estimate.high
    assert warned(right.results[0], "Do not go by sn-iips")
    assert "would have earned" in text_of(right)[:100]
    assert not warned(one(LOG, SOFT, map=PROPENSITIES, estimators=ALL), "disagree")


def test_the_error_of_an_estimated_position_bias_is_the_jackknifes():
    """The ranker shows the logger's items in reverse, so its value hangs on the bias."""
    world = SlateWorld(items=4, slots=4, skew=2.0)
    log = world.log(4000, 0).with_columns(mine=pl.col("scores") * -1)
    policy, group = "column,name=mine,holds=scores", pl.col("impression") % 40
    result = nbreplay.evaluate(log, policy, estimators="pbm")
    rest = [
        one(log.filter(group != at), policy, estimators="pbm").headline.value for at in range(40)
    ]
    error, found = np.std(rest) * 39**0.5, result.results[0].headline
    assert (found.high - found.low) / 2 == pytest.approx(1.96 * error, rel=0.3)
    bias = [each.value for each in result.log.position_bias]
    given = one(log, policy, estimators="pbm", position_bias=bias).headline
    assert given.value == pytest.approx(found.value)
    assert given.high - given.low != pytest.approx(found.high - found.low, rel=0.02)


def test_impressions_of_different_lengths():
    log = LOG.filter(pl.col("position") <= pl.col("impression") % 3)
    result = nbreplay.evaluate(log, ["logged", SOFT], map=PROPENSITIES, estimators=ALL)
    logged, found = result.results
    assert logged.per_impression["rips"].value == pytest.approx(log["reward"].sum() / 1500)
    ranges = [(each.low, each.high) for each in found.per_impression.values()]
    assert max(low for low, _ in ranges) < min(high for _, high in ranges)
    assert found.per_impression["pbm"].high > 2 * found.estimates["pbm"].high
    assert found.warnings == []


@pytest.mark.parametrize("policy", ["linucb", "lints", "epsilon-greedy"])
def test_a_learner_fills_slates_under_every_weighting(policy):
    found = one(LOG, policy, map=PROPENSITIES, estimators=ALL, holdout=0.5)
    ranges = [(each.low, each.high) for each in found.estimates.values()]
    assert max(low for low, _ in ranges) < min(high for _, high in ranges)


def test_workers_and_resuming_change_nothing(small_shards, save, tmp_path):
    log = save(WORLD.log(120, 1))
    options = {"map": PROPENSITIES, "estimators": ALL, "guardrails": {"revenue/reward": 0.1}}
    options |= {"metrics": ["latency"], "position_bias": [1, 0.7, 0.5]}
    expected = nbreplay.evaluate(log, [SOFT, "linucb"], **options).to_dict()
    resumed, stops = resumed_to_the_end(log, [SOFT, "linucb"], checkpoint=tmp_path / "c", **options)
    assert (resumed.to_dict(), stops > 3) == (expected, True)
    assert nbreplay.evaluate(log, [SOFT, "linucb"], jobs=2, **options).to_dict() == expected


@pytest.mark.parametrize(
    ("log", "flags", "words"),
    [
        (MARGINALS_ONLY, "--estimator rips", "--map prefix_propensity=COLUMN"),
        (MARGINALS_ONLY, "--estimator slate-ips", "--map slate_propensity=COLUMN"),
        (MARGINALS_ONLY, "--estimator pbm", "--map slot_propensities=COLUMN"),
        (MARGINALS_ONLY, "--estimator pseudo-inverse", "drew its slots independently"),
        (LOG.drop("impression"), "--estimator rips", "--map impression=COLUMN"),
        (
            LOG[1:],
            "--estimator rips --map logging_scores=scores",
            "whole impressions, and the one at",
        ),
    ],
)
def test_a_lacking_column_is_named_with_the_estimators_that_can_run(log, flags, words, save):
    message = refusal("evaluate", save(log), "-p", SOFT, *flags.split())
    possible = message.split("can run on this log are ")[1].strip(".\n").split(", ")
    assert words in message
    assert flags.split()[1] not in possible
    assert None not in values(one(log, SOFT, estimators=possible)).values()


@pytest.mark.parametrize(
    ("changed", "options", "words"),
    [
        ({"prefix_propensity": 1.5}, {}, r"outside \(0, 1\].*row 0"),
        ({"prefix_propensity": pl.col("propensity")}, {}, "grows from one slot to the next"),
        ({"slot_propensities": [0.1, 0.1, 0.1]}, {}, "does not give the row's slot its"),
        ({"reward": pl.col("position") == 0}, {}, "positions 0 and 1 have no reward.*`position_b"),
        ({}, {"position_bias": [1, 0.5]}, "each of the 3 slots"),
        ({}, {"position_bias": [1, 0.5, 0.2], "estimators": "ips"}, "is for the estimator pbm"),
        ({}, {"learn_from": "completed"}, "completed replay takes each slot by itself"),
        ({}, {"action_cost": {0: 0.1}}, "pbm cannot take `action_cost`"),
    ],
)
def test_refusals(changed, options, words):
    with pytest.raises(InputError, match=words):
        one(LOG.with_columns(**changed), SOFT, **{"map": PROPENSITIES, "estimators": ALL} | options)


def test_a_policy_that_says_too_little_is_refused_only_if_the_estimator_was_asked_for():
    log, policy = LOG.with_columns(own="propensity"), "column,name=own"
    with pytest.raises(InputError, match="rips needs it to give scores or a ranked list"):
        one(log, policy, map=PROPENSITIES, estimators="rips")
    found = values(one(log, policy, map=PROPENSITIES))
    assert (found["ips"], found["sn-rips"]) == (pytest.approx(LOG["reward"].mean()), None)


def test_inspect_says_which_assumptions_the_log_supports(save):
    found = json.loads(cli("inspect", save(LOG), "--format", "json").stdout)
    supported = {each["estimators"][0]: each["lacks"] is None for each in found["assumptions"]}
    assert [name for name, can_run in supported.items() if can_run] == ["pbm", "ips"]
    bias = [each["value"] for each in found["position_bias"]]
    assert bias == pytest.approx(WORLD.examination, abs=0.15)
    assert "position bias, from the top" in cli("inspect", save(LOG)).stdout
    only_prefixes = nbreplay.inspect(MARGINALS_ONLY.drop("propensity"), map=PROPENSITIES)
    assert [e.estimators[0] for e in only_prefixes.assumptions if not e.lacks] == [
        "rips",
        "slate-ips",
    ]
    assert only_prefixes.findings == []


@pytest.mark.parametrize("headline", ["cascade-dr", "pbm", "slate-ips"])
def test_a_run_is_reported_under_its_headline(headline, tmp_path):
    options = {"map": PROPENSITIES, "estimators": headline, "against": "logged"}
    result = nbreplay.evaluate(LOG, SOFT, out=tmp_path / "run", **options)
    report, paired = nbreplay.report(tmp_path / "run"), result.comparisons[0]
    found = report.summary.filter(policy=SOFT).row(0, named=True)
    assert (report.against, report.advice.policy) == ("the logging policy", SOFT)
    assert -found["regret"] == pytest.approx(paired.difference)
    assert found["high"] - found["low"] == pytest.approx(paired.high - paired.low, rel=0.2)
    assert not report.groups["weights_off"].any()
    nbreplay.report_html(tmp_path / "run", tmp_path / "page.html")
    assert "per impression" in (tmp_path / "page.html").read_text()
    assert "--by action needs" in refusal("report", tmp_path / "run", "--by", "action")
