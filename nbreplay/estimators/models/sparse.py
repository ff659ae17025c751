"""The reward model on sparse features: the sparse policies' regression, in one pass."""

from collections.abc import Iterable

import numpy as np

from nbreplay.arrays import Floats, Mask
from nbreplay.data.batch import Batch
from nbreplay.data.codebook import Codebook
from nbreplay.data.log import Log
from nbreplay.data.sparse import SparseReader
from nbreplay.errors import require
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import FOLDS, Folds, FoldsOf, RewardModel, first_fold
from nbreplay.estimators.models.examples import Examples
from nbreplay.policies.sparse.regression import TOO_LARGE, SparseRegression


class SparseModel(RewardModel):
    """A regression for each fold. Its columns are the log's features, which are always read."""

    def __init__(self, log: Log, rewards: Range, folds: FoldsOf, count: int) -> None:
        self._name, self._rewards, self._folds = log.name, rewards, folds
        self._read = SparseReader(Codebook.of(log), log)
        self._mean_weight = log.statistics.events / log.statistics.rows
        self._fits = [SparseRegression.empty() for _ in range(count)]

    @classmethod
    def by_folds(cls, log: Log, rewards: Range) -> "SparseModel":
        model = cls(log, rewards, folds := Folds(log), FOLDS)
        for batch in log.sample(logged_only=True):
            own = folds(batch)
            model._learn(batch, (own != fold for fold in range(FOLDS)))
        return model

    @classmethod
    def once(cls, log: Log, examples: Examples) -> "SparseModel":
        model, rows = cls(log, examples.rewards, first_fold, 1), examples.training
        model._learn(rows, [np.ones(len(rows), np.bool_)])
        return model

    def _learn(self, batch: Batch, taught: Iterable[Mask]) -> None:
        rounds, weight = self._read(batch).in_slots(batch.slot), batch.weight / self._mean_weight
        for fit, rows in zip(self._fits, taught, strict=True):
            is_sound = fit.fit(rounds, batch.logged, batch.gross_reward, weight * rows)
            require(is_sound, f"{self._name}: {TOO_LARGE}")

    def predict(self, batch: Batch) -> Floats:
        rounds, folds = self._read(batch).in_slots(batch.slot), self._folds(batch)
        out = np.zeros(batch.candidates.shape)
        for fold, fit in enumerate(self._fits):
            fit.predict(rounds, np.flatnonzero(folds == fold), out)
        return np.clip(out, *self._rewards, out=out)
