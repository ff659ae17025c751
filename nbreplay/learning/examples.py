"""Stored rows as learners see them, with one reward to maximise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbreplay.arrays import Array, Floats, Mask
from nbreplay.policies.learned.towers import Inputs


@dataclass(frozen=True)
class Target:
    """What is maximised: a mixture of the training outcomes, less each action's cost.

    Attributes:
        shares: [outcomes] they sum to 1, so that the mixture lies from 0 to 1.
        costs: [actions + 1] on that scale. The last is that of a new action.
        mean, net_mean: the logger's mean of the mixture, and that with the `savings`.
        low, high: the rewards that 0 and 1 stand for.
    """

    shares: Floats
    costs: Floats
    mean: float
    net_mean: float
    low: float
    high: float

    @cached_property
    def savings(self) -> Array:
        """What each action costs less than the dearest, so that no net reward is under 0."""
        return np.asarray(self.costs.max() - self.costs, np.float32)


class Examples:
    """Some rows under a target.

    Attributes:
        gross, reward: [n] the logged action's, before costs and after them.
    """

    def __init__(self, records: Array, items: Array, target: Target) -> None:
        self._records, self._target = records, target
        self._shares = target.shares.astype(np.float32)
        self.inputs = Inputs(records["context"], records["candidates"], records["arm_lists"], items)
        self.at_logged = np.arange(len(records)), records["logged"]
        self.propensity, self.weight = records["propensity"], records["weight"]
        self.slot = records["slot"]
        self.action = self.inputs.candidates[self.at_logged]
        self.gross = records["seen"] @ self._shares
        self.reward = self.gross + target.savings[self.action]

    def __len__(self) -> int:
        return len(self._records)

    @cached_property
    def offered(self) -> Mask:
        return np.asarray(self.inputs.candidates >= 0)

    @property
    def supported(self) -> Mask:
        """[n, K] false for the padding, and for an action that the logger never plays there."""
        return np.asarray(self._records["supported"])

    @property
    def played_inputs(self) -> Inputs:
        """With the logged action as the only candidate."""
        arms = self.inputs.arm_lists[self.at_logged][:, None]
        return self.inputs._replace(candidates=self.action[:, None], arm_lists=arms)

    @cached_property
    def gross_by_candidate(self) -> Array:
        """[n, K] the stored predictions, before costs."""
        return np.asarray(np.einsum("nko,o->nk", self._records["predicted"], self._shares))

    def dr_scores(self, predicted: Array | None = None) -> Array:
        """[n, K] q(b) + [b = a]·(r − q(a))/p. An action without support earns the least, 0.

        Args:
            predicted: net rewards, in place of the stored predictions.
        """
        if predicted is None:
            savings = self._target.savings[self.inputs.candidates]
            predicted = self.gross_by_candidate + savings
        scores = np.where(self.supported, predicted, 0)
        scores[self.at_logged] += (self.reward - scores[self.at_logged]) / self.propensity
        return scores
