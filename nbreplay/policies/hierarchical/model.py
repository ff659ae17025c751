"""Scoring and learning under r = x·θᵤ + N(0, σ²) and θᵤ ~ N(μ, Σ), where each taste has its μ.

Given μ, a user's mean reward is x·Cb/σ² + h·μ with h = Σ⁻¹Cx, and its variance is xᵀCx. So what the
first term leaves of a reward is a regression on h, with the variance σ² + xᵀCx. That regression
gives the posterior of μ without a pass over the users. Σ and σ² are those of standardised rewards.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import dot, two_dots
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.kernels.matrices import cholesky, multiply, padded_zeros
from nbreplay.policies.compiled import KernelArgs, KernelRounds, replay_rows
from nbreplay.policies.hierarchical.user_sums import UserSums, add_reward, covariance
from nbreplay.policies.linear.reward_scale import (
    RewardScale,
    center_and_multiplier,
    deviation,
    record,
)
from nbreplay.policies.linear.ridge import RidgeBank, observe, pack_outer, solve_lower, variance
from nbreplay.policies.linear.vectors import write_vector

_CACHED_VALUES = 1 << 18
_LEAST_ODDS = 1e-4
"""A taste that is less likely than this, beside a user's likeliest, is left out."""


class Cache(NamedTuple):
    """Recent users' C. It is worked out from their sums alone, so it is no part of the state.

    Attributes:
        model: [slots] whose C each slot holds; -1 for nobody's.
        factor: its Cholesky factor, where correlated draws need it.
    """

    model: Ints
    covariance: Floats
    factor: Floats

    @classmethod
    def empty(cls, width: int, factored: bool) -> Self:
        slots = max(_CACHED_VALUES // width**2, 2)
        factors = padded_zeros(slots * factored, width, width)
        return cls(np.full(slots, -1), padded_zeros(slots, width, width), factors)


class Tastes(NamedTuple):
    """The populations that users come from. The owner of a regression is taste·blocks + block.

    Attributes:
        shares: [tastes] of the users; 0 for a taste that is not in use.
        evidence: [users, tastes] the log-likelihood of each one's rewards, up to a constant.
        odds: [tastes] the posterior of the user who was last looked at.
    """

    ridges: RidgeBank
    shares: Floats
    evidence: Floats
    odds: Floats


class Model(NamedTuple):
    """All that the kernels take.

    Attributes:
        precision, noise: Σ⁻¹, padded, and σ².
        power: the sum of |x|² over all rewards.
        x, g, h, outer: a candidate's vector, Cx, Σ⁻¹Cx, and the packed h·hᵀ.
        work, targets: scratch space.
    """

    users: UserSums
    tastes: Tastes
    cache: Cache
    rewards: RewardScale
    precision: Floats
    noise: Floats
    power: Floats
    encoding: int
    x: Floats
    g: Floats
    h: Floats
    outer: Floats
    work: Floats
    targets: Floats


@kernel
def _fill_slot(m: Model, slot: int, model: int) -> None:
    """A C that breaks down is NaN, which stops the row that uses it."""
    own = m.cache.covariance[slot]
    m.cache.model[slot] = model
    if not covariance(m.users.gram[model], m.precision, m.noise[0], own, m.work):
        own[0, 0] = math.nan
    if len(m.cache.factor):
        cholesky(own, m.cache.factor[slot])


@inlined
def _owner(m: Model, seen: KernelRounds, i: int, candidate: int) -> tuple[int, int]:
    """A candidate's block, and the user's model for it."""
    block = seen.candidates[i, candidate] if m.users.models.shape[1] > 1 else 0
    return block, m.users.models[seen.user[i], block]


@inlined
def _look(m: Model, seen: KernelRounds, i: int, candidate: int, model: int) -> tuple[float, float]:
    """Write x, g and h. Gives x·Cb/σ² for the targets r and 1."""
    slot = model % len(m.cache.model)
    if m.cache.model[slot] != model:
        _fill_slot(m, slot, model)
    write_vector(m.encoding, seen.context[i], seen.arms[i, candidate], m.x)
    multiply(m.x, m.cache.covariance[slot], m.g)
    multiply(m.g, m.precision, m.h)
    reward, one = two_dots(m.users.sums[model, 0], m.users.sums[model, 1], m.g, len(m.x))
    return reward / m.noise[0], one / m.noise[0]


@kernel
def _weigh_tastes(tastes: Tastes, user: int) -> None:
    best, total = -math.inf, 0.0
    for taste in range(len(tastes.odds)):
        if tastes.shares[taste]:
            tastes.odds[taste] = math.log(tastes.shares[taste]) + tastes.evidence[user, taste]
            best = max(best, tastes.odds[taste])
    for taste in range(len(tastes.odds)):
        odds = math.exp(tastes.odds[taste] - best) if tastes.shares[taste] else 0.0
        tastes.odds[taste] = odds if odds >= _LEAST_ODDS else 0.0
        total += tastes.odds[taste]
    for taste in range(len(tastes.odds)):
        tastes.odds[taste] /= total


@inlined
def _shared(m: Model, taste: int, block: int) -> tuple[int, float]:
    """The taste's regression, and h·μ for centred rewards."""
    ridges = m.tastes.ridges
    model = ridges.models[taste * m.users.models.shape[1] + block]
    reward, one = two_dots(ridges.theta[model, 0], ridges.theta[model, 1], m.h, len(m.x))
    return model, reward - m.rewards.moments[1] * one


@inlined
def _load(m: Model, slot: int, model: int, multiplier: float, loadings: Floats) -> None:
    """The loadings on the user's own draws, and then on those of μ."""
    width = len(m.x)
    multiply(m.x, m.cache.factor[slot], m.work)
    solve_lower(m.tastes.ridges.matrix[model], m.h, width, loadings[width:])
    for j in range(width):
        loadings[j] = multiplier * m.work[j]
        loadings[width + j] *= multiplier


@inlined
def _score(
    m: Model, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    center, multiplier = center_and_multiplier(m.rewards)
    odds, width, unit = m.tastes.odds, len(m.x), deviation(m.rewards) ** -2
    if len(odds) > 1:
        _weigh_tastes(m.tastes, seen.user[i])
    last, own, own_doubt = -1, 0.0, 0.0
    for b in range(seen.offered[i]):
        block, own_model = _owner(m, seen, i, b)
        # Without arm features, the actions that a user has not met have the same x, g and h.
        if own_model != last or seen.arms.shape[2]:
            reward, one = _look(m, seen, i, b, own_model)
            last, own, own_doubt = own_model, center + reward - center * one, dot(m.x, m.g, width)
            pack_outer(m.h[:width], m.outer)
        if m.tastes.ridges.factored:
            model, shared = _shared(m, 0, block)
            mean[b] = own + shared
            _load(m, own_model % len(m.cache.model), model, multiplier, loadings[b])
            continue
        first, second, doubt = 0.0, 0.0, own_doubt
        for taste in range(len(odds)):
            if odds[taste]:
                model, shared = _shared(m, taste, block)
                first += odds[taste] * shared
                second += odds[taste] * shared * shared
                doubt += odds[taste] * variance(m.tastes.ridges, model, m.outer)
        doubt += (second - first * first) * unit
        mean[b], spread[b] = own + first, multiplier * math.sqrt(max(doubt, 0.0))


@inlined
def _update(m: Model, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    user, tastes, width = seen.user[i], m.tastes, len(m.x)
    record(m.rewards, reward)
    block, own_model = _owner(m, seen, i, played)
    own_reward, own_one = _look(m, seen, i, played, own_model)
    m.power[0] += dot(m.x, m.x, width)
    doubt = m.noise[0] + dot(m.x, m.g, width)
    if len(tastes.odds) > 1:
        left = reward - own_reward - m.rewards.moments[1] * (1 - own_one)
        for taste in range(len(tastes.odds)):
            error = (left - _shared(m, taste, block)[1]) / deviation(m.rewards)
            tastes.evidence[user, taste] -= error * error / (2 * doubt)
        _weigh_tastes(tastes, user)
    sound: bool = doubt > 0
    for taste in range(len(tastes.odds)):
        if tastes.odds[taste]:
            root = math.sqrt(tastes.odds[taste] / doubt)
            for j in range(width):
                m.work[j] = root * m.h[j]
            m.targets[0], m.targets[1] = root * (reward - own_reward), root * (1 - own_one)
            owner = taste * m.users.models.shape[1] + block
            sound &= observe(tastes.ridges, owner, m.work[:width], m.targets)
    add_reward(m.users, user, block, m.x, reward)
    m.cache.model[m.users.models[user, block] % len(m.cache.model)] = -1
    return sound


@inlined
def _likeliest(m: Model, seen: KernelRounds, i: int, chosen: int) -> int:
    odds, best = m.tastes.odds, 0
    for taste in range(len(odds)):
        if odds[taste] > odds[best]:
            best = taste
    return best if m.tastes.evidence.shape[1] else -1


@cached_kernel
def replay_tastes(model: Model, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, _likeliest, model, seen, task)
