"""The paths for many actions give what the usual ones give."""

import numpy as np
import pytest
from scipy.special import ndtr

import nbreplay
from nbreplay.kernels.algebra import greatest
from nbreplay.kernels.jit import cached_kernel
from nbreplay.kernels.random import branchless_normal_cdf, normal_quantile, uniform
from nbreplay.policies.sampling.draws import NOISE, add_noise
from nbreplay.policies.sampling.slots import race_share, top_share
from nbreplay.testing import check_policy
from tests.helpers import Bench, random_log

pytestmark = pytest.mark.slow
ACTIONS = 70


def log_of(rows):
    """Each row offers 65 of the actions, in an order of its own."""
    rng = np.random.default_rng(0)
    offers = np.array([rng.permutation(ACTIONS)[:65] for _ in range(rows)])
    log = random_log(rows, actions=65, dim=5)
    return log.with_columns(candidates=offers, action=offers[np.arange(rows), log["action"]])


@pytest.mark.parametrize("policy", ["linucb", "linucb,alpha=2", "lints", "epsilon-greedy"])
def test_tiles_score_and_learn_as_single_rounds_do(policy):
    tiled, plain = (Bench(log_of(500), policy) for _ in range(2))
    assert tiled.policy._many_arms is not None
    plain.policy._many_arms = None
    found, expected = (each.play(learn_from_all=True) for each in (tiled, plain))
    np.testing.assert_array_equal(found.chosen, expected.chosen)
    np.testing.assert_allclose(found.probability, expected.probability, atol=1e-9)
    for ours, theirs in zip(
        *(vars(each.choose()).values() for each in (tiled, plain)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_no_digit_depends_on_where_a_tile_starts():
    check_policy("lints", log_of(600))
    bench = Bench(log_of(300), "linucb")
    bench.teach(200)
    np.testing.assert_array_equal(bench.choose(7).bonus, bench.choose().bonus[7:])


def test_the_reward_model_gives_the_same_scores_side_by_side(monkeypatch):
    found = nbreplay.evaluate(log_of(3000), "uniform")
    monkeypatch.setattr("nbreplay.data.widths.LONG", 1000)
    expected = nbreplay.evaluate(log_of(3000), "uniform")
    assert found.reward_model.rmse == pytest.approx(expected.reward_model.rmse, rel=1e-12)
    values = [each.results[0].estimates["dm"].value for each in (found, expected)]
    assert values[0] == pytest.approx(values[1], rel=1e-12)


@cached_kernel
def both_ways(mean, sd, loadings, work, out):
    count = len(mean)
    add_noise(mean, sd, loadings, count, 5, 9, 0, work)
    out[2, 0] = greatest(work[0], count)
    for b in range(count):
        out[0, b] = work[0, b]
        out[1, b] = mean[b] + sd[b] * normal_quantile(uniform(5, 9, NOISE + b))
    for b in range(count):
        out[3, b] = top_share(mean, sd, count, b, 0.3, work)
        out[4, b] = race_share(True, mean, sd, count, 0, b, 0.3, work[2])


def test_long_rows_have_the_same_draws_and_shares():
    rng, count = np.random.default_rng(0), 203
    mean, sd, out = rng.normal(size=count), rng.uniform(0.5, 2, count), np.zeros((5, count))
    both_ways(mean, sd, np.zeros((count, 0)), np.zeros((3, count + 3)), out)
    np.testing.assert_array_equal(out[0], out[1])
    assert out[2, 0] == out[0].max()
    assert out[3].sum() == pytest.approx(1, abs=0.2)
    np.testing.assert_allclose(out[3], out[4], rtol=1e-5, atol=1e-11)


def test_the_branchless_normal_distribution_is_right_to_ten_places():
    points = np.append(np.linspace(-9, 9, 3001), [-np.inf, np.inf])
    found = [branchless_normal_cdf(each) for each in points]
    np.testing.assert_allclose(found, ndtr(points), rtol=0, atol=1e-10)
