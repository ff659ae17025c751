"""Each row's regret: against the best action, the reward model's best, or the logging policy."""

from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats, Ints, Mask
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput
from nbreplay.replay.engine.study import Study


@dataclass(frozen=True)
class Regrets:
    """A policy's value and regret on each row.

    Attributes:
        value: its expected reward, or its doubly robust score.
        regret: the comparator's value less that.
        choice_regret: the same for the action that it drew; NaN where that cannot be told.
        gap: its importance weight less the comparator's.
        reach: the weight that one unseen reward would get.
        unsupported: the share of its choice that `value` cannot speak for.
    """

    value: Floats
    regret: Floats
    choice_regret: Floats
    gap: Floats
    reach: Floats
    unsupported: Floats


def ranked(values: Floats, allowed: Mask, slot: Ints) -> Floats:
    """[n] the greatest allowed value, or for a lower slot the next greatest."""
    masked = np.where(allowed, values, -np.inf)
    if not slot.any():
        return np.asarray(masked.max(axis=1))
    place = np.minimum(slot, allowed.sum(axis=1) - 1)
    return np.asarray(-np.sort(-masked, axis=1)[np.arange(len(slot)), place])


def at_chosen(values: Floats, chosen: Ints) -> Floats:
    return np.where(chosen >= 0, values[np.arange(len(chosen)), chosen], np.nan)


class ExactRegret:
    """Regret against the offered action with the greatest expected reward, or known reward."""

    def __init__(self, annotated: AnnotatedBatch) -> None:
        self._batch = batch = annotated.batch
        truth = batch.all_rewards if batch.all_rewards.size else batch.expected_rewards
        best = ranked(truth, batch.offered, batch.slot)
        self._best, self._gaps = best, (best[:, None] - truth) * batch.offered
        self.span = float(np.ptp(self._gaps, axis=1).max())

    def __call__(self, output: RunOutput, chosen: Ints) -> Regrets:
        batch, distribution, zeros = self._batch, output.distribution, np.zeros(len(chosen))
        reach, unplayable = zeros + 1, zeros
        if distribution is None:
            weight = output.rows.weight
            regret, reach = weight * batch.at_logged(self._gaps), np.maximum(weight, 1)
        else:
            regret = np.einsum("nk,nk->n", distribution, self._gaps)
            unplayable = (distribution.sum(axis=1) < 0.5).astype(np.float64)
        choice = at_chosen(self._gaps, chosen)
        return Regrets(self._best - regret, regret, choice, zeros, reach, unplayable)


class EstimatedRegret:
    """Regret by doubly robust scores, against the greedy policy of the out-of-fold reward model.

    That comparator keeps to the actions that the logger plays, and shares ties equally.

    Args:
        baseline: stands in for the model where only π of the logged action is known.
    """

    def __init__(self, annotated: AnnotatedBatch, predicted: Floats, baseline: float) -> None:
        self._batch = (batch := annotated.batch)
        self._predicted = predicted
        self._baseline = baseline
        self._propensity = annotated.headline_events.propensity
        missing = annotated.headline_events.missing
        allowed = batch.offered if missing is None else batch.offered & ~missing
        best = ranked(predicted, allowed, batch.slot)
        greedy = allowed & (predicted == best[:, None])
        self._error = batch.reward - batch.at_logged(predicted)
        self._weight = batch.at_logged(greedy) / greedy.sum(axis=1) / self._propensity
        self._score = best + self._weight * self._error

    def __call__(self, output: RunOutput, chosen: Ints) -> Regrets:
        batch, distribution, weight = self._batch, output.distribution, output.rows.weight
        if distribution is None or output.is_logger:
            value = self._baseline + weight * (batch.reward - self._baseline)
        else:
            value = np.einsum("nk,nk->n", distribution, self._predicted) + weight * self._error
        # Only an action that was drawn apart from the logged one can be judged by it.
        drawn = output.decisions.chosen
        choice = at_chosen(self._predicted, drawn)
        choice += (drawn == batch.logged) / self._propensity * self._error
        return Regrets(
            value=value,
            regret=self._score - value,
            choice_regret=self._score - choice,
            gap=weight - self._weight,
            reach=1 / self._propensity,
            unsupported=output.unsupported,
        )


class RegretAgainstLogger:
    """What the logger earned, less the policy's score under the headline's weighting.

    It serves where no single action can be called the best: for a metric, where a slot's reward
    depends on the other slots, and where there are too many actions to predict them all.
    """

    def __init__(self, annotated: AnnotatedBatch, study: Study, outcome: str = REWARD) -> None:
        self._study, self._outcome = study, outcome
        self._logged = annotated.outcomes[outcome].logger.reward
        self._propensity = annotated.headline_events.propensity

    def __call__(self, output: RunOutput, chosen: Ints) -> Regrets:
        study, own = self._study, output.by_outcome[self._outcome]
        modelled, weight = study.estimation.compares_by_model and own.has_model, own.rows.weight
        value = own.rows.scores(study.outcomes[self._outcome].mean, modelled)
        reach = np.maximum(np.abs(weight), 1) * study.estimation.weighting.rows_together
        if study.estimation.weighting.of_actions:
            reach = 1 / self._propensity
        unknown = np.full(len(value), np.nan)
        return Regrets(value, self._logged - value, unknown, weight - 1, reach, output.unsupported)
