"""One pass over the log: each batch is read once, and every policy and seed goes through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nbreplay.data.arrays import Floats, Mask
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.registry import fit_reward_model
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.registry import ESTIMATORS
from nbreplay.estimators.support import Support
from nbreplay.estimators.tally import Tally
from nbreplay.policies.sampler import Decisions
from nbreplay.policies.specs import Spec
from nbreplay.replay.acceptance import Acceptance, warm_rows
from nbreplay.replay.players import Player
from nbreplay.replay.settings import Settings

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Run:
    """One policy under one seed."""

    player: Player
    tally: Tally


class Engine:
    """
    Attributes:
        runs: for each policy, a run per seed.
        logger: the tally of the log's own rewards.
        user_events: [users] how much of the log each user is.
    """

    def __init__(
        self, log: Log, specs: Sequence[Spec], settings: Settings, warm: Log | None
    ) -> None:
        self.log, self.settings, self.warm = log, settings, warm
        self.rewards = settings.rewards(log)
        kinds = [ESTIMATORS[name] for name in settings.estimators]
        self._support = Support(log)
        # Replay alone could skip the probabilities, but they are what shows its bias.
        at_risk = settings.accept_quantile > 0 or self._support.may_be_missing
        weigh = at_risk or any(kind.needs_weights for kind in kinds)
        learn_from_all = settings.learn_from == "all"
        constant = _acceptance_constant(log, settings.accept_quantile)
        self.acceptance = Acceptance(constant, log.survey.largest_weight, learn_from_all, weigh)
        self.runs = [[self._start(spec, seed) for seed in settings.seeds] for spec in specs]
        self.logger = Tally(["snips"], self.rewards, weighs=True)
        self.user_events = np.zeros(len(log.users or ()))
        self.model = None
        if any(kind.needs_model for kind in kinds):
            self.model = fit_reward_model(settings.reward_model, log, self.rewards)

    def _start(self, spec: Spec, seed: int) -> Run:
        player = Player(spec, self.log, seed, self.warm)
        blind = player.fixed is not None and not player.fixed.knows_all_actions
        names = [n for n in self.settings.estimators if not (blind and ESTIMATORS[n].needs_model)]
        return Run(
            player, Tally(names, self.rewards, self.acceptance.weigh, 1 / self.acceptance.constant)
        )

    def run(self, advance: Advance, batch_size: int | None = None) -> None:
        players = [run.player for repeats in self.runs for run in repeats]
        if self.warm:
            for batch in self.warm.batches(features=True, size=batch_size):
                for player in players:
                    player.teach(
                        batch, warm_rows(batch, player.seed, self.warm.survey.largest_weight)
                    )
                advance(len(batch))
        readers = [self._support, self.model, *(player.fixed for player in players)]
        columns = [column for reader in readers if reader for column in reader.reads]
        learners = any(player.fixed is None for player in players)
        features = learners or (self.model is not None and self.model.needs_features)
        for batch in self.log.batches(features=features, columns=columns, size=batch_size):
            self._step(batch)
            advance(len(batch))

    def _step(self, batch: Batch) -> None:
        predicted = self.model.predict(batch) if self.model else None
        missing, nothing = self._support.missing(batch), np.zeros(len(batch))
        at_logged = nothing if predicted is None else batch.at_logged(predicted)
        units = batch.unit if self.log.layout.named(["user", "impression"]) else None

        def observed(weight: Floats, accepted: Mask, direct: Floats) -> Observations:
            return Observations(
                batch.reward, weight, batch.weight, accepted, at_logged, direct, units
            )

        self.logger.add(observed(nothing + 1, nothing > 0, nothing), nothing)
        if self.log.users:
            np.add.at(self.user_events, batch.user, batch.weight)
        for repeat, seed in enumerate(self.settings.seeds):
            plan = self.acceptance.plan(batch, seed)
            for run in (repeats[repeat] for repeats in self.runs):
                out = run.player.play(batch, plan)
                direct = (
                    nothing
                    if predicted is None
                    else np.einsum("nk,nk->n", out.distribution, predicted)
                )
                rows = observed(out.probability / batch.propensity, out.accepted, direct)
                run.tally.add(rows, _unsupported(run.player, out, missing))


def _unsupported(player: Player, out: Decisions, missing: Mask | None) -> Floats:
    """[n] the policy's probability of an action that is not on offer, or that is never logged."""
    share = np.zeros(len(out.chosen))
    if player.fixed and player.fixed.names_actions:
        share += out.chosen < 0
    if missing is not None:
        share += np.einsum("nk,nk->n", out.distribution, missing)
    return share


def _acceptance_constant(log: Log, quantile: float) -> float:
    if not quantile:
        return log.survey.smallest_propensity
    return float(
        np.quantile(np.concatenate([batch.propensity for batch in log.sample()]), quantile)
    )
