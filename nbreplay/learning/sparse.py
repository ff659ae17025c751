"""The learner `sparse`: a regression of the reward on sparse features, in a pass over the log."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.codebook import Codebook
from nbreplay.data.features.sparse_rounds import SparseRounds
from nbreplay.data.log import Log
from nbreplay.data.sparse import SparseReader
from nbreplay.errors import require
from nbreplay.learning.examples import Target
from nbreplay.learning.outcomes import TrainingOutcomes
from nbreplay.learning.store import RowStore
from nbreplay.policies.protocol import State
from nbreplay.policies.sparse.regression import TOO_LARGE, SparseRegression

BITS = 22
"""More than an online policy has, since here every row teaches."""


class SparseRows:
    """The training rows' sparse features. They differ in length, so the store has none of them."""

    def __init__(self, log: Log, outcomes: TrainingOutcomes, store: RowStore) -> None:
        self._log, self._outcomes, self._store = log, outcomes, store

    @cached_property
    def _read(self) -> SparseReader:
        return SparseReader(Codebook.of(self._log), self._log)

    def _batches(self) -> Iterator[Batch]:
        return self._log.batches(features=True, columns=self._outcomes.reads)

    @cached_property
    def validation(self) -> SparseRounds:
        """Those of the store's validation rows."""
        parts = [self._read(each).take(self._store.validates(each)) for each in self._batches()]
        return SparseRounds.stacked(parts)

    def fit(self, target: Target, on_all_rows: bool) -> State:
        """The state of a `LearnedSparse`."""
        log, regression = self._log, SparseRegression.empty(BITS)
        for batch in self._batches():
            weight = batch.weight * log.statistics.rows / log.statistics.events
            weight = weight if on_all_rows else weight * ~self._store.validates(batch)
            for rounds, played, rewards, weights in self._lessons(batch, target, weight):
                require(regression.fit(rounds, played, rewards, weights), TOO_LARGE)
        has_features = log.layout.has_arm_features or log.layout.get("sparse_arm_features")
        return regression.state() | {
            "range": np.array([target.low, target.high]),
            "costs": target.costs * (target.high - target.low),
            "played": self._store.played[: 0 if has_features else None],
        }

    def _lessons(
        self, batch: Batch, target: Target, weight: Floats
    ) -> Iterator[tuple[SparseRounds, Ints, Floats, Floats]]:
        """The logged action's outcome, or on a table with every outcome each candidate's."""
        rounds = self._read(batch).in_slots(batch.slot)
        if not self._store.is_complete:
            yield rounds, batch.logged, self._outcomes.seen(batch) @ target.shares, weight
            return
        rewards = self._outcomes.predicted(batch) @ target.shares
        for place in range(rewards.shape[1]):
            played = np.full(len(batch), place)
            yield rounds, played, rewards[:, place], weight * batch.offered[:, place]
