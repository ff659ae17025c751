"""The difference of two policies, where each has a reward of its own on the same row."""

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.estimators.differences import Difference, PolicyRows


class OwnRewardDifference(Difference):
    """The mean difference of two policies' scores. Equal weights do not make the two alike."""

    @property
    def rests_on_equal_weights(self) -> bool:
        return False

    def _compare(
        self, one: PolicyRows, other: PolicyRows, propensity: Floats
    ) -> tuple[Floats, Floats]:
        first, second = (each.rows.scores(self._baseline, self._has_model) for each in (one, other))
        if one.distribution is None or other.distribution is None:
            return first - second, np.full(len(first), float(one.is_logger != other.is_logger))
        # Where a policy's action is not on offer, its probabilities fall short of 1.
        gaps = one.distribution - other.distribution
        return first - second, (np.abs(gaps).sum(axis=1) + np.abs(gaps.sum(axis=1))) / 2
