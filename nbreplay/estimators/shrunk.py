"""Estimators that tame large weights, trading a bias for less variance.

A threshold λ sets the trade. Unless it is given, sums are kept for a grid of them. The forms
of DR choose by cross-validation (Cief, Kveton and Kompan 2025, arXiv:2405.15332). Those of IPS
gain little from that, and take the least estimated squared bias plus variance (Su, Dimakopoulou,
Krishnamurthy and Dudík 2020, arXiv:1907.09623).

Nothing in the data bounds that bias more tightly than the unbiased estimator does. So the
interval is that of IPS or DR, stretched where needed to hold the value.
"""

import math
from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.errors import require
from nbreplay.estimators.accumulators.base import Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.basic import DR, IPS, Estimator, LogFacts
from nbreplay.estimators.intervals import Range, RunEstimate
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.weights import Weights

SCALES = (math.inf, *(2.0**power for power in range(14, -1, -1)))


def optimistic(weight: Floats, threshold: float) -> Floats:
    return weight / (1 + weight**2 / threshold) if threshold else weight * 0


def switched(weight: Floats, threshold: float) -> Floats:
    return np.where(weight <= threshold, weight, 0.0)


def cross_validated_loss(sums: Sums) -> float:
    """(V − U)² + var(V) + 2·cov(V, U) − var(U), for a candidate V and the unbiased estimate U.

    Args:
        sums: of the candidate's scores, of what U's scores have more, and of the rows' sizes.
    """
    total, left_out, events = sums.totals.tolist()
    own_error = sums.standard_error(1 / events, 0, -total / events**2)
    gap_error = sums.standard_error(0, 1 / events, -left_out / events**2)
    return float((left_out / events) ** 2 + 2 * own_error**2 - gap_error**2)


def gap_plus_variance(sums: Sums) -> float:
    """(V − U)² + var(V), from the same sums."""
    total, left_out, events = sums.totals.tolist()
    error = sums.standard_error(1 / events, 0, -total / events**2)
    return float((left_out / events) ** 2 + error**2)


class _Shrunk(Estimator):
    option = "lambda"
    _grid: ClassVar[tuple[float, ...]] = SCALES
    _largest: ClassVar[float] = math.inf

    def __init__(self, rewards: Range, threshold: float | None = None) -> None:
        super().__init__(rewards)
        valid = threshold is None or 0 <= threshold <= self._largest
        require(valid, f"lambda is {threshold}. It must be from 0 to {self._largest:g}.")
        self._unbiased = DR(rewards) if self.needs_model else IPS(rewards)
        self._loss = cross_validated_loss if self.needs_model else gap_plus_variance
        self._by_threshold = {
            each: Sums(3) for each in (self._grid if threshold is None else [threshold])
        }

    @classmethod
    def for_log(cls, rewards: Range, facts: LogFacts, *setting: float) -> Self:
        """Cross-validation leans more on the model, whose errors a learner may find.

        So completed replay does not use it.
        """
        estimator = cls(rewards, *setting)
        if facts.model_teaches:
            estimator._loss = gap_plus_variance
        return estimator

    def _parts(self) -> Parts:
        return super()._parts() | {"unbiased": self._unbiased, "by_threshold": self._by_threshold}

    @abstractmethod
    def _shrink(self, weight: Floats, threshold: float) -> Floats: ...

    def add(self, rows: Observations) -> None:
        self._unbiased.add(rows)
        gain = rows.size * (rows.error if self.needs_model else rows.reward)
        base = rows.size * (rows.direct - self._origin) if self.needs_model else 0.0
        for threshold, sums in self._by_threshold.items():
            weight = self._shrink(rows.weight, threshold)
            sums.add(rows.units, base + weight * gain, (rows.weight - weight) * gain, rows.size)

    @property
    def threshold(self) -> float:
        return min(self._by_threshold, key=lambda each: self._loss(self._by_threshold[each]))

    def result(self, weights: Weights) -> RunEstimate:
        total, _, events = self._by_threshold[self.threshold].totals.tolist()
        value = total / events + (self._origin if self.needs_model else 0.0)
        return self._unbiased.result(weights).moved_to(value, self._rewards)


class ClippedIPS(_Shrunk):
    """IPS with min(w, λ)."""

    def _shrink(self, weight: Floats, threshold: float) -> Floats:
        return np.minimum(weight, threshold)


class ClippedDR(ClippedIPS):
    """DR with min(w, λ)."""

    needs_model = True


class SwitchDR(_Shrunk):
    """DR where w ≤ λ, and the reward model alone elsewhere.

    Wang, Agarwal and Dudík (2017), arXiv:1612.01205. Departure: λ is chosen by
    cross-validation, not by the paper's bound on the bias.
    """

    needs_model = True

    def _shrink(self, weight: Floats, threshold: float) -> Floats:
        return switched(weight, threshold)


class ShrinkageDR(_Shrunk):
    """DR with λw / (w² + λ): the optimistic shrinkage of Su et al. (2020), arXiv:1907.09623.

    Departure: λ is chosen by cross-validation, not by an estimate of the bias.
    """

    needs_model = True
    _grid = tuple(scale**2 for scale in SCALES)

    def _shrink(self, weight: Floats, threshold: float) -> Floats:
        return optimistic(weight, threshold)


class SubGaussianIPS(_Shrunk):
    """IPS with w / (1 − λ + λw). Metelli, Russo and Restelli (2021), "Subgaussian and
    differentiable importance sampling". Departure: λ is chosen as for the others here."""

    _grid = tuple(1 / scale for scale in SCALES[:-1])
    _largest = 1.0

    def _shrink(self, weight: Floats, threshold: float) -> Floats:
        return weight / np.where(weight > 0, 1 - threshold + threshold * weight, 1.0)


class SubGaussianDR(SubGaussianIPS):
    """DR with the same weights."""

    needs_model = True
