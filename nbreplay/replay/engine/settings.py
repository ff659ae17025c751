"""An evaluation's options as the engine takes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from nbreplay.estimators.models.registry import ModelSpec
from nbreplay.estimators.registry import EstimatorSpec
from nbreplay.replay.engine.feedback import Acceptance, FeedbackRule
from nbreplay.replay.options import LearningOptions


@dataclass(frozen=True)
class Settings:
    """The options with their names looked up.

    Attributes:
        against: the index of the policy that the others are compared with, if they are.
        detailed: whether every row is scored and explained, for an observer.
        exposure: whether each policy's diagnostics say how evenly it shows the actions.
        saves: whether the policies are written to a file after the pass.
        usual_estimators: whether the user named none, so that they may be fitted to the log.
        rule: makes a feedback rule in place of the one that `learn_from` names.
    """

    estimators: tuple[EstimatorSpec, ...]
    reward_model: ModelSpec
    reward_range: tuple[float, float] | None
    against: int | None
    learning: LearningOptions
    detailed: bool = False
    exposure: bool = False
    saves: bool = False
    usual_estimators: bool = False
    position_bias: Sequence[float] | None = None
    guardrails: Mapping[str, float] | None = None
    category: str | None = None
    model_error: float | None = None
    bandwidth: float | None = None
    rule: Callable[[Acceptance], FeedbackRule] | None = None

    @property
    def seeds(self) -> range:
        return range(self.learning.seed, self.learning.seed + self.learning.repeats)
