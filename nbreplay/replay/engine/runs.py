"""One policy under one seed, and the batch as all runs share it."""

from dataclasses import dataclass, field, replace

import numpy as np

from nbreplay.arrays import Floats, Mask, constant
from nbreplay.data.batch import Batch
from nbreplay.estimators.differences import PolicyRows
from nbreplay.estimators.intervals import RunEstimate
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.tally import Tally
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.replay.engine.feedback import Acceptance
from nbreplay.replay.engine.probes import Probe
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.storage.array_file import Arrays


@dataclass(frozen=True)
class RunOutput:
    """What one run did on a batch.

    Attributes:
        unsupported: [n] the probability of an action that is not on offer, or is never logged.
    """

    decisions: Decisions
    side: PolicyRows
    unsupported: Floats


@dataclass(frozen=True)
class AnnotatedBatch:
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

    def step(self, runner: PolicyRunner, plan: ReplayPlan, explained: bool = False) -> RunOutput:
        out = runner.play(self.batch, plan, explained)
        unsupported = constant(0.0, len(out.chosen))
        if runner.traits.names_actions:
            unsupported = unsupported + (out.chosen < 0)
        if self.missing is not None:
            unsupported = unsupported + np.einsum("nk,nk->n", out.distribution, self.missing)
        side = PolicyRows(
            self.observe(out), out.distribution if runner.traits.knows_all_actions else None
        )
        return RunOutput(out, side, unsupported)

    def filter(self, keep: Mask) -> "AnnotatedBatch":
        predicted = None if self.predicted is None else self.predicted[keep]
        return AnnotatedBatch(
            self.batch.filter(keep), predicted, None, self.logger.filter(keep), self.gain[keep]
        )


@dataclass
class DrReplayRun:
    """Non-stationary DR replay accepts other rows, so it teaches a copy of the policy."""

    runner: PolicyRunner
    estimator: NonStationaryDR
    accepted: int = 0

    def step(self, annotated: AnnotatedBatch, acceptance: Acceptance) -> None:
        for period in self.estimator.periods(annotated.batch.first_row):
            part = annotated.filter(period)
            rule = replace(acceptance, constant=self.estimator.constant, by_probability=True)
            out = self.runner.play(part.batch, rule.plan(part.batch, self.runner.seed))
            self.accepted += int(out.accepted.sum())
            self.estimator.add(part.observe(out))

    def arrays(self) -> Arrays:
        return {"accepted": np.array(self.accepted)} | self.estimator.arrays()

    def restore(self, arrays: Arrays, prefix: str) -> None:
        self.accepted = int(arrays[f"{prefix}accepted"])
        self.estimator.restore(arrays, prefix)


@dataclass(frozen=True)
class PolicyRun:
    """`tally` is its part of the engine's ledger."""

    runner: PolicyRunner
    tally: Tally
    probes: list[Probe]
    side_runs: dict[str, DrReplayRun] = field(default_factory=dict)

    def step(
        self, annotated: AnnotatedBatch, acceptance: Acceptance, plan: ReplayPlan, explained: bool
    ) -> RunOutput:
        for side_run in self.side_runs.values():
            side_run.step(annotated, acceptance)
        explained |= any(probe.needs_scores for probe in self.probes)
        step = annotated.step(self.runner, plan, explained)
        for probe in self.probes:
            probe.add(annotated.batch, step.decisions)
        return step

    def result(self, estimator: str) -> RunEstimate | None:
        if side_run := self.side_runs.get(estimator):
            return side_run.estimator.result(self.tally.weights)
        return self.tally.result(estimator)
