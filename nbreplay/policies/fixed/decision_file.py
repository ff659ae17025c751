"""`--decisions`: the policy that plays what a file says."""

from dataclasses import replace
from typing import Any

import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.decision_forms import RANKING
from nbreplay.data.decisions import DecisionFile
from nbreplay.data.log import Log
from nbreplay.policies.base import Traits
from nbreplay.policies.fixed.column import Column
from nbreplay.policies.fixed.scoring import ScoringPolicy
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan


class FromFile(ScoringPolicy):
    """A policy that plays what a file of decisions says, as `column` does for a column."""

    def __init__(self, table: Any, opened: list[DecisionFile]) -> None:
        self._table, self._opened = table, opened

    def start(self, log: Log) -> None:
        if not self._opened:
            self._opened.append(DecisionFile(self._table, log))
        self._file = file = self._opened[0]
        self.source = file.source
        self.reads, self.remarks = (file.key.in_log,), tuple(file.remarks)
        self.traits = Traits(has_shortlist=file.best is not None and not self.temperature)
        self._column = None
        self.prepare(log)
        if file.form.holds != RANKING:
            (name,) = file.form.columns.values()
            holds: Any = file.form.holds
            self._column = Column(name=name, holds=holds, temperature=self.temperature)
            self._column.bind(log)
            self.traits = self._column.traits

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        if self._column:
            self._column.decide(self._joined(batch), plan, out)
        else:
            self.play_list(self._file.candidate_scores(batch), plan, out)

    def numbers(self, batch: Batch) -> tuple[Floats, Floats | None]:
        assert self._column
        return self._column.numbers(self._joined(batch))

    def shortlist(self, batch: Batch) -> Ints:
        if self._column:
            return self._column.shortlist(self._joined(batch))
        return self._file.shortlist(batch)

    def contents(self) -> tuple[pl.Series, pl.DataFrame]:
        return self._file.contents()

    def _joined(self, batch: Batch) -> Batch:
        return replace(batch, source=self._file.source, frame=self._file.rows(batch))
