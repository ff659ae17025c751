"""The scale of the rewards, learned only from those that a policy has been given.

Each regression has the targets r and 1. Their predictions give ridge regression on r − m for
the current mean m, without going back over old rows.
"""

import math
from typing import NamedTuple

from nbreplay.arrays import Floats
from nbreplay.kernels.jit import inlined


class RewardScale(NamedTuple):
    """The scale of the rewards so far.

    Attributes:
        standardise: whether to centre the rewards, and count `explore` in their standard
            deviations and not in their units.
        explore: what a confidence width is multiplied by.
        moments: the rewards' count, mean and sum of squared deviations.
    """

    standardise: bool
    explore: float
    moments: Floats


@inlined
def record(rewards: RewardScale, reward: float) -> None:
    record_weighted(rewards, reward, 1.0)


@inlined
def record_weighted(rewards: RewardScale, reward: float, weight: float) -> None:
    moments = rewards.moments
    moments[0] += weight
    step = weight * (reward - moments[1])
    moments[1] += step / moments[0]
    moments[2] += step * (reward - moments[1])


@inlined
def deviation(rewards: RewardScale) -> float:
    """While all rewards are equal so are all estimates, and any positive scale ranks alike."""
    count, mean, squares = rewards.moments[0], rewards.moments[1], rewards.moments[2]
    return math.sqrt(squares / count) if squares > 0 else float(max(abs(mean), 1.0))


@inlined
def center_and_multiplier(rewards: RewardScale) -> tuple[float, float]:
    if not rewards.standardise:
        return 0.0, rewards.explore
    return rewards.moments[1], rewards.explore * deviation(rewards)
