"""What is worked out once for an evaluation, and then shared by all who work on it."""

from collections.abc import Sequence

import numpy as np

from nbreplay.arrays import Floats, constant
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import Range, reward_range
from nbreplay.estimators.models.base import RewardModel
from nbreplay.estimators.models.propensities import estimate_propensities
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.support import Support
from nbreplay.policies.specs import Spec
from nbreplay.replay.engine.feedback import Acceptance
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch
from nbreplay.replay.engine.settings import Settings


class Study:
    """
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
        self.support = Support(log)
        self.acceptance = self._acceptance()
        self.modelled = any(spec.kind.needs_model for spec in settings.estimators)
        self.model: RewardModel | None = None

    @property
    def warm_rows(self) -> int:
        return self.warm.statistics.rows if self.warm else 0

    @property
    def expected_accepted(self) -> float:
        """Whatever the policy, as long as the logger plays all that it does."""
        statistics = self.log.statistics
        return min(self.acceptance.constant, 1.0) * statistics.events / statistics.largest_weight

    def expected_training_rows(self, runner: PolicyRunner) -> float:
        """How many rows a policy will learn from."""
        from_all = self.acceptance.learn_from_all
        own = self.log.statistics.rows if from_all else self.expected_accepted
        return 0.0 if not runner.learner else self.warm_rows + own * runner.learns

    def runner(self, index: int, repeat: int) -> PolicyRunner:
        seed = self.settings.seeds[repeat]
        return PolicyRunner(self.specs[index], self.log, seed, self.warm, self.settings.mode)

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
        return AnnotatedBatch(batch, predicted, self.support.missing(batch), logger, gain)

    def _acceptance(self) -> Acceptance:
        settings, statistics = self.settings, self.log.statistics
        c = statistics.smallest_propensity
        if settings.accept_quantile:
            sample = np.concatenate([batch.propensity for batch in self.log.sample()])
            c = float(np.quantile(sample, settings.accept_quantile))
        # Replay alone could skip the probabilities, but they are what shows its bias.
        at_risk = settings.accept_quantile > 0 or self.support.may_be_missing
        weighted = any(spec.kind.needs_weights for spec in settings.estimators)
        weigh = at_risk or weighted or settings.against is not None
        weigh |= settings.detailed or settings.exposure
        from_all = settings.learn_from == "all"
        before = max(spec.saved.entry.rows if spec.saved else 0 for spec in self.specs)
        return Acceptance(c, statistics.largest_weight, from_all, weigh, rows_before=before)
