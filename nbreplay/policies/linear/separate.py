"""Models that share nothing with each other: one in all, per arm, per user, or per both."""

import math
from typing import NamedTuple

from nbreplay.data.arrays import Floats
from nbreplay.jit import inlined, kernel
from nbreplay.policies.compiled import Seen, replay_rows
from nbreplay.policies.linear.rewards import Rewards, center_and_multiplier, record
from nbreplay.policies.linear.ridge import Ridges, observe, pack_outer, solve_lower, variance
from nbreplay.policies.linear.vectors import write_vector
from nbreplay.policies.sampler import Decisions, Plan, Scores, dot


class Separate(NamedTuple):
    """The owner of a model is user·user_step + action·arm_step."""

    ridges: Ridges
    rewards: Rewards
    encoding: int
    user_step: int
    arm_step: int
    x: Floats
    outer: Floats
    targets: Floats


@inlined
def _score(m: Separate, seen: Seen, i: int, mean: Floats, spread: Floats, loadings: Floats) -> None:
    center, multiplier = center_and_multiplier(m.rewards)
    ridges, x, width = m.ridges, m.x, len(m.x)
    needs_variance = multiplier > 0 and not ridges.factored
    for b in range(seen.offered[i]):
        if b == 0 or seen.arms.shape[2]:
            write_vector(m.encoding, seen.context[i], seen.arms[i, b], x)
            if needs_variance:
                pack_outer(x, m.outer)
        model = ridges.models[seen.user[i] * m.user_step + seen.candidates[i, b] * m.arm_step]
        mean[b] = dot(ridges.theta[model, 0], x, width)
        if center != 0:
            mean[b] += center * (1 - dot(ridges.theta[model, 1], x, width))
        if needs_variance:
            spread[b] = multiplier * math.sqrt(variance(ridges, model, m.outer))
        elif ridges.factored:
            solve_lower(ridges.matrix[model], x, width, loadings[b])
            for j in range(width):
                loadings[b, j] *= multiplier


@inlined
def _update(m: Separate, seen: Seen, i: int, played: int, reward: float) -> bool:
    record(m.rewards, reward)
    write_vector(m.encoding, seen.context[i], seen.arms[i, played], m.x)
    m.targets[0], m.targets[1] = reward, 1.0
    owner = seen.user[i] * m.user_step + seen.candidates[i, played] * m.arm_step
    return observe(m.ridges, owner, m.x, m.targets)


@kernel
def replay_separate(
    model: Separate, seen: Seen, reward: Floats, plan: Plan, scores: Scores, out: Decisions
) -> int:
    return replay_rows(_score, _update, model, seen, reward, plan, scores, out)
