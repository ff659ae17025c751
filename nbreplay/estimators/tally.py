"""All that is kept of one run of one policy: its estimators' sums, and its diagnostics."""

import operator

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.accumulators.tails import Tail
from nbreplay.estimators.basic import SNIPS, Estimator
from nbreplay.estimators.intervals import Range, RunEstimate
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.slates.estimators import SlateEstimator
from nbreplay.estimators.weights import Weights

_MOST_UNSUPPORTED = 0.05
"""With a larger share of its choices outside the logger's, a policy gets no value."""
ESTIMATION_ERROR = 0.02
"""Noise in estimated propensities lifts the mean weight, even where their model is right."""


class Tally(Accumulator):
    """All the sums of one run: those of its estimators, and those behind its warnings.

    Args:
        weighs: whether the rows come with weights.
        cap: 1/c. Replay cannot accept a row as often as a larger weight asks.
        tolerated: how much further from 1 than by chance the mean weight may be.
        by_slot: on a log of slates, the estimator that also watches each slot's weights.
        weights: those of another outcome's tally on the same rows, which then keeps them.

    Attributes:
        rewarded: accepted rows with more than the lowest reward.
        gains: the weighted rewards, above the lowest.
    """

    _merge_ops = {"accepted": operator.add, "rewarded": operator.add}

    def __init__(
        self,
        estimators: dict[str, Estimator],
        rewards: Range,
        weighs: bool,
        cap: float,
        tolerated: float = 0.0,
        by_slot: SlateEstimator | None = None,
        weights: Weights | None = None,
    ) -> None:
        self.estimators, self.weighs, self._cap = estimators, weighs, cap
        self._tolerated = tolerated
        self.weights, self._keeps_weights = weights or Weights(), weights is None
        self.by_slot = by_slot
        self.accepted = self.rewarded = 0
        self.gains = Tail()
        self._gain, self._unsupported, self._over_cap = Sums(1), Sums(1), Sums(1)
        self._events = Sums(1)
        self._unasked: dict[str, Estimator] = {}
        if by_slot and by_slot not in estimators.values():
            self._unasked["slots"] = by_slot
        elif weighs and not by_slot and "snips" not in estimators:
            self._unasked["snips"] = SNIPS(rewards)

    def _parts(self) -> Parts:
        return {
            "estimators": self.estimators,
            "unasked": self._unasked,
            "weights": self.weights if self._keeps_weights else None,
            "gains": self.gains,
            "gain": self._gain,
            "unsupported": self._unsupported,
            "over_cap": self._over_cap,
            "events": self._events,
        }

    def add(self, rows: Observations, gain: Floats, unsupported: Floats) -> None:
        """
        Args:
            gain: how far each reward, before any cost, is above the lowest possible.
            unsupported: the policy's probability of actions that the logger never plays.
        """
        self.accepted += int(np.count_nonzero(rows.accepted))
        self.rewarded += int(np.count_nonzero(rows.accepted & (gain != 0)))
        self._events.add(None, rows.size)
        if unsupported.any():
            self._unsupported.add(None, rows.size * unsupported)
        if self.weighs and self._keeps_weights:
            self.weights.add(rows)
            if self.weights.tail.largest > self._cap:
                self._over_cap.add(None, rows.size * np.maximum(rows.weight - self._cap, 0))
        if self.weighs:
            gain = gain * np.abs(rows.mass)
            self._gain.add(None, gain)
            self.gains.add(gain)
        for estimator in (*self.estimators.values(), *self._unasked.values()):
            estimator.add(rows)

    @property
    def unsupported_share(self) -> float:
        return float(self._unsupported.totals[0] / self._events.totals[0])

    @property
    def supported(self) -> bool:
        return self.unsupported_share <= _MOST_UNSUPPORTED

    @property
    def missing_mass(self) -> float:
        """The share of the policy's traffic that replay under-samples because c is too large."""
        return float(self._over_cap.totals[0] / self._events.totals[0])

    @property
    def largest_share(self) -> float:
        """How much of the weighted reward, above the lowest, comes from a single row."""
        return self.gains.largest / float(self._gain.totals[0]) if self.gains.positive else 0.0

    @property
    def never_matched(self) -> bool:
        """On slates: whether that is so in slots that are over 5% of the rows."""
        unmatched = self.unmatched_share > _MOST_UNSUPPORTED
        return self.weighs and (self.weights.effective_size == 0 or unmatched)

    @property
    def unmatched_share(self) -> float:
        """That of the rows in slots in which the policy never did what was logged."""
        return self.by_slot.unmatched_share if self.by_slot else 0.0

    @property
    def effective_size(self) -> float:
        """On slates, that of the worst slot."""
        return (self.by_slot or self.weights).effective_size

    @property
    def leverage(self) -> float:
        """How far one more row, or on slates one more impression, can move a mean."""
        return 1 / self.effective_size

    @property
    def mean_weight_off_one(self) -> float | None:
        """The mean weight, or else one slot's, if it is further from 1 than chance explains."""
        if self.never_matched:
            return None
        if self.weights.mean_is_not_one(self._tolerated):
            return self.weights.total / self.weights.events
        return self.by_slot.mean_weight_off_one(self._tolerated) if self.by_slot else None

    def result(self, estimator: str) -> RunEstimate | None:
        if self.never_matched or estimator not in self.estimators:
            return None
        return self.estimators[estimator].result(self.weights)

    def where_supported(self) -> RunEstimate | None:
        """The policy's mean reward over those of its choices that the log can speak for."""
        if not self.weights.effective_size:
            return None
        estimator = self.by_slot or (self.estimators | self._unasked)["snips"]
        return estimator.result(self.weights)
