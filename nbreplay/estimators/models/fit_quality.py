"""How well a reward model predicts the rewards that were logged."""

import math
from dataclasses import dataclass, field

from nbreplay.arrays import Floats
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums


@dataclass(frozen=True)
class ModelFit:
    """A reward model's errors over all rows, none of which a fitted model saw.

    Attributes:
        r2: the share of the rewards' variance that it explains; None if there is none.
        losses: where it was chosen or checked among several, each one's mean squared error.
    """

    name: str
    r2: float | None
    rmse: float
    losses: dict[str, float] = field(default_factory=dict)


class FitTally(Accumulator):
    """The sums from which a `ModelFit` follows."""

    def __init__(self, name: str, mean_reward: float) -> None:
        self._name, self._mean, self._sums = name, mean_reward, Sums(3)

    def _parts(self) -> Parts:
        return {"sums": self._sums}

    def add(self, reward: Floats, predicted: Floats, size: Floats) -> None:
        self._sums.add(
            None, size * (reward - predicted) ** 2, size * (reward - self._mean) ** 2, size
        )

    def result(self) -> ModelFit:
        errors, spread, events = self._sums.totals.tolist()
        varies = spread > 1e-24 * events * self._mean**2
        return ModelFit(
            self._name, 1 - errors / spread if varies else None, math.sqrt(errors / events)
        )
