"""A graph that only loses edges, and the clusters that fall apart with it."""

import math
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Ints, Mask
from nbreplay.kernels.jit import kernel
from nbreplay.kernels.random import Stream
from nbreplay.policies.clustering.cluster_models import (
    ClusterModels,
    move,
    open_cluster,
    solve_cluster,
)
from nbreplay.policies.clustering.user_models import UserModels


class Graph(NamedTuple):
    """A graph. Node v has the slots starts[v] to starts[v + 1], each a neighbour and an edge.

    Attributes:
        edges: [edges, 2].
        alive: [copies, edges].
        seen, queue, searches: scratch space.
    """

    edges: Ints
    alive: Mask
    starts: Ints
    neighbour: Ints
    edge: Ints
    seen: Ints
    queue: Ints
    searches: Ints

    @classmethod
    def of(cls, nodes: int, edges: Ints, copies: int = 1) -> "Graph":
        ends = edges.ravel()
        order = np.argsort(ends, kind="stable")
        starts = np.append(0, np.bincount(ends, minlength=nodes).cumsum())
        scratch = (np.zeros(shape, dtype=np.int64) for shape in (nodes, (2, nodes), 1))
        alive = np.ones((copies, len(edges)), dtype=np.bool_)
        return cls(
            np.ascontiguousarray(edges), alive, starts, ends[order ^ 1], order >> 1, *scratch
        )

    def restored(self, edges: Ints, alive: Mask, known: int, host: int) -> "Graph":
        """The saved graph, with each node from `known` on tied to `host`."""
        new = np.arange(known, len(self.seen))
        graph = Graph.of(
            len(self.seen), np.vstack([edges, np.column_stack([new * 0 + host, new])]), len(alive)
        )
        graph.alive[:, : len(edges)] = alive
        return graph


def edges_for(nodes: int) -> int:
    """About as many as a probability of 3·ln n / n gives."""
    return nodes * math.ceil(1.5 * math.log(nodes))


def random_edges(nodes: int, stream: Stream) -> Ints:
    """A path through all nodes is among them, so that they are connected."""
    path = np.argsort(stream.uniform(0, nodes))
    drawn = (stream.uniform(1, edges_for(nodes) - nodes + 1, 2) * nodes).astype(np.int64)
    low, high = np.sort(np.vstack([np.column_stack([path[:-1], path[1:]]), drawn]), axis=1).T
    return np.column_stack(np.divmod(np.unique((low * nodes + high)[low < high]), nodes))


@kernel
def cut(g: Graph, copy: int, node: int, slot: int) -> int:
    """Delete an edge. If that splits a component, returns the size of its smaller side, and else 0.

    The search spreads from both ends at once, so it costs no more than twice that side, whose
    nodes it leaves at the front of queue[0].
    """
    g.alive[copy, g.edge[slot]] = False
    g.searches[0] += 2
    mark, queue = g.searches[0], g.queue
    queue[0, 0], queue[1, 0] = node, g.neighbour[slot]
    g.seen[node], g.seen[g.neighbour[slot]] = mark, mark + 1
    done, found, other_done, other_found, side = 0, 1, 0, 1, 0
    while True:
        if found > other_found:
            done, found, other_done, other_found, side = (
                other_done,
                other_found,
                done,
                found,
                1 - side,
            )
        if done == found:
            for each in range(found):
                queue[0, each] = queue[side, each]
            return found
        at = queue[side, done]
        done += 1
        for each in range(g.starts[at], g.starts[at + 1]):
            reached = g.neighbour[each]
            if g.seen[reached] != mark + side and g.alive[copy, g.edge[each]]:
                if g.seen[reached] == mark + 1 - side:
                    return 0
                g.seen[reached], queue[side, found] = mark + side, reached
                found += 1


@kernel
def split_component(
    u: UserModels, p: ClusterModels, g: Graph, copy: int, user: int, slot: int
) -> bool:
    """Delete an edge between users, and give what falls off a cluster of its own."""
    fallen = cut(g, copy, user, slot)
    if not fallen:
        return True
    old, new = p.label[copy, user], open_cluster(p)
    for at in range(fallen):
        move(u, p, copy, g.queue[0, at], new)
    return solve_cluster(p, old, u.blocks) & solve_cluster(p, new, u.blocks)
