import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nbreplay import Gaussian, Greedy, Probabilities
from nbreplay.arrays import read_only
from nbreplay.kernels.random import Stream, normal_cdf, normal_quantile
from nbreplay.policies.sampling.choices import sample_all
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan

DRAWS = 40_000


def decide(choice, count, slot, logged, draw_row=None):
    n = len(logged)
    arrays = (
        *(np.ones(n, bool), np.zeros(n), np.zeros(n, bool), np.arange(n)),
        np.arange(n) if draw_row is None else draw_row,
        *(np.broadcast_to(slot, n), np.full(n, count), logged),
    )
    repeated = {
        name: np.broadcast_to(value, (n, *np.shape(value))) if np.ndim(value) else value
        for name, value in vars(choice).items()
    }
    out = Decisions.empty(n, count)
    sample_all(
        type(choice)(**repeated),
        count,
        ReplayPlan(1, True, False, False, *map(read_only, arrays)),
        out,
    )
    return out


def enumerated(next_slot, count, slot):
    """The slot's distribution, summed over every way of filling the slots down to it."""
    shares = np.zeros(count)
    for slate in itertools.permutations(range(count), slot + 1):
        chance, left = 1.0, np.ones(count, bool)
        for action in slate:
            chance *= next_slot(left)[action]
            left[action] = False
        shares[slate[-1]] += chance
    return shares


def epsilon_greedy(scores, epsilon):
    def next_slot(left):
        best = left & (scores == scores[left].max())
        return epsilon * left / left.sum() + (1 - epsilon) * best / best.sum()

    return next_slot


def assert_matches(choice, count, slot, truth):
    logged = np.arange(DRAWS) % count
    out = decide(choice, count, slot, logged)
    np.testing.assert_allclose(np.bincount(out.chosen, minlength=count) / DRAWS, truth, atol=0.01)
    np.testing.assert_allclose(out.distribution.mean(axis=0), truth, atol=0.01)
    np.testing.assert_allclose(
        np.bincount(logged, out.probability) * count / DRAWS, truth, atol=0.005
    )


@given(
    st.lists(st.sampled_from([-np.inf, 0.0, 1.0, 2.0, np.inf]), min_size=1, max_size=6),
    st.integers(0, 5),
    st.sampled_from([0.0, 0.3, 1.0]),
)
def test_greedy_slots_match_brute_force(scores, slot, epsilon):
    scores, count = np.array(scores), len(scores)
    truth = enumerated(epsilon_greedy(scores, epsilon), count, slot % count)
    choice = Greedy(scores, epsilon=epsilon)
    exact = decide(choice, count, slot % count, np.arange(count)).probability
    np.testing.assert_allclose(exact, truth, atol=1e-12)
    assert_matches(choice, count, slot % count, truth)


@pytest.mark.parametrize("odds", [[0.6, 0.25, 0.1, 0.05], [0.7, 0.3, 0, 0]])
@pytest.mark.parametrize("slot", range(4))
def test_explicit_probabilities_fill_slots_without_replacement(odds, slot):
    def next_slot(left):
        rest = left * odds if (left * odds).any() else left
        return rest / rest.sum()

    assert_matches(Probabilities(odds), 4, slot, enumerated(next_slot, 4, slot))


@pytest.mark.parametrize("slot", range(3))
@pytest.mark.parametrize(
    "choice",
    [
        Gaussian([0, 0.5, 1, 0.2], [1, 0.3, 0.5, 2]),
        Gaussian([0.5, 0.5, 0, 0.7], [0, 0, 1, 0.2]),
        Gaussian([0, 0.1, 0.2, 0], [0, 0, 0.3, 0], [[1, 0], [0.9, 0.1], [0, 1], [1, 0]]),
    ],
)
def test_gaussian_slots_match_simulation(choice, slot):
    rng, n = np.random.default_rng(0), 400_000
    scores = choice.mean + choice.sd * rng.normal(size=(n, 4))
    if choice.loadings:
        scores += rng.normal(size=(n, 2)) @ np.transpose(choice.loadings)
    placed = np.lexsort((rng.random((n, 4)), -scores))[:, slot]
    assert_matches(choice, 4, slot, np.bincount(placed, minlength=4) / n)


def test_a_small_gaussian_probability_is_far_quieter_than_one_draw():
    choice = Gaussian(np.linspace(0, 1e-6, 80), np.ones(80))
    share = decide(choice, 80, 0, np.zeros(4000, int)).probability
    assert share.mean() == pytest.approx(1 / 80, rel=0.005)
    assert np.mean(share**2) * 80**2 < 1.02


@pytest.mark.parametrize(
    "choice",
    [
        Greedy(np.zeros(4), epsilon=0.5),
        Gaussian(np.arange(4), np.ones(4)),
        Probabilities([0.5, 0.5, 0, 0]),
    ],
)
def test_an_impression_gets_one_slate_of_distinct_actions(choice):
    rows = np.arange(2000)
    slates = decide(choice, 4, rows % 4, rows * 0, rows // 4).chosen.reshape(-1, 4)
    assert (np.sort(slates) == np.arange(4)).all()
    assert len(np.unique(slates, axis=0)) > 2


def test_draws_depend_only_on_seed_stream_row_and_index():
    block = Stream(3, "a").uniform(np.arange(50_000), 2)
    assert Stream(3, "a").uniform(777, 2).tolist() == block[777].tolist()
    assert stats.kstest(block.ravel(), "uniform").pvalue > 0.001
    others = [Stream(*name).uniform(np.arange(50_000)) for name in ((4, "a"), (3, "b"))]
    related = np.corrcoef([block[:, 0], block[:, 1], np.roll(block[:, 0], 1), *others])
    assert np.abs(related - np.eye(5)).max() < 0.02


def test_the_normal_approximations():
    tails = np.logspace(-15, -0.31, 300)
    points, xs = np.concatenate([tails, 1 - tails]), np.linspace(-9, 9, 3001)
    np.testing.assert_allclose([*map(normal_quantile, points)], stats.norm.ppf(points), rtol=1.2e-9)
    np.testing.assert_allclose([*map(normal_cdf, xs)], stats.norm.cdf(xs), rtol=0, atol=1e-10)
