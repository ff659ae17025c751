"""LinUCB under joint differential privacy."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import require
from nbreplay.kernels.algebra import dot
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.kernels.random import normal_quantile, uniform
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.base import PlainLinear
from nbreplay.policies.linear.disjoint import DisjointModels
from nbreplay.policies.linear.ridge import pack_outer, refresh, variance
from nbreplay.policies.linear.tree_noise import gaussian_deviation, noise_bounds, tree_depth
from nbreplay.policies.linear.vectors import write_vector
from nbreplay.policies.parameters import Count, NonNegative
from nbreplay.policies.protocol import Setup, State
from nbreplay.policies.sampling.sampler import GREEDY

Bound = Annotated[float, Meta(ge=1e-9, le=1e9)]
_ROUNDS, _LONG_VECTORS, _LARGE_REWARDS, _PAST_HORIZON = range(4)


class Private(NamedTuple):
    """Private sums: A's packed triangle, then b. Regression a is model a + 1 of `released`.

    Attributes:
        released: all that the choices are made from.
        exact: [regressions, ·] the true sums, with the shift.
        noise: [depth + 1, regressions, ·] for each bit of the round's number that is set, the
            noise of its node and of those of the higher bits. The last level stays 0.
    """

    released: DisjointModels
    exact: Floats
    noise: Floats
    counts: Ints
    key: int
    deviation: float
    longest: float
    largest: float
    horizon: int


@inlined
def _clipped_vector(m: Private, seen: KernelRounds, i: int, place: int) -> bool:
    x = m.released.x
    write_vector(m.released.encoding, seen.context[i], seen.arms[i, place], x)
    length = math.sqrt(dot(x, x, len(x)))
    for j in range(len(x) if length > m.longest else 0):
        x[j] *= m.longest / length
    return length > m.longest


@inlined
def _score(
    m: Private, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    own = m.released
    for b in range(seen.offered[i]):
        if b == 0 or seen.arms.shape[2]:
            _clipped_vector(m, seen, i, b)
            pack_outer(own.x, own.outer)
        model = own.ridges.models[seen.candidates[i, b] * own.arm_step]
        mean[b] = dot(own.ridges.theta[model, 0], own.x, len(own.x))
        spread[b] = own.rewards.explore * math.sqrt(variance(own.ridges, model, own.outer))


@kernel
def _release(m: Private) -> bool:
    """Every regression gets new noise, or the release would show which arm was played."""
    ridges, t, width, level = m.released.ridges, m.counts[_ROUNDS], len(m.released.x), 0
    while not (t >> level) & 1:
        level += 1
    above = level + 1
    while above < len(m.noise) - 1 and not (t >> above) & 1:
        above += 1
    size, packed = m.exact.shape[1], m.exact.shape[1] - width
    for a in range(len(m.exact)):
        row = diagonal = 0
        for j in range(size):
            deviation = m.deviation if j == diagonal < packed else m.deviation * math.sqrt(0.5)
            if j == diagonal:
                row += 1
                diagonal += row + 1
            node = deviation * normal_quantile(uniform(m.key, t, a * size + j))
            m.noise[level, a, j] = m.noise[above, a, j] + node
            if j < packed:
                ridges.gram[a + 1, j] = m.exact[a, j] + m.noise[level, a, j]
            else:
                ridges.sums[a + 1, 0, j - packed] = m.exact[a, j] + m.noise[level, a, j]
        ridges.models[a], ridges.updates[0] = a + 1, len(m.exact)
        if not refresh(ridges, a + 1):
            return False
    return True


@inlined
def _update(m: Private, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    if m.counts[_ROUNDS] == m.horizon:
        m.counts[_PAST_HORIZON] += 1
        return True
    m.counts[_ROUNDS] += 1
    m.counts[_LONG_VECTORS] += _clipped_vector(m, seen, i, played)
    m.counts[_LARGE_REWARDS] += abs(reward) > m.largest
    x, sums, at = m.released.x, m.exact[seen.candidates[i, played] * m.released.arm_step], 0
    for row in range(len(x)):
        for column in range(row + 1):
            sums[at + column] += x[row] * x[column]
        at += row + 1
    for j in range(len(x)):
        sums[at + j] += min(max(reward, -m.largest), m.largest) * x[j]
    return _release(m)


@cached_kernel
def _replay(model: Private, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)


@dataclass(kw_only=True)
class PrivateLinUCB(PlainLinear):
    """LinUCB on sums that are released with differential privacy.

    Vectors x are cut to length L and rewards r to ±B. The running sum of vvᵀ, for v = [x; r], is
    released through a binary tree of depth m = 1 + ⌈log₂ T⌉. Each node gains (G + Gᵀ)/2, where G
    has independent N(0, σ²) entries, and A is shifted by 2Υ, for a bound Υ on that noise. The
    bonus's weight is α + S√(3Υ) + γ, where γ bounds what the noise does to b.
    Shariff and Sheffet (2018), arXiv:1810.00068. docs/tradeoffs.md says what is protected.

    Departures: σ is that of one analytic Gaussian mechanism of sensitivity √(2m)·(L² + B²), which
    is less than the paper's. α is a constant, and S is B/L. Entries that are 0 whatever the data
    get no noise.
    """

    epsilon: Annotated[Annotated[float, Meta(ge=1e-6, lt=1e100)], "ε: less is more private."] = 1.0
    delta: Annotated[Annotated[float, Meta(ge=1e-30, lt=1)], "δ."] = 1e-6
    feature_bound: Annotated[Bound, "L: a longer vector is shrunk to this length."] = 1.0
    reward_bound: Annotated[Bound, "B: rewards are cut to lie within this of 0."] = 1.0
    horizon: Annotated[Count, "T: after this many rewards it learns no more."] = 1 << 20
    alpha: Annotated[NonNegative | None, "The bonus's weight without noise. Unset: B/2."] = None

    _kind = GREEDY

    def _exploration(self) -> tuple[bool, float, float]:
        """Rewards are never standardised, since their mean and deviation are private too."""
        return False, self.reward_bound / 2 if self.alpha is None else self.alpha, 0.0

    def _adds_intercept(self) -> bool:
        return self.alpha is None

    def start(self, setup: Setup) -> None:
        require(
            not self.side_rewards, "its guarantee is for one reward a round. Drop side_rewards."
        )
        super().start(setup)
        own = self._model
        assert isinstance(own, DisjointModels)
        if own.arm_step:
            self.traits = replace(self.traits, fixed_actions="a private tree per action")
        depth, width, count = tree_depth(self.horizon), len(own.x), len(own.ridges.models)
        size = width * (width + 3) // 2
        self._require_memory(8 * (depth + 6) * count * size, count, width)
        sensitivity = math.sqrt(2 * depth) * (self.feature_bound**2 + self.reward_bound**2)
        deviation = gaussian_deviation(sensitivity, self.epsilon, self.delta)
        in_a, in_b = noise_bounds(deviation, depth, width, self.horizon * count)
        wider = self.reward_bound / self.feature_bound * math.sqrt(3 * in_a) + in_b / math.sqrt(
            in_a
        )
        rewards = own.rewards._replace(explore=own.rewards.explore + wider)
        ridges = own.ridges.prior(count, count, width, 1, self.ridge + 2 * in_a, factored=False)
        self._model = own = own._replace(ridges=ridges, rewards=rewards)
        exact = np.tile(np.append(ridges.gram[0, : size - width], np.zeros(width)), (count, 1))
        self._private = Private(
            released=own,
            exact=exact,
            noise=np.zeros((depth + 1, count, size)),
            counts=np.zeros(4, np.int64),
            key=setup.stream("privacy").key,
            deviation=deviation,
            longest=float(self.feature_bound),
            largest=float(self.reward_bound),
            horizon=self.horizon,
        )

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        return _replay(self._private, seen, task)

    def _arrays(self, whole: bool) -> State:
        m = self._private
        own: State = {"exact": m.exact, "noise": m.noise, "counts": m.counts}
        return own | self._model.ridges.arrays("released", whole)

    def diagnostics(self) -> dict[str, float]:
        rounds, vectors, rewards, _ = self._private.counts.tolist()
        shares = {"clipped_vectors": vectors, "clipped_rewards": rewards}
        return {"noise": self._private.deviation} | {
            k: n / max(rounds, 1) for k, n in shares.items()
        }

    def warnings(self) -> list[str]:
        rounds, _, rewards, unlearned = self._private.counts.tolist()
        found = {
            f"It reached its horizon, and learned nothing from {unlearned:,} later rewards. Raise "
            "`horizon`.": unlearned,
            "Most rewards were cut to `reward_bound`, so it could hardly tell them apart. Raise "
            "that, or rescale them.": 2 * rewards > rounds,
        }
        return super().warnings() + [text for text, holds in found.items() if holds]
