"""What every user, or a sample of them, makes of each candidate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import require
from nbreplay.kernels.algebra import aligned_zeros
from nbreplay.kernels.jit import kernel
from nbreplay.policies.clustering.base import Collaborative
from nbreplay.policies.clustering.user_models import UserModels
from nbreplay.policies.compiled import KernelRounds
from nbreplay.policies.linear.reward_scale import center_and_multiplier
from nbreplay.policies.linear.ridge import pack_outer, predict
from nbreplay.policies.linear.vectors import write_vector
from nbreplay.policies.neighbours import Neighbours, sample_users
from nbreplay.policies.protocol import Setup, State

_MOST_PRODUCTS = 50_000_000
"""Per row, which is about a hundredth of a second."""


class NeighbourScores(NamedTuple):
    """The scores that several users give to a round's candidates.

    Attributes:
        sample: the users who are asked beside the one who is served; -1 for nobody.
        who: those who were last asked, the served one first.
        means, bonuses: [who, K] w·x and c(x).
    """

    sample: Ints
    who: Ints
    means: Floats
    bonuses: Floats
    vectors: Floats
    outers: Floats


@dataclass(kw_only=True)
class NeighbourPolicy(Collaborative):
    """A policy that looks at the scores that other users give to each candidate."""

    neighbours: Neighbours = None

    def _prepare(self, setup: Setup, most_models: int | None) -> None:
        self._users = self._new_users(most_models)
        sample, remarks = sample_users(setup, self.neighbours)
        arms, packed = setup._codebook.features.most_candidates, len(self._users.outer)
        products = len(sample) * arms * packed
        require(
            self.neighbours is not None or products <= _MOST_PRODUCTS,
            f"asking all {self._count:,} users would take {products / 1e6:,.0f} million products a "
            f"row, over the limit of {_MOST_PRODUCTS / 1e6:g} million. Ask a sample of them, with "
            "neighbours=100.",
        )
        self._reserve(8 * arms * (packed + 2 * len(sample)))
        self.remarks += remarks
        means, bonuses = np.zeros((2, len(sample) + 1, arms))
        scratch = np.zeros((arms, self._width)), aligned_zeros(arms, packed)
        self._neighbours = NeighbourScores(
            sample, np.zeros(len(sample) + 1, np.int64), means, bonuses, *scratch
        )

    def _arrays(self, whole: bool) -> State:
        return self._user_arrays(self._users, whole) | {"sample": self._neighbours.sample}


@kernel
def score_neighbours(
    u: UserModels, s: NeighbourScores, seen: KernelRounds, i: int, start: int, end: int
) -> int:
    """Fill in the scores for the candidates from `start` to `end`. Returns how many answered."""
    center, alpha = center_and_multiplier(u.rewards)
    for b in range(start, end):
        write_vector(u.encoding, seen.context[i], seen.arms[i, b], s.vectors[b])
        pack_outer(s.vectors[b], s.outers[b])
    s.who[0], asked = seen.user[i], 1
    for at in range(len(s.sample)):
        if s.sample[at] >= 0 and s.sample[at] != seen.user[i]:
            s.who[asked] = s.sample[at]
            asked += 1
    for at in range(asked):
        for b in range(start, end):
            owner = s.who[at] * u.blocks + (seen.candidates[i, b] if u.blocks > 1 else 0)
            mean, width = predict(u.ridges, owner, s.vectors[b], s.outers[b], center)
            s.means[at, b], s.bonuses[at, b] = mean, alpha * width
    return asked
