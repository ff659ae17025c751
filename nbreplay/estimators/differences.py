"""The difference between two policies, paired row by row on the same log and coins."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.intervals import Range, RunEstimate, combine, padded_half_width
from nbreplay.estimators.observations import Observations


@dataclass(frozen=True)
class PolicyRows:
    """One policy's rows. `distribution` is None where only π of the logged action is known."""

    rows: Observations
    distribution: Floats | None

    def take(self, rows: Ints) -> "PolicyRows":
        shares = None if self.distribution is None else self.distribution[rows]
        return PolicyRows(self.rows.filter(rows), shares)


class Difference(Accumulator):
    """The mean difference of the two policies' DR scores.

    Without a reward model, or without all of a policy's probabilities, the model is the
    constant `baseline`, which keeps the estimate unbiased.
    """

    _merge_ops = {"bounded": min}

    def __init__(self, rewards: Range, baseline: float, has_model: bool) -> None:
        self._span = rewards.high - rewards.low
        self._baseline = baseline
        self._has_model = has_model
        self._scores, self._apart, self._reach = Sums(2), Sums(2), Sums(2)
        self._gaps, self.bounded = Sums(2), True

    def _parts(self) -> Parts:
        return {
            "scores": self._scores,
            "apart": self._apart,
            "reach": self._reach,
            "gaps": self._gaps,
        }

    def add(self, one: PolicyRows, other: PolicyRows, propensity: Floats) -> None:
        rows, gap = one.rows, one.rows.weight - other.rows.weight
        scores, apart = gap * (rows.reward - self._baseline), np.abs(gap) * propensity
        if one.distribution is None or other.distribution is None:
            self.bounded = False
        else:
            apart = np.maximum(apart, np.abs(one.distribution - other.distribution).sum(axis=1) / 2)
            if self._has_model:
                scores = rows.direct - other.rows.direct + gap * rows.error
        self._scores.add(rows.units, rows.size * scores, rows.size)
        self._apart.add(rows.units, rows.size * apart, rows.size)
        self._reach.add(None, rows.size * apart**2 / propensity, apart)
        self._gaps.add(None, np.square(rows.size * gap), rows.size * np.abs(gap))

    def moments(self) -> tuple[float, float, float]:
        """The mean, its standard error, and what one more row on which they differ could add."""
        if not self._reach.totals[1]:
            return 0.0, 0.0, 0.0
        (value, error), events = self._scores.ratio(), float(self._scores.totals[1])
        # The mean 1/p of those rows is too little where weights are heavy: there the rows that
        # matter are the heavy ones, which the second mean is taken over.
        weight = max(sums.ratio()[0] for sums in (self._reach, self._gaps) if sums.totals[1])
        return value, error, self._span * weight / events

    def limit(self, z: float) -> float:
        """They differ by at most the rewards' range times the share of differing choices."""
        share, error = self._apart.ratio()
        leverage = float(self._apart.products[1, 1] / self._apart.totals[1] ** 2)
        most = min(share + padded_half_width(error, leverage, z), 1.0)
        return self._span * (most if self.bounded else 1.0)


def pooled(repeats: Sequence[Difference], tail: float = 0.025) -> tuple[float, float, float]:
    """The mean difference over the repeats, and the ends of its padded interval."""
    z, runs = NormalDist().inv_cdf(1 - tail), []
    for value, error, max_row_effect in (each.moments() for each in repeats):
        reach = padded_half_width(error, max_row_effect, z)
        runs.append(RunEstimate(value, reach, reach))
    limit = max(each.limit(z) for each in repeats)
    found = combine(runs, limits := Range(-limit, limit), tail)
    assert found.value is not None and found.low is not None and found.high is not None
    return limits.clip(found.value), found.low, found.high
