"""One pass over the log: each batch is read once, and every policy and seed goes through it."""

from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from nbreplay.data.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.differences import Difference
from nbreplay.estimators.intervals import Range, reward_range
from nbreplay.estimators.models.base import RewardModel
from nbreplay.estimators.models.fit import FitTally
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.propensities import estimate_propensities
from nbreplay.estimators.support import Support
from nbreplay.estimators.tally import Tally
from nbreplay.policies.sampler import Plan
from nbreplay.policies.specs import Spec
from nbreplay.replay.acceptance import Acceptance, warm_rows
from nbreplay.replay.players import Player
from nbreplay.replay.probes import probes_for
from nbreplay.replay.progress import Begin
from nbreplay.replay.runs import Run, Scene, SideRun, Step
from nbreplay.replay.settings import Settings


class Watcher(Protocol):
    """Is shown all that the policies do. `reads` names the raw columns that it needs."""

    reads: tuple[str, ...]

    def meet(self, batch: Batch) -> None:
        """Rows of the warm-start log."""

    def begin(self, scene: Scene, plan: Plan) -> None:
        """A new batch, with the first repeat's plan."""

    def see(self, scene: Scene, repeat: int, steps: Sequence[Step]) -> None:
        """Each policy's step under one seed."""


class Engine:
    """
    Attributes:
        rewards: their range, net of costs.
        runs: for each policy, a run per seed.
        differences: by a policy's place, its difference from the reference under each seed.
        logger: the tally of the log's own rewards.
        user_events: [users] how much of the log each user is.
    """

    def __init__(
        self, log: Log, specs: Sequence[Spec], settings: Settings, warm: Log | None
    ) -> None:
        self.log, self.settings, self.warm, survey = log, settings, warm, log.survey
        seen = survey.lowest_reward, survey.highest_reward, survey.binary
        self._unrewarded = 0.0 if survey.binary else survey.lowest_reward
        self._gross = gross = reward_range(*seen, settings.reward_range)
        self.rewards = Range(
            gross.low - float(log.costs.max()), gross.high - float(log.costs.min())
        )
        self.calibration = estimate_propensities(log) if log.layout.logging == "estimate" else None
        self._support = Support(log)
        self.acceptance = self._acceptance(
            max(spec.saved.entry.rows if spec.saved else 0 for spec in specs)
        )
        self.runs = [[self._start(spec, seed) for seed in settings.seeds] for spec in specs]
        self.logger = Tally({}, self.rewards, weighs=True, cap=1.0)
        self.user_events = np.zeros(len(log.users or ()))
        modelled = any(recipe.kind.needs_model for recipe in settings.estimators)
        self._model = self.fit_model() if modelled else None
        self.fit = FitTally(settings.reward_model.label, log.mean_reward) if modelled else None
        self.differences = {
            place: [Difference(self.rewards, log.mean_reward, modelled) for _ in settings.seeds]
            for place in range(len(specs))
            if settings.against not in (None, place)
        }

    def fit_model(self) -> RewardModel:
        return self.settings.reward_model.fit(self.log, self._gross)

    def predict(self, model: RewardModel, batch: Batch) -> Floats:
        """[n, K] net of costs."""
        costs, predicted = self.log.costs, model.predict(batch)
        return predicted - costs[batch.candidates] if costs.any() else predicted

    def _acceptance(self, rows_before: int) -> Acceptance:
        settings, survey = self.settings, self.log.survey
        constant = survey.smallest_propensity
        if settings.accept_quantile:
            sample = np.concatenate([batch.propensity for batch in self.log.sample()])
            constant = float(np.quantile(sample, settings.accept_quantile))
        # Replay alone could skip the probabilities, but they are what shows its bias.
        at_risk = settings.accept_quantile > 0 or self._support.may_be_missing
        weighted = any(recipe.kind.needs_weights for recipe in settings.estimators)
        weigh = at_risk or weighted or settings.against is not None or settings.detailed
        from_all = settings.learn_from == "all"
        return Acceptance(constant, survey.largest_weight, from_all, weigh, rows_before=rows_before)

    def _start(self, spec: Spec, seed: int) -> Run:
        new_player = partial(Player, spec, self.log, seed, self.warm, self.settings.mode)
        player, estimators, side_runs = new_player(), {}, {}
        for recipe in self.settings.estimators:
            if player.knows_all_actions or not recipe.kind.needs_model:
                estimator = recipe.make(self.rewards, self.log.survey.smallest_propensity)
                if isinstance(estimator, NonStationaryDR):
                    side_runs[recipe.label] = SideRun(new_player(), estimator)
                else:
                    estimators[recipe.label] = estimator
        tally = Tally(estimators, self.rewards, self.acceptance.weigh, 1 / self.acceptance.constant)
        return Run(player, tally, probes_for(player, self.log), side_runs)

    def run(self, begin: Begin, *watchers: Watcher) -> None:
        advance = begin(self.log.survey.rows + (self.warm.survey.rows if self.warm else 0))
        runs = [run for repeats in self.runs for run in repeats]
        players = [run.player for run in runs]
        players += [side.player for run in runs for side in run.side_runs.values()]
        if self.warm:
            columns = [c for each in players if not each.fixed for c in each.reads_in(self.warm)]
            for batch in self.warm.batches(features=True, columns=columns):
                for player in players:
                    player.teach(
                        batch, warm_rows(batch, player.seed, self.warm.survey.largest_weight)
                    )
                for watcher in watchers:
                    watcher.meet(batch)
                advance(len(batch))
        probes = [probe for run in runs for probe in run.probes]
        readers = [self._support, self._model, *watchers, *players, *probes]
        columns = [column for reader in readers if reader for column in reader.reads]
        learners = bool(watchers) or any(player.fixed is None for player in players)
        features = learners or (self._model is not None and self._model.needs_features)
        for batch in self.log.batches(features=features, columns=columns):
            self._step(self._scene(batch), watchers)
            advance(len(batch))

    def _scene(self, batch: Batch) -> Scene:
        predicted, at_logged = None, (nothing := np.zeros(len(batch)))
        if self._model:
            predicted = self.predict(self._model, batch)
            at_logged = batch.at_logged(predicted)
        units = batch.unit if self.log.layout.named(["user", "impression"]) else None
        logger = Observations(
            batch.reward, nothing + 1, batch.weight, nothing > 0, at_logged, nothing, units
        )
        gain = batch.gross_reward - self._unrewarded
        return Scene(batch, predicted, self._support.missing(batch), logger, gain)

    def _step(self, scene: Scene, watchers: Sequence[Watcher]) -> None:
        batch, against = scene.batch, self.settings.against or 0
        self.logger.add(scene.logger, scene.gain, np.zeros(len(batch)))
        if self.fit:
            self.fit.add(batch.reward, scene.logger.predicted, batch.weight)
        if self.log.users:
            np.add.at(self.user_events, batch.user, batch.weight)
        for repeat, seed in enumerate(self.settings.seeds):
            plan = self.acceptance.plan(batch, seed)
            for watcher in watchers if repeat == 0 else ():
                watcher.begin(scene, plan)
            ask = scene, self.acceptance, plan, bool(watchers)
            reference, steps = self.runs[against][repeat].step(*ask), []
            for place, repeats in enumerate(self.runs):
                step = reference if place == against else repeats[repeat].step(*ask)
                if differences := self.differences.get(place):
                    differences[repeat].add(step.side, reference.side, batch.propensity)
                if watchers:
                    steps.append(step)
            for watcher in watchers:
                watcher.see(scene, repeat, steps)
