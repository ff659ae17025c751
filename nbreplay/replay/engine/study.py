"""What is worked out once for an evaluation, and then shared by all who work on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbreplay.arrays import Floats, constant
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import Range, reward_range
from nbreplay.estimators.models.base import RewardModel
from nbreplay.estimators.models.examples import row_folds
from nbreplay.estimators.models.propensities import estimate_propensities
from nbreplay.estimators.models.registry import ModelSpec
from nbreplay.estimators.models.worlds import Worlds
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.registry import EstimatorSpec
from nbreplay.estimators.weighting import ActionWeighting, Weighting
from nbreplay.policies.specs import Spec
from nbreplay.replay.engine.completion import EXACT, FOLD_COPIES, RIVAL, Completion, by_fold
from nbreplay.replay.engine.feedback import LEARN_FROM, Acceptance, AcceptedRows
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch
from nbreplay.replay.options import COMPLETED, LearningOptions

ENOUGH_ACCEPTED = 1000
"""With fewer accepted rows, exact replay shows little of what a learner can do."""
_SEEDS_APART = 1 << 40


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
        worlds: the same, under completed replay.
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
        self.modelled |= self.rule.completes
        self.model: RewardModel | None = None
        self.worlds: Worlds | None = None
        self.fitting_seconds = 0.0

    @property
    def reads_features(self) -> bool:
        """Whether a learner or the reward model needs them."""
        fitted = self.modelled and self.settings.reward_model.column is None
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
        statistics = self.log.statistics
        if self.rule.completes:
            return statistics.events / statistics.largest_weight
        return statistics.rows if self.rule.teaches_rejected_rows else self.expected_accepted

    @property
    def last_round(self) -> int:
        """The log's rows, or the horizon where learners go on past them."""
        horizon = self.settings.learning.horizon if self.rule.completes else None
        return max(self.log.statistics.rows, horizon or 0)

    @property
    def checked_rounds(self) -> int | None:
        """The first rounds, on which exact replay checks completed replay, if it can."""
        statistics = self.log.statistics
        alike = statistics.slots == 1 and not self.settings.learning.delay
        exact = self.rule.acceptance.constant <= statistics.smallest_propensity
        if not (alike and exact and self.expected_accepted >= ENOUGH_ACCEPTED):
            return None
        return round(self.rule.acceptance.constant * statistics.rows)

    def expected_training_rows(self, runner: PolicyRunner) -> float:
        return self.warm_rows + self.expected_taught * runner.learns if runner.learner else 0.0

    def estimators_for(self, runner: PolicyRunner) -> list[EstimatorSpec]:
        """A reward model is of use only with the policy's probabilities of all actions."""
        known = runner.traits.knows_all_actions
        return [spec for spec in self.settings.estimators if known or not spec.kind.needs_model]

    def runner(self, index: int, repeat: int) -> PolicyRunner:
        """Under completed replay a learner comes with a copy for each further fold."""
        runner = self._runner(index, self.settings.seeds[repeat])
        if self.rule.completes and runner.learns:
            for number, name in enumerate(FOLD_COPIES, 1):
                runner.copies[name] = self._runner(index, runner.seed + number * _SEEDS_APART)
        return runner

    def add_checks(self, index: int, runner: PolicyRunner) -> None:
        """Give a learner under completed replay the copies that check its world."""
        for name in (RIVAL, EXACT) if self.checked_rounds else (RIVAL,):
            runner.copies[name] = self._runner(index, runner.seed)

    def _runner(self, index: int, seed: int) -> PolicyRunner:
        return PolicyRunner(self.specs[index], self.log, seed, self.warm, self.settings.learning)

    def fit_model(self) -> RewardModel:
        if not self.rule.completes:
            return self.settings.reward_model.fit(self.log, self._gross)
        began, repeats = time.perf_counter(), self.settings.learning.repeats
        learners = not self.settings.learning.frozen and any(spec.learns for spec in self.specs)
        self.worlds = self.settings.reward_model.fit_worlds(self.log, repeats if learners else 1)
        self.fitting_seconds = time.perf_counter() - began
        return self.worlds

    def predict(self, model: RewardModel, batch: Batch) -> Floats:
        """[n, K] net of costs."""
        costs, predicted = self.log.costs, model.predict(batch)
        return predicted - costs[batch.candidates] if costs.any() else predicted

    def annotate(self, batch: Batch) -> AnnotatedBatch:
        nothing, ones, never = (constant(value, len(batch)) for value in (0.0, 1.0, False))
        predicted, by_world = None, tuple[Floats, ...]()
        if self.worlds:
            by_world = tuple(world.model.predict(batch) for world in self.worlds.by_repeat[0])
            predicted = by_fold(row_folds(batch), by_world) - self.log.costs[batch.candidates]
        elif self.model:
            predicted = self.predict(self.model, batch)
        at_logged = nothing if predicted is None else batch.at_logged(predicted)
        units = batch.unit if self.log.layout.named(["user", "impression"]) else None
        logger = Observations(batch.reward, ones, batch.weight, never, at_logged, nothing, units)
        gain = batch.gross_reward - self._unrewarded
        missing = self.weighting.unsupported_candidates(batch)
        return AnnotatedBatch(batch, self.weighting, predicted, missing, logger, gain, by_world)

    def completed(self, annotated: AnnotatedBatch, repeat: int) -> AnnotatedBatch:
        """With what this repeat's worlds teach, if there are any."""
        if not self.worlds or repeat >= len(self.worlds.by_repeat):
            return annotated
        batch, seed, exact = annotated.batch, self.settings.seeds[repeat], None
        simulated = bool(batch.row[0] >= self.log.statistics.rows)
        if self.checked_rounds and not repeat and not simulated:
            unweighed = replace(self.rule.acceptance, needs_probabilities=False)
            exact = AcceptedRows(unweighed).plan(batch, seed)
        completion = Completion(
            batch=batch,
            worlds=self.worlds,
            repeat=repeat,
            seed=seed,
            costs=self.log.costs,
            simulated=simulated,
            exact=exact,
            first=annotated.by_world,
        )
        return replace(annotated, completion=completion)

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
        weigh |= settings.learning.learn_from == COMPLETED
        before = max(spec.saved.record.rows if spec.saved else 0 for spec in self.specs)
        return Acceptance(c, statistics.largest_weight, weigh, rows_before=before)
