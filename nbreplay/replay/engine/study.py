"""What is worked out once for an evaluation, and then shared by all who work on it."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nbreplay.arrays import Floats, Ints, constant
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.estimators.continuous.bandwidth import Bandwidth
from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.models.base import RewardModel
from nbreplay.estimators.models.examples import row_folds
from nbreplay.estimators.models.propensities import estimate_propensities
from nbreplay.estimators.models.registry import parse_reward_model
from nbreplay.estimators.models.worlds import Worlds
from nbreplay.estimators.observations import Observations, OutcomeRows
from nbreplay.estimators.tally import ESTIMATION_ERROR, Tally
from nbreplay.estimators.weights import Weights
from nbreplay.inspection.labels import require_random_labels
from nbreplay.policies.specs import Spec
from nbreplay.replay.engine.completion import EXACT, FOLD_COPIES, RIVAL, Completion, by_fold
from nbreplay.replay.engine.estimation import Estimation
from nbreplay.replay.engine.feedback import Acceptance, AcceptedRows, rule_for
from nbreplay.replay.engine.outcomes import REWARD, View, outcomes_of
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch, Scoring
from nbreplay.replay.engine.settings import Settings
from nbreplay.replay.guardrails import guardrails_of
from nbreplay.replay.options import COMPLETED

ENOUGH_ACCEPTED = 1000
"""With fewer accepted rows, exact replay shows little of what a learner can do."""
_SEEDS_APART = 1 << 40


class Study:
    """All that an evaluation's runs share: the open log, the reward model, and the rules.

    Attributes:
        outcomes: the reward, and then each column that a metric reads.
        rewards: the reward's range, net of costs.
        worlds: the reward model, under completed replay.
        cascades: by a policy's label and an outcome, the coefficients of cascade-DR's model.
        guardrails: by a metric's name.
        bandwidths: by a policy's label, where actions are continuous.
        action_curve: there, the value of always playing each of some actions.
    """

    def __init__(
        self, log: Log, specs: Sequence[Spec], settings: Settings, warm: Log | None
    ) -> None:
        self.log, self.specs, self.warm = log, specs, warm
        self.outcomes = outcomes_of(log, settings.reward_range)
        self.rewards = self.outcomes[REWARD].rewards
        self.guardrails = guardrails_of(log.source, settings.guardrails or {})
        self.calibration = estimate_propensities(log) if log.layout.needs_logger_model else None
        for each in filter(None, (log, warm)):
            require_random_labels(each)
        settings = replace(settings, reward_model=settings.reward_model.suited_to(log))
        self.estimation = Estimation(log, settings)
        self.settings = settings = replace(settings, estimators=tuple(self.estimation.specs))
        rule = settings.rule or rule_for(log.layout, settings.learning.learn_from)
        self.rule = rule(self._acceptance())
        self.modelled = any(spec.kind.needs_model for spec in settings.estimators)
        self.modelled |= self.rule.completes
        self.cascades: dict[str, dict[str, Floats]] = {}
        self.bandwidths: dict[str, Bandwidth] = {}
        self.action_curve: dict[float, Estimate] = {}
        self.worlds: Worlds | None = None
        self.fitting_seconds = 0.0

    @property
    def model(self) -> RewardModel | None:
        """The reward's, if an estimator needs one."""
        return self.outcomes[REWARD].model

    @property
    def reads_features(self) -> bool:
        """Whether a learner or the reward model needs them."""
        fitted = self.modelled and (
            self.settings.reward_model.column is None or len(self.outcomes) > 1
        )
        return fitted or any(spec.learns for spec in self.specs)

    @property
    def warm_rows(self) -> int:
        return self.warm.statistics.rows if self.warm else 0

    @property
    def expected_accepted(self) -> float:
        """Whatever the policy, as long as the logger plays all that it does."""
        statistics = self.log.statistics
        c = 1.0 if self.log.layout.is_full_information else self.rule.acceptance.constant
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

    def tally(self, runner: PolicyRunner, view: View, weights: Weights | None = None) -> Tally:
        """An empty one. `weights` are those of the reward's, for a metric's to share."""
        rewards, shared = self.outcomes[view.outcome].rewards, self.rule.acceptance
        estimators, by_slot = self.estimation.estimators(runner, view.weighting, rewards)
        weighs, cap = shared.needs_probabilities, 1 / shared.constant
        tolerated = ESTIMATION_ERROR if self.calibration else 0.0
        if not self.estimation.weightings[view.weighting].has_propensities:
            tolerated = math.inf
        return Tally(estimators, rewards, weighs, cap, tolerated, by_slot, weights)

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

    def fit_models(self) -> None:
        """Each outcome's, if an estimator needs one.

        A metric's is of the reward's kind where that is built in and fitted by folds, else ridge.
        """
        if not self.modelled:
            return
        self.outcomes[REWARD].model, spec = self.fit_model(), self.settings.reward_model
        if self.rule.completes or not spec.is_built_in:
            spec = parse_reward_model("ridge")
        for key, outcome in self.outcomes.items():
            if key != REWARD:
                outcome.model = spec.fit(self.log.with_reward(key), outcome.gross)

    def fit_model(self) -> RewardModel:
        if not self.rule.completes:
            return self.settings.reward_model.fit(self.log, self.outcomes[REWARD].gross)
        began, repeats = time.perf_counter(), self.settings.learning.repeats
        learners = not self.settings.learning.frozen and any(s.learns_online for s in self.specs)
        self.worlds = self.settings.reward_model.fit_worlds(self.log, repeats if learners else 1)
        self.fitting_seconds = time.perf_counter() - began
        return self.worlds

    def predict(self, model: RewardModel, batch: Batch) -> Floats:
        """[n, K] net of costs."""
        costs, predicted = self.log.costs, model.predict(batch)
        return predicted - costs[batch.candidates] if costs.any() else predicted

    def units(self, batch: Batch) -> Ints | None:
        """Those of `Observations`."""
        return batch.unit if self.log.layout.named(["user", "impression"]) else None

    def annotate(self, batch: Batch) -> AnnotatedBatch:
        nothing, ones, never = (constant(value, len(batch)) for value in (0.0, 1.0, False))
        predicted, by_world = None, tuple[Floats, ...]()
        if self.worlds:
            by_world = tuple(world.model.predict(batch) for world in self.worlds.by_repeat[0])
            predicted = by_fold(row_folds(batch), by_world) - self.log.costs[batch.candidates]
        elif self.model:
            predicted = self.predict(self.model, batch)
        reward, at_logged, units = batch.logger_reward, nothing, self.units(batch)
        if batch.all_rewards.size:
            predicted, at_logged = batch.all_rewards, reward
        elif self.model and predicted is not None:
            at_logged = self.model.of_logged(batch, predicted)
        logger = Observations(reward, ones, batch.weight, never, at_logged, nothing, units)
        impressions = Impressions(batch, self.log.layout)
        if self.estimation.by_slot:
            logger = replace(
                logger, slot=impressions.slot, impression=batch.first_row, weight_above=ones
            )
        if loggers := self.log.shape.loggers:
            logger = replace(logger, logger=loggers.of(batch.frame), impression=batch.first_row)
        gain = batch.gross_reward - self.outcomes[REWARD].lowest
        outcomes = {
            key: OutcomeRows(predicted, logger, gain) if key == REWARD else each.rows(batch, logger)
            for key, each in self.outcomes.items()
        }
        for key, each in self.outcomes.items():
            if each.model and self.log.layout.continuous:
                predict_at = partial(each.model.predict_at, batch)
                outcomes[key] = replace(outcomes[key], predict_at=predict_at)
        events = {
            name: each.events(batch, impressions)
            for name, each in self.estimation.weightings.items()
        }
        modelled = frozenset(filter(self.estimation.uses_model, self.estimation.weightings))
        scoring = Scoring(
            self.estimation.weightings, modelled, self.cascades, self.bandwidths, self.rule
        )
        return AnnotatedBatch(batch, impressions, scoring, events, outcomes, by_world)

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
            sample = np.concatenate(
                [batch.propensity for batch in self.log.sample(logged_only=True)]
            )
            c = float(np.quantile(sample, settings.learning.accept_quantile))
        # Replay alone could skip the probabilities, but they are what shows its bias.
        at_risk = (
            settings.learning.accept_quantile > 0 or self.estimation.weighting.may_lack_support
        )
        at_risk |= bool(self.guardrails)
        weighted = any(spec.kind.needs_weights for spec in settings.estimators)
        weigh = at_risk or weighted or settings.against is not None
        weigh |= settings.detailed or settings.exposure
        weigh |= settings.learning.learn_from == COMPLETED
        before = max(spec.saved.record.rows if spec.saved else 0 for spec in self.specs)
        return Acceptance(c, statistics.largest_weight, weigh, rows_before=before)
