"""One policy under one seed, and the batch as all runs share it."""

from dataclasses import dataclass, replace

import numpy as np

from nbreplay.arrays import Floats, Mask, constant
from nbreplay.data.batch import Batch
from nbreplay.estimators.basic import Estimator
from nbreplay.estimators.differences import PolicyRows
from nbreplay.estimators.intervals import RunEstimate
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.tally import Tally
from nbreplay.estimators.weighting import Weighting
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.replay.engine.completion import Completion, Paths
from nbreplay.replay.engine.feedback import FeedbackRule
from nbreplay.replay.engine.probes import Probe
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.storage.array_file import Arrays


@dataclass(frozen=True)
class RunOutput(PolicyRows):
    """What one run did on a batch.

    Attributes:
        unsupported: [n] the probability of an action that is not on offer, or is never logged.
        paths: those of a learner under completed replay.
    """

    decisions: Decisions
    unsupported: Floats
    paths: Paths | None = None


@dataclass(frozen=True)
class AnnotatedBatch:
    """A batch, with what is worked out once for all policies.

    Attributes:
        predicted: [n, K] the reward model's predictions, net of costs.
        missing: [n, K] the candidates without support.
        logger: the rows as the logging policy met them.
        gain: [n] each reward above the lowest possible, before costs.
        by_world: under completed replay, what each fold's world predicts for all rows.
        completion: what those teach, in one repeat.
    """

    batch: Batch
    weighting: Weighting
    predicted: Floats | None
    missing: Mask | None
    logger: Observations
    gain: Floats
    by_world: tuple[Floats, ...] = ()
    completion: Completion | None = None

    def observe(self, out: Decisions) -> Observations:
        direct = self.logger.direct
        if self.predicted is not None:
            direct = np.einsum("nk,nk->n", out.distribution, self.predicted)
        weight = self.weighting.weights(self.batch, out)
        return replace(self.logger, weight=weight, accepted=out.accepted, direct=direct)

    @property
    def as_logged(self) -> Observations:
        """The logger's own rows. It played the logged action, so its DR score is the reward."""
        return replace(self.logger, direct=self.logger.predicted)

    def play(self, runner: PolicyRunner, plan: ReplayPlan, explained: bool = False) -> RunOutput:
        if self.completion and runner.copies:
            assert self.predicted is not None
            out, paths = self.completion.play(runner, plan, explained, self.predicted)
        else:
            out, paths = runner.play(self.batch, plan, explained), None
        unsupported = constant(0.0, len(out.chosen))
        if runner.traits.names_actions:
            unsupported = unsupported + (out.chosen < 0)
        if self.missing is not None:
            unsupported = unsupported + np.einsum("nk,nk->n", out.distribution, self.missing)
        distribution = out.distribution if runner.traits.knows_all_actions else None
        is_logger = runner.traits.is_logger
        rows = replace(self.as_logged, accepted=out.accepted) if is_logger else self.observe(out)
        return RunOutput(rows, distribution, out, unsupported, paths, is_logger=is_logger)

    def filter(self, keep: Mask) -> "AnnotatedBatch":
        return replace(
            self,
            batch=self.batch.filter(keep),
            predicted=None if self.predicted is None else self.predicted[keep],
            missing=None,
            logger=self.logger.filter(keep),
            gain=self.gain[keep],
            by_world=tuple(each[keep] for each in self.by_world),
        )


@dataclass
class EstimatorRun:
    """The run of an estimator that has its own feedback rule, on its own copy of the policy."""

    runner: PolicyRunner
    rule: FeedbackRule
    estimator: Estimator
    accepted: int = 0

    def play(self, annotated: AnnotatedBatch) -> None:
        for period in self.rule.periods(annotated.batch):
            part = annotated.filter(period)
            output = part.play(self.runner, self.rule.plan(part.batch, self.runner.seed))
            self.accepted += int(output.decisions.accepted.sum())
            self.estimator.add(output.rows)

    def arrays(self) -> Arrays:
        return {"accepted": np.array(self.accepted)} | self.estimator.arrays()

    def restore(self, arrays: Arrays, prefix: str) -> None:
        self.accepted = int(arrays[f"{prefix}accepted"])
        self.estimator.restore(arrays, prefix)


@dataclass(frozen=True)
class PolicyRun:
    """One policy under one seed. `tally` is its part of the engine's totals."""

    runner: PolicyRunner
    tally: Tally
    probes: list[Probe]
    estimator_runs: dict[str, EstimatorRun]

    def play(self, annotated: AnnotatedBatch, plan: ReplayPlan, explained: bool) -> RunOutput:
        for run in self.estimator_runs.values():
            run.play(annotated)
        explained |= any(probe.needs_scores for probe in self.probes)
        output = annotated.play(self.runner, plan, explained)
        for probe in self.probes:
            probe.add(annotated.batch, output.decisions)
        return output

    def result(self, estimator: str) -> RunEstimate | None:
        if run := self.estimator_runs.get(estimator):
            return run.estimator.result(self.tally.weights)
        return self.tally.result(estimator)
