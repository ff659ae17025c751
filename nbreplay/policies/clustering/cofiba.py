"""COFIBA."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.policies.clustering.base import Partitioning, scale
from nbreplay.policies.clustering.cluster_models import (
    ClusterModels,
    bound,
    join,
    learn,
    open_cluster,
    solve_cluster,
)
from nbreplay.policies.clustering.graph import Graph, cut, edges_for, random_edges, split_component
from nbreplay.policies.clustering.user_models import Scale, UserModels, in_rewards, load_candidate
from nbreplay.policies.compiled import KernelArgs, KernelRounds, replay_rows
from nbreplay.policies.linear.reward_scale import center_and_multiplier
from nbreplay.policies.linear.ridge import pack_outer, predict
from nbreplay.policies.linear.vectors import write_vector
from nbreplay.policies.parameters import Count, NonNegative
from nbreplay.policies.protocol import Rounds, Setup, State

_SPLIT = 2.0


class _Model(NamedTuple):
    """COFIBA's state. `graph` and `clusters` have a copy per item cluster, `copies[0]` so far."""

    users: UserModels
    clusters: ClusterModels
    graph: Graph
    item_graph: Graph
    item_label: Ints
    copies: Ints
    items: Floats
    split: Scale


@dataclass(kw_only=True)
class COFIBA(Partitioning):
    """Clusters the items, and for each cluster of items the users.

    An item scores as in `club`, by the user's component in the user graph of the item's cluster.
    After x is played, that graph loses each edge (i, j) with |wᵢ·x − wⱼ·x| > cᵢ(x) + cⱼ(x). An
    edge (x, x′) between items goes when the users who are close to i under x′ are not i's
    neighbours there. Li, Karatzoglou and Gentile (2016), arXiv:1502.03473. Memory: a regression
    a user, and at most one more for each cluster of items.

    Departures: graphs start sparse and random, as in the paper's experiments, so "close" is
    asked only of i's first neighbours. Items stop splitting at `item_clusters`. An item's vector
    is from the item table, or else is the context in the item's own block.
    """

    split: Annotated[
        NonNegative | None,
        f"c(x) over √(xᵀA⁻¹x), in the rewards' units. Unset: {_SPLIT:g} standard deviations.",
    ] = None
    item_clusters: Annotated[Count, "The most that it forms."] = 16

    _remedy = "Use fewer item_clusters, or give the items features"
    traits = replace(Partitioning.traits, needs_features=False)

    def _arm_width(self, setup: Setup) -> int:
        if setup._codebook.features.own_arm_width:
            self.remarks += ("It needs fixed items, so it leaves out the rows' own arm_features.",)
        return int(setup._codebook.items.shape[1])

    def _arms(self, rounds: Rounds) -> Any:
        return self._items[rounds.candidates]

    def _build(self, setup: Setup) -> None:
        users, items, copies = self._count, len(setup.actions), self.item_clusters
        self._reserve((50 + copies) * edges_for(users) + 50 * edges_for(items))
        self._partition(setup, np.zeros(users, dtype=np.int64), copies * users, copies)
        self._graph = Graph.of(users, random_edges(users, setup.stream("graph")), copies)
        self._item_graph = Graph.of(items, random_edges(items, setup.stream("item graph")))
        self._item_label, self._copies = np.zeros(items, dtype=np.int64), np.ones(1, dtype=np.int64)
        self._items = read_only(setup._codebook.items[:, : 0 if self.encoding == "block" else None])

    def _copies_in_use(self) -> int:
        return int(self._copies[0])

    def _arrays(self, whole: bool) -> State:
        own: State = {"item_label": self._item_label, "copies": self._copies}
        for name, graph in () if whole else (("users", self._graph), ("items", self._item_graph)):
            own |= {f"{name}.edges": graph.edges, f"{name}.alive": graph.alive}
        return super()._arrays(whole) | own

    def _restore(self, state: State) -> None:
        super()._restore(state)
        users, items = len(state["rounds"]), len(state["item_label"])
        saved = {
            name: (state[f"{name}.edges"], state[f"{name}.alive"]) for name in ("users", "items")
        }
        self._graph = self._graph.restored(*saved["users"], users, self._host)
        self._item_graph = self._item_graph.restored(*saved["items"], items, 0)
        self._item_label[items:] = self._item_label[0]

    def memberships(self) -> Ints:
        labels = self._clusters.label[: self._copies[0]]
        return np.column_stack([labels.ravel(), np.indices(labels.shape)[1].ravel()])

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        model = _Model(
            users=self._users,
            clusters=self._clusters,
            graph=self._graph,
            item_graph=self._item_graph,
            item_label=self._item_label,
            copies=self._copies,
            items=self._items,
            split=scale(self.split, _SPLIT),
        )
        return _replay(model, seen, task)


@inlined
def _cluster(m: _Model, seen: KernelRounds, i: int, place: int) -> int:
    return int(m.clusters.label[m.item_label[seen.candidates[i, place]], seen.user[i]])


@inlined
def _score(
    m: _Model, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    for b in range(seen.offered[i]):
        block = load_candidate(m.users, seen, i, b)
        mean[b], spread[b] = bound(m.users, m.clusters, _cluster(m, seen, i, b), block)


@kernel
def _look_for(m: _Model, context: Floats, item: int, user: int, copy: int, deleting: bool) -> bool:
    """Go through the user's first neighbours under an item's vector.

    If `deleting`, cut those that are not close, and say whether the arithmetic held. Else say
    whether those that are close are just those that are still joined.
    """
    u, g, sound = m.users, m.graph, True
    write_vector(u.encoding, context, m.items[item], u.x)
    pack_outer(u.x, u.outer)
    block, split = item if u.blocks > 1 else 0, in_rewards(u, m.split)
    center = center_and_multiplier(u.rewards)[0]
    own, own_width = predict(u.ridges, user * u.blocks + block, u.x, u.outer, center)
    for slot in range(g.starts[user], g.starts[user + 1]):
        joined = g.alive[copy, g.edge[slot]]
        if deleting and not joined:
            continue
        mean, width = predict(u.ridges, g.neighbour[slot] * u.blocks + block, u.x, u.outer, center)
        close = abs(own - mean) <= split * (own_width + width)
        if close != joined and not deleting:
            return False
        if close != joined:
            sound &= split_component(u, m.clusters, g, copy, user, slot)
    return sound


@kernel
def _split_items(m: _Model, fallen: int) -> bool:
    """The items that a cut left behind get a user graph that has lost no edge."""
    copy, cluster = m.copies[0], open_cluster(m.clusters)
    m.copies[0] += 1
    for at in range(fallen):
        m.item_label[m.item_graph.queue[0, at]] = copy
    for user in range(len(m.users.rounds)):
        m.clusters.label[copy, user] = cluster
        join(m.users, m.clusters, user, cluster, 1)
    return solve_cluster(m.clusters, cluster, m.users.blocks)


@inlined
def _update(m: _Model, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    user, item, items = seen.user[i], seen.candidates[i, played], m.item_graph
    sound = learn(m.users, m.clusters, m.copies[0], seen, i, played, reward)
    copy = m.item_label[item]
    sound &= _look_for(m, seen.context[i], item, user, copy, True)
    for slot in range(items.starts[item], items.starts[item + 1]):
        if m.copies[0] == len(m.graph.alive) or not items.alive[0, items.edge[slot]]:
            continue
        if not _look_for(m, seen.context[i], items.neighbour[slot], user, copy, False):
            fallen = cut(items, 0, item, slot)
            if fallen:
                sound &= _split_items(m, fallen)
    return sound


@cached_kernel
def _replay(model: _Model, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, _cluster, model, seen, task)
