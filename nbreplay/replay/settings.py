"""The options of an evaluation that are not about how to read the log."""

import math
from dataclasses import dataclass
from typing import Any

from nbreplay.data.log import Log
from nbreplay.errors import require, require_choice
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.registry import check_reward_model
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS, ESTIMATORS

MAX_REPEATS = 1000


@dataclass(frozen=True)
class Settings:
    """`nbreplay.evaluate` explains each field."""

    estimators: tuple[str, ...] = DEFAULT_ESTIMATORS
    reward_model: Any = "ridge"
    reward_range: tuple[float, float] | None = None
    learn_from: str = "accepted"
    accept_quantile: float = 0.0
    seed: int = 0
    repeats: int = 1

    def __post_init__(self) -> None:
        require(bool(self.estimators), "name at least one estimator.")
        for name in self.estimators:
            require_choice("estimator", name, ESTIMATORS)
        check_reward_model(self.reward_model)
        require_choice("learn_from", self.learn_from, ("accepted", "all"))
        require(0 <= self.accept_quantile <= 1, "--accept-quantile must be from 0 to 1.")
        require(1 <= self.repeats <= MAX_REPEATS, f"--repeats must be from 1 to {MAX_REPEATS:,}.")

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.repeats)

    def rewards(self, log: Log) -> Range:
        """As stated; else 0 to 1 for clicks, or what the log shows."""
        lowest, highest = log.survey.lowest_reward, log.survey.highest_reward
        if self.reward_range is not None:
            low, high = map(float, self.reward_range)
            require(
                -math.inf < low <= lowest and highest <= high < math.inf and low < high,
                f"{log.name}: its rewards run from {lowest:g} to {highest:g}, which --reward-range "
                f"{low:g} {high:g} does not hold. Give finite limits around them.",
            )
            return Range(low, high)
        if log.survey.binary:
            return Range(0.0, 1.0)
        return (
            Range(lowest, highest) if lowest < highest else Range(min(lowest, 0), max(highest, 0))
        )
