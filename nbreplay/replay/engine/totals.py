"""All the sums of an evaluation, or of one group of its runs, over some rows."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from nbreplay.data.feature_checks import LogSurvey
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.differences import Difference
from nbreplay.estimators.models.fit_quality import FitTally
from nbreplay.estimators.ratios import WEIGHTED, Ratio
from nbreplay.estimators.tally import Tally
from nbreplay.replay.engine.curve import CurveTally, period_ends
from nbreplay.replay.engine.further import FurtherSums
from nbreplay.replay.engine.outcomes import REWARD, View, keys_of
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch
from nbreplay.replay.engine.study import Study
from nbreplay.storage.array_file import Arrays

RunKey = tuple[int, int]
"""A policy's index, and a repeat."""


class RunGroup(msgspec.Struct, frozen=True):
    """Some of the policies under some of the seeds, which go through the log together.

    Attributes:
        keeps_log: whether it keeps the figures of the log itself, as one group must.
        sharded: whether nothing in it learns from the log, so that shards can go side by side.
    """

    policies: tuple[int, ...] = msgspec.field(name="places")
    repeats: tuple[int, ...]
    keeps_log: bool = True
    sharded: bool = msgspec.field(default=False, name="in_pieces")

    @classmethod
    def everything(cls, study: Study) -> "RunGroup":
        return cls(tuple(range(len(study.specs))), tuple(range(study.settings.learning.repeats)))

    @property
    def run_keys(self) -> list[RunKey]:
        return [(index, repeat) for index in self.policies for repeat in self.repeats]


class SurveyTally(LogSurvey, Accumulator):
    """The survey of the features, as sums."""

    _merge_ops = {"rows": operator.add, "missing": np.add, "far": np.add, "ends": np.maximum}

    def restore(self, arrays: Arrays, prefix: str = "") -> None:
        """A checkpoint may lack it. It then covers the rows from there on."""
        if f"{prefix}rows" in arrays:
            super().restore(arrays, prefix)


class LogTally(Accumulator):
    """The sums that describe the log itself, whatever the policy.

    Attributes:
        logger: the tally of the log's own rewards.
        user_events: [users] how much of the log each user is.
        survey: None if nothing reads the features.
        metrics: the tally of each column that a metric reads.
        ratios: by a metric's name.
    """

    _merge_ops = {"user_events": np.add}

    def __init__(self, study: Study) -> None:
        log, model = study.log, study.settings.reward_model.label
        self.logger = Tally({}, study.rewards, weighs=True, cap=1.0)
        self.fit = FitTally(model, log.mean_reward) if study.modelled else None
        self.user_events = np.zeros(len(log.users or ()))
        self.survey = SurveyTally(log) if study.reads_features else None
        self.metrics = {
            key: Tally({}, each.rewards, weighs=True, cap=1.0, weights=self.logger.weights)
            for key, each in study.outcomes.items()
            if key != REWARD
        }
        self._pairs = {m.name: keys_of(log, m) for m in log.layout.metrics if len(m.columns) == 2}
        self.ratios = {
            name: Ratio(WEIGHTED, *(study.outcomes[key].rewards for key in keys))
            for name, keys in self._pairs.items()
        }

    def _parts(self) -> Parts:
        own: Parts = {"logger": self.logger, "fit": self.fit, "survey": self.survey}
        return own | {"metrics": self.metrics, "ratios": self.ratios}

    def add(self, annotated: AnnotatedBatch) -> None:
        batch, outcomes = annotated.batch, annotated.outcomes
        for key, tally in ({REWARD: self.logger} | self.metrics).items():
            tally.add(outcomes[key].logger, outcomes[key].gain, np.zeros(0))
        for name, (top, bottom) in self._pairs.items():
            self.ratios[name].add((outcomes[top].logger, outcomes[bottom].logger))
        if self.fit:
            self.fit.add(batch.reward, outcomes[REWARD].logger.predicted, batch.weight)
        if self.survey:
            self.survey.add_batch(batch)
        if len(self.user_events):
            np.add.at(self.user_events, batch.user, batch.weight)


@dataclass
class Totals(Accumulator):
    """Each run's tally, and its difference from the reference under the same seed.

    Only a learner under completed replay has a curve.
    """

    tallies: dict[RunKey, Tally]
    further: dict[RunKey, FurtherSums]
    differences: dict[RunKey, Difference]
    curves: dict[RunKey, CurveTally]
    log: LogTally | None

    @classmethod
    def empty(cls, study: Study, group: RunGroup, runners: Mapping[int, PolicyRunner]) -> "Totals":
        """`runners` has one for each of the group's policies."""
        differences = {
            key: study.estimation.weighting.difference(
                study.rewards, study.log.mean_reward, study.estimation.compares_by_model
            )
            for key in group.run_keys
            if study.settings.against not in (None, key[0])
        }
        headline = View(REWARD, study.estimation.weighting.name)
        tallies = {key: study.tally(runners[key[0]], headline) for key in group.run_keys}
        further = {
            key: FurtherSums(study, runners[key[0]], tally, compared=key in differences)
            for key, tally in tallies.items()
        }
        rows, horizon = study.log.statistics.rows, study.settings.learning.horizon
        curves = {
            key: CurveTally(period_ends(rows, horizon, study.checked_rounds))
            for key in group.run_keys
            if runners[key[0]].copies
        }
        log = LogTally(study) if group.keeps_log else None
        return cls(tallies, further, differences, curves, log)

    def _parts(self) -> Parts:
        return {
            "tallies": {f"({p}, {r})": each for (p, r), each in self.tallies.items()},
            "further": {f"({p}, {r})": each for (p, r), each in self.further.items()},
            "differences": {f"({p}, {r})": each for (p, r), each in self.differences.items()},
            "curves": {f"({p}, {r})": each for (p, r), each in self.curves.items()},
            "log": self.log,
        }

    def of(self, group: RunGroup) -> "Totals":
        """A group's part. What is merged into that is merged into this."""
        keys = group.run_keys
        differences = {key: self.differences[key] for key in keys if key in self.differences}
        tallies = {key: self.tallies[key] for key in keys}
        curves = {key: self.curves[key] for key in keys if key in self.curves}
        further = {key: self.further[key] for key in keys}
        return Totals(tallies, further, differences, curves, self.log if group.keeps_log else None)
