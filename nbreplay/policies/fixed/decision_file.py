"""`--decisions`: the policy that plays what a file says."""

from dataclasses import replace
from typing import Any

from nbreplay.data.batch import Batch
from nbreplay.data.decisions import DecisionFile
from nbreplay.data.log import Log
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
        holds: Any = file.holds.removeprefix("candidate-")
        self._column = column = Column(name=file.column, holds=holds)
        column.bind(log)
        self.reads, self.traits = (file.event,), column.traits
        if file.unused:
            self.remarks = (
                f"{file.unused:,} events of {file.source.name} are not among the replayed rows. "
                "That is as it should be if the log is a sample or is filtered.",
            )

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        if self._file.holds == "candidate-scores":
            scores = self._file.candidate_scores(batch)
            sample_all(Greedy(scores), scores.shape[1], plan, out)
        else:
            joined = replace(batch, source=self._file.source, frame=self._file.rows(batch))
            self._column.decide(joined, plan, out)
