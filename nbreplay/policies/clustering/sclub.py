"""SCLUB."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import add_scaled
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.policies.clustering.base import scale
from nbreplay.policies.clustering.blend import Blend
from nbreplay.policies.clustering.cluster_models import (
    ClusterModels,
    close_cluster,
    move,
    open_cluster,
    solve_cluster,
)
from nbreplay.policies.clustering.partition import (
    OnePartition,
    Pooled,
    learn_in_cluster,
    own_cluster,
    score_by_cluster,
)
from nbreplay.policies.clustering.user_models import (
    Scale,
    UserModels,
    apart,
    confidence_radius,
    distance,
    in_weights,
    rewards_seen,
)
from nbreplay.policies.compiled import KernelArgs, KernelRounds, replay_rows
from nbreplay.policies.linear.reward_scale import center_and_multiplier
from nbreplay.policies.parameters import Count, NonNegative
from nbreplay.policies.protocol import Setup, State

_SPLIT = 1.3


class _Phase(NamedTuple):
    """What SCLUB keeps during one phase.

    Attributes:
        marked: [users] whether each was served in this phase, and `marks` how many of a cluster.
        pivot, pivot_rounds: each cluster's θ, by its models, and its T, as they were frozen.
        search: where among the clusters the search for a merge goes on.
    """

    marked: Ints
    marks: Ints
    pivot: Floats
    pivot_rounds: Ints
    search: Ints


class _Model(NamedTuple):
    users: UserModels
    clusters: ClusterModels
    blend: Blend
    phase: _Phase
    split: Scale
    frequency: float
    merge_search: int


@dataclass(kw_only=True)
class SCLUB(OnePartition):
    """As `club`, but clusters are sets that users leave one by one, and that can merge again.

    Phases double in length. A user leaves when |w − w̃| > α_θ(F(T) + F(T̃)), against the pivot
    that its cluster had at the phase's start. Two clusters whose members have all been served in
    this phase merge when they lie within half of such a bound.
    Li, Chen, Li and Leung (2019), arXiv:1902.09162. Memory: two regressions a user at most.

    Departures: the rule on frequencies is off unless `frequency` is set, since real users are
    not equally active. Only the clusters that a round changed look for a merge, among at most
    `merge_search` others, and take the closest. The score is blended as in `club`.
    """

    split: Annotated[
        NonNegative | None,
        f"α_θ, in the weights' units. Unset: {_SPLIT:g} deviations of the reward over one of x.",
    ] = None
    frequency: Annotated[
        NonNegative | None,
        "α_p, to keep apart users who come more and less often; each reward then looks at all.",
    ] = None
    merge_search: Annotated[Count, "How many clusters are tried for one merge."] = 64

    def _build(self, setup: Setup) -> None:
        users = self._count
        self._partition(setup, np.zeros(users, dtype=np.int64), users)
        self._reserve(self._clusters.ridges.theta.nbytes)
        marked, marks, rounds = np.zeros((3, users), dtype=np.int64)
        pivot = np.zeros(self._clusters.ridges.theta.shape)
        self._phase = _Phase(marked, marks, pivot, rounds, np.zeros(1, dtype=np.int64))

    def _arrays(self, whole: bool) -> State:
        used = None if whole else self._clusters.ridges.updates[0] + 1
        return super()._arrays(whole) | {
            "marked": self._phase.marked,
            "marks": self._phase.marks,
            "pivot": self._phase.pivot[:used],
            "pivot_rounds": self._phase.pivot_rounds,
            "search": self._phase.search,
        }

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        frequency = math.inf if self.frequency is None else float(self.frequency)
        rules = scale(self.split, _SPLIT), frequency, self.merge_search
        return _replay(
            _Model(self._users, self._clusters, self._blend, self._phase, *rules), seen, task
        )


@kernel
def _freeze(p: ClusterModels, phase: _Phase, cluster: int, blocks: int) -> None:
    phase.pivot_rounds[cluster] = p.rounds[cluster]
    for block in range(blocks):
        model = p.ridges.models[cluster * blocks + block]
        for target in range(2):
            row = phase.pivot[model, target]
            add_scaled(row, -1.0, row, len(row))
            add_scaled(row, 1.0, p.ridges.theta[model, target], len(row))


@inlined
def _strays(m: _Model, user: int, cluster: int) -> bool:
    u, p, blocks = m.users, m.clusters, m.users.blocks
    own, pooled = u.ridges.models[user * blocks :], p.ridges.models[cluster * blocks :]
    center = center_and_multiplier(u.rewards)[0]
    gap = distance(own, u.ridges.theta, pooled, m.phase.pivot, blocks, center)
    if gap > in_weights(u, m.split) * (
        confidence_radius(u.rounds[user]) + confidence_radius(m.phase.pivot_rounds[cluster])
    ):
        return True
    most = 2 * m.frequency * confidence_radius(rewards_seen(u)) * rewards_seen(u)
    for other in range(len(u.rounds) if most < math.inf else 0):
        if p.label[0, other] == cluster and abs(u.rounds[other] - u.rounds[user]) > most:
            return True
    return False


@kernel
def _partner(m: _Model, cluster: int) -> int:
    """The closest cluster that it may merge with, or -1."""
    u, p, best, least = m.users, m.clusters, -1, 0.5
    if m.phase.marks[cluster] < p.size[cluster]:
        return best
    split, own = in_weights(u, m.split), confidence_radius(p.rounds[cluster])
    most = m.frequency * confidence_radius(rewards_seen(u)) * rewards_seen(u)
    usual = p.rounds[cluster] / p.size[cluster]
    for _ in range(min(p.used[0], m.merge_search)):
        m.phase.search[0] = (m.phase.search[0] + 1) % p.used[0]
        other = p.ids[m.phase.search[0]]
        if other == cluster or m.phase.marks[other] < p.size[other]:
            continue
        gap = apart(u, p.ridges, cluster, p.ridges, other) / (
            split * (own + confidence_radius(p.rounds[other]))
        )
        if gap < least and abs(p.rounds[other] / p.size[other] - usual) < most:
            best, least = other, gap
    return best


@kernel
def _merge(m: _Model, cluster: int) -> bool:
    """The larger of the two keeps its name and its pivot."""
    u, p, other = m.users, m.clusters, _partner(m, cluster)
    if other < 0:
        return True
    kept, gone = (other, cluster) if p.size[other] > p.size[cluster] else (cluster, other)
    for user in range(len(u.rounds)):
        if p.label[0, user] == gone:
            move(u, p, 0, user, kept)
            if not p.size[gone]:
                break
    m.phase.marks[kept], m.phase.marks[gone] = p.size[kept], 0
    close_cluster(p, gone)
    return solve_cluster(p, kept, u.blocks) & solve_cluster(p, gone, u.blocks)


@inlined
def _update(m: _Model, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    u, p, phase, user = m.users, m.clusters, m.phase, seen.user[i]
    before = int(rewards_seen(u))
    if (before + 2) & (before + 1) == 0:
        for each in range(len(phase.marked)):
            phase.marked[each], phase.marks[each] = 0, 0
        for at in range(p.used[0]):
            _freeze(p, phase, p.ids[at], u.blocks)
    sound, old = (
        learn_in_cluster(Pooled(u, m.clusters, m.blend), seen, i, played, reward),
        p.label[0, user],
    )
    phase.marks[old] -= phase.marked[user]
    if _strays(m, user, old):
        if p.size[old] > 1:
            move(u, p, 0, user, open_cluster(p))
            sound &= solve_cluster(p, old, u.blocks) & solve_cluster(p, p.label[0, user], u.blocks)
        _freeze(p, phase, p.label[0, user], u.blocks)
    phase.marked[user], new = 1, p.label[0, user]
    phase.marks[new] += 1
    sound &= _merge(m, new)
    if old != new and p.size[old]:
        sound &= _merge(m, old)
    return sound


@cached_kernel
def _replay(model: _Model, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(score_by_cluster, _update, own_cluster, model, seen, task)
