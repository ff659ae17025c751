"""Models that share nothing with each other: one in all, per arm, per user, or per both."""

import math
from typing import NamedTuple

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import two_dots, two_long_dots
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.reward_scale import RewardScale, center_and_multiplier, record
from nbreplay.policies.linear.ridge import RidgeBank, observe, pack_outer, solve_lower, variance
from nbreplay.policies.linear.vectors import write_vector


class DisjointModels(NamedTuple):
    """Regressions that share nothing. The owner of one is user·user_step + action·arm_step.

    Attributes:
        logged: each row's logged place, if all that is asked is whether it has the best score.
    """

    ridges: RidgeBank
    rewards: RewardScale
    encoding: int
    user_step: int
    arm_step: int
    x: Floats
    outer: Floats
    targets: Floats
    logged: Ints


@inlined
def _owner(m: DisjointModels, seen: KernelRounds, i: int, candidate: int) -> int:
    return int(seen.user[i] * m.user_step + seen.candidates[i, candidate] * m.arm_step)


@inlined
def _model(m: DisjointModels, seen: KernelRounds, i: int, candidate: int) -> int:
    return int(m.ridges.models[_owner(m, seen, i, candidate)])


@inlined
def _two_bonuses(
    m: DisjointModels, seen: KernelRounds, i: int, b: int, c: int, multiplier: float, spread: Floats
) -> None:
    one, other = m.ridges.matrix[_model(m, seen, i, b)], m.ridges.matrix[_model(m, seen, i, c)]
    first, second = two_long_dots(one, other, m.outer)
    spread[b], spread[c] = multiplier * math.sqrt(first), multiplier * math.sqrt(second)


@inlined
def _score_one_vector(
    m: DisjointModels, seen: KernelRounds, i: int, mean: Floats, spread: Floats
) -> None:
    """All arms have the context as their vector, so it is packed once, and they go in pairs."""
    center, multiplier = center_and_multiplier(m.rewards)
    x, count, theta = seen.context[i], seen.offered[i], m.ridges.theta
    if multiplier > 0:
        pack_outer(x, m.outer)
    for b in range(0, count, 2):
        c = min(b + 1, count - 1)
        one, other = _model(m, seen, i, b), _model(m, seen, i, c)
        first, second = two_dots(theta[one, 0], theta[other, 0], x, len(x))
        if center != 0:
            ones = two_dots(theta[one, 1], theta[other, 1], x, len(x))
            first, second = first + center * (1 - ones[0]), second + center * (1 - ones[1])
        mean[b], mean[c] = first, second
    if multiplier > 0 and len(m.logged):
        # Most rows are rejected, and the arm with the best estimate is enough to show it.
        logged, leader, best = m.logged[i], 0, mean[0]
        for b in range(count):
            leader += (b - leader) * (mean[b] > best)
            best, spread[b] = max(best, mean[b]), 0.0
        _two_bonuses(m, seen, i, leader, logged, multiplier, spread)
        if best + spread[leader] > mean[logged] + spread[logged]:
            return
    for b in range(0, count if multiplier > 0 else 0, 2):
        _two_bonuses(m, seen, i, b, min(b + 1, count - 1), multiplier, spread)


@inlined
def score_disjoint(
    m: DisjointModels, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    if not seen.arms.shape[2]:
        _score_one_vector(m, seen, i, mean, spread)
        return
    center, multiplier = center_and_multiplier(m.rewards)
    ridges, x, width = m.ridges, m.x, len(m.x)
    for b in range(seen.offered[i]):
        write_vector(m.encoding, seen.context[i], seen.arms[i, b], x)
        model = _model(m, seen, i, b)
        reward, one = two_dots(ridges.theta[model, 0], ridges.theta[model, 1], x, width)
        mean[b] = reward + center * (1 - one)
        if ridges.factored:
            solve_lower(ridges.matrix[model], x, width, loadings[b])
            for j in range(width):
                loadings[b, j] *= multiplier
        elif multiplier > 0:
            pack_outer(x, m.outer)
            spread[b] = multiplier * math.sqrt(variance(ridges, model, m.outer))


@inlined
def update_disjoint(
    m: DisjointModels, seen: KernelRounds, i: int, played: int, reward: float
) -> bool:
    record(m.rewards, reward)
    write_vector(m.encoding, seen.context[i], seen.arms[i, played], m.x)
    m.targets[0], m.targets[1] = reward, 1.0
    return observe(m.ridges, _owner(m, seen, i, played), m.x, m.targets)


@inlined
def observe_disjoint(
    m: DisjointModels, seen: KernelRounds, i: int, target: float, root: float
) -> bool:
    """Regress on a round's first candidate, with the weight `root` squared."""
    write_vector(m.encoding, seen.context[i], seen.arms[i, 0], m.x)
    for j in range(len(m.x)):
        m.x[j] *= root
    m.targets[0], m.targets[1] = root * target, root
    return observe(m.ridges, _owner(m, seen, i, 0), m.x, m.targets)


@cached_kernel
def replay_disjoint(model: DisjointModels, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(score_disjoint, update_disjoint, no_cluster, model, seen, task)
