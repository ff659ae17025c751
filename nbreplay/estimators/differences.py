"""The difference between two policies, paired row by row on the same log and coins."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.intervals import Range, RunEstimate, combine, padded_half_width
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.ratios import RatioDifference
from nbreplay.estimators.weights import ALIKE


@dataclass(frozen=True)
class PolicyRows:
    """One policy's rows.

    Attributes:
        distribution: None where only π of the logged action is known.
        is_logger: whether it wrote the log. Its DR score is then the reward itself.
    """

    rows: Observations
    distribution: Floats | None
    is_logger: bool = field(default=False, kw_only=True)

    @property
    def has_model(self) -> bool:
        """Whether a reward model, if there is one, can value it."""
        return self.is_logger or self.distribution is not None

    def take(self, rows: Ints) -> "PolicyRows":
        shares = None if self.distribution is None else self.distribution[rows]
        return PolicyRows(self.rows.filter(rows), shares, is_logger=self.is_logger)


class Difference(Accumulator):
    """The mean difference of the two policies' DR scores.

    Without a reward model, or without all of a policy's probabilities, the model is the
    constant `baseline`, which keeps the estimate unbiased. The logger needs no probabilities.
    """

    _merge_ops = {"bounded": min}
    _rows_together = 1.0
    is_known = True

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
        scores, apart = self._compare(one, other, propensity)
        self._scores.add(rows.units, rows.size * scores, rows.size)
        self._apart.add(rows.units, rows.size * apart, rows.size)
        self._reach.add(None, rows.size * apart**2 / propensity, apart)
        self._gaps.add(None, np.square(rows.size * gap), rows.size * np.abs(gap))

    def _compare(
        self, one: PolicyRows, other: PolicyRows, propensity: Floats
    ) -> tuple[Floats, Floats]:
        """Each row's difference of scores, and the chance that the two choose differently there."""
        rows, gap = one.rows, one.rows.weight - other.rows.weight
        scores, apart = gap * (rows.reward - self._baseline), np.abs(gap) * propensity
        policy = other if one.is_logger else one
        with_logger = one.is_logger != other.is_logger
        if with_logger and self._has_model and policy.distribution is not None:
            # The logger's choice is the logged action, whatever its propensities claim.
            apart = np.maximum(apart, 1 - policy.rows.weight * propensity)
            scores = rows.direct - other.rows.direct + gap * rows.error
        elif one.distribution is None or other.distribution is None:
            self.bounded = False
        else:
            apart = np.maximum(apart, np.abs(one.distribution - other.distribution).sum(axis=1) / 2)
            if self._has_model:
                scores = rows.direct - other.rows.direct + gap * rows.error
        return scores, apart

    @property
    def _is_modelled(self) -> bool:
        return self._has_model and self.bounded

    @property
    def rests_on_equal_weights(self) -> bool:
        """Whether no model enters and the weights agree, so that it is 0 whatever the rewards."""
        squared_gaps, squared_sizes = self._gaps.totals[0], self._scores.products[1, 1]
        return not self._is_modelled and bool(squared_gaps <= ALIKE**2 * squared_sizes)

    def moments(self) -> tuple[float, float, float]:
        """The mean, its standard error, and what one more row on which they differ could add."""
        if not self._reach.totals[1]:
            return 0.0, 0.0, 0.0
        (value, error), events = self._scores.ratio(), float(self._scores.totals[1])
        # The mean 1/p of those rows is too little where weights are heavy: there the rows that
        # matter are the heavy ones, which the second mean is taken over.
        weight = max(sums.ratio()[0] for sums in (self._reach, self._gaps) if sums.totals[1])
        return value, error, self._span * weight * self._rows_together / events

    def limit(self, z: float) -> float:
        """They differ by at most the rewards' range times the share of differing choices."""
        share, error = self._apart.ratio()
        leverage = float(self._apart.products[1, 1] / self._apart.totals[1] ** 2)
        most = min(share + padded_half_width(error, leverage, z), 1.0)
        return self._span * (most if self.bounded else 1.0)


class UnboundedDifference(Difference):
    """A difference on which the share of the rows where the two differ puts no bound.

    On slates, a choice in one slot can change the others' rewards. Two continuous actions always
    differ, even where the weights do not show it.
    """

    def __init__(self, rewards: Range, baseline: float, has_model: bool, together: float) -> None:
        super().__init__(rewards, baseline, has_model)
        self._rows_together = together

    @property
    def _is_modelled(self) -> bool:
        """No model of slates or of continuous actions would show wrong propensities."""
        return False

    def _compare(
        self, one: PolicyRows, other: PolicyRows, propensity: Floats
    ) -> tuple[Floats, Floats]:
        self.bounded, modelled = False, self._has_model and one.has_model and other.has_model
        scores = one.rows.scores(self._baseline, modelled) - other.rows.scores(
            self._baseline, modelled
        )
        apart = np.abs(one.rows.weight - other.rows.weight) * propensity
        if one.distribution is not None and other.distribution is not None:
            unseen = np.flatnonzero((one.rows.weight == 0) & (other.rows.weight == 0))
            apart[unseen] = np.abs(one.distribution[unseen] - other.distribution[unseen]).sum(1) / 2
        return scores, apart


def repeats_propensities(
    with_logger: Sequence[Difference | RatioDifference], smallest_propensity: float
) -> bool:
    """Whether a difference from the logger is 0 only because the propensities say so.

    A policy whose probabilities are the propensities is the logger if these are right. If they
    are wrong, nothing but a reward model can show it. Where all are 1, the choices can.
    """
    return smallest_propensity < 1 and all(each.rests_on_equal_weights for each in with_logger)


def pooled(
    repeats: Sequence[Difference | RatioDifference], tail: float = 0.025
) -> tuple[float, float, float]:
    """The mean difference over the repeats, and the ends of its padded interval."""
    z, runs = NormalDist().inv_cdf(1 - tail), []
    for value, error, max_row_effect in (each.moments() for each in repeats):
        reach = padded_half_width(error, max_row_effect, z)
        runs.append(RunEstimate(value, reach, reach))
    limit = max(each.limit(z) for each in repeats)
    found = combine(runs, limits := Range(-limit, limit), tail)
    assert found.value is not None and found.low is not None and found.high is not None
    return limits.clip(found.value), found.low, found.high
