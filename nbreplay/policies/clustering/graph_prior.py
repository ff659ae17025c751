"""One ridge regression over all users' weights, whose prior ties them by a given graph.

With the prior covariance Σ ⊗ I, it is LinUCB on eᵢ ⊗ x. A reward changes all (users·d)² entries
of the covariance, so its changes are held back and then made together in one matrix product.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import add_scaled, dot, two_dots
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.clustering.base import Collaborative
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.base import check_arithmetic
from nbreplay.policies.linear.reward_scale import RewardScale, center_and_multiplier, record
from nbreplay.policies.linear.vectors import write_vector
from nbreplay.policies.neighbours import given_graph, group_graph
from nbreplay.policies.parameters import Count
from nbreplay.policies.protocol import Rounds, Setup, State
from nbreplay.policies.sampling.sampler import Cursor

_HELD = 64


class _Model(NamedTuple):
    """The joint regression. All but `node` have a first axis of blocks. D is nodes·d.

    Attributes:
        node: [users] the node of the graph that each is.
        covariance: [D, D] A⁻¹, but for the Σggᵀ of the `held` first `gains`, [64, D].
        own: [nodes, d, d] the blocks on its diagonal, always up to date.
        theta: [2, D].
    """

    rewards: RewardScale
    encoding: int
    x: Floats
    node: Ints
    covariance: Floats
    gains: Floats
    held: Ints
    own: Floats
    theta: Floats


@dataclass(kw_only=True)
class GraphPrior(Collaborative):
    """A policy with one regression over all users, whose prior follows their graph."""

    user_groups: Annotated[
        Count | None, "Cluster the graph first, and learn for this many groups in place of users."
    ] = None

    _remedy = "Cluster the graph first with user_groups=50"

    @abstractmethod
    def _prior(self, links: Floats) -> Floats:
        """Σ, from the graph's symmetric weights."""

    def _build(self, setup: Setup) -> None:
        (links, remarks), node = given_graph(setup), np.arange(self._count)
        nodes, d, blocks = self.user_groups or self._count, self._width, self._blocks
        self.remarks += remarks
        self._reserve(8 * blocks * nodes * d * (nodes * d + _HELD + d) + 32 * nodes**2)
        if self.user_groups:
            node, links = group_graph(links, nodes)
            self.remarks += (
                f"It learned for {node.max() + 1} groups of the graph, not for users.",
            )
        prior = self._prior(links.toarray()) / self.ridge
        covariance, own = np.zeros((blocks, nodes, d, nodes, d)), np.zeros((blocks, nodes, d, d))
        for j in range(d):
            covariance[:, :, j, :, j], own[:, :, j, j] = prior, prior.diagonal()
        self._model = _Model(
            rewards=self._rewards,
            encoding=self._encoding,
            x=np.zeros(d),
            node=node,
            covariance=covariance.reshape(blocks, nodes * d, -1),
            gains=np.zeros((blocks, _HELD, nodes * d)),
            held=np.zeros(blocks, dtype=np.int64),
            own=own,
            theta=np.zeros((blocks, 2, nodes * d)),
        )

    def _arrays(self, whole: bool) -> State:
        return {
            "node": self._model.node,
            "covariance": self._model.covariance,
            "gains": self._model.gains,
            "held": self._model.held,
            "own": self._model.own,
            "theta": self._model.theta,
            "rewards": self._rewards.moments,
        }

    def _restore(self, state: State) -> None:
        """New users are tied to no known one, or where there are groups join the largest."""
        super()._restore(state)
        m, (blocks, size, _) = self._model, state["covariance"].shape
        m.covariance[:blocks, size:, :size] = m.covariance[:blocks, :size, size:] = 0
        if self.user_groups:
            m.node[len(state["node"]) :] = np.bincount(state["node"]).argmax()

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        return _replay(self._model, seen, task)

    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        from scipy.linalg.blas import dgemm

        seen, m = self._seen(rounds), self._model
        while not cursor.finished(task.plan):
            cursor.awaited = _HELD - int(m.held.max())
            check_arithmetic(self._replay(seen, task))
            for block in np.flatnonzero(m.held == _HELD):
                gains, whole = m.gains[block].T, m.covariance[block].T
                dgemm(-1.0, gains, gains, 1.0, whole, trans_b=True, overwrite_c=True)
                m.held[block] = 0


@inlined
def _score(
    m: _Model, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    center, alpha = center_and_multiplier(m.rewards)
    node, d = m.node[seen.user[i]], len(m.x)
    for b in range(seen.offered[i]):
        write_vector(m.encoding, seen.context[i], seen.arms[i, b], m.x)
        block = seen.candidates[i, b] if len(m.held) > 1 else 0
        reward, one = two_dots(m.theta[block, 0, node * d :], m.theta[block, 1, node * d :], m.x, d)
        variance = 0.0
        for j in range(d):
            variance += m.x[j] * dot(m.own[block, node, j], m.x, d)
        mean[b], spread[b] = reward + center * (1 - one), alpha * math.sqrt(max(variance, 0.0))


@inlined
def _update(m: _Model, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    record(m.rewards, reward)
    write_vector(m.encoding, seen.context[i], seen.arms[i, played], m.x)
    block, d = seen.candidates[i, played] if len(m.held) > 1 else 0, len(m.x)
    start, gain = m.node[seen.user[i]] * d, m.gains[block, m.held[block]]
    size = len(gain)
    for j in range(size):
        gain[j] = 0.0
    for j in range(d):
        add_scaled(gain, m.x[j], m.covariance[block, start + j], size)
    for earlier in range(m.held[block]):
        other = m.gains[block, earlier]
        add_scaled(gain, -dot(other[start:], m.x, d), other, size)
    spread = 1 + dot(gain[start:], m.x, d)
    for target in range(2):
        theta = m.theta[block, target]
        error = (1.0 if target else reward) - dot(theta[start:], m.x, d)
        add_scaled(theta, error / spread, gain, size)
    for j in range(size):
        gain[j] /= math.sqrt(spread)
    for node in range(m.own.shape[1]):
        for j in range(d):
            add_scaled(m.own[block, node, j], -gain[node * d + j], gain[node * d :], d)
    m.held[block] += 1
    return 0.999 < spread < 1e10


@cached_kernel
def _replay(model: _Model, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)
