"""MIPS and OffCEM, and the check of what they assume. v is the weight of a row's category."""

import math

from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.basic import DR, IPS, SNDR, SNIPS
from nbreplay.estimators.catalogue.weighting import CATEGORY
from nbreplay.estimators.intervals import RunEstimate, padded_half_width
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.weights import Weights

OF_THE_MODEL = "the reward model is right about the differences within a category"


class MIPS(IPS):
    """The estimator Σ v·r / n. Saito and Joachims (2022), arXiv:2202.06317.

    Departures: an action's embedding is one category, which is not random, and v is worked out
    from the logger's probabilities and not estimated.
    """

    weighting = CATEGORY


class SNMIPS(SNIPS):
    """The estimator Σ v·r / Σ v."""

    weighting = CATEGORY


class OffCEM(DR):
    """The estimator Σ (d + v·e) / n. Saito, Ren and Joachims (2023), arXiv:2305.08062.

    Departure: the reward model is one regression, and not the paper's two steps, of which the
    first needs pairs of rows with the same context.
    """

    weighting = CATEGORY


class SNOffCEM(SNDR):
    """The estimator Σ d / n + Σ v·e / Σ v."""

    weighting = CATEGORY


class CategoryCheck(Accumulator):
    """The mean of (w − v)·e, which is 0 where the assumption holds.

    It is how far DR lies above OffCEM. For MIPS the model is the constant `baseline`.
    """

    def __init__(self, baseline: float, modelled: bool) -> None:
        self._baseline, self._modelled = baseline, modelled
        self._gaps, self._squared_errors = Sums(2), Sums(2)

    def _parts(self) -> Parts:
        return {"gaps": self._gaps, "squared_errors": self._squared_errors}

    def add(self, by_category: Observations, by_action: Observations) -> None:
        rows = by_category
        error = rows.error if self._modelled else rows.reward - self._baseline
        self._gaps.add(rows.units, (by_action.mass - rows.mass) * error, rows.size)
        self._squared_errors.add(None, rows.size * error**2, rows.size)

    def result(self, of_actions: Weights) -> RunEstimate:
        """The interval is padded for one more heavy row with an error of the usual size."""
        gap, error = self._gaps.ratio()
        usual_error = math.sqrt(self._squared_errors.ratio()[0])
        reach = padded_half_width(error, of_actions.dr_leverage * usual_error)
        return RunEstimate(gap, reach, reach)
