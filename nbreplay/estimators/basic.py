"""The estimators that have nothing to tune. The notation is that of `Observations`, and n = Σs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.intervals import Range, RunEstimate, padded
from nbreplay.estimators.observations import ACTION, Observations
from nbreplay.estimators.weights import Weights


@dataclass(frozen=True)
class LogFacts:
    """What some estimators must know of a log before its first row.

    Attributes:
        bias_influence: that of its `PositionBias`.
        model_teaches: whether learners are taught by the reward model, as in completed replay.
    """

    smallest_propensity: float = 1.0
    slots: int = 1
    bias_influence: Floats = field(default_factory=lambda: np.zeros((2, 1, 1)))
    loggers: int = 1
    model_teaches: bool = False


class Estimator(Accumulator, ABC):
    """An estimate of a policy's value, which takes rows in batches and in bounded memory.

    Attributes:
        option: the name of the one number that a user may set.
        feedback_rule: if it accepts other rows than replay does, the name of the rule by which.
            It then gets its own copy of each policy.
        weighting: the name of the one that gives its weights.
        by_slot: whether it needs to know each row's slot and impression.
        by_logger: whether it needs to know which logger wrote each row.
    """

    option: ClassVar[str | None] = None
    feedback_rule: ClassVar[str | None] = None
    weighting: ClassVar[str] = ACTION
    by_slot: ClassVar[bool] = False
    by_logger: ClassVar[bool] = False
    needs_weights: ClassVar[bool] = True
    needs_model: ClassVar[bool] = False

    def __init__(self, rewards: Range) -> None:
        self._rewards, self._origin, self._sums = rewards, rewards.origin, Sums(2)

    @classmethod
    def for_log(cls, rewards: Range, facts: LogFacts, *setting: float) -> Self:
        """`setting` is the value of its `option`, if that was given."""
        return cls(rewards, *setting)

    def _parts(self) -> Parts:
        return {"sums": self._sums}

    @abstractmethod
    def add(self, rows: Observations) -> None: ...

    @abstractmethod
    def result(self, weights: Weights) -> RunEstimate | None:
        """`weights` has seen the same rows, and not all of its weights are 0."""

    @property
    def threshold(self) -> float | None:
        """The λ in use, if there is one."""
        return None

    @property
    def choice(self) -> str | None:
        """The estimator that it has chosen to go by, if it chooses one."""
        return None

    def _padded(self, leverage: float) -> RunEstimate:
        value, error = self._sums.ratio()
        return padded(self._origin + value, error, leverage, self._rewards)


class Replay(Estimator):
    """The mean reward of the accepted rows.

    Li, Chu, Langford and Wang (2011), arXiv:1003.5956. Departure: on a log that is not uniform,
    a matching row is accepted only with probability c/p, which keeps the estimate unbiased.
    """

    needs_weights = False

    def add(self, rows: Observations) -> None:
        accepted = rows.accepted.nonzero()[0]
        reward = rows.reward[accepted] - self._origin
        units = None if rows.units is None else rows.units[accepted]
        self._sums.add(units, reward, reward * 0 + 1)

    def result(self, weights: Weights) -> RunEstimate | None:
        accepted = float(self._sums.totals[1])
        return self._padded(1 / accepted) if accepted else None


class IPS(Estimator):
    """The estimator Σ w·r / n. Unbiased with right propensities that cover the policy."""

    def __init__(self, rewards: Range) -> None:
        super().__init__(rewards)
        self._origin = 0.0

    def add(self, rows: Observations) -> None:
        self._sums.add(rows.units, rows.mass * rows.reward, rows.size)

    def result(self, weights: Weights) -> RunEstimate:
        return self._padded(weights.ips_leverage)


class SNIPS(Estimator):
    """The estimator Σ w·r / Σ w. Slightly biased, but always within the rewards' range."""

    def add(self, rows: Observations) -> None:
        self._sums.add(rows.units, rows.mass * (rows.reward - self._origin), rows.mass)

    def result(self, weights: Weights) -> RunEstimate:
        return self._padded(1 / weights.effective_size)


class DM(Estimator):
    """The estimator Σ d / n. It is as wrong as the reward model, which no interval could show."""

    needs_model = True

    def add(self, rows: Observations) -> None:
        self._sums.add(None, rows.size * (rows.direct - self._origin), rows.size)

    def result(self, weights: Weights) -> RunEstimate:
        return RunEstimate(self._origin + self._sums.ratio()[0])


class DR(Estimator):
    """The estimator Σ (d + w·e) / n. Unbiased if the propensities or the reward model are right.

    Dudík, Langford and Li (2011), arXiv:1103.4601.
    """

    needs_model = True

    def add(self, rows: Observations) -> None:
        terms = rows.size * (rows.direct - self._origin) + rows.mass * rows.error
        self._sums.add(rows.units, terms, rows.size)

    def result(self, weights: Weights) -> RunEstimate:
        return self._padded(weights.dr_leverage)


class SNDR(Estimator):
    """The estimator Σ d / n + Σ w·e / Σ w: DR whose correction ignores the mean weight."""

    needs_model = True

    def __init__(self, rewards: Range) -> None:
        super().__init__(rewards)
        self._sums = Sums(4)

    def add(self, rows: Observations) -> None:
        direct = rows.size * (rows.direct - self._origin)
        self._sums.add(rows.units, direct, rows.size, rows.mass * rows.error, rows.mass)

    def result(self, weights: Weights) -> RunEstimate:
        direct, events, errors, mass = self._sums.totals.tolist()
        error = self._sums.standard_error(
            1 / events, -direct / events**2, 1 / mass, -errors / mass**2
        )
        value = self._origin + direct / events + errors / mass
        return padded(value, error, 1 / weights.effective_size, self._rewards)
