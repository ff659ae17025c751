"""Ridge and logistic reward models: one regression for all actions, and each action's departure."""

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import Fitting, RewardModel, TrainingSample, one_thread
from nbreplay.estimators.models.group_ridge import fit_groups, fit_offsets
from nbreplay.estimators.models.linear import Coefficients, LinearScores

_NEWTON_STEPS = 6
_LARGEST_LOGIT = 15.0
_TOLERATED_RISE, _SHORTEST_STEP = 1.01, 1e-3


class RidgeModel(RewardModel):
    """A reward model by ridge regression."""

    copies_items = False

    def __init__(self, log: Log, rewards: Range, fitting: Fitting | None = None) -> None:
        self._rewards, self._actions, self._slots = rewards, len(log.actions), log.statistics.slots
        fitting = fitting or Fitting.by_folds(log, rewards)
        with one_thread():
            self._scores = LinearScores(log, list(map(self._fit, fitting.samples)), fitting.folds)

    def _fit(self, rows: TrainingSample) -> Coefficients:
        return self._least_squares(rows, rows.reward, rows.weight)

    def _least_squares(self, rows: TrainingSample, y: Floats, weight: Floats) -> Coefficients:
        """Three steps, each fitted to what the last one left, so that rare actions stay near the
        rest: one model for all actions, then an offset per action, then slopes per action."""
        d, slots = rows.context.shape[1], self._slots
        context = np.hstack([rows.context, np.ones((len(y), 1))])
        common = context
        if rows.arms.size or slots > 1:
            common = np.hstack([rows.context, rows.arms, np.eye(slots)[rows.slot]])
        center, mean = weight @ common / weight.sum(), weight @ y / weight.sum()
        common = common - center
        shared = fit_groups(common, y - mean, weight, np.zeros_like(rows.action), 1)[0]
        left = y - mean - common @ shared
        offset = fit_offsets(left, weight, rows.action, self._actions)
        own = fit_groups(context, left - offset[rows.action], weight, rows.action, self._actions)
        offset += own[:, d] + mean - center @ shared
        return Coefficients(
            shared[-slots:, None] + offset, own[:, :d] + shared[:d], shared[d:-slots]
        )

    def predict(self, batch: Batch) -> Floats:
        values = self._scores(batch)
        return np.clip(values, *self._rewards, out=values)


class LogisticModel(RidgeModel):
    """The same regression on the log-odds of the reward within its range, by Newton's method."""

    def _fit(self, rows: TrainingSample) -> Coefficients:
        low, high = self._rewards
        y = (rows.reward - low) / (high - low)
        mean = (rows.weight @ y + 0.5) / (rows.weight.sum() + 1)
        logit = np.full(len(y), start := np.log(mean / (1 - mean)))
        fit = Coefficients(np.array(start), np.array(0.0), np.array(0.0))
        for _ in range(_NEWTON_STEPS):
            chance = _sigmoid(logit)
            # The floor damps the step of a row that the model is sure of and wrong about.
            variance = np.maximum(chance * (1 - chance), 0.02 * mean * (1 - mean))
            new = self._least_squares(rows, logit + (y - chance) / variance, rows.weight * variance)
            own = np.einsum("nd,nd->n", rows.context, new.slope[rows.action])
            reached = new.offset[rows.slot, rows.action] + own + rows.arms @ new.arms
            step = _safe_step(y, rows.weight, logit, reached)
            logit = (1 - step) * logit + step * reached
            fit = Coefficients._make(
                (1 - step) * before + step * after for before, after in zip(fit, new, strict=True)
            )
        return fit

    def predict(self, batch: Batch) -> Floats:
        low, high = self._rewards
        return low + (high - low) * _sigmoid(self._scores(batch))


def _safe_step(y: Floats, weight: Floats, before: Floats, after: Floats) -> float:
    """The share of Newton's step to take. With rare clicks a whole one overshoots by far."""

    def loss(step: float) -> float:
        logit = (1 - step) * before + step * after
        return float(weight @ (np.logaddexp(0, logit) - y * logit))

    step, allowed = 1.0, _TOLERATED_RISE * loss(0.0)
    while step > _SHORTEST_STEP and loss(step) > allowed:
        step /= 2
    return step


def _sigmoid(logit: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logit.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))))
