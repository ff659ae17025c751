"""The options of an evaluation that are not about how to read the log."""

from dataclasses import dataclass

from nbreplay.errors import require, require_choice
from nbreplay.estimators.models.registry import ModelSpec
from nbreplay.estimators.registry import EstimatorSpec
from nbreplay.replay.engine.runner import LearningOptions

MAX_REPEATS = 1000


@dataclass(frozen=True)
class Settings:
    """`nbreplay.evaluate` explains each field.

    Attributes:
        against: the place of the policy that the others are compared with, if they are.
        detailed: whether every row is scored and explained, for a watcher.
        exposure: whether each policy's diagnostics say how evenly it shows the actions.
    """

    estimators: tuple[EstimatorSpec, ...]
    reward_model: ModelSpec
    reward_range: tuple[float, float] | None
    against: int | None
    learn_from: str
    accept_quantile: float
    seed: int
    repeats: int
    detailed: bool
    mode: LearningOptions
    exposure: bool = False

    def __post_init__(self) -> None:
        require_choice("learn_from", self.learn_from, ("accepted", "all"))
        require(0 <= self.accept_quantile <= 1, "--accept-quantile must be from 0 to 1.")
        require(0 <= self.mode.delay < 1 << 40, "--delay must be a number of rows, from 0.")
        require(self.mode.frozen or not self.mode.greedy, "--greedy needs --frozen or --holdout.")
        require(1 <= self.repeats <= MAX_REPEATS, f"--repeats must be from 1 to {MAX_REPEATS:,}.")

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.repeats)
