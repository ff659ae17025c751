"""Any object with scikit-learn's `fit` and `predict`, as a reward model."""

import copy
from typing import Any

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.errors import require
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import Fitting, RewardModel, TrainingSample
from nbreplay.policies.specs import policy_errors

_NAMED_ACTIONS = 128
_CHUNK_VALUES = 1 << 22


class TabularModel(RewardModel):
    """A reward model that fits a copy of an object for each fold, on a row per logged action.

    The columns are the standardised context and arm features, the slot, and an indicator for
    each of the 128 most played actions.
    """

    def __init__(
        self, regressor: Any, label: str, log: Log, rewards: Range, fitting: Fitting | None
    ) -> None:
        fitting = fitting or Fitting.by_folds(log, rewards)
        self._rewards = rewards
        self._folds = fitting.folds
        self._scalings = log.scalings
        self._label = label
        named = np.sort(log.statistics.most_played(_NAMED_ACTIONS))
        self._indicators = (np.arange(len(log.actions))[:, None] == named).astype(np.float32)
        self._width = log.context_width + log.arm_width + 1 + len(named)
        self._classifies = hasattr(regressor, "predict_proba")
        with policy_errors(label, kind="reward model"):
            require(
                log.statistics.binary or not self._classifies,
                "a classifier needs rewards of 0 and 1.",
            )
            self._fits = [self._fit(regressor, rows) for rows in fitting.samples]

    def _table(self, context: Floats, arms: Floats, slot: Ints, action: Ints) -> Floats:
        return np.hstack([context, arms, slot[:, None], self._indicators[action]], dtype=np.float32)

    def _fit(self, regressor: Any, rows: TrainingSample) -> Any:
        """A fitted copy, or the reward itself where there is only one to learn."""
        if rows.reward.min() == rows.reward.max():
            return float(rows.reward[0])
        fitted = copy.deepcopy(regressor)
        if getattr(fitted, "random_state", 0) is None:
            fitted.random_state = 0
        weights = {} if rows.weight.min() == rows.weight.max() else {"sample_weight": rows.weight}
        fitted.fit(
            self._table(rows.context, rows.arms, rows.slot, rows.action), rows.reward, **weights
        )
        return fitted

    def predict(self, batch: Batch) -> Floats:
        (for_context, for_arms), out = self._scalings, np.zeros(batch.candidates.shape)
        context, folds = for_context(batch.context), self._folds(batch)
        for fold, fitted in enumerate(self._fits):
            pairs = np.argwhere(batch.offered & (folds == fold)[:, None])
            for start in range(0, len(pairs), step := max(_CHUNK_VALUES // self._width, 1)):
                row, place = pairs[start : start + step].T
                action = batch.candidates[row, place]
                arms = for_arms(np.hstack([batch.arm_lists[row, place], batch.items[action]]))
                table = self._table(context[row], arms, batch.slot[row], action)
                out[row, place] = fitted if isinstance(fitted, float) else self._ask(fitted, table)
        return out.clip(*self._rewards)

    def _ask(self, fitted: Any, table: Floats) -> Floats:
        with policy_errors(self._label, kind="reward model"):
            answer = (
                fitted.predict_proba(table)[:, 1] if self._classifies else fitted.predict(table)
            )
            values = np.asarray(answer, dtype=np.float64).reshape(len(table))
            require(
                bool(np.isfinite(values).all()),
                "it predicted NaN or infinity. Give finite numbers.",
            )
        return values
