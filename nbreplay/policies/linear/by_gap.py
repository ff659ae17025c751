"""Softmax and SquareCB, which play an arm the less often, the further it is behind the best."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from nbreplay.arrays import Floats
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.base import PlainLinear
from nbreplay.policies.linear.disjoint import DisjointModels, score_disjoint, update_disjoint
from nbreplay.policies.linear.reward_scale import deviation
from nbreplay.policies.parameters import NonNegative, Positive
from nbreplay.policies.sampling.sampler import PROBABILITIES

_TEMPERATURE, _GAMMA = 2.0, 3.0


class _ByGap(NamedTuple):
    """`stated` is the temperature or γ. If `is_relative`, it is in the rewards' deviations."""

    models: DisjointModels
    is_softmax: bool
    is_relative: bool
    stated: float


@dataclass(kw_only=True)
class GapPolicy(PlainLinear):
    """A policy that turns a ridge regression's estimates into probabilities."""

    _kind = PROBABILITIES

    def _exploration(self) -> tuple[bool, float, float]:
        return True, 0.0, 0.0

    def _replay_by(
        self, rule: tuple[bool, bool, float], seen: KernelRounds, task: KernelArgs
    ) -> int:
        assert isinstance(self._model, DisjointModels)
        return _replay(_ByGap(self._model, *rule), seen, task)


@dataclass(kw_only=True)
class Softmax(GapPolicy):
    """Plays each arm in proportion to exp(estimate / temperature), by a ridge regression.

    This is also called Boltzmann exploration. The regression is that of `epsilon-greedy`.
    """

    temperature: Annotated[
        Positive | None,
        f"In the rewards' units. Unset: {_TEMPERATURE:g}·√(K/t) standard deviations after t "
        "rewards, which falls as the estimates' errors do.",
    ] = None

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        stated = _TEMPERATURE if self.temperature is None else float(self.temperature)
        return self._replay_by((True, self.temperature is None, stated), seen, task)


@dataclass(kw_only=True)
class SquareCB(GapPolicy):
    """Plays an arm the less often, the further a ridge regression puts it behind the best.

    An arm that is Δ behind has the probability 1/(K + γΔ), and the best one has the rest.
    Foster and Rakhlin (2020), arXiv:2002.04926, with μ = K.

    Departures: γ grows as √(K·t) with the number t of rewards, in place of a constant for a known
    horizon. Arms that tie for the best share the rest. The regression is that of `epsilon-greedy`.
    """

    gamma: Annotated[
        NonNegative | None,
        f"γ over √(K·t); more exploits more. Unset: {_GAMMA:g} over the rewards' deviation.",
    ] = None

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        stated = _GAMMA if self.gamma is None else float(self.gamma)
        return self._replay_by((False, self.gamma is None, stated), seen, task)


@inlined
def _softmax(values: Floats, count: int, best: float, temperature: float) -> None:
    total = 0.0
    for b in range(count):
        values[b] = math.exp((values[b] - best) / temperature)
        total += values[b]
    for b in range(count):
        values[b] /= total


@inlined
def inverse_gaps(values: Floats, count: int, best: float, gamma: float) -> None:
    rest, leaders = 1.0, 0
    for b in range(count):
        leaders += values[b] == best
        rest -= 0.0 if values[b] == best else 1 / (count + gamma * (best - values[b]))
    for b in range(count):
        behind = best - values[b]
        values[b] = rest / leaders if behind == 0 else 1 / (count + gamma * behind)


@inlined
def _score(
    m: _ByGap, seen: KernelRounds, i: int, values: Floats, spread: Floats, loadings: Floats
) -> None:
    score_disjoint(m.models, seen, i, values, spread, loadings)
    count, rewards, best = seen.offered[i], m.models.rewards, values[0]
    for b in range(count):
        best = max(best, values[b])
    unit = deviation(rewards) if m.is_relative else 1.0
    if m.is_softmax:
        cooling = math.sqrt(count / max(rewards.moments[0], 1)) if m.is_relative else 1.0
        _softmax(values, count, best, m.stated * unit * cooling)
    else:
        inverse_gaps(values, count, best, m.stated / unit * math.sqrt(count * rewards.moments[0]))


@inlined
def _update(m: _ByGap, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    return update_disjoint(m.models, seen, i, played, reward)


@cached_kernel
def _replay(model: _ByGap, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)
