"""One policy under one seed, and the batch as all runs share it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nbreplay.arrays import Floats, Mask, constant, with_rows
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.estimators.basic import Estimator
from nbreplay.estimators.continuous.bandwidth import Bandwidth
from nbreplay.estimators.differences import PolicyRows
from nbreplay.estimators.intervals import RunEstimate
from nbreplay.estimators.observations import Observations, OutcomeRows
from nbreplay.estimators.tally import Tally
from nbreplay.estimators.weighting import Events, Weighed, Weighting
from nbreplay.policies.base import Traits
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.policies.sampling.slates import SlateChoice
from nbreplay.replay.engine.completion import Completion, Paths
from nbreplay.replay.engine.feedback import FeedbackRule
from nbreplay.replay.engine.outcomes import REWARD, View
from nbreplay.replay.engine.probes import Probe
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.storage.array_file import Arrays


@dataclass(frozen=True)
class RunOutput(PolicyRows):
    """What one run did on a batch.

    Attributes:
        unsupported: [n] the probability of an action that is not on offer, or is never logged.
        paths: those of a learner under completed replay.
        views: its rows for each outcome and weighting, of which it is itself the first.
        missing: `unsupported` for each weighting.
    """

    decisions: Decisions
    unsupported: Floats
    paths: Paths | None
    views: dict[View, PolicyRows]
    missing: dict[str, Floats]

    @property
    def by_outcome(self) -> dict[str, PolicyRows]:
        """Under the headline's weighting."""
        first = next(iter(self.missing))
        return {view.outcome: rows for view, rows in self.views.items() if view.weighting == first}


@dataclass(frozen=True)
class Scoring:
    """How decisions become observations. The attributes are those of the `Study`.

    Attributes:
        modelled: the weightings whose rows come with a model's values.
    """

    weightings: Mapping[str, Weighting]
    modelled: frozenset[str]
    cascades: Mapping[str, Mapping[str, Floats]]
    bandwidths: Mapping[str, Bandwidth]
    rule: FeedbackRule


@dataclass(frozen=True)
class AnnotatedBatch:
    """A batch, with what is worked out once for all policies.

    Attributes:
        events: by weighting, the headline's first.
        outcomes: the reward's rows, and then each metric's.
        by_world: under completed replay, what each fold's world predicts for all rows.
        completion: what those teach, in one repeat.
    """

    batch: Batch
    impressions: Impressions
    scoring: Scoring
    events: dict[str, Events]
    outcomes: dict[str, OutcomeRows]
    by_world: tuple[Floats, ...] = ()
    completion: Completion | None = None

    @property
    def predicted(self) -> Floats | None:
        """[n, K] the reward model's predictions, net of costs."""
        return self.outcomes[REWARD].predicted

    @property
    def headline_events(self) -> Events:
        return next(iter(self.events.values()))

    @property
    def as_logged(self) -> dict[str, PolicyRows]:
        """The logging policy's rows, by outcome."""
        return {
            key: PolicyRows(each.as_logged, None, is_logger=True)
            for key, each in self.outcomes.items()
        }

    def play(self, runner: PolicyRunner, plan: ReplayPlan, explained: bool = False) -> RunOutput:
        traits, every = runner.traits, self.scoring.weightings
        weightings = [each for each in every.values() if not each.needs_of(traits)]
        if self.completion and runner.copies:
            assert self.predicted is not None
            out, paths = self.completion.play(runner, plan, explained, self.predicted)
        else:
            ranked = any(each.needs_ranking for each in weightings)
            out, paths = self.scoring.rule.play(runner, self.batch, plan, explained, ranked), None
        bandwidth = self.scoring.bandwidths.get(runner.label)
        numbers = runner.numbers(self.batch, bandwidth.value) if bandwidth else None
        prefix = runner.stated_prefix(self.batch)
        choice = SlateChoice(self.batch, self.impressions, out, prefix, numbers)
        distribution = out.distribution if traits.knows_all_actions else None
        views, missing = {}, {}
        for weighting in weightings:
            missing[weighting.name] = self._unsupported(traits, choice, self.events[weighting.name])
            for key, rows in self._observe(runner, choice, weighting).items():
                view = View(key, weighting.name)
                views[view] = PolicyRows(rows, distribution, is_logger=traits.is_logger)
        rows, unsupported = next(iter(views.values())).rows, missing[weightings[0].name]
        return RunOutput(
            rows, distribution, out, unsupported, paths, views, missing, is_logger=traits.is_logger
        )

    def _unsupported(self, traits: Traits, choice: SlateChoice, events: Events) -> Floats:
        out = choice.decisions
        unsupported: Floats = constant(0.0, len(out.chosen))
        if choice.numbers:
            unsupported = unsupported + choice.numbers.outside
        if traits.names_actions:
            unsupported = unsupported + (out.chosen < 0)
        if events.missing is not None:
            unsupported = unsupported + np.einsum("nk,nk->n", out.distribution, events.missing)
        return unsupported

    def _observe(
        self, runner: PolicyRunner, choice: SlateChoice, weighting: Weighting
    ) -> dict[str, Observations]:
        if runner.traits.is_logger:
            accepted = choice.decisions.accepted
            return {k: replace(o.as_logged, accepted=accepted) for k, o in self.outcomes.items()}
        weighed = weighting.weigh(choice, self.events[weighting.name])
        cascades = self.scoring.cascades.get(runner.label, {})
        return self.observe(choice, weighting, weighed, cascades)

    def observe(
        self,
        choice: SlateChoice,
        weighting: Weighting,
        weighed: Weighed,
        cascades: Mapping[str, Floats],
    ) -> dict[str, Observations]:
        """Each outcome's rows under these weights."""
        found, modelled = {}, weighting.name in self.scoring.modelled
        for key, outcome in self.outcomes.items():
            if not modelled or key in cascades:
                predicted = outcome.predicted if modelled else None
                outcome = replace(outcome, predicted=predicted, cascade=cascades.get(key))
            found[key] = weighting.observe(outcome, weighed, choice, self.events[weighting.name])
        return found

    def filter(self, keep: Mask) -> "AnnotatedBatch":
        batch = self.batch.filter(keep)
        return replace(
            self,
            batch=batch,
            impressions=self.impressions.of(batch),
            events={name: with_rows(each, keep) for name, each in self.events.items()},
            outcomes={key: each.filter(keep) for key, each in self.outcomes.items()},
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
            self.estimator.add(output.views[View(REWARD, self.estimator.weighting)].rows)

    def arrays(self) -> Arrays:
        return {"accepted": np.array(self.accepted)} | self.estimator.arrays()

    def restore(self, arrays: Arrays, prefix: str) -> None:
        self.accepted = int(arrays[f"{prefix}accepted"])
        self.estimator.restore(arrays, prefix)


@dataclass(frozen=True)
class PolicyRun:
    """One policy under one seed. `tallies` are its part of the engine's totals."""

    runner: PolicyRunner
    tallies: Mapping[View, Tally]
    probes: list[Probe]
    estimator_runs: dict[str, EstimatorRun]

    @property
    def tally(self) -> Tally:
        """That of the reward, under the headline's weighting."""
        return next(iter(self.tallies.values()))

    def play(self, annotated: AnnotatedBatch, plan: ReplayPlan, explained: bool) -> RunOutput:
        for run in self.estimator_runs.values():
            run.play(annotated)
        explained |= any(probe.needs_scores for probe in self.probes)
        output = annotated.play(self.runner, plan, explained)
        for probe in self.probes:
            probe.add(annotated.batch, output.decisions)
        return output

    def result(self, estimator: str, view: View) -> RunEstimate | None:
        if view.outcome == REWARD and (run := self.estimator_runs.get(estimator)):
            return run.estimator.result(self.tallies[view].weights)
        return self.tallies[view].result(estimator)
