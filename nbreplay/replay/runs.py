"""One policy under one seed, and the batch as all runs share it."""

from dataclasses import dataclass, field, replace

import numpy as np

from nbreplay.data.arrays import Floats, Mask
from nbreplay.data.batch import Batch
from nbreplay.estimators.differences import Side
from nbreplay.estimators.intervals import Spread
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.tally import Tally
from nbreplay.policies.sampler import Decisions, Plan
from nbreplay.replay.acceptance import Acceptance
from nbreplay.replay.players import Player


@dataclass(frozen=True)
class Scene:
    """A batch, with what is worked out once for all policies.

    Attributes:
        predicted: [n, K] the reward model's predictions, net of costs.
        missing: [n, K] the candidates without support.
        logger: the rows as the logging policy met them.
        gain: [n] each reward above the lowest possible, before costs.
    """

    batch: Batch
    predicted: Floats | None
    missing: Mask | None
    logger: Observations
    gain: Floats

    def observe(self, out: Decisions) -> Observations:
        direct = self.logger.direct
        if self.predicted is not None:
            direct = np.einsum("nk,nk->n", out.distribution, self.predicted)
        weight = out.probability / self.batch.propensity
        return replace(self.logger, weight=weight, accepted=out.accepted, direct=direct)

    def filter(self, keep: Mask) -> "Scene":
        predicted = None if self.predicted is None else self.predicted[keep]
        return Scene(
            self.batch.filter(keep), predicted, None, self.logger.filter(keep), self.gain[keep]
        )


@dataclass
class SideRun:
    """Non-stationary DR replay accepts other rows, so it teaches a copy of the policy."""

    player: Player
    estimator: NonStationaryDR
    accepted: int = 0

    def step(self, scene: Scene, acceptance: Acceptance) -> None:
        for period in self.estimator.periods(scene.batch.first_row):
            part = scene.filter(period)
            rule = replace(acceptance, constant=self.estimator.constant, by_probability=True)
            out = self.player.play(part.batch, rule.plan(part.batch, self.player.seed))
            self.accepted += int(out.accepted.sum())
            self.estimator.add(part.observe(out))


@dataclass(frozen=True)
class Run:
    player: Player
    tally: Tally
    side_runs: dict[str, SideRun] = field(default_factory=dict)

    def step(self, scene: Scene, acceptance: Acceptance, plan: Plan) -> Side:
        for side_run in self.side_runs.values():
            side_run.step(scene, acceptance)
        out = self.player.play(scene.batch, plan)
        rows = scene.observe(out)
        self.tally.add(rows, scene.gain, self._unsupported(out, scene.missing))
        return Side(rows, out.distribution if self.player.knows_all_actions else None)

    def result(self, estimator: str) -> Spread | None:
        if side_run := self.side_runs.get(estimator):
            return side_run.estimator.result(self.tally.weights)
        return self.tally.result(estimator)

    def _unsupported(self, out: Decisions, missing: Mask | None) -> Floats:
        """[n] the probability of an action that is not on offer, or that is never logged."""
        share = np.zeros(len(out.chosen))
        if self.player.fixed and self.player.fixed.names_actions:
            share += out.chosen < 0
        if missing is not None:
            share += np.einsum("nk,nk->n", out.distribution, missing)
        return share
