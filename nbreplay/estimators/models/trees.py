"""A reward model of boosted trees, by scikit-learn."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from nbreplay.arrays import Floats, Ints, Singles
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.base import Fitting, RewardModel
from nbreplay.estimators.models.examples import Examples
from nbreplay.estimators.models.ridge import RidgeModel

_NAMED_ACTIONS = 254
_CHUNK_VALUES = 1 << 22
_SETTINGS = {
    "max_iter": 150,
    "learning_rate": 0.15,
    "min_samples_leaf": 40,
    "n_iter_no_change": 8,
    "l2_regularization": 10.0,  # Without it, a leaf with one rare click predicts a certain one.
}


class TreeModel(RewardModel):
    """Histogram gradient boosting on the features, the slot, the action and a ridge's prediction.

    The ridge spares the trees the many splits that a slope per action would take. The 254 most
    played actions are categories of their own, and the others share one.
    """

    def __init__(self, log: Log, examples: Examples) -> None:
        from sklearn import ensemble

        self._rewards, self._two_valued = examples.rewards, examples.two_valued
        self._ridge = RidgeModel(log, examples.rewards, Fitting.once(log, examples.training))
        self._codes = np.full(len(log.actions), _NAMED_ACTIONS)
        named = log.statistics.most_played(_NAMED_ACTIONS)
        self._codes[named] = np.arange(len(named))
        kind = "Classifier" if self._two_valued else "Regressor"
        self._trees: Any = getattr(ensemble, f"HistGradientBoosting{kind}")(
            categorical_features=[0], early_stopping=True, random_state=examples.seed, **_SETTINGS
        )
        (x, y, weight), held_out = map(self._labelled, (examples.training, examples.validation))
        # More threads gain little, and on a busy machine they mostly wait for each other.
        with threadpool_limits(1):
            names = ("X_val", "y_val", "sample_weight_val")
            self._trees.fit(x, y, weight, **dict(zip(names, held_out, strict=True)))

    def _labelled(self, rows: Batch) -> tuple[Singles, Floats, Floats | None]:
        every, reward = np.arange(len(rows)), rows.gross_reward
        table = self._table(rows, every, every * 0, self._ridge.predict(rows))
        weight = None if rows.weight.min() == rows.weight.max() else rows.weight
        return table, 1.0 * (reward == self._rewards.high) if self._two_valued else reward, weight

    def _table(self, batch: Batch, row: Ints, place: Ints, linear: Floats) -> Singles:
        action = batch.candidates[row, place]
        single = np.column_stack([self._codes[action], batch.slot[row], linear[row, place]])
        parts = single, batch.context[row], batch.arm_lists[row, place], batch.items[action]
        return np.hstack(parts).clip(-1e30, 1e30).astype(np.float32)

    def predict(self, batch: Batch) -> Floats:
        linear, (low, high) = self._ridge.predict(batch), self._rewards
        pairs, out = np.argwhere(batch.offered), np.zeros(batch.candidates.shape)
        step = max(_CHUNK_VALUES // self._trees.n_features_in_, 1)
        with threadpool_limits(1):
            for start in range(0, len(pairs), step):
                row, place = pairs[start : start + step].T
                table = self._table(batch, row, place, linear)
                if self._two_valued:
                    out[row, place] = low + (high - low) * self._trees.predict_proba(table)[:, 1]
                else:
                    out[row, place] = self._trees.predict(table)
        return out.clip(low, high)
