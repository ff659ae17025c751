"""What is kept of each user's rewards, and the posterior covariance that follows from it.

An owner is a user, or under the block encoding a user and an action. Its sums are G = Σxxᵀ and
b = Σrx. With Σ the covariance of users' weights and σ² that of the noise, C = (Σ⁻¹ + G/σ²)⁻¹.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import add_scaled
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.kernels.matrices import invert, padded_zeros
from nbreplay.kernels.simd import F64_WIDTH, load, multiply_add, repeated, store
from nbreplay.policies.linear.reward_scale import RewardScale, record
from nbreplay.policies.protocol import State


class UserSums(NamedTuple):
    """The sums of many owners. All share model 0, which is empty, until they learn.

    Attributes:
        models: [users, blocks] each owner's model.
        rounds: [users] the rewards of each.
        used: the last model in use.
        gram: [models, d, d] G.
        sums: [models, 2, d] Σrx and Σx, from which b follows for any centre of the rewards.
        moments: [models, 3] as in `RewardScale`.
    """

    models: Ints
    rounds: Ints
    used: Ints
    gram: Floats
    sums: Floats
    moments: Floats

    @classmethod
    def empty(cls, users: int, blocks: int, learners: int, width: int) -> Self:
        size = learners + 1
        counts = (np.zeros(shape, np.int64) for shape in ((users, blocks), users, 1))
        sums = np.zeros((size, width, width)), np.zeros((size, 2, width)), np.zeros((size, 3))
        return cls(*counts, *sums)  # type: ignore[call-arg, arg-type]

    @staticmethod
    def bytes_for(owners: int, learners: int, width: int) -> int:
        return 8 * (2 * owners + (learners + 1) * (width * (width + 2) + 3))

    def expected_bytes(self, training_rows: float) -> int:
        """Only the owners that have learned take room."""
        owners, (capacity, width, _) = self.models.size, self.gram.shape
        learners = min(-owners * math.expm1(-training_rows / owners), capacity)
        return self.bytes_for(owners, round(learners), width)

    def arrays(self, whole: bool) -> State:
        """Views of all that has been learned, or with `whole` of all the room for it."""
        used = None if whole else self.used[0] + 1
        return {
            "users.models": self.models,
            "users.rounds": self.rounds,
            "users.used": self.used,
            "users.gram": self.gram[:used],
            "users.sums": self.sums[:used],
            "users.moments": self.moments[:used],
        }

    def most_active(self, most_models: int) -> Ints:
        """The users with the most rewards, in order, as many as have about so many models."""
        served = np.flatnonzero(self.rounds)
        count = max(most_models * len(served) // int(self.used[0]), 1)
        if count >= len(served):
            return served
        keys = served - self.rounds[served] * len(self.rounds)
        return np.sort(served[np.argpartition(keys, count)[:count]])


@inlined
def add_reward(users: UserSums, user: int, block: int, x: Floats, reward: float) -> None:
    if not users.models[user, block]:
        users.used[0] += 1
        users.models[user, block] = users.used[0]
    model, width = users.models[user, block], len(x)
    users.rounds[user] += 1
    for i in range(width):
        add_scaled(users.gram[model, i], x[i], x, width)
    add_scaled(users.sums[model, 0], reward, x, width)
    add_scaled(users.sums[model, 1], 1.0, x, width)
    record(RewardScale(False, 0.0, users.moments[model]), reward)


@kernel
def covariance(gram: Floats, precision: Floats, noise: float, out: Floats, pivots: Floats) -> bool:
    """out = C, given Σ⁻¹ as `precision`. False if the arithmetic broke down."""
    width, weight = len(gram), repeated(1 / noise)
    for i in range(width):
        for at in range(0, width, F64_WIDTH):
            own, prior = load(gram[i], at, width - at), load(precision[i], at, F64_WIDTH)
            store(out[i], at, F64_WIDTH, multiply_add(weight, own, prior))
    return invert(out, pivots)


def covariances(
    users: UserSums, models: Ints, precision: Floats, noise: float
) -> tuple[Floats, Floats]:
    """[n, d, d] each model's C, and [n] the logarithm of its determinant."""
    width = len(precision)
    padded, out = padded_zeros(width, width), padded_zeros(len(models), width, width)
    padded[:, :width], pivots = precision, np.zeros((len(models), width))
    if not _covariances(users.gram, models, padded, noise, out, pivots):
        raise np.linalg.LinAlgError
    return out[:, :, :width], -np.log(pivots).sum(axis=1)


@cached_kernel
def _covariances(
    gram: Floats, models: Ints, precision: Floats, noise: float, out: Floats, pivots: Floats
) -> bool:
    for at in range(len(models)):
        if not covariance(gram[models[at]], precision, noise, out[at], pivots[at]):
            return False
    return True
