"""The kernel weighting, in which a logged action counts for the chosen ones near it.

Kallus and Zhou (2018), arXiv:1802.06037, with the Epanechnikov kernel. Departure: near an end of
the range the kernel is tilted (Jones 1993, "Simple boundary correction for kernel density
estimation"), so that it still has the mass 1 and the mean 0. Weights can then be negative.
"""

from dataclasses import replace

import numpy as np

from nbreplay.arrays import Floats, numbers, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.estimators.accumulators.base import Parts
from nbreplay.estimators.basic import DM, DR, IPS, SNDR, SNIPS, Estimator
from nbreplay.estimators.differences import Difference, UnboundedDifference
from nbreplay.estimators.intervals import Range, RunEstimate
from nbreplay.estimators.observations import ACTION, Observations, OutcomeRows
from nbreplay.estimators.weighting import Events, Weighed, Weighting
from nbreplay.estimators.weights import Weights
from nbreplay.kernels.jit import cached_kernel
from nbreplay.policies.sampling.slates import SlateChoice

SMOOTHED = (DR, SNIPS, IPS, DM, SNDR)
"""The estimators that can take such weights."""


def kernel(logged: Floats, chosen: Floats, bandwidth: float, limits: Range) -> Floats:
    """[n] the density at each logged action of the kernel around the chosen one."""
    found = np.zeros(len(logged))
    _kernel(read_only(logged), read_only(chosen), bandwidth, limits.low, limits.high, found)
    return found


@cached_kernel
def _kernel(
    logged: Floats, chosen: Floats, bandwidth: float, low: float, high: float, found: Floats
) -> None:
    for row in range(len(logged)):
        u = (logged[row] - chosen[row]) / bandwidth
        if abs(u) >= 1:
            continue
        found[row] = 0.75 * (1 - u * u) / bandwidth
        a = max((low - chosen[row]) / bandwidth, -1.0)
        b = min((high - chosen[row]) / bandwidth, 1.0)
        if a > -1 or b < 1:
            # The kernel's moments between a and b, which are the ends of the range.
            m0 = 0.75 * ((b - a) - (b**3 - a**3) / 3)
            m1 = 0.75 * ((b**2 - a**2) / 2 - (b**4 - a**4) / 4)
            m2 = 0.75 * ((b**3 - a**3) / 3 - (b**5 - a**5) / 5)
            found[row] *= (m2 - m1 * u) / (m0 * m2 - m1 * m1)


class KernelWeighting(Weighting):
    """The kernel's density over the logger's. It takes the place of the weighting of actions.

    Smoothing brings a bias that no interval shows. So the weights are those of half the bandwidth,
    which has about a quarter of the bias. Only the estimators' values take the whole one.
    """

    name = ACTION
    assumption = "the reward changes smoothly with the action"

    def __init__(self, log: Log) -> None:
        assert log.layout.continuous
        self.limits, self.reads = Range(*log.layout.continuous), (log.layout.action_column,)

    def logged(self, batch: Batch) -> Floats:
        return numbers(batch.frame[self.reads[0]])

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        return Events(batch.propensity, None)

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        chosen, logged = choice.numbers, self.logged(choice.batch)
        assert chosen is not None
        narrow, wide = (
            kernel(logged, chosen.actions, bandwidth, self.limits) * ~chosen.outside
            for bandwidth in (chosen.bandwidth / 2, chosen.bandwidth)
        )
        return Weighed(narrow / events.propensity, wide_weight=wide / events.propensity)

    def observe(
        self, outcome: OutcomeRows, weighed: Weighed, choice: SlateChoice, events: Events
    ) -> Observations:
        rows = super().observe(replace(outcome, predicted=None), weighed, choice, events)
        if outcome.predict_at is None or choice.numbers is None:
            return rows
        return replace(rows, direct=outcome.predict_at(choice.numbers))

    def difference(self, rewards: Range, baseline: float, has_model: bool) -> Difference:
        return UnboundedDifference(rewards, baseline, has_model, self.rows_together)


class AtTwoBandwidths(Estimator):
    """An estimator's value under the wide weights, in its interval under the narrow ones."""

    def __init__(self, rewards: Range, narrow: Estimator, wide: Estimator) -> None:
        super().__init__(rewards)
        self._narrow, self._wide = narrow, wide

    def _parts(self) -> Parts:
        return {"narrow": self._narrow, "wide": self._wide}

    def add(self, rows: Observations) -> None:
        self._narrow.add(rows)
        self._wide.add(rows if rows.wide_weight is None else replace(rows, weight=rows.wide_weight))

    def result(self, weights: Weights) -> RunEstimate | None:
        narrow, wide = self._narrow.result(weights), self._wide.result(weights)
        if narrow is None or wide is None or narrow.below is None:
            return wide
        return narrow.moved_to(wide.value, self._rewards)
