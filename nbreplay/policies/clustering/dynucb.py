"""DynUCB."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.clustering.cluster_models import (
    move,
    solve_cluster,
)
from nbreplay.policies.clustering.partition import (
    OnePartition,
    Pooled,
    learn_in_cluster,
    own_cluster,
    score_by_cluster,
)
from nbreplay.policies.clustering.user_models import apart
from nbreplay.policies.compiled import KernelArgs, KernelRounds, replay_rows
from nbreplay.policies.parameters import Count
from nbreplay.policies.protocol import Setup


@dataclass(kw_only=True)
class DynUCB(OnePartition):
    """LinUCB for each of k clusters, between which users move as in k-means.

    Users start in random clusters, and score as in `club`. After a user has learned, it moves
    with its sums to the cluster whose w is nearest to its own.
    Nguyen and Lauw (2014), CIKM. Memory: a regression a user.

    Departures: users who are new to a saved policy join its largest cluster. The score is blended
    as in `club`.
    """

    clusters: Annotated[Count, "k."] = 16

    def _build(self, setup: Setup) -> None:
        first = setup.stream("clusters").uniform(np.arange(self._count)) * self.clusters
        self._partition(setup, first.astype(np.int64), self.clusters, used=self.clusters)

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        return _replay(Pooled(self._users, self._clusters, self._blend), seen, task)


@inlined
def _update(m: Pooled, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    u, p, user = m.users, m.clusters, seen.user[i]
    sound, old = learn_in_cluster(m, seen, i, played, reward), p.label[0, user]
    nearest, least = old, apart(u, u.ridges, user, p.ridges, old)
    for cluster in range(p.used[0]):
        gap = apart(u, u.ridges, user, p.ridges, cluster)
        if gap < least:
            nearest, least = cluster, gap
    if nearest != old:
        move(u, p, 0, user, nearest)
        sound &= solve_cluster(p, old, u.blocks) & solve_cluster(p, nearest, u.blocks)
    return sound


@cached_kernel
def _replay(model: Pooled, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(score_by_cluster, _update, own_cluster, model, seen, task)
