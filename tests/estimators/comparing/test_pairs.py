"""Policies on a log of preferences."""

import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import nbreplay
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.estimators.models.base import Folds
from nbreplay.estimators.models.bradley_terry import BradleyTerryModel
from nbreplay.testing import assert_no_regression
from tests import helpers
from tests.helpers import PAIRS, STRENGTHS, random_log, random_pairs, values

WIN_RATES = (expit(STRENGTHS[:, None] - STRENGTHS).sum(axis=1) - 0.5) / 3
CONSTANTS = [f"constant,action={action}" for action in range(4)]
LIKE_WITH_LIKE = (10, 1, 1, 1, 1, 10)
evaluate, one = partial(nbreplay.evaluate, **PAIRS), partial(helpers.one, **PAIRS)


def test_a_pair_speaks_for_both_of_its_actions():
    log = pl.DataFrame({"action": [0, 2, 1], "rival": [1, 0, 2], "reward": [1.0, 0.5, 0.0]})
    found = values(one(log, "constant,action=0", logging="uniform"))
    assert (found["snips"], found["ips"]) == pytest.approx((0.75, 0.75))


def test_the_order_of_a_pair_does_not_matter():
    log = random_pairs(300).with_columns(pl.col("reward").cast(float))
    swapped = log.with_columns(action="rival", rival="action", reward=1 - pl.col("reward"))
    assert values(one(swapped, CONSTANTS[1])) == pytest.approx(values(one(log, CONSTANTS[1])))


@pytest.mark.parametrize("logging", [None, "estimate"])
def test_the_rivals_that_the_logger_gave_an_action_do_not_enter_its_value(logging):
    log = random_pairs(20_000, odds=LIKE_WITH_LIKE)
    found = evaluate(log.drop("propensity") if logging else log, CONSTANTS, logging=logging)
    for result, truth in zip(found.results, WIN_RATES, strict=True):
        assert result.headline.low < truth < result.headline.high
        assert values(result) == pytest.approx(dict.fromkeys(values(result), truth), abs=0.03)
        assert not result.warnings
    assert [each.verdict for each in found.comparisons] == ["better"] * 3
    assert bool(found.log.warnings) == bool(logging)


@pytest.mark.slow
def test_the_intervals_cover():
    runs = [
        evaluate(random_pairs(600, seed, LIKE_WITH_LIKE), CONSTANTS[1:3]) for seed in range(100)
    ]
    values, gains = [e.results[0].headline for e in runs], [e.comparisons[0] for e in runs]
    assert np.mean([each.low < WIN_RATES[1] < each.high for each in values]) >= 0.92
    assert np.mean([each.low < WIN_RATES[2] - WIN_RATES[1] < each.high for each in gains]) >= 0.92


def test_two_actions_that_always_meet_are_told_apart():
    log = pl.DataFrame({"action": 0, "rival": 1, "reward": [1, 1, 1, 0] * 100, "propensity": 1.0})
    for estimators in ("dr", "snips"):
        (versus,) = evaluate(log, CONSTANTS[:2], estimators=estimators).comparisons
        assert (versus.difference, versus.verdict) == (pytest.approx(-0.5), "worse")


def test_the_model_is_a_logistic_regression_on_the_difference_of_two_actions():
    log = Log(random_pairs(), LogOptions(**PAIRS))
    batch = next(log.batches(features=True))
    model, fold = BradleyTerryModel(log), Folds(log)(batch) == 0
    apart = np.eye(4)[batch.action] - np.eye(4)[batch.rival[:, 0]]
    theirs = LogisticRegression(C=4, fit_intercept=False, tol=1e-9)
    theirs.fit(apart[~fold], batch.reward[~fold])
    ours = model.of_logged(batch, model.predict(batch))
    np.testing.assert_allclose(ours[fold], theirs.predict_proba(apart[fold])[:, 1], atol=1e-3)


@pytest.mark.parametrize(
    "winners",
    [
        ["x", "z", "tie", "x"],
        ["model_a", "model_b", "tie (bothbad)", "model_b"],
        ["A", " b", "Draw", "B"],
        ["one", "other", "both", "other"],
    ],
)
def test_a_winner_is_an_id_or_a_side(winners, tmp_path):
    log = pl.DataFrame({"one": list("xyxz"), "other": list("yzzx"), "winner": winners})
    log.write_csv(tmp_path / "pairs.csv")
    roles = {"action": "one", "rival": "other", "winner": "winner"}
    file = tmp_path / "pairs.parquet"
    nbreplay.import_table(tmp_path / "pairs.csv", file, map=roles, logging="uniform")
    assert values(helpers.one(file, "constant,action=x"))["snips"] == pytest.approx(2.5 / 3)


def test_the_winner_may_always_come_first():
    log = pl.DataFrame({"chosen": list("xxxy") * 50, "rejected": list("yyyx") * 50})
    roles = {"action": "chosen", "rival": "rejected", "winner": "chosen"}
    found = helpers.one(log, "constant,action=y", map=roles, logging="uniform").headline
    assert found.low < found.value == pytest.approx(0.25)
    assert found.high > 0.25


def test_reports_and_the_gate_take_pairs(tmp_path):
    log = random_pairs().with_columns(half=pl.int_range(2000) % 2)
    found = one(log, CONSTANTS[3], out=tmp_path / "run")
    groups = nbreplay.report(tmp_path / "run", by="half").groups
    assert groups["regret"].mean() == pytest.approx(0.5 - found.headline.value)
    check = partial(assert_no_regression, log, baseline=tmp_path / "kept", **PAIRS)
    check(CONSTANTS[3], update=True)
    check(CONSTANTS[3])
    with pytest.raises(AssertionError, match=r"(?i)fail"):
        check(CONSTANTS[0])


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"rival": pl.col("action")}, {}, "is the row's own action"),
        ({"rival": pl.lit(None, pl.Int64)}, {}, "'rival' is null"),
        ({"reward": 2}, {}, "outside 0 to 1"),
        ({"w": pl.lit("?")}, {"map": {"rival": "rival", "winner": "w"}}, "'w' names neither"),
        ({}, {"map": {"winner": "rival"}}, "for a log of pairs"),
        ({}, {"estimators": "replay"}, "this is a log of pairs"),
        ({}, {"reward_model": "trees"}, "only the reward model bradley-terry"),
        ({}, {"action_cost": {0: 1}}, "Drop costs"),
        ({}, {"learn_from": "all"}, "takes no `learn_from`"),
    ],
)
def test_what_does_not_fit_pairs_is_refused(columns, options, words):
    with pytest.raises(nbreplay.InputError, match=words):
        evaluate(random_pairs(50).with_columns(**columns), "uniform", **options)


def test_what_needs_pairs_or_single_actions_says_so(tmp_path):
    with pytest.raises(nbreplay.InputError, match="is for a log of pairs"):
        nbreplay.evaluate(random_log(), "uniform", reward_model="bradley-terry")
    with pytest.raises(nbreplay.InputError, match="it learns from pairs"):
        nbreplay.evaluate(random_log(), "dueling-ts")
    with pytest.raises(nbreplay.InputError, match="these rows are pairs"):
        nbreplay.learn(random_pairs(), tmp_path / "policy", features=[], **PAIRS)


def test_a_report_on_pairs_speaks_of_no_logging_policy(tmp_path):
    one(
        random_pairs().with_columns(half=pl.int_range(2000) % 2), CONSTANTS[3], out=tmp_path / "run"
    )
    nbreplay.report_html(tmp_path / "run", tmp_path / "page.html", by="half")
    page = (tmp_path / "page.html").read_text()
    assert "a uniform choice earns" in page
    assert not re.search("(?<!no )(?<!stands for the )logging policy", page)
