"""Double Thompson sampling: which two actions to compare, given draws of their strengths."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from scipy.special import log_ndtr, softmax

from nbreplay.arrays import Floats, Ints, Mask
from nbreplay.policies.base import Traits
from nbreplay.policies.blocks import BlockPolicy
from nbreplay.policies.protocol import Choice, Greedy, Outcomes, Probabilities, Rounds
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan

_UNSEEN = 1e-6
"""The share of the odds that goes to actions which no model has as its best."""


@dataclass(kw_only=True)
class DuelingPolicy(BlockPolicy):
    """A policy that gives each candidate the share of its models in which that one is the best.

    A pair is a slate of two. The sampler fills the second slot by the same odds without the first
    action, which is the same as drawing models until another action is best. Where all models
    agree, the second is drawn by a normal approximation of each other action's chance to beat it.
    """

    pairs: Annotated[
        Literal["double-ts", "random"], "How it picks a pair. random is the baseline to beat."
    ] = "double-ts"

    traits = Traits(needs_features=False, needs_pairs=True, extra_rewards=("side_rewards",))
    _is_greedy = False

    @abstractmethod
    def _strengths(self, rounds: Rounds) -> Floats:
        """[n, K, models]."""

    def estimates(self, rounds: Rounds) -> Floats:
        return np.asarray(self._strengths(rounds).mean(axis=2))

    def choose(self, rounds: Rounds) -> Choice:
        if self._is_greedy:
            return Greedy(self.estimates(rounds))
        if self.pairs == "random":
            return Probabilities(rounds.offered / rounds._count[:, None])
        strengths = self._strengths(rounds)
        offered = np.where(rounds.offered[:, :, None], strengths, -np.inf)
        is_best = offered == offered.max(axis=1, keepdims=True)
        shares = (is_best / is_best.sum(axis=1, keepdims=True)).mean(axis=2)
        challengers = _challengers(strengths, shares.argmax(axis=1), rounds.offered)
        return Probabilities((1 - _UNSEEN) * shares + _UNSEEN * challengers)

    def keep_to_estimates(self) -> None:
        self._is_greedy = True

    def replay(self, rounds: Rounds, outcomes: Outcomes, plan: ReplayPlan, out: Decisions) -> None:
        self._is_greedy = plan.exploit
        super().replay(rounds, outcomes, plan, out)


def _challengers(strengths: Floats, leader: Ints, offered: Mask) -> Floats:
    """[n, K] each candidate's chance to be stronger than the leader, scaled to sum to 1."""
    rows = np.arange(len(leader))
    behind = strengths - strengths[rows, leader][:, None]
    score = (behind.mean(axis=2) / np.maximum(behind.std(axis=2), 1e-9)).clip(-1e6, 1e6)
    log_chance = np.where(offered, log_ndtr(score), -np.inf)
    # The leader gets the share only where it is the one candidate.
    log_chance[rows, leader] = -1e100
    return np.asarray(softmax(log_chance, axis=1))
