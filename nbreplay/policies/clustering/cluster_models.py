"""Clusters of users, each with the regression on all of its members' sums."""

import math
from typing import NamedTuple, Self

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.kernels.jit import inlined, kernel
from nbreplay.policies.clustering.user_models import (
    UserModels,
    load_candidate,
    load_reward,
    rewards_seen,
    teach,
)
from nbreplay.policies.compiled import KernelRounds
from nbreplay.policies.linear.reward_scale import center_and_multiplier
from nbreplay.policies.linear.ridge import RidgeBank, absorb, observe, predict, refresh, reset
from nbreplay.policies.protocol import State


class ClusterModels(NamedTuple):
    """One partition of the users, or for COFIBA several copies of it.

    Attributes:
        label: [copies, users] each one's cluster.
        size, rounds: [clusters] its members, and the sum of their T.
        ids: [clusters] those in use come first, `used[0]` of them; `place` says where each is.
    """

    ridges: RidgeBank
    label: Ints
    size: Ints
    rounds: Ints
    ids: Ints
    place: Ints
    used: Ints

    @classmethod
    def of(cls, ridges: RidgeBank, first: Ints, copies: int, capacity: int, used: int = 0) -> Self:
        """`first` labels the first copy, from 0 up."""
        label = np.zeros((copies, len(first)), dtype=np.int64)
        label[0], size = first, np.bincount(first, minlength=capacity)
        count = np.array([max(int(first.max()) + 1, used)])
        return cls(ridges, label, size, size * 0, np.arange(capacity), np.arange(capacity), count)

    def arrays(self, whole: bool, blocks: int) -> State:
        own: State = {
            "clusters.label": self.label,
            "clusters.size": self.size,
            "clusters.rounds": self.rounds,
            "clusters.ids": self.ids,
            "clusters.place": self.place,
            "clusters.used": self.used,
        }
        return own | self.ridges.arrays("clusters", whole, blocks)

    def admit(self, known: int, copies: int) -> int:
        """Put the users from `known` on with a member of the largest cluster, who is returned."""
        labels = self.label[0, :known]
        host = int(np.argmax(labels == np.bincount(labels).argmax()))
        self.label[:copies, known:] = self.label[:copies, host, None]
        self.size[:] = np.bincount(self.label[:copies].ravel(), minlength=len(self.size))
        return host


@inlined
def open_cluster(p: ClusterModels) -> int:
    p.used[0] += 1
    return int(p.ids[p.used[0] - 1])


@inlined
def close_cluster(p: ClusterModels, cluster: int) -> None:
    p.used[0] -= 1
    last, at = p.ids[p.used[0]], p.place[cluster]
    p.ids[at], p.place[last] = last, at
    p.ids[p.used[0]], p.place[cluster] = cluster, p.used[0]


@kernel
def join(u: UserModels, p: ClusterModels, user: int, cluster: int, sign: int) -> None:
    """Add a user's sums to a cluster's, or with -1 take them out. `solve_cluster` must follow."""
    p.size[cluster] += sign
    p.rounds[cluster] += sign * u.rounds[user]
    for block in range(u.blocks if u.rounds[user] else 0):
        model = u.ridges.models[user * u.blocks + block]
        if model:
            absorb(p.ridges, cluster * u.blocks + block, u.ridges, model, sign)


@inlined
def move(u: UserModels, p: ClusterModels, copy: int, user: int, cluster: int) -> None:
    join(u, p, user, p.label[copy, user], -1)
    join(u, p, user, cluster, 1)
    p.label[copy, user] = cluster


@kernel
def solve_cluster(p: ClusterModels, cluster: int, blocks: int) -> bool:
    """Solve a cluster's regression anew. False if the arithmetic broke down."""
    sound = True
    for block in range(blocks):
        model = p.ridges.models[cluster * blocks + block]
        if model and p.rounds[cluster]:
            sound &= refresh(p.ridges, model)
        elif model:
            reset(p.ridges, model)
    return sound


@inlined
def bound(u: UserModels, p: ClusterModels, cluster: int, block: int) -> tuple[float, float]:
    """w·x and α√(xᵀA⁻¹x·ln(t + 1)), for the vector last looked at."""
    center, alpha = center_and_multiplier(u.rewards)
    mean, width = predict(p.ridges, cluster * u.blocks + block, u.x, u.outer, center)
    return mean, alpha * width * math.sqrt(math.log1p(rewards_seen(u)))


@inlined
def learn(
    u: UserModels,
    p: ClusterModels,
    copies: int,
    seen: KernelRounds,
    i: int,
    played: int,
    reward: float,
) -> bool:
    """Teach the user, and its cluster in each copy."""
    user, block = seen.user[i], load_candidate(u, seen, i, played)
    load_reward(u, reward)
    sound = teach(u, user, block)
    for copy in range(copies):
        cluster = p.label[copy, user]
        p.rounds[cluster] += 1
        sound &= observe(p.ridges, cluster * u.blocks + block, u.x, u.targets)
    return sound
