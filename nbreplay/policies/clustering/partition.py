"""What `club`, `sclub` and `dynucb` share: a user is scored and taught through one cluster."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from nbreplay.arrays import Floats
from nbreplay.kernels.jit import inlined
from nbreplay.policies.clustering.base import Partitioning
from nbreplay.policies.clustering.blend import Blend, Blending, blended, learn_blend
from nbreplay.policies.clustering.cluster_models import ClusterModels, bound, learn
from nbreplay.policies.clustering.user_models import UserModels, load_candidate, rewards_seen
from nbreplay.policies.compiled import KernelRounds
from nbreplay.policies.linear.reward_scale import center_and_multiplier
from nbreplay.policies.protocol import State


@dataclass(kw_only=True)
class OnePartition(Blending, Partitioning):
    """A policy that puts each user in exactly one cluster."""

    def _arrays(self, whole: bool) -> State:
        return super()._arrays(whole) | self._blend_arrays(whole)


class Pooled(NamedTuple):
    """The first fields of every model that scores by one partition."""

    users: UserModels
    clusters: ClusterModels
    blend: Blend


@inlined
def score_by_cluster(
    m: Pooled, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    u, user = m.users, seen.user[i]
    times = center_and_multiplier(u.rewards)[1] * math.sqrt(math.log1p(rewards_seen(u)))
    for b in range(seen.offered[i]):
        block = load_candidate(u, seen, i, b)
        mean[b], spread[b] = bound(u, m.clusters, m.clusters.label[0, user], block)
        if m.blend.on:
            mean[b], spread[b] = blended(u, m.blend, user, block, mean[b], spread[b], times)


@inlined
def own_cluster(m: Pooled, seen: KernelRounds, i: int, chosen: int) -> int:
    return int(m.clusters.label[0, seen.user[i]])


@inlined
def learn_in_cluster(m: Pooled, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    u, user, sound = m.users, seen.user[i], True
    if m.blend.on:
        block = load_candidate(u, seen, i, played)
        mean = bound(u, m.clusters, m.clusters.label[0, user], block)[0]
        sound = learn_blend(u, m.blend, user, block, mean, reward)
    return learn(u, m.clusters, 1, seen, i, played, reward) & sound
