"""All that is kept of one run of one policy: its estimators' sums, and its diagnostics."""

from collections.abc import Sequence

import numpy as np

from nbreplay.data.arrays import Floats
from nbreplay.estimators.intervals import Range, Spread
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.registry import ESTIMATORS
from nbreplay.estimators.sums import Sums
from nbreplay.estimators.weights import Weights

_MOST_UNSUPPORTED = 0.05
"""With a larger share of its choices outside the logger's, a policy gets no value."""


class Tally:
    """
    Attributes:
        rewarded: accepted rows with more than the lowest reward.
        rewarded_matches: such rows among those with any weight.
    """

    def __init__(
        self, estimators: Sequence[str], rewards: Range, weighs: bool, cap: float = np.inf
    ) -> None:
        """`cap` is 1/c: replay cannot accept a row more often than a weight of this size asks."""
        self._cap, self._over_cap = cap, Sums(2)
        self._estimators = {name: ESTIMATORS[name](rewards) for name in estimators}
        self._lowest, self.weighs = rewards.low, weighs
        self.weights = Weights()
        self.accepted = self.rewarded = self.rewarded_matches = 0
        self.largest_weight = self._largest_gain = 0.0
        self._gain, self._unsupported = Sums(1), Sums(2)

    def add(self, rows: Observations, unsupported: Floats) -> None:
        """`unsupported` is the policy's probability of actions that the logger never plays."""
        rewarded = rows.reward > self._lowest
        self.accepted += int(np.count_nonzero(rows.accepted))
        self.rewarded += int(np.count_nonzero(rows.accepted & rewarded))
        self._unsupported.add(None, rows.size * unsupported, rows.size)
        if self.weighs:
            self.weights.add(rows)
            self._over_cap.add(None, rows.size * np.maximum(rows.weight - self._cap, 0), rows.size)
            self.rewarded_matches += int(np.count_nonzero(rewarded & (rows.weight > 0)))
            self.largest_weight = max(self.largest_weight, float(rows.weight.max()))
            gain = rows.mass * (rows.reward - self._lowest)
            self._gain.add(None, gain)
            self._largest_gain = max(self._largest_gain, float(gain.max()))
        for estimator in self._estimators.values():
            estimator.add(rows)

    @property
    def unsupported_share(self) -> float:
        return self._unsupported.ratio()[0]

    @property
    def supported(self) -> bool:
        return self.unsupported_share <= _MOST_UNSUPPORTED

    @property
    def missing_mass(self) -> float:
        """The share of the policy's traffic that replay under-samples because c is too large."""
        return self._over_cap.ratio()[0] if self.weighs else 0.0

    @property
    def largest_share(self) -> float:
        """How much of the weighted reward, above the lowest, comes from a single row."""
        return self._largest_gain / float(self._gain.totals[0]) if self._largest_gain else 0.0

    @property
    def never_matched(self) -> bool:
        return self.weighs and self.weights.effective_size == 0

    def result(self, estimator: str) -> Spread | None:
        if self.never_matched or estimator not in self._estimators:
            return None
        return self._estimators[estimator].result(self.weights)
