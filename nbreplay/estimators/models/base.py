"""What a reward model is, and the sample and folds that fitted ones share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from nbreplay.data.arrays import Floats, Ints, is_number
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log, logged_arm_features
from nbreplay.data.schema import list_of, require_column
from nbreplay.data.validation import Checks
from nbreplay.errors import require

FOLDS = 5


class RewardModel(ABC):
    reads: tuple[str, ...] = ()
    needs_features = True

    @abstractmethod
    def predict(self, batch: Batch) -> Floats:
        """[n, K], finite in the padding too."""


class ColumnModel(RewardModel):
    """The user's own predictions, one per candidate."""

    needs_features = False

    def __init__(self, log: Log, name: str) -> None:
        column = require_column(log.source, name, "--reward-model")
        require(
            list_of(is_number)(log.source.schema[column]),
            f"{log.name}: column {column!r} must hold a list with a predicted reward per "
            "candidate. A prediction for the logged action alone cannot value other actions.",
        )
        self.reads = (column,)

    def predict(self, batch: Batch) -> Floats:
        checks = Checks(batch.source, batch.frame)
        values = checks.per_candidate(self.reads[0], batch.count, batch.candidates.shape[1])
        checks.stop()
        return values


class Folds:
    """Every row of the log has a fold, and is predicted by a model that was fitted without it.

    A user's rows share a fold, unless there are too few users to fill them; an impression's
    rows always do.
    """

    def __init__(self, log: Log) -> None:
        self._by_user = log.users is not None and len(log.users) >= 4 * FOLDS

    def __call__(self, batch: Batch) -> Ints:
        unit = (batch.user if self._by_user else batch.first_row).astype(np.uint64)
        scrambled = (unit * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
        return (scrambled * np.uint64(FOLDS) >> np.uint64(32)).astype(np.int64)


@dataclass(frozen=True)
class Examples:
    """The log's sample, with standardised features of the logged action."""

    context: Floats
    arms: Floats
    slot: Ints
    action: Ints
    reward: Floats
    weight: Floats
    fold: Ints

    @classmethod
    def of(cls, log: Log) -> "Examples":
        (for_context, for_arms), folds = log.scalings, Folds(log)
        pieces = [
            (
                *(for_context(batch.context), for_arms(logged_arm_features(batch))),
                *(batch.slot, batch.action, batch.reward, batch.weight, folds(batch)),
            )
            for batch in log.sample()
        ]
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    def outside(self, fold: int) -> "Examples":
        keep = self.fold != fold
        return Examples(*(values[keep] for values in vars(self).values()))
