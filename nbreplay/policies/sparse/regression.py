"""An online linear regression on hashed features, with a variance for each weight.

The reward is the mean so far, plus a weight for the constant, for each feature of the context, for
each of the arm, and for each pair of one of either, which is a cross. Each weight has a Gaussian
belief of its own. An observation updates the beliefs as a Kalman filter would, and their
covariances are dropped. Variances are in units of the noise's, so the rewards' unit plays no part.

A weight gets its prior variance when it is first met. That is 1/ridge, shared out evenly among the
weights of that round. A value over 1 shrinks its share, so that a feature in large units explains
no more than the others.
"""

import math
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints, Singles, read_only
from nbreplay.data.features.csr import Csr
from nbreplay.data.features.sparse_rounds import SparseRounds
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.policies.linear.reward_scale import RewardScale, record_weighted
from nbreplay.policies.protocol import State

BITS, RIDGE = 20, 1.0
_MEAN, _VARIANCE = np.uint64(0), np.uint64(1)
_OF_CONTEXT, _OF_ARM = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_CONSTANT = np.uint64(0)
_LARGEST_WEIGHT = 1e37


class SparseRegression(NamedTuple):
    """The regression. A cross lies at the exclusive or of its two features' places.

    Attributes:
        weights: [2^bits, 2] a mean and a variance, which is 0 until the weight is met.
        shift: what leaves the top `bits` of a 64-bit hash.
    """

    weights: Singles
    shift: np.uint64
    prior: float
    crosses: bool
    rewards: RewardScale

    @classmethod
    def empty(
        cls, bits: int = BITS, ridge: float = RIDGE, crosses: bool = True
    ) -> "SparseRegression":
        weights, rewards = np.zeros((1 << bits, 2), np.float32), RewardScale(True, 1.0, np.zeros(3))
        return cls(weights, np.uint64(64 - bits), 1 / ridge, crosses, rewards)

    def state(self) -> State:
        """Only the weights that have been met."""
        places = np.flatnonzero(self.weights.view(np.int64))
        return {"rewards": self.rewards.moments, "places": places, "weights": self.weights[places]}

    def load(self, state: State) -> None:
        self.weights[np.flatnonzero(self.weights.view(np.int64))] = 0
        self.weights[state["places"]], self.rewards.moments[:] = state["weights"], state["rewards"]

    def fit(self, rounds: SparseRounds, played: Ints, rewards: Floats, weights: Floats) -> bool:
        """Learn from each round that has a weight. False if the arithmetic broke down."""
        return _fit(self, rounds, read_only(played), read_only(rewards), read_only(weights))

    def predict(self, rounds: SparseRounds, rows: Ints, out: Floats) -> None:
        """Write each candidate's expected reward to these rows of `out`."""
        _predict(self, rounds, read_only(rows), out)


@inlined
def _place(m: SparseRegression, vectors: Csr, entry: int, multiplier: np.uint64) -> np.uint64:
    return np.uint64(vectors.indices[np.uint64(entry)] + 1) * multiplier >> m.shift


@kernel
def _size(vectors: Csr, i: int) -> float:
    """How many features a vector has, with the constant. One under 1 counts in part."""
    total = 1.0
    for entry in range(vectors.indptr[i], vectors.indptr[i + 1]):
        total += min(vectors.values[entry] ** 2, 1.0)
    return total


@inlined
def _variance(m: SparseRegression, place: np.uint64, prior: float, value: float) -> float:
    stored = m.weights[place, _VARIANCE]
    return float(stored) if stored > 0 else prior / max(value * value, 1.0)


@inlined
def _context_sum(m: SparseRegression, context: Csr, i: int, arm: np.uint64) -> float:
    """The weights of a context's features, crossed with the one at `arm`, times their values."""
    total = 0.0
    for entry in range(context.indptr[i], context.indptr[i + 1]):
        place = _place(m, context, entry, _OF_CONTEXT) ^ arm
        total += m.weights[place, _MEAN] * context.values[np.uint64(entry)]
    return total


@inlined
def _context_variance(
    m: SparseRegression, context: Csr, i: int, arm: np.uint64, times: float, prior: float
) -> float:
    total = 0.0
    for entry in range(context.indptr[i], context.indptr[i + 1]):
        place, value = _place(m, context, entry, _OF_CONTEXT) ^ arm, times * context.values[entry]
        total += _variance(m, place, prior, value) * value * value
    return total


@inlined
def common_estimate(m: SparseRegression, rounds: SparseRounds, i: int) -> float:
    """The part of the estimate that all of a round's candidates share."""
    constant = m.rewards.moments[1] + m.weights[_CONSTANT, _MEAN]
    return float(constant + _context_sum(m, rounds.context, i, _CONSTANT))


@inlined
def own_estimate(m: SparseRegression, rounds: SparseRounds, i: int, candidate: int) -> float:
    arms, arm, total = rounds.arms, rounds.first_arm[i] + candidate, 0.0
    for entry in range(arms.indptr[arm], arms.indptr[arm + 1]):
        place = _place(m, arms, entry, _OF_ARM)
        crossed = _context_sum(m, rounds.context, i, place) if m.crosses else 0.0
        total += (m.weights[place, _MEAN] + crossed) * arms.values[entry]
    return total


@inlined
def context_size(rounds: SparseRounds, i: int) -> float:
    return _size(rounds.context, i)


@inlined
def first_variance(
    m: SparseRegression, rounds: SparseRounds, i: int, candidate: int, size: float
) -> float:
    """What a weight gets that this candidate meets first. `size` is the round's `context_size`."""
    own = _size(rounds.arms, rounds.first_arm[i] + candidate)
    return m.prior / (size * own if m.crosses else size + own)


@inlined
def own_variance(
    m: SparseRegression,
    rounds: SparseRounds,
    i: int,
    candidate: int,
    prior: float,
    of_crosses: float,
) -> float:
    """That of `own_estimate`, given the variances of the weights and crosses not yet met."""
    arms, arm, total = rounds.arms, rounds.first_arm[i] + candidate, 0.0
    for entry in range(arms.indptr[arm], arms.indptr[arm + 1]):
        place, value = _place(m, arms, entry, _OF_ARM), arms.values[entry]
        total += _variance(m, place, prior, value) * value * value
        if m.crosses:
            total += _context_variance(m, rounds.context, i, place, value, of_crosses)
    return total


@inlined
def _move(
    m: SparseRegression, place: np.uint64, prior: float, value: float, error: float, total: float
) -> None:
    """One weight's update. `total` is the variance of the error."""
    variance = _variance(m, place, prior, value)
    gain = variance * value / total
    m.weights[place, _MEAN] += gain * error
    m.weights[place, _VARIANCE] = variance * (1 - gain * value)


@inlined
def observe(
    m: SparseRegression, rounds: SparseRounds, i: int, played: int, reward: float, weight: float
) -> bool:
    """False if the reward is too large for float32."""
    if not abs(reward) < _LARGEST_WEIGHT:
        return False
    record_weighted(m.rewards, reward, weight)
    context, arms, arm = rounds.context, rounds.arms, rounds.first_arm[i] + played
    prior = first_variance(m, rounds, i, played, context_size(rounds, i))
    error = reward - common_estimate(m, rounds, i) - own_estimate(m, rounds, i, played)
    total = 1 / weight + _variance(m, _CONSTANT, prior, 1.0)
    total += _context_variance(m, context, i, _CONSTANT, 1.0, prior)
    total += own_variance(m, rounds, i, played, prior, prior)
    # The first turn is for the constant, whose crosses are the context's own weights.
    for own in range(arms.indptr[arm] - 1, arms.indptr[arm + 1]):
        is_constant = own < arms.indptr[arm]
        place = _CONSTANT if is_constant else _place(m, arms, own, _OF_ARM)
        times = 1.0 if is_constant else arms.values[own]
        _move(m, place, prior, times, error, total)
        end = context.indptr[i + 1] if m.crosses or is_constant else 0
        for entry in range(context.indptr[i], end):
            crossed = _place(m, context, entry, _OF_CONTEXT) ^ place
            _move(m, crossed, prior, times * context.values[entry], error, total)
    return math.isfinite(error)


@cached_kernel
def _fit(
    m: SparseRegression, rounds: SparseRounds, played: Ints, rewards: Floats, weights: Floats
) -> bool:
    for i in range(len(played)):
        if weights[i] > 0 and not observe(m, rounds, i, played[i], rewards[i], weights[i]):
            return False
    return True


@cached_kernel
def _predict(m: SparseRegression, rounds: SparseRounds, rows: Ints, out: Floats) -> None:
    for i in rows:
        common = common_estimate(m, rounds, i)
        for b in range(rounds.first_arm[i + 1] - rounds.first_arm[i]):
            out[i, b] = common + own_estimate(m, rounds, i, b)


TOO_LARGE = "its rewards or features are too large for a sparse regression in float32. Scale them."
