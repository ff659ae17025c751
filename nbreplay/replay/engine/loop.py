"""One pass over the log: each batch is read once, and every policy and seed goes through it."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Protocol

from nbreplay.data.batch import Batch
from nbreplay.data.catalogue import shortlisted
from nbreplay.data.reading.prefetch import read_ahead
from nbreplay.data.reading.shards import Offset, by_shard
from nbreplay.policies.fixed.ranker import RankerPolicy
from nbreplay.policies.sampling.sampler import ReplayPlan
from nbreplay.replay.engine.feedback import ESTIMATOR_RULES, warm_up
from nbreplay.replay.engine.probes import probes_for
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch, EstimatorRun, PolicyRun, RunOutput
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import RunGroup, Totals

WARMING, REPLAYING, FINISHED = range(3)


class Reader(Protocol):
    """Whatever needs raw columns of the log in each batch."""

    @property
    def reads(self) -> tuple[str, ...]: ...


class Observer(Protocol):
    """An object that is shown all that the policies do. `reads` names the columns that it needs."""

    reads: tuple[str, ...]
    needs_all_candidates: bool

    def on_warm_start(self, batch: Batch) -> None:
        """Rows of the warm-start log."""

    def on_batch(self, annotated: AnnotatedBatch, plan: ReplayPlan) -> None:
        """A new batch, with the first repeat's plan."""

    def on_decisions(
        self, annotated: AnnotatedBatch, repeat: int, outputs: Sequence[RunOutput]
    ) -> None:
        """Each policy's output under one seed."""


class Engine:
    """The loop that takes a group of runs through the log.

    Args:
        admit: is shown each policy's first runner before more are started, and may refuse.

    Attributes:
        runs: by a policy's index, a run per seed.
        references: by repeat, the policy that the others are compared with, if it is not in `runs`.
        totals, shard: the sums over the finished shards, and over the one that it is in.
        phase, offset: which log it is in, and where.
    """

    def __init__(
        self,
        study: Study,
        group: RunGroup,
        admit: Callable[[PolicyRunner], None] = lambda runner: None,
    ) -> None:
        self.study, self.group, self.log, self.settings = study, group, study.log, study.settings
        self.first_repeats: dict[int, PolicyRunner] = {}
        for index in group.policies:
            self.first_repeats[index] = study.runner(index, group.repeats[0])
            admit(self.first_repeats[index])
        self.totals, self.shard = self.empty(group), self.empty(group)
        self.runs = {
            at: [self._start(at, repeat) for repeat in group.repeats] for at in group.policies
        }
        self.references: dict[int, PolicyRunner] = {}
        if (against := self.settings.against) is not None and against not in group.policies:
            self.references = {repeat: study.runner(against, repeat) for repeat in group.repeats}
        self.phase, self.offset = WARMING if study.warm else REPLAYING, Offset()

    def empty(self, group: RunGroup) -> Totals:
        return Totals.empty(self.study, group, self.first_repeats)

    def _start(self, index: int, repeat: int) -> PolicyRun:
        study, first = self.study, repeat == self.group.repeats[0]
        runner = self.first_repeats[index] if first else study.runner(index, repeat)
        if runner.copies and repeat == 0:
            study.add_checks(index, runner)
        own_runs = {}
        for spec in study.estimation.specs_for(runner):
            if spec.kind.feedback_rule:
                estimator = spec.make(study.rewards, study.estimation.facts)
                rule = ESTIMATOR_RULES[spec.kind.feedback_rule](study.rule, estimator)
                own_runs[spec.label] = EstimatorRun(study.runner(index, repeat), rule, estimator)
        probes = probes_for(runner, self.log, self.settings.exposure, study.rule.accepts_rows)
        return PolicyRun(runner, self.totals.further[index, repeat].tallies, probes, own_runs)

    @property
    def runners(self) -> list[PolicyRunner]:
        runs = [run for repeats in self.runs.values() for run in repeats]
        copies = [own.runner for run in runs for own in run.estimator_runs.values()]
        first = [*(run.runner for run in runs), *copies, *self.references.values()]
        return [*first, *(copy for runner in first for copy in runner.copies.values())]

    def steps(
        self, observers: Sequence[Observer], until: int | None = None, overlap: bool = True
    ) -> Generator[int, None, None]:
        """Go on from the offset, and yield each batch's length. There it can be stored.

        Args:
            until: the first row of a shard, before which it finishes.
            overlap: whether a second thread reads.
        """
        if self.phase == WARMING:
            yield from self._warm_up(observers)
        rows = self.log.statistics.rows
        batches = self.batches(observers) if self.offset.row < rows else iter(())
        for batch in read_ahead(batches) if overlap else batches:
            for starts_shard, part in by_shard(batch, self.log.statistics.shards):
                if part.row[0] == until:
                    return self._finish()
                if starts_shard and part.row[0]:
                    self.totals.merge(self.shard)
                    self.shard = self.empty(self.group)
                self.play(self.study.annotate(part), observers)
            self.offset = Offset.after(batch)
            yield len(batch)
        yield from self._past_the_end()
        return self._finish()

    def _past_the_end(self) -> Iterator[int]:
        """Up to the horizon, learners meet the log's rows again, and only the worlds pay them."""
        last = self.study.last_round if self.totals.curves else 0
        while self.offset.row < last:
            for batch in self.batches(()):
                batch = batch.filter(batch.first_row < last)
                self._simulate(self.study.annotate(batch))
                self.offset = Offset.after(batch)
                yield len(batch)
                if self.offset.row >= last:
                    return
            self.offset = Offset(self.offset.row, 0)

    def _simulate(self, shared: AnnotatedBatch) -> None:
        for number, repeat in enumerate(self.group.repeats):
            plan = self.study.rule.plan(shared.batch, self.settings.seeds[repeat])
            annotated = self.study.completed(shared, repeat)
            for index, runs in self.runs.items():
                if curve := self.shard.curves.get((index, repeat)):
                    output = annotated.play(runs[number].runner, plan)
                    assert output.paths is not None
                    curve.add(annotated.batch, output.rows, output.paths)

    def _finish(self) -> None:
        self.totals.merge(self.shard)
        self.phase, self.shard = FINISHED, self.empty(self.group)

    def batches(self, observers: Sequence[Observer]) -> Iterator[Batch]:
        """From the offset on, with only the columns that are needed."""
        models = [each.model for each in self.study.outcomes.values() if each.model]
        runners = self.runners
        probes = [probe for runs in self.runs.values() for run in runs for probe in run.probes]
        readers: list[Reader] = [
            *self.study.estimation.weightings.values(),
            self.study.rule,
            *models,
            *observers,
            *runners,
            *probes,
        ]
        columns = [column for reader in readers for column in reader.reads]
        learners = bool(observers) or any(runner.learner is not None for runner in runners)
        features = learners or any(model.needs_features for model in models)
        features |= self.group.keeps_log and self.study.reads_features
        shortlists = self.shortlists(observers)
        has_ranker = any(isinstance(runner.policy, RankerPolicy) for runner in runners)
        batches = self.log.batches(
            features=features,
            columns=columns,
            since=self.offset,
            logged_only=shortlists,
            copies_items=learners or has_ranker or any(model.copies_items for model in models),
            # Late rows join the next batch, and so must have its width.
            narrow=not self.settings.learning.delay,
        )
        if not shortlists:
            return batches
        return (shortlisted(each, [one.shortlist(each) for one in runners]) for each in batches)

    def shortlists(self, observers: Sequence[Observer]) -> bool:
        """Whether a batch needs only the candidates that some policy might play."""
        all_have = all(runner.traits.has_shortlist for runner in self.runners)
        needs_all = any(each.needs_all_candidates for each in observers)
        needs_all |= self.study.rule.needs_all_candidates
        return self.log.is_large and all_have and not needs_all

    def _warm_up(self, observers: Sequence[Observer]) -> Iterator[int]:
        warm, learners = self.study.warm, [each for each in self.runners if each.learner]
        assert warm is not None
        columns = [column for runner in learners for column in runner.reads_in(warm)]
        for batch in warm.batches(features=True, columns=columns, since=self.offset):
            for runner in learners:
                warm_up(runner, batch, warm.statistics.largest_weight)
            for observer in observers:
                observer.on_warm_start(batch)
            self.offset = Offset.after(batch)
            yield len(batch)
        self.phase, self.offset = REPLAYING, Offset()
        yield 0

    def play(self, annotated: AnnotatedBatch, observers: Sequence[Observer]) -> None:
        """One batch, through every policy under every seed."""
        batch, shard, against = annotated.batch, self.shard, self.settings.against
        explained, completes = bool(observers), any(runner.copies for runner in self.runners)
        if shard.log:
            shard.log.add(annotated)
        for number, repeat in enumerate(self.group.repeats):
            plan = self.study.rule.plan(batch, self.settings.seeds[repeat])
            annotated = self.study.completed(annotated, repeat) if completes else annotated
            for observer in observers if number == 0 else ():
                observer.on_batch(annotated, plan)
            reference = None
            if self.references:
                reference = annotated.play(self.references[repeat], plan)
            elif against is not None:
                reference = self.runs[against][number].play(annotated, plan, explained)
            outputs = []
            for index, runs in self.runs.items():
                run = runs[number]
                if reference and index == against:
                    output = reference
                else:
                    output = run.play(annotated, plan, explained)
                shard.further[index, repeat].add(annotated, output, reference)
                if reference and (difference := shard.differences.get((index, repeat))):
                    difference.add(output, reference, annotated.headline_events.propensity)
                if output.paths:
                    shard.curves[index, repeat].add(batch, output.rows, output.paths)
                if observers:
                    outputs.append(output)
            for observer in observers:
                observer.on_decisions(annotated, repeat, outputs)
