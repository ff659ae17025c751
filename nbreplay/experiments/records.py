"""The parts of an experiment's result. The fields are the keys of `bench --format json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit

from nbreplay.arrays import Floats


@dataclass(frozen=True)
class OverSeeds:
    """A mean over the seeds, with its 95% t interval. One seed gives no interval."""

    value: float
    low: float | None
    high: float | None
    by_seed: list[float]

    @classmethod
    def of(cls, values: Sequence[float] | Floats) -> Self:
        mean, count, by_seed = float(np.mean(values)), len(values), list(map(float, values))
        if count < 2:
            return cls(mean, None, None, by_seed)
        margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5)
        return cls(mean, mean - margin, mean + margin, by_seed)


@dataclass(frozen=True)
class CurvePoint:
    """The regret of the first rounds, as a mean over the seeds."""

    round: int
    regret: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class FoundPoint:
    """The reward of the best action among the first evaluations, as a mean over the seeds."""

    round: int
    reward: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class BestFound:
    """What a search has found.

    Attributes:
        reward: that of the best action which it has evaluated in the end.
        difference, verdict: that less the reference's, as in `Played`.
        actions: that action, for each seed.
    """

    reward: OverSeeds
    difference: OverSeeds | None
    verdict: str | None
    actions: list[Any]
    curve: list[FoundPoint]


@dataclass(frozen=True)
class Played:
    """One policy's results.

    Attributes:
        setting: the SPEC that played, which tuning may have chosen.
        tried: the mean reward of each setting on the tuning seeds; empty without tuning. In a
            search it is the mean of the best reward so far.
        reward: the true mean reward of its choices.
        regret: how far that fell short of the best candidate's, summed over the rounds.
        gain_share: 0 for a uniform choice and 1 for the best. None where the two are equal.
        difference: its reward less the reference's, seed by seed. None for the reference.
        verdict: "better", "worse", "same" or "unclear"; None for the reference.
        seconds: of choosing and learning, for one seed.
        best_found: in a search.
    """

    policy: str
    setting: str
    tried: dict[str, float]
    reward: OverSeeds
    regret: OverSeeds
    gain_share: OverSeeds | None
    difference: OverSeeds | None
    verdict: str | None
    seconds: float
    diagnostics: dict[str, float]
    curve: list[CurvePoint]
    warnings: list[str]
    best_found: BestFound | None = None
