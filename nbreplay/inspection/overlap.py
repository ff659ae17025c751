"""Whether the logger explored enough: its support, its weights, and the rows that a test takes."""

from collections.abc import Iterator

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.errors import listing
from nbreplay.estimators.accumulators.tails import HEAVY_TAIL
from nbreplay.estimators.design import power
from nbreplay.estimators.intervals import reward_range
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.weighting import ActionWeighting
from nbreplay.estimators.weights import Weights
from nbreplay.inspection.check import Finding, LogCheck

_LEAST_EFFICIENCY = 0.1


class Overlap(LogCheck):
    """The check of support and weights, for the uniform policy, which stands for an average one."""

    def __init__(self, log: Log) -> None:
        self._log, self._weighting, self._weights = log, ActionWeighting(log), Weights()
        self._unsupported = np.zeros(len(log.actions))
        self._noise = self._second_moment = self._inverse = 0.0

    def add(self, batch: Batch) -> None:
        weight, ones = 1 / (batch.propensity * self._log.offered(batch)), np.ones(len(batch))
        if limits := self._log.layout.continuous:
            weight = weight / (limits[1] - limits[0])
        self._weights.add(Observations(batch.reward, weight, ones, ones > 0, ones, ones, None))
        if self._log.has_too_many_pairs:
            self._unsupported += self._weighting.never * len(batch) / len(self._unsupported)
        elif (missing := self._weighting.unsupported_candidates(batch)) is not None:
            shares = np.repeat(1 / batch.count, missing.sum(axis=1))
            np.add.at(self._unsupported, batch.candidates[missing], shares)
        self._noise += float(np.square(batch.weight * (batch.reward - self._log.mean_reward)).sum())
        self._second_moment += float(batch.weight @ (weight / batch.propensity))
        self._inverse += float(np.sum(batch.weight / batch.propensity))

    def findings(self) -> Iterator[Finding]:
        rows, weights = self._log.statistics.rows, self._weights
        if self._unsupported.any():
            worst = np.argsort(-self._unsupported)[: np.count_nonzero(self._unsupported)]
            yield Finding(
                "support",
                f"{self._unsupported.sum() / rows:.1%} of the offers are actions that the logger "
                f"never plays there: {listing(self._log.actions.ids.gather(worst), 5)}. "
                "A policy that picks them gets no value. Explore them, or drop them as candidates.",
            )
        efficiency = weights.effective_size / rows
        if efficiency < _LEAST_EFFICIENCY or weights.tail.index > HEAVY_TAIL:
            yield Finding(
                "weights",
                f"The weights are heavy: for the uniform policy they reach "
                f"{weights.tail.largest:,.0f}, and the rows are worth {efficiency:.1%} of their "
                "number. Policies unlike the logger get wide intervals. Have the logger give every "
                "action a floor.",
            )

    def rows_to_detect(self, lift: float) -> int | None:
        """For a deterministic policy against the logger, with 80% power, by the interval that
        `evaluate` uses and without help from a reward model."""
        statistics = self._log.statistics
        effect = abs(lift * self._log.mean_reward)
        if not effect or not self._noise or self._log.layout.continuous:
            return None
        low, high = reward_range(
            statistics.lowest_reward, statistics.highest_reward, statistics.binary, None
        )
        size = statistics.events / statistics.rows
        excess = max(self._second_moment / statistics.events - 1, 0)
        variance = self._noise / statistics.rows / size**2 * excess
        jump = (high - low) * max(self._inverse, self._second_moment) / statistics.events
        return power.rows_to_detect(effect, variance, jump)
