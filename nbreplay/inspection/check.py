"""What the checks have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from nbreplay.data.batch import Batch

FALSE_ALARM = 0.002
"""How often one test may fire on a clean log."""


@dataclass(frozen=True)
class Finding:
    """A fault that a check found.

    `check` is propensities, support, weights, duplicates, time, drift, leak, invalid, features,
    missing, files, slots, candidates or reward.
    """

    check: str
    message: str


class LogCheck(ABC):
    """A check that sees every batch of the log, in bounded memory."""

    @abstractmethod
    def add(self, batch: Batch) -> None: ...

    @abstractmethod
    def findings(self) -> Iterator[Finding]: ...


def surprise(hits: float, trials: float, chance: float) -> float:
    """A lower bound on −log P(at least so many hits), by Chernoff. 0 if they are no excess."""
    rate = hits / trials if trials else 0.0
    if rate <= chance:
        return 0.0
    misses = (1 - rate) * math.log((1 - rate) / (1 - chance)) if rate < 1 else 0.0
    return trials * (rate * math.log(rate / chance) + misses)
