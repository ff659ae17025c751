"""Blending a cluster's estimate with the user's own, and with that of one model for all users.

No threshold for splitting suits every log: one that parts opposite tastes soon enough also parts
users who are alike. So the three estimates get the weights that would have predicted the recent
rewards best, each before it was seen. That is stacked regression (Breiman 1996).
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.kernels.jit import inlined, kernel
from nbreplay.policies.clustering.base import Collaborative
from nbreplay.policies.clustering.user_models import UserModels, rewards_seen
from nbreplay.policies.linear.reward_scale import center_and_multiplier, deviation
from nbreplay.policies.linear.ridge import RidgeBank, observe, predict, predicted_reward
from nbreplay.policies.protocol import Setup, State

_CLUSTER, _OWN, _SHARED = range(3)
_FORGETTING = 2.0
"""The reward at time s counts (s/t) to this power at time t, since the estimates improve."""
_PRIOR = 1.0
"""How strongly the weights are drawn to the cluster's estimate alone."""


class Blend(NamedTuple):
    """The weights of the three estimates. Estimates and rewards are centred and standardised.

    Attributes:
        shared: one regression for all users.
        gram, moment: the sums of the least squares that give the weights.
        parts: scratch space for the three estimates.
    """

    on: bool
    shared: RidgeBank
    weights: Floats
    gram: Floats
    moment: Floats
    parts: Floats


@dataclass(kw_only=True)
class Blending(Collaborative):
    """A clustering policy whose estimates can be blended."""

    blend: Annotated[
        bool | None,
        "Whether a cluster's estimate is blended with the user's own and with that of one model "
        "for all. false is the paper's score. Unset: true, unless alpha is set.",
    ] = None

    earlier_defaults = {"blend": False}

    def start(self, setup: Setup) -> None:
        super().start(setup)
        self.blend = self.alpha is None if self.blend is None else self.blend
        sums = np.eye(3)[_CLUSTER], np.zeros((3, 3)), np.zeros(3), np.zeros(3)
        self._blend = Blend(self.blend, self._ridges(int(self.blend)), *sums)

    def _blend_arrays(self, whole: bool) -> State:
        blend = self._blend
        if not blend.on:
            return {}
        own: State = {
            "blend.weights": blend.weights,
            "blend.gram": blend.gram,
            "blend.moment": blend.moment,
        }
        return own | blend.shared.arrays("shared", whole, self._blocks)


@inlined
def blended(
    u: UserModels, blend: Blend, user: int, block: int, mean: float, bonus: float, times: float
) -> tuple[float, float]:
    """The estimate and the bonus of the vector last looked at, given its cluster's.

    Args:
        times: what the policy multiplies a confidence width by.
    """
    center, weights = center_and_multiplier(u.rewards)[0], blend.weights
    own, own_width = predict(u.ridges, user * u.blocks + block, u.x, u.outer, center)
    shared, shared_width = predict(blend.shared, block, u.x, u.outer, center)
    estimate = weights[_CLUSTER] * (mean - center)
    estimate += weights[_OWN] * (own - center) + weights[_SHARED] * (shared - center)
    widths = weights[_OWN] * own_width + weights[_SHARED] * shared_width
    total = weights[_CLUSTER] + weights[_OWN] + weights[_SHARED]
    return center + estimate, (
        weights[_CLUSTER] * bonus + times * widths
    ) / total if total else bonus


@kernel
def _fit_weights(blend: Blend, target: float, kept: float) -> None:
    """Add an observation, and take one sweep of coordinate descent over weights from 0 up."""
    parts, weights = blend.parts, blend.weights
    for j in range(3):
        blend.moment[j] = kept * blend.moment[j] + parts[j] * target
        left = blend.moment[j] + _PRIOR * (j == _CLUSTER)
        for k in range(3):
            blend.gram[j, k] = kept * blend.gram[j, k] + parts[j] * parts[k]
            left -= (k != j) * blend.gram[j, k] * weights[k]
        weights[j] = max(left / (blend.gram[j, j] + _PRIOR), 0.0)


@inlined
def learn_blend(
    u: UserModels, blend: Blend, user: int, block: int, mean: float, reward: float
) -> bool:
    """Take a reward for the vector last looked at, before any regression has it."""
    center, before = center_and_multiplier(u.rewards)[0], rewards_seen(u)
    if u.rewards.moments[2] > 0:
        scale = deviation(u.rewards)
        own = predicted_reward(u.ridges, u.ridges.models[user * u.blocks + block], u.x, center)
        shared = predicted_reward(blend.shared, blend.shared.models[block], u.x, center)
        blend.parts[_CLUSTER] = (mean - center) / scale
        blend.parts[_OWN] = (own - center) / scale
        blend.parts[_SHARED] = (shared - center) / scale
        _fit_weights(blend, (reward - center) / scale, (before / (before + 1)) ** _FORGETTING)
    u.targets[0], u.targets[1] = reward, 1.0
    return observe(blend.shared, block, u.x, u.targets)
