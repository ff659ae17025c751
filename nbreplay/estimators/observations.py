"""What every estimator is fed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from nbreplay.arrays import Floats, Ints, Mask, constant, with_rows
from nbreplay.policies.sampling.numbers import ChosenNumbers

ACTION = "action"
"""The name of the usual weighting, that of single actions."""


@dataclass(frozen=True)
class Observations:
    """n rows of a log, as one policy met them.

    Attributes:
        reward: r.
        weight: w, the policy's probability of the logged action over the logger's.
        size: s, how many events the row stands for.
        accepted: whether replay accepted the row.
        predicted: q(a), the reward model's prediction for the logged action.
        direct: d, its prediction averaged over the policy's actions.
        units: rows with the same unit are not independent; None if all rows are.
        slot, impression: the row's, where sums are kept by slot or by logger.
        weight_above: the weight of the slots above the row's.
        attention: how much the slot is looked at. Then w times this averages what this does.
        slopes: [n, slots] the gradient of w in the logarithm of each slot's attention.
        logger: the index of the one that wrote the row, where there are several.
        wide_weight: for a continuous action, w under twice the bandwidth.
    """

    reward: Floats
    weight: Floats
    size: Floats
    accepted: Mask
    predicted: Floats
    direct: Floats
    units: Ints | None
    slot: Ints | None = None
    impression: Ints | None = None
    weight_above: Floats | None = None
    attention: Floats | None = None
    slopes: Floats | None = None
    logger: Ints | None = None
    wide_weight: Floats | None = None

    def filter(self, keep: Mask | Ints) -> "Observations":
        return with_rows(self, keep)

    def in_one_slot(self) -> "Observations":
        return replace(self, slot=constant(0, len(self.reward)))

    def scores(self, baseline: float, modelled: bool) -> Floats:
        """Each row's DR score. Without a model, the prediction is `baseline` for every action."""
        if modelled:
            return self.direct + self.weight * self.error
        level = baseline if self.attention is None else baseline * self.attention
        return level + self.weight * (self.reward - level)

    @cached_property
    def error(self) -> Floats:
        """e = r − q(a)."""
        return self.reward - self.predicted

    @cached_property
    def mass(self) -> Floats:
        """s·w, how much the row counts."""
        return self.size * self.weight


@dataclass(frozen=True)
class OutcomeRows:
    """The reward or a metric on a batch, before any policy has met it.

    Attributes:
        predicted: [n, K] its model's predictions, net of costs.
        logger: the rows as the logging policy met them.
        gain: [n] each value above the lowest possible, before costs.
        cascade: the coefficients of cascade-DR's model for the policy at hand, if it was fitted.
        predict_at: [n] the model's predictions for a policy's continuous actions.
    """

    predicted: Floats | None
    logger: Observations
    gain: Floats
    cascade: Floats | None = None
    predict_at: Callable[[ChosenNumbers], Floats] | None = None

    @property
    def as_logged(self) -> Observations:
        """The logger's own rows. It played the logged action, so its DR score is the reward."""
        return replace(self.logger, direct=self.logger.predicted)

    def filter(self, keep: Mask) -> "OutcomeRows":
        predicted = None if self.predicted is None else self.predicted[keep]
        return OutcomeRows(predicted, self.logger.filter(keep), self.gain[keep])
