"""One pass over the log: each batch is read once, and every policy and seed goes through it."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Protocol

from nbreplay.data.batch import Batch
from nbreplay.data.reading.prefetch import read_ahead
from nbreplay.data.reading.shards import Offset, by_shard
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.policies.sampling.sampler import ReplayPlan
from nbreplay.replay.engine.feedback import warm_rows
from nbreplay.replay.engine.probes import probes_for
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch, DrReplayRun, PolicyRun, RunOutput
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import RunGroup, Totals
from nbreplay.replay.progress import Begin

WARMING, REPLAYING, FINISHED = range(3)


class Observer(Protocol):
    """Is shown all that the policies do. `reads` names the raw columns that it needs."""

    reads: tuple[str, ...]

    def on_warm_start(self, batch: Batch) -> None:
        """Rows of the warm-start log."""

    def on_batch(self, annotated: AnnotatedBatch, plan: ReplayPlan) -> None:
        """A new batch, with the first repeat's plan."""

    def on_decisions(
        self, annotated: AnnotatedBatch, repeat: int, steps: Sequence[RunOutput]
    ) -> None:
        """Each policy's step under one seed."""


class Engine:
    """
    Args:
        admit: is shown each policy's first player before more are started, and may refuse.

    Attributes:
        runs: by a policy's place, a run per seed.
        references: by repeat, the policy that the others are compared with, if another lane has it.
        totals, shard: the sums over the finished pieces, and over the one that it is in.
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
        runner, side_runs = self.first_repeats[index] if first else study.runner(index, repeat), {}
        for spec in self.settings.estimators:
            if spec.kind is NonStationaryDR and runner.traits.knows_all_actions:
                estimator = spec.make(study.rewards, self.log.statistics.smallest_propensity)
                assert isinstance(estimator, NonStationaryDR)
                side_runs[spec.label] = DrReplayRun(study.runner(index, repeat), estimator)
        probes = probes_for(runner, self.log, self.settings.exposure)
        return PolicyRun(runner, self.totals.tallies[index, repeat], probes, side_runs)

    @property
    def runners(self) -> list[PolicyRunner]:
        runs = [run for repeats in self.runs.values() for run in repeats]
        copies = [side.runner for run in runs for side in run.side_runs.values()]
        return [*(run.runner for run in runs), *copies, *self.references.values()]

    def run(self, begin: Begin, *observers: Observer) -> None:
        advance = begin(self.log.statistics.rows + self.study.warm_rows)
        for rows in self.steps(observers):
            advance(rows)

    def steps(
        self, observers: Sequence[Observer], until: int | None = None, overlap: bool = True
    ) -> Generator[int, None, None]:
        """Go on from the mark, and yield each batch's length. There it can be stored and resumed.

        Args:
            until: the first row of a piece, before which it finishes.
            overlap: whether a second thread reads.
        """
        if self.phase == WARMING:
            yield from self._warm_up(observers)
        batches = self.batches(observers)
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
        return self._finish()

    def _finish(self) -> None:
        self.totals.merge(self.shard)
        self.phase, self.shard = FINISHED, self.empty(self.group)

    def batches(self, observers: Sequence[Observer]) -> Iterator[Batch]:
        """From the mark on, with only the columns that are needed."""
        model, runners = self.study.model, self.runners
        probes = [probe for runs in self.runs.values() for run in runs for probe in run.probes]
        readers = [self.study.support, model, *observers, *runners, *probes]
        columns = [column for reader in readers if reader for column in reader.reads]
        learners = bool(observers) or any(runner.learner is not None for runner in runners)
        features = learners or (model is not None and model.needs_features)
        return self.log.batches(features=features, columns=columns, since=self.offset)

    def _warm_up(self, observers: Sequence[Observer]) -> Iterator[int]:
        warm, learners = self.study.warm, [each for each in self.runners if each.learner]
        assert warm is not None
        columns = [column for runner in learners for column in runner.reads_in(warm)]
        for batch in warm.batches(features=True, columns=columns, since=self.offset):
            for runner in learners:
                runner.teach(batch, warm_rows(batch, runner.seed, warm.statistics.largest_weight))
            for observer in observers:
                observer.on_warm_start(batch)
            self.offset = Offset.after(batch)
            yield len(batch)
        self.phase, self.offset = REPLAYING, Offset()
        yield 0

    def play(self, annotated: AnnotatedBatch, observers: Sequence[Observer]) -> None:
        batch, acceptance, shard = annotated.batch, self.study.acceptance, self.shard
        if shard.log:
            shard.log.add(annotated)
        for number, repeat in enumerate(self.group.repeats):
            plan = acceptance.plan(batch, self.settings.seeds[repeat])
            for observer in observers if number == 0 else ():
                observer.on_batch(annotated, plan)
            ask = (annotated, acceptance, plan, bool(observers))
            against = self.settings.against
            steps = []
            if self.references:
                reference = annotated.step(self.references[repeat], plan)
            elif against is not None:
                reference = self.runs[against][number].step(*ask)
            for index, runs in self.runs.items():
                step = reference if index == against else runs[number].step(*ask)
                shard.tallies[index, repeat].add(step.side.rows, annotated.gain, step.unsupported)
                if difference := shard.differences.get((index, repeat)):
                    difference.add(step.side, reference.side, batch.propensity)
                if observers:
                    steps.append(step)
            for observer in observers:
                observer.on_decisions(annotated, repeat, steps)
