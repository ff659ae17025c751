"""Some users' sums, for standardised rewards, as the refits take them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.policies.hierarchical.model import Model
from nbreplay.policies.linear.reward_scale import deviation

PRIOR_COUNT = 10
"""The first values of Σ and σ² count as this many users and rewards."""
_MOST_MODELS, _FEWEST_MODELS, _MOST_VALUES = 1024, 64, 1 << 21


def sample_size(width: int) -> int:
    """How many models a refit looks at together."""
    return min(max(_MOST_VALUES // width**2, _FEWEST_MODELS), _MOST_MODELS)


@dataclass(frozen=True)
class Sample:
    """The models of some users, sorted by block.

    Attributes:
        users: the users' indices.
        model, place, block: [n] each model, its user's place among `users`, and its block.
        gram, moment: [n, d, d] G, and [n, d] b.
        rewards, squares: how many rewards all of them have, and the sum of their squares.
    """

    users: Ints
    model: Ints
    place: Ints
    block: Ints
    gram: Floats
    moment: Floats
    rewards: float
    squares: float

    @classmethod
    def of(cls, m: Model, users: Ints) -> Self:
        models = m.users.models[users]
        block, place = np.nonzero(models.T)
        model, center, scale = models[place, block], m.rewards.moments[1], deviation(m.rewards)
        sums, (count, mean, squares) = m.users.sums[model], m.users.moments[model].T
        moment = (sums[:, 0] - center * sums[:, 1]) / scale
        squares = (squares + count * (mean - center) ** 2).sum() / scale**2
        return cls(users, model, place, block, m.users.gram[model], moment, count.sum(), squares)

    @cached_property
    def by_block(self) -> list[tuple[int, slice]]:
        blocks, starts = np.unique(self.block, return_index=True)
        ends = [*starts[1:], len(self.block)]
        return [(int(b), slice(*span)) for b, *span in zip(blocks, starts, ends, strict=True)]

    def noise(self, mean: Floats, covariance: Floats, first: float) -> float:
        """The step of EM for σ², given the posterior of each model's weights."""
        fitted = np.vdot(mean, (self.gram @ mean[..., None])[..., 0] - 2 * self.moment)
        left = self.squares + fitted + np.einsum("nij,nij->", self.gram, covariance)
        return float((max(left, 0) + PRIOR_COUNT * first) / (self.rewards + PRIOR_COUNT))
