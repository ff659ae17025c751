"""`--decisions`: the policy that plays what a file says."""

from dataclasses import replace
from typing import Any

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.decision_forms import RANKING
from nbreplay.data.decisions import DecisionFile
from nbreplay.data.log import Log
from nbreplay.data.ranking import UNSCORED
from nbreplay.policies.base import Traits
from nbreplay.policies.fixed.basic import Column, FixedPolicy
from nbreplay.policies.protocol import Greedy
from nbreplay.policies.sampling.choices import sample_all
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan


class FromFile(FixedPolicy):
    """A policy that plays what a file of decisions says, as `column` does for a column."""

    def __init__(self, table: Any, opened: list[DecisionFile]) -> None:
        self._table, self._opened = table, opened

    def start(self, log: Log) -> None:
        if not self._opened:
            self._opened.append(DecisionFile(self._table, log))
        self._file = file = self._opened[0]
        self.source = file.source
        self.reads, self.remarks = (file.key.in_log,), tuple(file.remarks)
        self.traits, self._column = Traits(), None
        if file.form.holds != RANKING:
            (name,) = file.form.columns.values()
            holds: Any = file.form.holds
            self._column = Column(name=name, holds=holds)
            self._column.bind(log)
            self.traits = self._column.traits

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        if self._column:
            joined = replace(batch, source=self._file.source, frame=self._file.rows(batch))
            self._column.decide(joined, plan, out)
        else:
            scores = self._file.candidate_scores(batch)
            sample_all(Greedy(scores), scores.shape[1], plan, out)
            # A run explains each choice, and must show that a candidate had no score.
            out.estimates[out.estimates == UNSCORED] = np.nan
