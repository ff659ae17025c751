"""All the sums of an evaluation, or of one lane of it, over some rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from nbreplay.estimators.accumulators.base import Parts, Running
from nbreplay.estimators.differences import Difference
from nbreplay.estimators.models.fit_quality import FitTally
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.estimators.tally import Tally
from nbreplay.replay.engine.runner import Player
from nbreplay.replay.engine.runs import Scene
from nbreplay.replay.engine.study import Study

Seat = tuple[int, int]
"""A policy's place, and a repeat."""


class Lane(msgspec.Struct, frozen=True):
    """Some of the policies under some of the seeds, which go through the log together.

    Attributes:
        keeps_log: whether it keeps the figures of the log itself, as one lane must.
        in_pieces: whether nothing in it learns from the log, so that pieces can go side by side.
    """

    places: tuple[int, ...]
    repeats: tuple[int, ...]
    keeps_log: bool = True
    in_pieces: bool = False

    @classmethod
    def everything(cls, study: Study) -> "Lane":
        return cls(tuple(range(len(study.specs))), tuple(range(study.settings.repeats)))

    @property
    def seats(self) -> list[Seat]:
        return [(place, repeat) for place in self.places for repeat in self.repeats]


class LogTally(Running):
    """
    Attributes:
        logger: the tally of the log's own rewards.
        user_events: [users] how much of the log each user is.
    """

    _merge_ops = {"user_events": np.add}

    def __init__(self, study: Study) -> None:
        log, model = study.log, study.settings.reward_model.label
        self.logger = Tally({}, study.rewards, weighs=True, cap=1.0)
        self.fit = FitTally(model, log.mean_reward) if study.modelled else None
        self.user_events = np.zeros(len(log.users or ()))

    def _parts(self) -> Parts:
        return {"logger": self.logger, "fit": self.fit}

    def add(self, scene: Scene) -> None:
        batch = scene.batch
        self.logger.add(scene.logger, scene.gain, np.zeros(0))
        if self.fit:
            self.fit.add(batch.reward, scene.logger.predicted, batch.weight)
        if len(self.user_events):
            np.add.at(self.user_events, batch.user, batch.weight)


@dataclass
class Ledger(Running):
    """`differences` are those from the reference under the same seed."""

    tallies: dict[Seat, Tally]
    differences: dict[Seat, Difference]
    log: LogTally | None

    @classmethod
    def blank(cls, study: Study, lane: Lane, players: Mapping[int, Player]) -> "Ledger":
        """`players` has one for each of the lane's places."""
        differences = {
            seat: Difference(study.rewards, study.log.mean_reward, study.modelled)
            for seat in lane.seats
            if study.settings.against not in (None, seat[0])
        }
        tallies = {seat: _tally(study, players[seat[0]]) for seat in lane.seats}
        return cls(tallies, differences, LogTally(study) if lane.keeps_log else None)

    def _parts(self) -> Parts:
        return {
            "tallies": {f"({p}, {r})": each for (p, r), each in self.tallies.items()},
            "differences": {f"({p}, {r})": each for (p, r), each in self.differences.items()},
            "log": self.log,
        }

    def of(self, lane: Lane) -> "Ledger":
        """A lane's part. What is merged into that is merged into this."""
        seats = lane.seats
        differences = {seat: self.differences[seat] for seat in seats if seat in self.differences}
        tallies = {seat: self.tallies[seat] for seat in seats}
        return Ledger(tallies, differences, self.log if lane.keeps_log else None)


def _tally(study: Study, player: Player) -> Tally:
    estimators = {
        recipe.label: recipe.make(study.rewards, study.log.survey.smallest_propensity)
        for recipe in study.settings.estimators
        if recipe.kind is not NonStationaryDR
        and (player.knows_all_actions or not recipe.kind.needs_model)
    }
    return Tally(estimators, study.rewards, study.acceptance.weigh, 1 / study.acceptance.constant)
