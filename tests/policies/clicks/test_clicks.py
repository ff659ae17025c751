import numba
import numpy as np
import polars as pl
import pytest
import yaml
from scipy import optimize, special, stats

import nbreplay
from benchmarks import clicks
from nbreplay.kernels.beta import beta_cdf, log_odds_draw
from nbreplay.policies.clicks.laplace import KEPT_ROWS, posterior_mode
from tests.helpers import Bench, one, random_log, refusal, shared, warned

compiled_draw = numba.njit(lambda *arguments: log_odds_draw(*arguments))
SHAPES = [(1, 1), (0.01, 0.5), (0.7, 300), (40, 9000), (3e5, 6e7)]


@pytest.mark.slow
@pytest.mark.parametrize(("alpha", "beta"), SHAPES)
def test_the_beta_distribution_is_scipys(alpha, beta):
    shape = float(alpha), float(beta)
    draws = np.array([compiled_draw(*shape, 1, row, 0) for row in range(4000)])
    ours = np.array([beta_cdf(*shape, each) for each in draws])
    usable = (draws > -600) & (draws < 15)
    expected = stats.beta.cdf(special.expit(draws[usable]), alpha, beta)
    np.testing.assert_allclose(ours[usable], expected, atol=1e-6)
    assert stats.kstest(ours, "uniform").pvalue > 0.001


@pytest.mark.parametrize(("mean", "variance", "reward"), [(-5, 0.1, 1), (-5, 40, 1), (2, 9, 0)])
def test_a_reward_moves_the_log_odds_to_the_posteriors_mode(mean, variance, reward):
    mode = optimize.brentq(lambda z: mean + variance * (reward - special.expit(z)) - z, -15, 15)
    assert posterior_mode(float(mean), float(variance), float(reward)) == pytest.approx(mode, 1e-3)


def exact_laplace(x, reward, prior_logit, ridge):
    """The mean and deviation of each row's log-odds."""
    theta = np.zeros(x.shape[1])
    for _ in range(50):
        chance = special.expit(prior_logit + x @ theta)
        covariance = np.linalg.inv(x.T * (chance * (1 - chance)) @ x + ridge * np.eye(len(theta)))
        theta += covariance @ (x.T @ (reward - chance) - ridge * theta)
    return prior_logit + x @ theta, np.sqrt(np.einsum("ni,ij,nj->n", x, covariance, x))


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "rate", "off"), [(4096, 0.1, 0.02), (4 * KEPT_ROWS, 0.005, 0.5)])
def test_the_logistic_posterior_is_that_of_an_exact_fit(rows, rate, off):
    """Just after a refit it is the same. Long after the last, it is off by part of its error."""
    rng = np.random.default_rng(0)
    x, action = np.column_stack([np.ones(rows), rng.normal(size=(rows, 3))]), np.arange(rows) % 2
    reward = rng.random(rows) < special.expit(special.logit(rate) + x[:, 1] * (action - 0.5))
    log = pl.DataFrame({"context": x, "action": action, "reward": reward})
    bench = Bench(log, f"logistic-ts,alpha=1,ridge=2,base_rate={rate}", logging="uniform")
    bench.teach(rows)
    choice = bench.choose(0, 200)
    for b in range(2):
        mean, sd = exact_laplace(x[b::2], reward[b::2], special.logit(rate), 2)
        assert np.abs((choice.mean[b::2, b] - mean[:100]) / sd[:100]).max() < off
        np.testing.assert_allclose(choice.sd[b::2, b], sd[:100], rtol=off / 4)


@pytest.mark.slow
def test_on_rare_clicks_logistic_ts_loses_fewer_than_lints():
    policies = ["logistic-ts", "lints"]
    ours, linear = np.sum([clicks.lost_clicks("logistic", 0.005, policies, s) for s in range(6)], 0)
    assert ours < linear


def counts_log(clicks, shown):
    action = np.repeat(np.arange(len(shown)), shown)
    reward = np.concatenate([np.arange(n) < c for c, n in zip(clicks, shown, strict=True)])
    return pl.DataFrame({"action": action, "reward": reward}).with_columns(propensity=1 / 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "items", "prior"),
    [
        ("bernoulli-ts", None, (1, 1)),
        ("bernoulli-ts,mean=0.1,strength=50", None, (5, 45)),
        ("bernoulli-ts", {"Alpha": [9.0, 1, 1], "beta": [5, 5, 5]}, ([9, 1, 1], 5)),
        ("bernoulli-ts,alpha=a,beta=b", {"a": [9.0, 1, 1], "b": [5, 5, 5]}, ([9, 1, 1], 5)),
    ],
)
def test_bernoulli_ts_plays_an_action_as_often_as_its_draw_is_greatest(spec, items, prior):
    won, shown = np.array([1, 4, 9]), np.array([20, 20, 60])
    log = pl.concat([counts_log(won, shown), counts_log([0] * 3, [1000] * 3)])
    bench = Bench(log, spec, items=items and {"action": range(3), **items})
    bench.teach(100)
    out = bench.play(100, frozen=True)
    draws = np.random.default_rng(0).beta(prior[0] + won, prior[1] + shown - won, (100_000, 3))
    expected = np.bincount(draws.argmax(axis=1)) / 100_000
    np.testing.assert_allclose(out.probability.reshape(3, -1).mean(axis=1), expected, atol=0.01)
    np.testing.assert_allclose(np.bincount(out.chosen) / 3000, expected, atol=0.03)


@pytest.mark.slow
def test_bernoulli_ts_fills_slots_as_the_open_bandit_logger_did():
    prior = yaml.safe_load(shared("data/obd/prior_bts.yaml").read_text())["men"]
    gaps, scores = clicks.slot_errors(prior, 200)
    assert np.abs(gaps).max() < 0.006
    assert np.sqrt(np.mean(scores**2)) < 1.3


def test_a_flat_prior_on_rare_clicks_brings_a_warning():
    log = counts_log([3, 5, 4], [1000] * 3).sample(fraction=1, shuffle=True, seed=0)
    assert warned(one(log, "bernoulli-ts"), "Beta(1, 1)")
    assert not warned(one(log, "bernoulli-ts,mean=0.004"), "Beta(1, 1)")


@pytest.mark.parametrize(
    ("spec", "items", "words"),
    [
        ("bernoulli-ts", {"alpha": [1, 0, 1], "beta": [1] * 3}, "is 0 for the action 1"),
        ("bernoulli-ts", {"alpha": [1] * 3}, "no column 'beta'"),
        ("bernoulli-ts,alpha=a", None, "Give `items`"),
        ("bernoulli-ts,alpha=a,mean=0.1", None, "mean and strength, or"),
    ],
)
def test_a_bad_prior_is_refused(spec, items, words):
    with pytest.raises(nbreplay.InputError, match=words):
        one(counts_log([1] * 3, [5] * 3), spec, items=items and {"action": range(3), **items})


@pytest.mark.parametrize("name", ["logistic-ucb", "logistic-ts", "bernoulli-ts"])
def test_rewards_that_are_no_clicks_are_refused(save, name):
    assert "from 0 to 1" in refusal("evaluate", save(random_log()), "-p", name)


@pytest.mark.parametrize(
    ("typed", "pointed"), [("thompson", "logistic-ts"), ("UCB", "ucb1"), ("ts,v=1", "bernoulli-ts")]
)
def test_a_familys_name_points_to_its_members(save, typed, pointed):
    assert pointed in refusal("evaluate", save(random_log()), "-p", typed)
