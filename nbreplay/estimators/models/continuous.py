"""Reward models for an action that is a number in a range."""

import numpy as np

from nbreplay.arrays import Floats, is_number, numbers
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import require_column
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import FOLDS, Folds, RewardModel, one_thread
from nbreplay.estimators.models.group_ridge import fit_groups
from nbreplay.policies.sampling.numbers import ChosenNumbers

_DEGREE, _DEGREE_WITH_CONTEXT = 6, 2


class ContinuousRidge(RewardModel):
    """Ridge regression on a polynomial in the action, plus a parabola in it for each feature."""

    def __init__(self, log: Log, rewards: Range) -> None:
        assert log.layout.continuous
        self._rewards, self._limits = rewards, Range(*log.layout.continuous)
        self.reads = (log.layout.action_column,)
        self._folds, self._scaling = Folds(log), log.scalings[0]
        batches = list(log.sample(self.reads))
        x = np.concatenate([self._features(each, self._logged(each)) for each in batches])
        y = np.concatenate([each.gross_reward for each in batches])
        weight = np.concatenate([each.weight for each in batches])
        fold = np.concatenate([self._folds(each) for each in batches])
        self._slopes = np.zeros((FOLDS, x.shape[1]))
        self._offsets = np.full(FOLDS, (rewards.low + rewards.high) / 2)
        with one_thread():
            for at in range(FOLDS):
                if (rows := fold != at).any():
                    self._fit(at, x[rows], y[rows], weight[rows])

    def _fit(self, fold: int, x: Floats, y: Floats, weight: Floats) -> None:
        center, mean = weight @ x / weight.sum(), weight @ y / weight.sum()
        x -= center
        self._slopes[fold] = fit_groups(x, y - mean, weight, np.zeros(len(y), np.int64), 1)[0]
        self._offsets[fold] = mean - center @ self._slopes[fold]

    def _logged(self, batch: Batch) -> Floats:
        return numbers(batch.frame[self.reads[0]])

    def _features(self, batch: Batch, actions: Floats) -> Floats:
        low, high = self._limits
        powers = np.polynomial.legendre.legvander(2 * (actions - low) / (high - low) - 1, _DEGREE)
        # Higher powers are penalised more. Their noise would be largest at the range's ends.
        powers /= np.maximum(np.arange(_DEGREE + 1) - 1, 1) ** 2
        context = self._scaling(batch.context)
        with_context = (context * powers[:, [each]] for each in range(_DEGREE_WITH_CONTEXT + 1))
        return np.ascontiguousarray(np.hstack([powers[:, 1:], *with_context]))

    def _at(self, batch: Batch, actions: Floats) -> Floats:
        fold = self._folds(batch)
        values = (self._features(batch, actions) * self._slopes[fold]).sum(axis=1)
        return np.asarray((values + self._offsets[fold]).clip(*self._rewards))

    def predict(self, batch: Batch) -> Floats:
        return self._at(batch, self._logged(batch))[:, None]

    def predict_at(self, batch: Batch, chosen: ChosenNumbers) -> Floats:
        return self._at(batch, chosen.actions)


class ContinuousColumn(RewardModel):
    """The user's own predictions: a column for the logged action, and one for each policy's."""

    needs_features = False

    def __init__(self, log: Log, name: str) -> None:
        column = require_column(log.source, name, "--reward-model")
        require(
            is_number(log.source.schema[column]),
            f"{log.name}: column {column!r} must hold a number, the predicted reward of the logged "
            "action.",
        )
        self.reads = (column,)

    def predict(self, batch: Batch) -> Floats:
        checks = RowValidator(batch.source, batch.frame)
        values = checks.numbers(self.reads[0])
        checks.stop()
        return values[:, None]

    def predict_at(self, batch: Batch, chosen: ChosenNumbers) -> Floats:
        assert chosen.predicted is not None
        return chosen.predicted
