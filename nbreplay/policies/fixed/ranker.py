"""A user's fixed ranker, fed a frame with a row per round and candidate."""

from dataclasses import fields, replace

import numpy as np
import polars as pl

from nbreplay.arrays import flatten, pad_rows
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column, refuse_outcome, require_column
from nbreplay.data.side_tables.items import item_rows
from nbreplay.errors import require
from nbreplay.policies.base import Traits
from nbreplay.policies.fixed.basic import FixedPolicy
from nbreplay.policies.protocol import Choice, Greedy, Ranker
from nbreplay.policies.sampling.choices import sample_all
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan


class RankerPolicy(FixedPolicy):
    """A user's `Ranker`, as a policy."""

    traits = Traits()

    def __init__(self, ranker: Ranker) -> None:
        self.ranker = ranker

    @property
    def owner(self) -> Ranker:
        return self.ranker

    def start(self, log: Log) -> None:
        require(not isinstance(self.ranker.columns, str), "its `columns` must be a list of names.")
        self._names = [name for name in self.ranker.columns if name != "candidate"]
        self._per_candidate = log.layout.get("arm_features")
        self._items = log.actions.ids.alias("candidate").to_frame()
        self._from_log: dict[str, str] = {}
        items = log.layout.items
        for name in self._names:
            # The item table wins: a log's copy of an item's column describes the logged action.
            if items is not None and (column := find_column(name, items.columns[1:])):
                values = item_rows(items, log.actions, log.name)[column]
                self._items = self._items.with_columns(values.alias(name))
            else:
                self._from_log[name] = require_column(log.source, name, "the ranker")
                refuse_outcome(log.source, log.layout, self._from_log[name], "a ranker's input")
        self.reads = tuple(self._from_log.values())

    def decide(self, batch: Batch, plan: ReplayPlan, out: Decisions) -> None:
        rounds = np.repeat(np.arange(len(batch)), batch.count)
        columns = [
            flatten(batch.frame[column])[0].alias(name)
            if column == self._per_candidate
            else batch.frame[column].gather(rounds).alias(name)
            for name, column in self._from_log.items()
        ]
        frame: pl.DataFrame = self._items[batch.candidates[batch.offered]].with_columns(columns)
        answer = self.ranker.score(frame[[*self._names, "candidate"]])
        choice = answer if isinstance(answer, Choice) else Greedy(answer)
        width, by_round = batch.candidates.shape[1], {}
        for field in fields(choice):
            if np.ndim(values := getattr(choice, field.name)):
                values = np.asarray(values, dtype=np.float64)
                require(
                    len(values) == frame.height,
                    f"it returned {len(values):,} scores for {frame.height:,} rows. Give one each.",
                )
                by_round[field.name] = pad_rows(values, batch.count, width)
        sample_all(replace(choice, **by_round), width, plan, out)  # type: ignore[arg-type]
