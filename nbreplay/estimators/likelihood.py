"""Estimators that use the fact that weights average 1.

Karampatziakis, Langford and Mineiro (2020), "Empirical likelihood for contextual bandits",
arXiv:1906.03323. Rewards are scaled to [0, 1] here, and rows count as `size` events.
"""

import math
from typing import Self

import numpy as np

from nbreplay.errors import require
from nbreplay.estimators.accumulators.base import Parts
from nbreplay.estimators.accumulators.histogram import LogHistogram
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.basic import Estimator, LogFacts
from nbreplay.estimators.intervals import Range, RunEstimate
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.weights import Weights

_UNBOUNDED = 1e12


class CressieRead(Estimator):
    """Empirical likelihood with a quadratic divergence, whose value and interval are closed forms.

    The data gain one imagined row, of weight 0 or the largest possible, that makes up for the
    mean weight not being 1. Departure: the interval is widened by as much as repeated users or
    down-sampling widen that of SNIPS.
    """

    option = "max_weight"
    _merge_ops = {"max_weight": max}

    def __init__(self, rewards: Range, max_weight: float = math.inf) -> None:
        super().__init__(rewards)
        require(max_weight >= 1, f"max_weight is {max_weight}. It must be at least 1.")
        self.max_weight, self._span = min(max_weight, _UNBOUNDED), rewards.high - rewards.low
        self._moments = Sums(4)

    @classmethod
    def for_log(cls, rewards: Range, facts: LogFacts, *setting: float) -> Self:
        return cls(rewards, *(setting or [1 / facts.smallest_propensity]))

    def _parts(self) -> Parts:
        return super()._parts() | {"moments": self._moments}

    def add(self, rows: Observations) -> None:
        reward, root = (rows.reward - self._rewards.low) / self._span, np.sqrt(rows.size)
        self.max_weight = max(self.max_weight, float(rows.weight.max()))
        self._moments.add(
            None, root, root * rows.weight, root * rows.weight * reward, root * reward
        )
        self._sums.add(rows.units, rows.mass * reward, rows.mass)

    def _with_row(self, weight: float, reward: float) -> tuple[float, float, float]:
        """For u = w and y = w·r with one more row: the divergence (1 − ū)²/s², the regression's
        value of y at u = 1, and the variance around that regression."""
        products = self._moments.products[:3, :3]
        n, means = products[0, 0], products[0, 1:] / products[0, 0]
        (uu, uy), (_, yy) = products[1:, 1:] - n * np.outer(means, means)
        (du, dy), share = np.array([weight, weight * reward]) - means, n / (n + 1)
        # The determinant and the value are expanded so that the new row's huge terms cancel.
        determinant = uu * yy - uy**2 + share * (du**2 * yy + dy**2 * uu - 2 * du * dy * uy)
        spread = max(uu + share * du**2, 1e-300)
        slope, short = (uy + share * du * dy) / spread, 1 - means[0] - du / (n + 1)
        value = means[1] + slope * (1 - means[0]) + (dy * uu - du * uy) / spread / (n + 1)
        return short**2 * (n + 1) / spread, value, max(determinant / spread / (n + 1), 0.0)

    @property
    def _imagined_weight(self) -> float:
        events, total = self._moments.products[0, :2]
        return self.max_weight if total < events else 0.0

    @property
    def _mean_reward(self) -> float:
        return float(self._moments.products[0, 3] / self._moments.products[0, 0])

    def _value(self) -> float:
        return self._with_row(self._imagined_weight, self._mean_reward)[1]

    def _dependence(self) -> float:
        """SNIPS's error, over what it would be if every event were a row of its own."""
        (value, error), products = self._sums.ratio(), self._moments.products
        independent = products[2, 2] - 2 * value * products[1, 2] + value**2 * products[1, 1]
        return (
            max(error * products[0, 1] / math.sqrt(independent), 1.0) if independent > 1e-9 else 1.0
        )

    def result(self, weights: Weights) -> RunEstimate:
        from scipy.special import fdtri

        n, value = weights.events, self._value()
        budget = self._with_row(self._imagined_weight, 0.0)[0] + float(fdtri(1, n, 0.95)) / (n + 1)
        reach = [0.0, 0.0]
        for side, sign in enumerate((-1, 1)):
            for weight in (0.0, self.max_weight):
                divergence, center, variance = self._with_row(weight, side)
                if divergence <= budget:
                    far = sign * (center - value) + math.sqrt((budget - divergence) * variance)
                    reach[side] = max(reach[side], far * self._dependence() * self._span)
        return RunEstimate(float(self._rewards.low + value * self._span), *map(float, reach))


class EmpiricalLikelihood(CressieRead):
    """The estimator ρ + mean(w·(r − ρ) / (1 + β(w − 1))), where ρ is the log's mean reward.

    β maximises Σ log(1 + β(w − 1)), and keeps 1 + β(v − 1) ≥ 0 for every possible weight v.
    Departures: weights are pooled in bins 0.02% wide, so that it streams, and the interval is
    that of `CressieRead`.
    """

    def __init__(self, rewards: Range, max_weight: float = math.inf) -> None:
        super().__init__(rewards, max_weight)
        self._histogram = LogHistogram(bits=12, terms=5)

    def _parts(self) -> Parts:
        return super()._parts() | {"histogram": self._histogram}

    def add(self, rows: Observations) -> None:
        super().add(rows)
        gain = rows.mass * (rows.reward - self._rewards.low) / self._span
        terms = rows.size, rows.mass, gain, rows.mass * rows.weight, gain * rows.weight
        self._histogram.add(rows.weight, *terms)

    def _value(self) -> float:
        events, mass, gain, mass_moment, gain_moment = self._histogram.filled()
        weight, rho = mass / events, self._mean_reward
        low, high = -1 / max(self.max_weight - 1, 1e-12), 1.0
        for _ in range(100):
            beta = (low + high) / 2
            stretch = np.maximum(1 + beta * (weight - 1), 1e-300)
            low, high = (beta, high) if np.sum(events * (weight - 1) / stretch) > 0 else (low, beta)
        excess, moment = gain - rho * mass, gain_moment - rho * mass_moment
        within_bin = beta * (moment - weight * excess) / stretch
        return float(rho + np.sum((excess - within_bin) / stretch) / events.sum())
