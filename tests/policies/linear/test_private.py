"""The private policy, against its formulas and its limits."""

import math

import numpy as np
import polars as pl
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from nbreplay.policies.linear.tree_noise import gaussian_deviation
from tests.helpers import Bench, one, random_log, warned

SHAPES = [{}, {"arm_dim": 2}]


@pytest.mark.parametrize(("epsilon", "delta"), [(0.05, 1e-3), (1, 1e-6), (20, 1e-9)])
def test_the_noise_is_the_least_that_gives_the_guarantee(epsilon, delta):
    """δ is the mass by which one normal density exceeds e^ε times its neighbour's."""
    sigma = gaussian_deviation(3.0, epsilon, delta)

    def excess(x):
        return norm.pdf(x, 3.0, sigma) - math.exp(epsilon) * norm.pdf(x, 0, sigma)

    crossing = 1.5 + epsilon * sigma**2 / 3
    found = quad(excess, crossing, crossing + 12 * sigma, epsabs=0)[0]
    assert found == pytest.approx(delta, rel=1e-6)


def noise_after(bench, start, end):
    """[arms, d + 1, d] what the released sums hold beyond the true ones and the shift."""
    bench.runner.teach(bench.rows, np.arange(start, end))
    rows, state, d = bench.rows, bench.policy.state, bench.rows.context.shape[1]
    x = rows.context[:end] / np.maximum(np.linalg.norm(rows.context[:end], axis=1), 1)[:, None]
    v = np.column_stack([x, rows.reward[:end].clip(-1, 1)])
    lower, found = np.tril_indices(d), []
    for arm in range(len(bench.log.actions)):
        mine, released = rows.action[:end] == arm, np.zeros((d + 1, d))
        gram = state["released.gram"][arm + 1] - state["released.gram"][0]
        released[lower] = released[lower[::-1]] = gram[: len(lower[0])]
        released[d] = state["released.sums"][arm + 1, 0]
        found.append(released - v[mine].T @ x[mine])
    return np.array(found)


def test_a_release_has_the_noise_of_its_nodes_on_every_arm():
    bench = Bench(random_log(4000, actions=300, dim=6), "private-linucb,horizon=100,alpha=1")
    sigma = gaussian_deviation(math.sqrt(2 * 8) * (1 + 1), 1.0, 1e-6)
    eye = np.eye(7, 6, dtype=bool)
    at_16, at_17, at_31, at_32 = (
        noise_after(bench, *e) for e in ((0, 16), (16, 17), (17, 31), (31, 32))
    )
    # 17 adds one node to 16's, 31 is five nodes, and 32 shares none with 31.
    for noise, nodes in ((at_16, 1), (at_17 - at_16, 1), (at_31, 5), (at_32 - at_31, 6)):
        assert noise[:, eye].var() == pytest.approx(nodes * sigma**2, rel=0.1)
        assert noise[:, ~eye].var() == pytest.approx(nodes * sigma**2 / 2, rel=0.06)


def test_one_round_moves_the_release_by_no_more_than_the_bounds_allow():
    log = random_log(50)
    wild = log.with_columns(
        context=pl.Series(np.vstack([[1e6] * 4, log["context"].to_numpy()[1:]])),
        reward=log["reward"].scatter(0, -1e9),
    )
    states = []
    for each in (random_log(50), wild):
        (bench := Bench(each, "private-linucb,alpha=1,feature_bound=2,reward_bound=3")).teach(50)
        states.append(bench.policy.state)
    moved = [
        np.linalg.norm(states[0][k] - states[1][k]) for k in ("released.gram", "released.sums")
    ]
    assert 0 < math.hypot(moved[0], math.sqrt(2) * moved[1]) <= math.sqrt(2) * (2**2 + 3**2)
    assert np.linalg.norm(states[1]["released.sums"] - states[0]["released.sums"]) > 3


@pytest.mark.parametrize("shape", SHAPES)
def test_the_private_policy_becomes_linucb_as_epsilon_grows(shape):
    log, gaps = random_log(600, **shape), []
    (plain := Bench(log, "linucb,alpha=1")).teach(300)
    for epsilon in (1e2, 1e14, 1e30, 1e60):
        spec = f"private-linucb,alpha=1,feature_bound=30,reward_bound=30,epsilon={epsilon}"
        (bench := Bench(log, spec)).teach(300)
        ours, theirs = bench.choose(300), plain.choose(300)
        gaps.append(np.abs(ours.estimate + ours.bonus - theirs.estimate - theirs.bonus).max())
    assert gaps == sorted(gaps, reverse=True) and gaps[0] > 1 and gaps[-1] < 1e-8
    np.testing.assert_array_equal(bench.play(300).chosen, plain.play(300).chosen)


def test_it_stops_at_its_horizon_and_says_what_it_cut():
    log = random_log().with_columns(pl.col("reward") * 100)
    result = one(log, "private-linucb,horizon=150", learn_from="all")
    assert warned(result, "learned nothing from 250 later") and warned(result, "were cut")
    assert result.diagnostics["clipped_rewards"] == (log["reward"][:150].abs() > 1).mean()
