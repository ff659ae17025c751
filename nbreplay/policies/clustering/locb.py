"""LOCB."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints, Mask
from nbreplay.kernels.algebra import add_scaled
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.policies.base import Traits
from nbreplay.policies.clustering.base import scale
from nbreplay.policies.clustering.blend import Blend, Blending, blended, learn_blend
from nbreplay.policies.clustering.neighbour_scores import (
    NeighbourPolicy,
    NeighbourScores,
    score_neighbours,
)
from nbreplay.policies.clustering.user_models import (
    Scale,
    UserModels,
    apart,
    in_weights,
    load_candidate,
    load_reward,
    rewards_seen,
    teach,
)
from nbreplay.policies.compiled import KernelArgs, KernelRounds, replay_rows
from nbreplay.policies.linear.reward_scale import center_and_multiplier
from nbreplay.policies.neighbours import sample_users
from nbreplay.policies.parameters import Count, NonNegative
from nbreplay.policies.protocol import Setup, State

_RADIUS, _GAMMA = 0.9, 0.2
_SIGMA, _DELTA = 0.1, 0.1


class _Model(NamedTuple):
    """LOCB's state. `scorer` holds each candidate's best seed, and `sums` is scratch space."""

    users: UserModels
    blend: Blend
    scores: NeighbourScores
    seeds: Ints
    members: Mask
    final: Mask
    radius: Scale
    gamma: Scale
    scorer: Ints
    sums: Floats


@dataclass(kw_only=True)
class LOCB(Blending, NeighbourPolicy):
    """Grows a cluster around each of some seed users. Clusters may overlap.

    Each starts with everyone. User j stays while |wⱼ − w_seed| ≤ Bⱼ + B_seed, and a cluster is
    final once all of its members have B < γ/8. An arm scores the best, over the clusters that
    hold the user, of the members' mean wⱼ·x + cⱼ(x). Ban and He (2021), arXiv:2103.00063.
    Memory: a regression a user. A row costs users·K·d².

    Departures: B = radius·(σ√(2d ln t + 2 ln(2/δ)) + 1)/√(1 + T), with σ = δ = 0.1; the paper's
    h(T) in place of T is negative for thousands of rounds. α is a constant. The score is blended
    as in `club`.
    """

    seeds: Annotated[Count, "How many clusters it grows."] = 30
    radius: Annotated[
        NonNegative | None,
        f"B's scale, in the weights' units. Unset: {_RADIUS:g} reward deviations over one of x.",
    ] = None
    gamma: Annotated[
        NonNegative | None,
        f"A final cluster's width, in the same units. Unset: {_GAMMA:g} of them.",
    ] = None

    traits = Traits(needs_users=True, finds_clusters=True)
    _usual_alpha = 0.5

    def _build(self, setup: Setup) -> None:
        self._prepare(setup, setup._rows)
        self._reserve(self.seeds * self._count)
        self._seeds = sample_users(setup, self.seeds, "seeds")[0]
        self._members = np.repeat(self._seeds[:, None] >= 0, self._count, axis=1)
        self._final, arms = self._seeds < 0, self._neighbours.means.shape[1]
        self._scorer, self._sums = np.zeros(arms, dtype=np.int64), np.zeros((4, arms))

    def _arrays(self, whole: bool) -> State:
        own: State = {"seeds": self._seeds, "members": self._members, "final": self._final}
        return super()._arrays(whole) | own | self._blend_arrays(whole)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._members[self._final, len(state["rounds"]) :] = False

    def memberships(self) -> Ints:
        return np.argwhere(self._members)

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        model = _Model(
            users=self._users,
            blend=self._blend,
            scores=self._neighbours,
            seeds=self._seeds,
            members=self._members,
            final=self._final,
            radius=scale(self.radius, _RADIUS),
            gamma=scale(self.gamma, _GAMMA),
            scorer=self._scorer,
            sums=self._sums,
        )
        return _replay(model, seen, task)


@inlined
def _score_by_clusters(
    m: _Model, seen: KernelRounds, i: int, start: int, end: int, mean: Floats, spread: Floats
) -> None:
    """The paper's scores of the candidates from `start` to `end`."""
    s, first = m.scores, True
    asked = score_neighbours(m.users, s, seen, i, start, end)
    for b in range(start, end):
        mean[b], spread[b], m.scorer[b] = s.means[0, b], s.bonuses[0, b], -1
    for cluster in range(len(m.seeds)):
        if not m.members[cluster, seen.user[i]]:
            continue
        count = 0
        for b in range(start, end):
            m.sums[0, b], m.sums[1, b] = 0.0, 0.0
        for at in range(asked):
            if m.members[cluster, s.who[at]]:
                add_scaled(m.sums[0, start:], 1.0, s.means[at, start:], end - start)
                add_scaled(m.sums[1, start:], 1.0, s.bonuses[at, start:], end - start)
                count += 1
        for b in range(start, end):
            if first or m.sums[0, b] / count + m.sums[1, b] / count > mean[b] + spread[b]:
                mean[b] = m.sums[0, b] / count
                spread[b] = m.sums[1, b] / count
                m.scorer[b] = cluster
        first = False


@inlined
def _score(
    m: _Model, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    u, alpha = m.users, center_and_multiplier(m.users.rewards)[1]
    _score_by_clusters(m, seen, i, 0, seen.offered[i], mean, spread)
    for b in range(seen.offered[i] if m.blend.on else 0):
        block = load_candidate(u, seen, i, b)
        mean[b], spread[b] = blended(u, m.blend, seen.user[i], block, mean[b], spread[b], alpha)


@inlined
def _cluster(m: _Model, seen: KernelRounds, i: int, chosen: int) -> int:
    return int(m.scorer[chosen])


@kernel
def _review(m: _Model, cluster: int, user: int, reach: float) -> None:
    """B is `reach`/√(1 + T). When the seed itself has learned, all members are looked at."""
    u, seed, members = m.users, m.seeds[cluster], m.members[cluster]
    for each in range(0 if user == seed else user, len(members) if user == seed else user + 1):
        if members[each]:
            most = reach / math.sqrt(1 + u.rounds[each]) + reach / math.sqrt(1 + u.rounds[seed])
            members[each] = apart(u, u.ridges, each, u.ridges, seed) <= most
    narrow = in_weights(u, m.gamma) / 8
    for each in range(len(members)):
        if members[each] and reach >= narrow * math.sqrt(1 + u.rounds[each]):
            return
    m.final[cluster] = True


@inlined
def _update(m: _Model, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    u, user = m.users, seen.user[i]
    block = load_candidate(u, seen, i, played)
    sound = True
    if m.blend.on:
        _score_by_clusters(m, seen, i, played, played + 1, m.sums[2], m.sums[3])
        sound = learn_blend(u, m.blend, user, block, m.sums[2, played], reward)
    load_reward(u, reward)
    sound &= teach(u, user, block)
    logs = 2 * len(u.x) * u.blocks * math.log(rewards_seen(u)) + 2 * math.log(2 / _DELTA)
    reach = in_weights(u, m.radius) * (_SIGMA * math.sqrt(logs) + 1)
    for cluster in range(len(m.seeds)):
        if m.members[cluster, user] and not m.final[cluster]:
            _review(m, cluster, user, reach)
    return sound


@cached_kernel
def _replay(model: _Model, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, _cluster, model, seen, task)
