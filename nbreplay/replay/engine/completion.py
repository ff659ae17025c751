"""Completed replay: a copy of the learner for each fold, taught by that fold's world.

A copy plays every row. It is taught the logged reward where it chose the logged action outside its
fold, and a draw from its world elsewhere. Only its choices on its own fold are scored, so no scored
reward reaches the learner or the model that scores it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nbreplay.arrays import Array, Floats, Ints, Mask, read_only
from nbreplay.data.batch import Batch
from nbreplay.estimators.models.examples import WORLD_FOLDS, row_folds
from nbreplay.estimators.models.worlds import World, Worlds
from nbreplay.kernels.random import Stream
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.replay.engine.runner import PolicyRunner

FOLD_COPIES = tuple(f"fold {fold}" for fold in range(1, WORLD_FOLDS))
"""The learner itself serves the first fold. Checkpoints store the names of its copies."""
RIVAL, EXACT = "rival", "exact"


@dataclass(frozen=True)
class Paths:
    """What a learner's copies did on a batch, beside the choices that are scored.

    Attributes:
        values: [folds, n] the reward model's prediction for each fold's copy's choice.
        in_rival: [2, n] the same for the copy in the rival world, then that world's own prediction.
        accepted: the rows that exact replay accepted for its copy.
    """

    values: Floats
    in_rival: Floats | None
    accepted: Mask | None


@dataclass(frozen=True)
class _Lesson:
    """What one world teaches on a batch. `predicted` and `drawn` are [n, K], net of costs."""

    batch: Batch
    predicted: Floats
    drawn: Floats


class Completion:
    """A batch as the worlds of one repeat complete it, which all learners share.

    Args:
        costs: [actions].
        simulated: whether these rows come again, past the log's end, and teach no logged reward.
        exact: the plan of exact replay, for the copy that checks the first rounds.
        first: the first repeat's worlds' predictions, before costs.
    """

    def __init__(
        self,
        batch: Batch,
        worlds: Worlds,
        repeat: int,
        seed: int,
        costs: Floats,
        simulated: bool,
        exact: ReplayPlan | None,
        first: Sequence[Floats],
    ) -> None:
        self._batch, self._seed, self._exact = batch, seed, exact
        self._costs, self._simulated = costs[batch.candidates], simulated
        self._folds, self._rival = row_folds(batch), None
        self._lessons = [
            self._lesson(world, fold, world.model.predict(batch) if repeat else first[fold])
            for fold, world in enumerate(worlds.by_repeat[repeat])
        ]
        if worlds.rival and not repeat and not simulated:
            self._rival = self._lesson(worlds.rival, 0, worlds.rival.model.predict(batch))

    def _lesson(self, world: World, fold: int, predicted: Floats) -> _Lesson:
        batch, noise = self._batch, Stream(self._seed, f"world/{fold}")
        real = (self._folds != fold) & (not self._simulated)
        drawn = world.draw(predicted, noise.uniform(batch.row, 1)) - self._costs
        drawn[real, batch.logged[real]] = batch.reward[real]
        if (side := batch.side_rewards).size:
            others = world.draw(predicted, noise.uniform(batch.row, 1 + side.shape[1])[:, 1:])
            hidden = ~real[:, None] & ~np.isnan(side)
            batch = replace(batch, side_rewards=np.where(hidden, others - self._costs, side))
        if (facets := batch.facet_rewards).size:
            batch = replace(batch, facet_rewards=np.where(real[:, None], facets, np.nan))
        return _Lesson(batch, predicted - self._costs, read_only(drawn))

    def play(
        self, runner: PolicyRunner, plan: ReplayPlan, explained: bool, predicted: Floats
    ) -> tuple[Decisions, Paths]:
        """Each row's decision by its fold's copy. The first copy names all the clusters."""
        copies = [runner, *(runner.copies[name] for name in FOLD_COPIES)]
        played = [
            _play(each, lesson, plan, explained)
            for each, lesson in zip(copies, self._lessons, strict=True)
        ]
        values = np.stack([_at(predicted, out.chosen) for out in played])
        in_rival = accepted = None
        if self._rival and RIVAL in runner.copies:
            chosen = _play(runner.copies[RIVAL], self._rival, plan, explained=False).chosen
            in_rival = np.stack([_at(predicted, chosen), _at(self._rival.predicted, chosen)])
        if self._exact and EXACT in runner.copies:
            accepted = runner.copies[EXACT].play(self._batch, self._exact).accepted
        scored = Decisions._make(
            by_fold(self._folds, list(each)) for each in zip(*played, strict=True)
        )
        return scored._replace(cluster=played[0].cluster), Paths(values, in_rival, accepted)


def by_fold(folds: Ints, arrays: Sequence[Array]) -> Array:
    """Each row from its fold's array."""
    return np.asarray(np.stack(arrays)[folds, np.arange(len(folds))])


def _play(runner: PolicyRunner, lesson: _Lesson, plan: ReplayPlan, explained: bool) -> Decisions:
    """Each copy has its own luck, from its own seed."""
    plan = plan._replace(key=Stream(runner.seed, "actions").key)
    return runner.play(lesson.batch, plan, explained, lesson.drawn)


def _at(values: Floats, places: Ints) -> Floats:
    return values[np.arange(len(places)), places]
