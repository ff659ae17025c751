"""The default reward model: a ridge regression for all actions, and each action's departure."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from nbreplay.data.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import FOLDS, Examples, Folds, RewardModel
from nbreplay.estimators.models.shrinkage import fit_groups
from nbreplay.jit import entry
from nbreplay.policies.algebra import dot


class Coefficients(NamedTuple):
    """On standardised features: [actions] offsets, [actions, d] slopes, [e] and [slots]."""

    offset: Floats
    slope: Floats
    arms: Floats
    slots: Floats

    def on(self, rows: Examples) -> Floats:
        own = self.offset[rows.action] + np.einsum(
            "nd,nd->n", rows.context, self.slope[rows.action]
        )
        return np.asarray(own + rows.arms @ self.arms + self.slots[rows.slot])


def least_squares(
    rows: Examples, y: Floats, weight: Floats, actions: int, slots: int
) -> Coefficients:
    """Fit in three steps, each to what the last one left, so that rare actions stay near the rest:
    one model for all actions, then an offset per action, then slopes per action."""
    order = np.argsort(rows.action, kind="stable")
    action, y, weight, d = rows.action[order], y[order], weight[order], rows.context.shape[1]
    context = np.hstack([rows.context[order], np.ones((len(y), 1))])
    common = np.hstack([context[:, :d], rows.arms[order], np.eye(slots)[rows.slot[order]]])
    center, mean = np.average(common, axis=0, weights=weight), np.average(y, weights=weight)
    common -= center
    shared = fit_groups(common, y - mean, weight, np.zeros_like(action), 1)[0]
    left = y - mean - common @ shared
    offset = fit_groups(context[:, d:], left, weight, action, actions)[:, 0]
    own = fit_groups(context, left - offset[action], weight, action, actions)
    offset += own[:, d] + mean - center @ shared
    return Coefficients(offset, own[:, :d] + shared[:d], shared[d:-slots], shared[-slots:])


class RidgeModel(RewardModel):
    def __init__(self, log: Log, rewards: Range) -> None:
        self._rewards, self._folds = rewards, Folds(log)
        self._shape = len(log.actions), log.survey.slots
        examples = Examples.of(log)
        # Hundreds of small decompositions gain nothing from threads, which would change digits.
        with threadpool_limits(1, "blas"):
            fits = [self._fit(examples.outside(fold)) for fold in range(FOLDS)]
        offset, slope, arms, self._slots = map(np.stack, zip(*fits, strict=True))
        # From here on the coefficients apply to raw features, and hold the item table's part.
        for_context, for_arms = log.scalings
        self._slope, arms = slope / for_context.scale, arms / for_arms.scale
        own = log.arm_width - log.items.shape[1]
        self._arms = np.ascontiguousarray(arms[:, :own])
        offset += arms[:, own:] @ log.items.T - (arms @ for_arms.center)[:, None]
        self._offset = offset - self._slope @ for_context.center

    def _fit(self, rows: Examples) -> Coefficients:
        if not len(rows.reward):
            return self._constant(rows, (self._rewards.low + self._rewards.high) / 2)
        return least_squares(rows, rows.reward, rows.weight, *self._shape)

    def _constant(self, rows: Examples, value: float) -> Coefficients:
        actions, slots = self._shape
        slope, arms = np.zeros((actions, rows.context.shape[1])), np.zeros(rows.arms.shape[1])
        return Coefficients(np.full(actions, value), slope, arms, np.zeros(slots))

    def _linear(self, batch: Batch) -> Floats:
        fold, out = self._folds(batch), np.zeros(batch.candidates.shape)
        features = batch.context, batch.arm_lists, batch.candidates
        _predict(
            *features,
            fold,
            self._slots[fold, batch.slot],
            self._offset,
            self._slope,
            self._arms,
            out,
        )
        return out

    def predict(self, batch: Batch) -> Floats:
        values = self._linear(batch)
        return np.clip(values, *self._rewards, out=values)


@entry
def _predict(
    context: Floats,
    arm_lists: Floats,
    candidates: Ints,
    fold: Ints,
    base: Floats,
    offset: Floats,
    slope: Floats,
    arms: Floats,
    out: Floats,
) -> None:
    for i in range(len(out)):
        f = fold[i]
        for b in range(out.shape[1]):
            action = candidates[i, b]
            if action >= 0:
                own = offset[f, action] + dot(slope[f, action], context[i], context.shape[1])
                out[i, b] = base[i] + own + dot(arms[f], arm_lists[i, b], arms.shape[1])
