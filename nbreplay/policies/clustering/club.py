"""CLUB."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np

from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.clustering.base import scale
from nbreplay.policies.clustering.blend import Blend
from nbreplay.policies.clustering.cluster_models import (
    ClusterModels,
)
from nbreplay.policies.clustering.graph import Graph, edges_for, random_edges, split_component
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
    in_weights,
)
from nbreplay.policies.compiled import KernelArgs, KernelRounds, replay_rows
from nbreplay.policies.neighbours import given_graph
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Setup, State

_SPLIT = 0.95


class _Model(NamedTuple):
    users: UserModels
    clusters: ClusterModels
    blend: Blend
    graph: Graph
    split: Scale


@dataclass(kw_only=True)
class CLUB(OnePartition):
    """LinUCB for each connected part of a graph of users, which loses edges as they differ.

    An arm scores w·x + α√(xᵀA⁻¹x·ln(t + 1)), on the sums of the user's component. After user i
    has learned, each edge (i, j) with |wᵢ − wⱼ| > α₂(F(Tᵢ) + F(Tⱼ)) is deleted.
    Gentile, Li and Zappella (2014), arXiv:1401.8257. Memory: two regressions a user at most.

    Departures: these are the simplified bounds of the paper's experiments. A path through all
    users is added to the random graph. Users who are new to a saved policy join its largest
    cluster. The score is blended with two others, unless blend=false or `alpha` is set.
    """

    split: Annotated[
        NonNegative | None,
        f"α₂, in the weights' units. Unset: {_SPLIT:g} deviations of the reward over one of x.",
    ] = None
    graph: Annotated[
        Literal["random", "given", "none"], "The first edges: at random, --user-graph, or none."
    ] = "random"

    def _build(self, setup: Setup) -> None:
        edges, first = np.zeros((0, 2), dtype=np.int64), np.arange(self._count)
        if self.graph == "random":
            self._reserve(50 * edges_for(self._count))
            edges, first = random_edges(self._count, setup.stream("graph")), first * 0
        elif self.graph == "given":
            from scipy.sparse.csgraph import connected_components

            links, remarks = given_graph(setup)
            self.remarks += remarks
            edges = np.column_stack(links.nonzero()).astype(np.int64)
            edges = edges[edges[:, 0] < edges[:, 1]]
            first = connected_components(links)[1].astype(int)
        self._partition(setup, first, self._count)
        self._graph = Graph.of(self._count, edges)

    def _arrays(self, whole: bool) -> State:
        graph = {"edges": self._graph.edges, "alive": self._graph.alive}
        return super()._arrays(whole) | ({} if whole else graph)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        known = len(state["rounds"])
        self._graph = self._graph.restored(state["edges"], state["alive"], known, self._host)

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        model = _Model(
            self._users, self._clusters, self._blend, self._graph, scale(self.split, _SPLIT)
        )
        return _replay(model, seen, task)


@inlined
def _update(m: _Model, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    u, g, user = m.users, m.graph, seen.user[i]
    sound = learn_in_cluster(Pooled(u, m.clusters, m.blend), seen, i, played, reward)
    split, own = in_weights(u, m.split), confidence_radius(u.rounds[user])
    for slot in range(g.starts[user], g.starts[user + 1]):
        other = g.neighbour[slot]
        if not g.alive[0, g.edge[slot]]:
            continue
        limit = split * (own + confidence_radius(u.rounds[other]))
        if apart(u, u.ridges, user, u.ridges, other) > limit:
            sound &= split_component(u, m.clusters, g, 0, user, slot)
    return sound


@cached_kernel
def _replay(model: _Model, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(score_by_cluster, _update, own_cluster, model, seen, task)
