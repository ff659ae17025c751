"""A ridge regression per user, and how far two regressions are apart.

A regression has a block per action where the encoding is `block`, and else just one. Its weights
are w = θ₀ − center·θ₁: see `linear.rewards`.
"""

import math
from typing import NamedTuple

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import dot
from nbreplay.kernels.jit import inlined, kernel, vectorised
from nbreplay.policies.compiled import KernelRounds
from nbreplay.policies.linear.reward_scale import (
    RewardScale,
    center_and_multiplier,
    deviation,
    record,
)
from nbreplay.policies.linear.ridge import RidgeBank, observe, pack_outer
from nbreplay.policies.linear.vectors import write_vector


class UserModels(NamedTuple):
    """A regression for each user. The owner of a model is user·blocks + block.

    Attributes:
        rounds: [users] T, the updates of each.
        power: the sum over all rewards of the played vector's mean square, but for the
            `skip` entries of an added constant.
        x, outer: a candidate's vector, and its packed x·xᵀ.
    """

    ridges: RidgeBank
    rewards: RewardScale
    encoding: int
    blocks: int
    rounds: Ints
    power: Floats
    skip: int
    x: Floats
    outer: Floats
    targets: Floats


class Scale(NamedTuple):
    """A threshold as the user stated it, or else in a unit that follows the data."""

    value: float
    stated: bool


@inlined
def in_rewards(u: UserModels, scale: Scale) -> float:
    return scale.value if scale.stated else scale.value * deviation(u.rewards)


@inlined
def in_weights(u: UserModels, scale: Scale) -> float:
    """The unit is the length of a w that moves a typical reward by one deviation."""
    if scale.stated or not u.power[0]:
        return scale.value
    return in_rewards(u, scale) * math.sqrt(u.rewards.moments[0] / u.power[0])


@inlined
def rewards_seen(u: UserModels) -> float:
    """t, the rewards so far."""
    return float(u.rewards.moments[0])


@inlined
def confidence_radius(rounds: float) -> float:
    """The papers' F(T)."""
    return math.sqrt((1 + math.log1p(rounds)) / (1 + rounds))


@inlined
def load_candidate(u: UserModels, seen: KernelRounds, i: int, candidate: int) -> int:
    """Write a candidate's vector and its packed square. Returns its block."""
    write_vector(u.encoding, seen.context[i], seen.arms[i, candidate], u.x)
    pack_outer(u.x, u.outer)
    return int(seen.candidates[i, candidate]) if u.blocks > 1 else 0


@inlined
def load_reward(u: UserModels, reward: float) -> None:
    """Take in a reward for the vector last looked at."""
    record(u.rewards, reward)
    u.power[0] += dot(u.x[u.skip :], u.x[u.skip :], len(u.x) - u.skip) / (len(u.x) - u.skip)
    u.targets[0], u.targets[1] = reward, 1.0


@inlined
def teach(u: UserModels, user: int, block: int) -> bool:
    """Give a user the reward last noted."""
    u.rounds[user] += 1
    return observe(u.ridges, user * u.blocks + block, u.x, u.targets)


@vectorised
def _squared_gap(one: Floats, other: Floats, center: float) -> float:
    total = 0.0
    for j in range(one.shape[1]):
        total += (one[0, j] - other[0, j] - center * (one[1, j] - other[1, j])) ** 2
    return total


@kernel
def distance(
    models: Ints, theta: Floats, other_models: Ints, other_theta: Floats, blocks: int, center: float
) -> float:
    """|w − w′|. Each regression is the first `blocks` of some models, in a pool's θ."""
    total = 0.0
    for block in range(blocks):
        if models[block] or other_models[block]:
            total += _squared_gap(theta[models[block]], other_theta[other_models[block]], center)
    return math.sqrt(total)


@inlined
def apart(u: UserModels, ridges: RidgeBank, one: int, other_ridges: RidgeBank, other: int) -> float:
    models, others = ridges.models[one * u.blocks :], other_ridges.models[other * u.blocks :]
    center = center_and_multiplier(u.rewards)[0]
    return distance(models, ridges.theta, others, other_ridges.theta, u.blocks, center)
