"""One pass over the log: each batch is read once, and every policy and seed goes through it."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Protocol

from nbreplay.data.batch import Batch
from nbreplay.data.reading.prefetch import read_ahead
from nbreplay.data.reading.shards import Mark, by_piece
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.policies.sampling.sampler import Plan
from nbreplay.replay.engine.feedback import warm_rows
from nbreplay.replay.engine.probes import probes_for
from nbreplay.replay.engine.runner import Player
from nbreplay.replay.engine.runs import Run, Scene, SideRun, Step
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import Lane, Ledger
from nbreplay.replay.progress import Begin

WARMING, REPLAYING, FINISHED = range(3)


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
    Args:
        admit: is shown each policy's first player before more are started, and may refuse.

    Attributes:
        runs: by a policy's place, a run per seed.
        references: by repeat, the policy that the others are compared with, if another lane has it.
        ledger, piece: the sums over the finished pieces, and over the one that it is in.
        phase, mark: which log it is in, and where.
    """

    def __init__(
        self, study: Study, lane: Lane, admit: Callable[[Player], None] = lambda player: None
    ) -> None:
        self.study, self.lane, self.log, self.settings = study, lane, study.log, study.settings
        self.firsts: dict[int, Player] = {}
        for place in lane.places:
            self.firsts[place] = study.player(place, lane.repeats[0])
            admit(self.firsts[place])
        self.ledger, self.piece = self.blank(lane), self.blank(lane)
        self.runs = {at: [self._start(at, repeat) for repeat in lane.repeats] for at in lane.places}
        self.references: dict[int, Player] = {}
        if (against := self.settings.against) is not None and against not in lane.places:
            self.references = {repeat: study.player(against, repeat) for repeat in lane.repeats}
        self.phase, self.mark = WARMING if study.warm else REPLAYING, Mark()

    def blank(self, lane: Lane) -> Ledger:
        return Ledger.blank(self.study, lane, self.firsts)

    def _start(self, place: int, repeat: int) -> Run:
        study, first = self.study, repeat == self.lane.repeats[0]
        player, side_runs = self.firsts[place] if first else study.player(place, repeat), {}
        for recipe in self.settings.estimators:
            if recipe.kind is NonStationaryDR and player.knows_all_actions:
                estimator = recipe.make(study.rewards, self.log.survey.smallest_propensity)
                assert isinstance(estimator, NonStationaryDR)
                side_runs[recipe.label] = SideRun(study.player(place, repeat), estimator)
        probes = probes_for(player, self.log, self.settings.exposure)
        return Run(player, self.ledger.tallies[place, repeat], probes, side_runs)

    @property
    def players(self) -> list[Player]:
        runs = [run for repeats in self.runs.values() for run in repeats]
        copies = [side.player for run in runs for side in run.side_runs.values()]
        return [*(run.player for run in runs), *copies, *self.references.values()]

    def run(self, begin: Begin, *watchers: Watcher) -> None:
        advance = begin(self.log.survey.rows + self.study.warm_rows)
        for rows in self.steps(watchers):
            advance(rows)

    def steps(
        self, watchers: Sequence[Watcher], until: int | None = None, overlap: bool = True
    ) -> Generator[int, None, None]:
        """Go on from the mark, and yield each batch's length. There it can be stored and resumed.

        Args:
            until: the first row of a piece, before which it finishes.
            overlap: whether a second thread reads.
        """
        if self.phase == WARMING:
            yield from self._warm_up(watchers)
        batches = self.batches(watchers)
        for batch in read_ahead(batches) if overlap else batches:
            for starts_piece, part in by_piece(batch, self.log.survey.pieces):
                if part.row[0] == until:
                    return self._finish()
                if starts_piece and part.row[0]:
                    self.ledger.merge(self.piece)
                    self.piece = self.blank(self.lane)
                self.play(self.study.scene(part), watchers)
            self.mark = Mark.after(batch)
            yield len(batch)
        return self._finish()

    def _finish(self) -> None:
        self.ledger.merge(self.piece)
        self.phase, self.piece = FINISHED, self.blank(self.lane)

    def batches(self, watchers: Sequence[Watcher]) -> Iterator[Batch]:
        """From the mark on, with only the columns that are needed."""
        model, players = self.study.model, self.players
        probes = [probe for runs in self.runs.values() for run in runs for probe in run.probes]
        readers = [self.study.support, model, *watchers, *players, *probes]
        columns = [column for reader in readers if reader for column in reader.reads]
        learners = bool(watchers) or any(player.fixed is None for player in players)
        features = learners or (model is not None and model.needs_features)
        return self.log.batches(features=features, columns=columns, since=self.mark)

    def _warm_up(self, watchers: Sequence[Watcher]) -> Iterator[int]:
        warm, learners = self.study.warm, [each for each in self.players if not each.fixed]
        assert warm is not None
        columns = [column for player in learners for column in player.reads_in(warm)]
        for batch in warm.batches(features=True, columns=columns, since=self.mark):
            for player in learners:
                player.teach(batch, warm_rows(batch, player.seed, warm.survey.largest_weight))
            for watcher in watchers:
                watcher.meet(batch)
            self.mark = Mark.after(batch)
            yield len(batch)
        self.phase, self.mark = REPLAYING, Mark()
        yield 0

    def play(self, scene: Scene, watchers: Sequence[Watcher]) -> None:
        batch, acceptance, piece = scene.batch, self.study.acceptance, self.piece
        if piece.log:
            piece.log.add(scene)
        for number, repeat in enumerate(self.lane.repeats):
            plan = acceptance.plan(batch, self.settings.seeds[repeat])
            for watcher in watchers if number == 0 else ():
                watcher.begin(scene, plan)
            ask, against, steps = (
                (scene, acceptance, plan, bool(watchers)),
                self.settings.against,
                [],
            )
            if self.references:
                reference = scene.step(self.references[repeat], plan)
            elif against is not None:
                reference = self.runs[against][number].step(*ask)
            for place, runs in self.runs.items():
                step = reference if place == against else runs[number].step(*ask)
                piece.tallies[place, repeat].add(step.side.rows, scene.gain, step.unsupported)
                if difference := piece.differences.get((place, repeat)):
                    difference.add(step.side, reference.side, batch.propensity)
                if watchers:
                    steps.append(step)
            for watcher in watchers:
                watcher.see(scene, repeat, steps)
