"""What is worked out once for an evaluation, and then shared by all who work on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats, constant
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import Range, reward_range
from nbreplay.estimators.models.base import RewardModel
from nbreplay.estimators.models.propensities import estimate_propensities
from nbreplay.estimators.models.registry import ModelSpec
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.registry import EstimatorSpec
from nbreplay.estimators.weighting import ActionWeighting, Weighting
from nbreplay.policies.specs import Spec
from nbreplay.replay.engine.feedback import LEARN_FROM, Acceptance
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch
from nbreplay.replay.options import LearningOptions


@dataclass(frozen=True)
class Settings:
    """The options with their names looked up.

    Attributes:
        against: the index of the policy that the others are compared with, if they are.
        detailed: whether every row is scored and explained, for an observer.
        exposure: whether each policy's diagnostics say how evenly it shows the actions.
        saves: whether the policies are written to a file after the pass.
    """

    estimators: tuple[EstimatorSpec, ...]
    reward_model: ModelSpec
    reward_range: tuple[float, float] | None
    against: int | None
    learning: LearningOptions
    detailed: bool = False
    exposure: bool = False
    saves: bool = False

    @property
    def seeds(self) -> range:
        return range(self.learning.seed, self.learning.seed + self.learning.repeats)


class Study:
    """All that an evaluation's runs share: the open log, the reward model, and the rules.

    Attributes:
        rewards: their range, net of costs.
        model: the reward model, if an estimator needs one.
    """

    def __init__(
        self, log: Log, specs: Sequence[Spec], settings: Settings, warm: Log | None
    ) -> None:
        self.log, self.specs, self.settings, self.warm = log, specs, settings, warm
        statistics = log.statistics
        seen = statistics.lowest_reward, statistics.highest_reward, statistics.binary
        self._unrewarded = 0.0 if statistics.binary else statistics.lowest_reward
        self._gross = gross = reward_range(*seen, settings.reward_range)
        self.rewards = Range(
            gross.low - float(log.costs.max()), gross.high - float(log.costs.min())
        )
        self.calibration = estimate_propensities(log) if log.layout.logging == "estimate" else None
        self.weighting: Weighting = ActionWeighting(log)
        self.rule = LEARN_FROM[settings.learning.learn_from](self._acceptance())
        self.modelled = any(spec.kind.needs_model for spec in settings.estimators)
        self.model: RewardModel | None = None

    @property
    def reads_features(self) -> bool:
        """Whether a learner or the reward model needs them."""
        fitted = self.modelled and not self.settings.reward_model.label.startswith("column:")
        return fitted or any(spec.learns for spec in self.specs)

    @property
    def warm_rows(self) -> int:
        return self.warm.statistics.rows if self.warm else 0

    @property
    def expected_accepted(self) -> float:
        """Whatever the policy, as long as the logger plays all that it does."""
        statistics, c = self.log.statistics, self.rule.acceptance.constant
        return min(c, 1.0) * statistics.events / statistics.largest_weight

    @property
    def expected_taught(self) -> float:
        """How many of the log's rows teach a learner that is not frozen."""
        every = self.rule.teaches_rejected_rows
        return self.log.statistics.rows if every else self.expected_accepted

    def expected_training_rows(self, runner: PolicyRunner) -> float:
        return self.warm_rows + self.expected_taught * runner.learns if runner.learner else 0.0

    def estimators_for(self, runner: PolicyRunner) -> list[EstimatorSpec]:
        """A reward model is of use only with the policy's probabilities of all actions."""
        known = runner.traits.knows_all_actions
        return [spec for spec in self.settings.estimators if known or not spec.kind.needs_model]

    def runner(self, index: int, repeat: int) -> PolicyRunner:
        seed = self.settings.seeds[repeat]
        return PolicyRunner(self.specs[index], self.log, seed, self.warm, self.settings.learning)

    def fit_model(self) -> RewardModel:
        return self.settings.reward_model.fit(self.log, self._gross)

    def predict(self, model: RewardModel, batch: Batch) -> Floats:
        """[n, K] net of costs."""
        costs, predicted = self.log.costs, model.predict(batch)
        return predicted - costs[batch.candidates] if costs.any() else predicted

    def annotate(self, batch: Batch) -> AnnotatedBatch:
        nothing, ones, never = (constant(value, len(batch)) for value in (0.0, 1.0, False))
        predicted, at_logged = None, nothing
        if self.model:
            predicted = self.predict(self.model, batch)
            at_logged = batch.at_logged(predicted)
        units = batch.unit if self.log.layout.named(["user", "impression"]) else None
        logger = Observations(batch.reward, ones, batch.weight, never, at_logged, nothing, units)
        gain = batch.gross_reward - self._unrewarded
        missing = self.weighting.unsupported_candidates(batch)
        return AnnotatedBatch(batch, self.weighting, predicted, missing, logger, gain)

    def _acceptance(self) -> Acceptance:
        settings, statistics = self.settings, self.log.statistics
        c = statistics.smallest_propensity
        if settings.learning.accept_quantile:
            sample = np.concatenate([batch.propensity for batch in self.log.sample()])
            c = float(np.quantile(sample, settings.learning.accept_quantile))
        # Replay alone could skip the probabilities, but they are what shows its bias.
        at_risk = settings.learning.accept_quantile > 0 or self.weighting.may_lack_support
        weighted = any(spec.kind.needs_weights for spec in settings.estimators)
        weigh = at_risk or weighted or settings.against is not None
        weigh |= settings.detailed or settings.exposure
        before = max(spec.saved.record.rows if spec.saved else 0 for spec in self.specs)
        return Acceptance(c, statistics.largest_weight, weigh, rows_before=before)
