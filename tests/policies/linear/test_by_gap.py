import numpy as np
from scipy.special import softmax

from tests.helpers import Bench, one, random_log


def taught(spec):
    bench = Bench(random_log(), spec)
    bench.teach(300)
    return bench


def estimates():
    return taught("epsilon-greedy").choose(300).estimate


def test_softmax_is_that_of_the_ridge_estimates():
    shares = taught("softmax,temperature=0.7").play(300, frozen=True).distribution
    np.testing.assert_allclose(shares, softmax(estimates() / 0.7, axis=1))


def test_squarecb_weighs_by_the_inverse_gaps():
    gaps = estimates().max(axis=1, keepdims=True) - estimates()
    expected = (gaps > 0) / (3 + 0.5 * np.sqrt(3 * 300) * gaps)
    expected += (gaps == 0) * (1 - expected.sum(axis=1, keepdims=True))
    shares = taught("squarecb,gamma=0.5").play(300, frozen=True).distribution
    np.testing.assert_allclose(shares, expected)


def test_ucb1_is_ucb_n_without_side_rewards():
    log = random_log().drop("context")
    assert one(log, "ucb1").estimates == one(log, "ucb-n,side_rewards=false").estimates
