"""CAB."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from nbreplay.arrays import Floats
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.clustering.base import scale
from nbreplay.policies.clustering.neighbour_scores import (
    NeighbourPolicy,
    NeighbourScores,
    score_neighbours,
)
from nbreplay.policies.clustering.user_models import (
    Scale,
    UserModels,
    in_rewards,
    load_candidate,
    load_reward,
    teach,
)
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Setup

_GAMMA = 0.2


class _Model(NamedTuple):
    users: UserModels
    scores: NeighbourScores
    gamma: Scale


@dataclass(kw_only=True)
class CAB(NeighbourPolicy):
    """Scores each arm by the users who think of it as the served user does.

    An arm's neighbourhood is N(x) = {j : |wᵢ·x − wⱼ·x| ≤ cᵢ(x) + cⱼ(x)}, with c = α√(xᵀA⁻¹x), and
    its score is their mean of wⱼ·x + cⱼ(x). Once cᵢ(x) < γ/4, a reward also teaches every j in
    N(x) with cⱼ(x) < γ/4. Gentile, Li, Kar, Karatzoglou, Zappella and Etrue (2017),
    arXiv:1608.03544. Memory: a regression a user. A row costs users·K·d².

    Departure: α is a constant.
    """

    gamma: Annotated[
        NonNegative | None,
        f"The gap between clusters, in the rewards' units. Unset: {_GAMMA:g} standard deviations.",
    ] = None

    _usual_alpha = 0.5

    def _build(self, setup: Setup) -> None:
        self._prepare(setup, None)

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        return _replay(_Model(self._users, self._neighbours, scale(self.gamma, _GAMMA)), seen, task)


@inlined
def _agrees(s: NeighbourScores, at: int, b: int) -> bool:
    return bool(abs(s.means[0, b] - s.means[at, b]) <= s.bonuses[0, b] + s.bonuses[at, b])


@inlined
def _score(
    m: _Model, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    s = m.scores
    asked = score_neighbours(m.users, s, seen, i, 0, seen.offered[i])
    for b in range(seen.offered[i]):
        means, bonuses, count = 0.0, 0.0, 0
        for at in range(asked):
            if _agrees(s, at, b):
                means = means + s.means[at, b]
                bonuses = bonuses + s.bonuses[at, b]
                count = count + 1
        mean[b], spread[b] = means / count, bonuses / count


@inlined
def _update(m: _Model, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    u, s, sure = m.users, m.scores, in_rewards(m.users, m.gamma) / 4
    asked = score_neighbours(u, s, seen, i, played, played + 1)
    block = load_candidate(u, seen, i, played)
    load_reward(u, reward)
    sound = True
    for at in range(asked if s.bonuses[0, played] < sure else 1):
        if at == 0 or (s.bonuses[at, played] < sure and _agrees(s, at, played)):
            sound &= teach(u, s.who[at], block)
    return sound


@cached_kernel
def _replay(model: _Model, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)
