"""UCB-N, for logs in which playing an action also shows what its neighbours pay."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.base import Traits
from nbreplay.policies.compiled import (
    CompiledPolicy,
    KernelArgs,
    KernelRounds,
    no_cluster,
    replay_rows,
)
from nbreplay.policies.linear.base import check_arithmetic
from nbreplay.policies.linear.reward_scale import RewardScale, center_and_multiplier, record
from nbreplay.policies.parameters import NonNegative, SideRewards
from nbreplay.policies.protocol import Rounds, Setup, State
from nbreplay.policies.sampling.sampler import GREEDY, Cursor, Scores
from nbreplay.policies.state import restore

_ALPHA = 1.0


class _Means(NamedTuple):
    """The actions' means. `clock` holds t, and one more than the row that last advanced it."""

    rewards: RewardScale
    times: Floats
    sums: Floats
    clock: Ints


@dataclass(kw_only=True)
class UCBN(CompiledPolicy):
    """UCB1 that learns from every reward it is shown, its neighbours' too. It has no context.

    The score is an action's mean + α·√(2 ln t / O), after t rounds in which it was observed O
    times. An action that was never observed comes first. Caron, Kveton, Lelarge and Bhagat
    (2012), arXiv:1210.4839. Linear and neural policies do the same with side_rewards=true.

    Departure: the paper's rewards lie in [0, 1] and its α is 1. With `alpha` unset, the bonus
    follows the deviation of the rewards seen so far.
    """

    alpha: Annotated[
        NonNegative | None,
        f"The bonus's weight, in the rewards' units. Unset: {_ALPHA:g} standard deviation.",
    ] = None
    side_rewards: SideRewards = True

    traits = Traits(needs_features=False)

    def start(self, setup: Setup) -> None:
        if self.side_rewards:
            self.traits = replace(self.traits, extra_rewards=("side_rewards",))
        alpha = _ALPHA if self.alpha is None else self.alpha
        rewards = RewardScale(self.alpha is None, float(alpha), np.zeros(3))
        times, sums = np.zeros((2, len(setup.actions)))
        self._model = _Means(rewards, times, sums, np.zeros(2, dtype=np.int64))

    def _scores(self, rounds: int, width: int) -> Scores:
        return Scores.empty(GREEDY, 0.0, rounds, width, 0)

    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        seen = KernelRounds.of(rounds, rounds.context, rounds._arm_lists)
        check_arithmetic(_replay(self._model, seen, task))

    @property
    def state(self) -> State:
        m = self._model
        return {"rewards": m.rewards.moments, "times": m.times, "sums": m.sums, "clock": m.clock}

    @state.setter
    def state(self, state: State) -> None:
        restore(self.state, state)


@dataclass(kw_only=True)
class UCB1(UCBN):
    """Plays the action with the greatest upper confidence bound. It has no context.

    It is `ucb-n` without side rewards. Auer, Cesa-Bianchi and Fischer (2002), Finite-time Analysis
    of the Multiarmed Bandit Problem.

    Departure: the paper's α is 1. With `alpha` unset, the bonus follows the rewards' deviation.
    """

    side_rewards: SideRewards = False


@inlined
def _score(
    m: _Means, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    alpha, reach = center_and_multiplier(m.rewards)[1], 2 * math.log(max(m.clock[0], 1))
    average = m.rewards.moments[1]
    best = average + 0.0
    for b in range(seen.offered[i]):
        action = seen.candidates[i, b]
        if m.times[action]:
            mean[b] = m.sums[action] / m.times[action]
            spread[b] = alpha * math.sqrt(reach / m.times[action])
            best = max(best, mean[b] + spread[b])
    for b in range(seen.offered[i]):
        if not m.times[seen.candidates[i, b]]:
            mean[b], spread[b] = average, best - average + max(alpha, abs(best) * 1e-6, 1e-300)


@inlined
def _update(m: _Means, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    record(m.rewards, reward)
    m.clock[0] += m.clock[1] != seen.row[i] + 1
    m.clock[1] = seen.row[i] + 1
    m.times[seen.candidates[i, played]] += 1
    m.sums[seen.candidates[i, played]] += reward
    return True


@cached_kernel
def _replay(model: _Means, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)
