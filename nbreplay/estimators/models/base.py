"""What a reward model is, and the sample and folds that fitted ones share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from nbreplay.arrays import Floats, Ints, constant, is_number
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import list_of, require_column
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require
from nbreplay.estimators.intervals import Range
from nbreplay.policies.sampling.numbers import ChosenNumbers

FOLDS = 5
FoldsOf = Callable[[Batch], Ints]


class RewardModel(ABC):
    """A model that predicts the reward of each candidate.

    Attributes:
        copies_items: whether it makes an array of rows by candidates by the items' features.
    """

    reads: tuple[str, ...] = ()
    needs_features = True
    copies_items = True

    @abstractmethod
    def predict(self, batch: Batch) -> Floats:
        """[n, K] rewards before any cost, finite in the padding too."""

    def of_logged(self, batch: Batch, predicted: Floats) -> Floats:
        """[n] its prediction of the rows' own rewards, given that of each candidate."""
        return batch.at_logged(predicted)

    def predict_at(self, batch: Batch, chosen: ChosenNumbers) -> Floats:
        """[n] where actions are continuous. `predict` is then for the logged ones."""
        raise NotImplementedError


class ColumnModel(RewardModel):
    """The user's own predictions, one per candidate."""

    needs_features = copies_items = False

    def __init__(self, log: Log, name: str) -> None:
        column = require_column(log.source, name, "--reward-model")
        require(
            list_of(is_number)(log.source.schema[column]),
            f"{log.name}: column {column!r} must hold a list with a predicted reward per "
            "candidate. A prediction for the logged action alone cannot value other actions.",
        )
        require(
            not (log.layout.get("costs") and log.options.price),
            f"{log.name}: the predictions in {column!r} would leave out the costs by row. Use a "
            "--reward-model that is fitted, or --price 0.",
        )
        self.reads = (column,)

    def predict(self, batch: Batch) -> Floats:
        checks = RowValidator(batch.source, batch.frame)
        values = checks.per_candidate(self.reads[0], batch.count, batch.candidates.shape[1])
        checks.stop()
        return values


class Folds:
    """A fold for every row of the log. A row is predicted by a model fitted without its fold.

    A user's rows share a fold, unless there are too few users to fill them; an impression's
    rows always do.
    """

    def __init__(self, log: Log) -> None:
        self._by_user = log.users is not None and len(log.users) >= 4 * FOLDS

    def __call__(self, batch: Batch) -> Ints:
        unit = (batch.user if self._by_user else batch.first_row).astype(np.uint64)
        scrambled = (unit * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
        return (scrambled * np.uint64(FOLDS) >> np.uint64(32)).astype(np.int64)


def one_thread() -> AbstractContextManager[object]:
    """Hundreds of small decompositions gain nothing from threads, which would change digits."""
    limit: AbstractContextManager[object] = threadpool_limits(1, "blas")
    return limit


@dataclass(frozen=True)
class TrainingSample:
    """The log's sample, sorted by action: standardised features, and rewards before any cost."""

    context: Floats
    arms: Floats
    slot: Ints
    action: Ints
    reward: Floats
    weight: Floats
    fold: Ints

    @classmethod
    def of(cls, log: Log, batches: Iterable[Batch], folds: FoldsOf) -> "TrainingSample":
        for_context, for_arms = log.scalings
        chunks = [
            cls(
                context=for_context(batch.context),
                arms=for_arms(batch.logged_arm_features),
                slot=batch.slot,
                action=batch.action,
                reward=batch.gross_reward,
                weight=batch.weight,
                fold=folds(batch),
            )
            for batch in batches
        ]
        rows = cls(**{k: np.concatenate([vars(c)[k] for c in chunks]) for k in vars(chunks[0])})
        return rows._take(np.argsort(rows.action, kind="stable"))

    def outside(self, fold: int) -> "TrainingSample":
        return self._take(np.flatnonzero(self.fold != fold))

    def _take(self, rows: Ints) -> "TrainingSample":
        return TrainingSample(*(values.take(rows, axis=0) for values in vars(self).values()))


@dataclass(frozen=True)
class Fitting:
    """The rows of each of a model's fits, and which of the fits predicts a row."""

    samples: Iterable[TrainingSample]
    folds: FoldsOf

    @classmethod
    def by_folds(cls, log: Log, rewards: Range) -> "Fitting":
        """A fit for each of the five folds, on the log's sample without that fold."""
        rows = TrainingSample.of(log, log.sample(logged_only=True), folds := Folds(log))
        if len(np.unique(rows.fold)) == 1:
            # Leaving that fold out would leave nothing, so it is predicted by the range's middle.
            middle = np.full(len(rows.reward), (rewards.low + rewards.high) / 2)
            rows = replace(rows, reward=middle, fold=rows.fold * 0 - 1)
        return cls(map(rows.outside, range(FOLDS)), folds)

    @classmethod
    def once(cls, log: Log, rows: Batch) -> "Fitting":
        return cls([TrainingSample.of(log, [rows], first_fold)], first_fold)


def first_fold(batch: Batch) -> Ints:
    return constant(0, len(batch))
