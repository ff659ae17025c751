"""The hybrid model of Li, Chu, Langford and Schapire (2010): shared weights β plus θ per arm.

Each arm regresses r, 1 and the shared vector s on the context c. What it leaves of s is the
paper's u = s − BᵀA⁻¹c, and β is a regression of what it leaves of r on u, weighted by
1 / (1 + cᵀA⁻¹c). That is exactly ridge regression on [s; block(c)].
"""

import math
from typing import NamedTuple

from nbreplay.arrays import Floats
from nbreplay.kernels.algebra import dot
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.reward_scale import RewardScale, center_and_multiplier, record
from nbreplay.policies.linear.ridge import RidgeBank, observe, pack_outer, solve_lower, variance
from nbreplay.policies.linear.vectors import write_vector


class Hybrid(NamedTuple):
    """A hybrid model. `shared` is factored; `targets` is [r, 1, s], `left` what an arm leaves."""

    ridges: RidgeBank
    shared: RidgeBank
    rewards: RewardScale
    encoding: int
    outer: Floats
    targets: Floats
    left: Floats
    context: Floats


@kernel
def _leave(theta: Floats, context: Floats, targets: Floats, left: Floats) -> None:
    for target in range(len(targets)):
        left[target] = targets[target] - dot(theta[target], context, len(context))


@inlined
def score_hybrid(
    m: Hybrid, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    center, multiplier = center_and_multiplier(m.rewards)
    u, width, common = m.left[2:], len(m.left) - 2, m.shared.models[0]
    beta = m.shared.theta[common]
    pack_outer(seen.context[i], m.outer)
    m.targets[0], m.targets[1] = 0.0, 1.0
    for b in range(seen.offered[i]):
        model = m.ridges.models[seen.candidates[i, b]]
        write_vector(m.encoding, seen.context[i], seen.arms[i, b], m.targets[2:])
        _leave(m.ridges.theta[model], seen.context[i], m.targets, m.left)
        mean[b] = dot(beta[0], u, width) - m.left[0] + center * (m.left[1] - dot(beta[1], u, width))
        if multiplier > 0:
            solve_lower(m.shared.matrix[common], u, width, u)
            for j in range(loadings.shape[1]):
                loadings[b, j] = multiplier * u[j]
            in_common = 0.0 if loadings.shape[1] else dot(u, u, width)
            spread[b] = multiplier * math.sqrt(variance(m.ridges, model, m.outer) + in_common)


@inlined
def _update(m: Hybrid, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    record(m.rewards, reward)
    action, context = seen.candidates[i, played], seen.context[i]
    m.targets[0], m.targets[1] = reward, 1.0
    write_vector(m.encoding, context, seen.arms[i, played], m.targets[2:])
    return _observe(m, action, context)


@inlined
def observe_hybrid(m: Hybrid, seen: KernelRounds, i: int, target: float, root: float) -> bool:
    """Regress on a round's first candidate, with the weight `root` squared."""
    m.targets[0], m.targets[1] = target, 1.0
    write_vector(m.encoding, seen.context[i], seen.arms[i, 0], m.targets[2:])
    for j in range(len(m.targets)):
        m.targets[j] *= root
    for j in range(len(m.context)):
        m.context[j] = root * seen.context[i, j]
    return _observe(m, seen.candidates[i, 0], m.context)


@inlined
def _observe(m: Hybrid, action: int, context: Floats) -> bool:
    _leave(m.ridges.theta[m.ridges.models[action]], context, m.targets, m.left)
    pack_outer(context, m.outer)
    root = math.sqrt(1 + variance(m.ridges, m.ridges.models[action], m.outer))
    for target in range(len(m.left)):
        m.left[target] /= root
    return observe(m.shared, 0, m.left[2:], m.left) and observe(
        m.ridges, action, context, m.targets
    )


@cached_kernel
def replay_hybrid(model: Hybrid, seen: KernelRounds, task: KernelArgs) -> int:
    return replay_rows(score_hybrid, _update, no_cluster, model, seen, task)
