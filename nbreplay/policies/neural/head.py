"""LinUCB on a tile's hidden features, in the compiled loop."""

import math
from typing import NamedTuple

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.reward_scale import RewardScale, center_and_multiplier, record
from nbreplay.policies.linear.ridge import RidgeBank, observe, predicted_reward, sparse_variance


class Head(NamedTuple):
    """The linear head of Neural-LinUCB, with the features that it works on.

    Attributes:
        shown: [tile, K, m] the features of the rows from `first` on.
        waiting: [rows, 1 or K, m] those of the rows from `first_waiting` on, whose rewards may
            come due: of the logged arm alone, or of all where others may be taught.
        heads: receives θ after each reward, of which there have been `count[0]`.
    """

    ridges: RidgeBank
    rewards: RewardScale
    used: Ints
    targets: Floats
    shown: Floats
    first: int
    waiting: Floats
    first_waiting: int
    heads: Floats
    count: Ints  # type: ignore[assignment]


@inlined
def _score(
    m: Head, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    center, multiplier = center_and_multiplier(m.rewards)
    model = m.ridges.models[0]
    for b in range(seen.offered[i]):
        x = m.shown[i - m.first, b]
        mean[b] = predicted_reward(m.ridges, model, x, center)
        spread[b] = multiplier * math.sqrt(max(sparse_variance(m.ridges, model, x, m.used), 0.0))


@inlined
def _update(m: Head, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    record(m.rewards, reward)
    m.targets[0], m.targets[1] = reward, 1.0
    x = m.waiting[i - m.first_waiting, min(played, m.waiting.shape[1] - 1)]
    sound = observe(m.ridges, 0, x, m.targets)
    center, theta = center_and_multiplier(m.rewards)[0], m.ridges.theta[1]
    for j in range(len(x)):
        m.heads[m.count[0], j] = theta[0, j] - center * theta[1, j]
    m.count[0] += 1
    return sound


@cached_kernel
def replay_head(model: Head, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(_score, _update, no_cluster, model, seen, task)
