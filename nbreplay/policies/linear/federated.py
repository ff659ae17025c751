"""Federated LinUCB."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import require
from nbreplay.kernels.algebra import two_dots
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.policies.base import Traits
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.base import PlainLinear
from nbreplay.policies.linear.disjoint import DisjointModels
from nbreplay.policies.linear.linucb import LinUCB
from nbreplay.policies.linear.reward_scale import RewardScale, center_and_multiplier, record
from nbreplay.policies.linear.ridge import RidgeBank, adopt, observe, pack_outer, variance
from nbreplay.policies.linear.vectors import write_vector
from nbreplay.policies.protocol import Setup, State

_SYNCHRONISATIONS, _SENT, _RECEIVED = range(3)
_NEVER = 1e99


class Federated(NamedTuple):
    """The clients' and the server's sums. No client sees the total before a synchronisation.

    Attributes:
        total, shared: all rewards so far, and those up to the last synchronisation.
        local: for each client and arm that has learned since, the shared sums plus its own.
        holders: [local models, 2] the client and the arm of each.
        moments: [clients, 3] likewise, those of the rewards.
        growth: [clients, 2] its rounds since, and log(det A_now / det A_last).
        counts: synchronisations, and the regressions' sums that were sent and received.
    """

    total: DisjointModels
    shared: RidgeBank
    shared_moments: Floats
    local: RidgeBank
    holders: Ints
    moments: Floats
    growth: Floats
    counts: Ints
    threshold: float


@inlined
def _vector(m: Federated, seen: KernelRounds, i: int, place: int) -> None:
    write_vector(m.total.encoding, seen.context[i], seen.arms[i, place], m.total.x)
    pack_outer(m.total.x, m.total.outer)


@inlined
def _predict(
    ridges: RidgeBank, model: int, own: DisjointModels, center: float
) -> tuple[float, float]:
    reward, one = two_dots(ridges.theta[model, 0], ridges.theta[model, 1], own.x, len(own.x))
    return reward + center * (1 - one), variance(ridges, model, own.outer)


@inlined
def _score(
    m: Federated, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    own, client = m.total, seen.user[i]
    moments = m.moments[client] if m.growth[client, 0] else m.shared_moments
    rewards = RewardScale(own.rewards.standardise, own.rewards.explore, moments)
    center, multiplier = center_and_multiplier(rewards)
    for b in range(seen.offered[i]):
        if b == 0 or seen.arms.shape[2]:
            _vector(m, seen, i, b)
        arm = seen.candidates[i, b] * own.arm_step
        model = m.local.models[client * len(m.shared.models) + arm]
        if model:
            found = _predict(m.local, model, own, center)
        else:
            found = _predict(m.shared, m.shared.models[arm], own, center)
        mean[b], spread[b] = found[0], multiplier * math.sqrt(found[1])


@kernel
def _synchronise(m: Federated) -> None:
    total, shared = m.total.ridges, m.shared
    m.counts[_SYNCHRONISATIONS] += 1
    m.counts[_SENT] += m.local.updates[0]
    for model in range(1, m.local.updates[0] + 1):
        client, arm = m.holders[model, 0], m.holders[model, 1]
        m.local.models[client * len(shared.models) + arm] = 0
        m.growth[client, 0] = m.growth[client, 1] = 0.0
        before = shared.updates[shared.models[arm]] if shared.models[arm] else 0
        if before < total.updates[total.models[arm]]:
            adopt(shared, arm, total, total.models[arm])
            m.counts[_RECEIVED] += len(m.growth)
    m.local.updates[0] = 0
    for j in range(3):
        m.shared_moments[j] = m.total.rewards.moments[j]


@inlined
def _update(m: Federated, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    own, client, arm = m.total, seen.user[i], seen.candidates[i, played] * m.total.arm_step
    owner, growth = client * len(m.shared.models) + arm, m.growth[client]
    for j in range(0 if growth[0] else 3):
        m.moments[client, j] = m.shared_moments[j]
    if not m.local.models[owner]:
        adopt(m.local, owner, m.shared, m.shared.models[arm])
        m.holders[m.local.models[owner], 0], m.holders[m.local.models[owner], 1] = client, arm
    _vector(m, seen, i, played)
    growth[0] += 1
    growth[1] += math.log1p(variance(m.local, m.local.models[owner], own.outer))
    record(own.rewards, reward)
    record(RewardScale(False, 0.0, m.moments[client]), reward)
    own.targets[0], own.targets[1] = reward, 1.0
    sound = observe(m.local, owner, own.x, own.targets) & observe(
        own.ridges, arm, own.x, own.targets
    )
    if growth[0] * growth[1] > m.threshold:
        _synchronise(m)
    return sound


@cached_kernel
def _replay(model: Federated, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)


@dataclass(kw_only=True)
class FederatedLinUCB(PlainLinear, LinUCB):
    """LinUCB on many clients, which share their sums now and then.

    A client scores with the shared sums plus those that it has not yet sent. When its rounds since
    the last synchronisation, times log(det A_now / det A_last), pass D, all clients send their sums
    and receive the total. DisLinUCB of Wang, Hu, Chen and Wang (2020), arXiv:1904.06309.

    Departures: those of `linucb`; with `alpha` unset, the rewards' mean and deviation are shared as
    the sums are. Clients act in the log's order, and count only their own rounds.
    """

    client: Annotated[str | None, "The column that names each row's client. Unset: the user."] = (
        None
    )
    threshold: Annotated[
        Annotated[float, Meta(ge=0)], "D: 0 synchronises after every reward, and inf never."
    ] = 10.0

    def __post_init__(self) -> None:
        self.traits = Traits(user_column=self.client)

    def start(self, setup: Setup) -> None:
        require(setup.users > 0, "it needs clients. Name their column with ,client=COLUMN.")
        super().start(setup)
        total = self._model
        assert isinstance(total, DisjointModels)
        self.traits = replace(self.traits, needs_users=True)
        self.threshold = min(float(self.threshold), _NEVER)
        arms, width, clients = len(total.ridges.models), len(total.x), setup.users
        shared, local = (self._ridges(setup, n, width, 2, False) for n in (arms, clients * arms))
        self._federated = Federated(
            total=total,
            shared=shared,
            shared_moments=np.zeros(3),
            local=local,
            holders=np.zeros((len(local.updates), 2), np.int64),
            moments=np.zeros((clients, 3)),
            growth=np.zeros((clients, 2)),
            counts=np.zeros(3, np.int64),
            threshold=self.threshold,
        )

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        return _replay(self._federated, seen, task)

    def _arrays(self, whole: bool) -> State:
        m = self._federated
        own: State = {
            "shared_moments": m.shared_moments,
            "moments": m.moments,
            "growth": m.growth,
            "counts": m.counts,
            "holders": m.holders[: None if whole else m.local.updates[0] + 1],
        }
        own |= m.shared.arrays("shared", whole) | m.local.arrays(
            "local", whole, len(m.shared.models)
        )
        return own | super()._arrays(whole)

    def diagnostics(self) -> dict[str, float]:
        """A regression's sums are A's triangle and b, and Σx where rewards are standardised."""
        (rounds, sent, received) = self._federated.counts.tolist()
        width = len(self._federated.total.x)
        numbers = width * (width + 3) // 2 + (width + 3) * (self.alpha is None)
        return {"synchronisations": rounds, "bytes": 8 * numbers * (sent + received)}
