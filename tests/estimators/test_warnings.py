import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.estimators.figures import apart_from, percent
from tests.helpers import log_l, one, random_log, values, warned

ZERO = "constant,action=0"


def test_an_action_that_was_never_logged_has_no_value():
    result = one(log_l(action=["a", "b", "a", "b"]), "constant,action=c")
    assert set(values(result).values()) == {None}
    assert (result.estimator, result.lift, result.unsupported) == (None, None, 1)
    assert warned(result, "cannot speak")
    assert warned(result, "no action 'c'")


@pytest.mark.parametrize("estimators", ["replay", "dr,ips"])
@pytest.mark.parametrize("exact", [False, True])
def test_a_candidate_that_the_logger_never_plays(estimators, exact):
    log = random_log(actions=2).with_columns(candidates=[0, 1, 2])
    log = log.with_columns(logging_probs=[0.5, 0.5, 0]) if exact else log
    result = one(log, "uniform", estimators=estimators)
    assert result.unsupported == pytest.approx(1 / 3)
    assert set(values(result).values()) == {None}


def test_a_deterministic_logger_supports_only_itself():
    assert one(random_log(actions=2).with_columns(propensity=1.0), ZERO).estimator is None


def test_a_small_unsupported_share_is_stated():
    log = random_log(1000).with_columns(mine=pl.when(pl.int_range(1000) < 20).then(9).otherwise(0))
    result = one(log, "column,name=mine")
    assert result.estimator == "dr"
    assert warned(result, "2.00% of its choices")


def test_a_gain_that_rests_on_one_row():
    lucky = pl.DataFrame({"action": [0], "propensity": [0.0007], "reward": [1]})
    result = one(pl.concat([log_l()] * 200 + [lucky]), ZERO)
    assert warned(result, "One row carries")
    assert warned(result, "effective sample size 2, largest weight 1,428.6")


def test_wrong_propensities_show_in_the_mean_weight_and_the_estimators():
    log = random_log(5000).with_columns(propensity=0.5, reward=pl.col("reward") > 0)
    result = one(log, ZERO)
    assert warned(result, "mean weight is 0.6")
    assert warned(result, "do not overlap")


def test_one_dominant_user():
    log = random_log(1000).with_columns(user=pl.int_range(1000).clip(upper_bound=900))
    assert warned(nbreplay.evaluate(log, ZERO).log, "user 900 has 10%")


def test_a_larger_acceptance_constant_reports_its_bias(simulated):
    log = simulated("linear", rows=20_000, logging="softmax")
    exact, eager = (one(log, "uniform", accept_quantile=quantile) for quantile in (0, 0.3))
    assert eager.accepted > 2 * exact.accepted
    assert warned(eager, "pulls replay toward the logger")
    assert not exact.warnings


def test_floats_that_look_like_ids_are_pointed_out():
    log = log_l(mine=np.zeros(4))
    assert warned(one(log, "column,name=mine"), "holds=action")
    assert values(one(log, "column,name=mine,holds=action"))["ips"] == 0.5


@pytest.mark.parametrize("share", [0.02, 0.4])
def test_bounds_hold_whatever_the_unsupported_share_earns(share):
    away = pl.int_range(20_000) < share * 20_000
    log = random_log(20_000).with_columns(reward=pl.col("reward") > 0, mine=9 * away)
    result = one(log, "column,name=mine")
    assert result.bounds == pytest.approx([(1 - share) / 2, (1 + share) / 2], abs=0.025)
    assert result.bounds[0] < (1 - share) / 2 < (1 + share) / 2 < result.bounds[1]
    if share < 0.05:
        assert result.headline.low <= result.bounds[0] < result.bounds[1] <= result.headline.high
    assert one(log, ZERO).bounds is None


def test_a_heavy_tail_is_told_from_weights_that_are_merely_large():
    rng, n = np.random.default_rng(0), 20_000
    odds = rng.random(n)
    action = rng.random(n) > odds
    columns = {"action": 1 * action, "propensity": np.where(action, 1 - odds, odds)}
    log = pl.DataFrame(columns | {"reward": rng.random(n)})
    assert not warned(one(log, ZERO), "heavy tail")
    odds = odds**3
    action = rng.random(n) > odds
    log = log.with_columns(action=1 * action, propensity=np.where(action, 1 - odds, odds))
    assert warned(one(log, ZERO), "heavy tail")
    assert not warned(one(random_log(n, actions=80), "epsilon-greedy"), "heavy tail")


def test_rounded_propensities_are_not_called_wrong():
    log = random_log(30_000)
    assert not warned(one(log.with_columns(propensity=0.333), "uniform"), "mean weight")
    assert warned(one(log.with_columns(propensity=0.33), "uniform"), "mean weight is 1.01,")


def test_the_noise_of_estimated_propensities_is_not_called_wrong():
    log = random_log(2000, actions=20, dim=20)
    found = one(log, "uniform", logging="estimate", estimators="ips,snips")
    mean_weight = values(found)["ips"] / values(found)["snips"]
    assert 1.01 < mean_weight < 1.03
    assert not warned(found, "mean weight")


def test_a_figure_is_printed_on_its_own_side_of_a_limit():
    assert [apart_from(each, 1) for each in (1.00042, 0.99996, 0.61234)] == [
        "1.0004",
        "0.99996",
        "0.612",
    ]
    assert [percent(each) for each in (0, 1e-6, 0.02)] == ["0.00%", "under 0.01%", "2.00%"]
    log = log_l(action=[0, 0, 0, 1], propensity=0.7499, reward=1)
    assert warned(one(log, ZERO), "ips is 1.0001, outside")
    with pytest.raises(nbreplay.InputError, match=r"to 1\.0000001, which the reward range 0 to 1 "):
        one(log_l(reward=[0.0, 0.0, 0.0, 1.0000001]), ZERO, reward_range=(0, 1))
