"""A world to search: the actions of a log, each worth the mean of its logged rewards."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.data.side_tables.items import item_rows
from nbreplay.data.simulators.worlds import SimulatedRows
from nbreplay.errors import require


class Arms:
    """The actions of a log that have a reward.

    Attributes:
        means: [actions] by SNIPS where the log has propensities, and else the plain mean.
        items: their features.
    """

    def __init__(self, source: Any, roles: Mapping[str, str] | None) -> None:
        log = Log(source, LogOptions(map=roles, price=0.0), need_propensities=False)
        require(
            log.layout.items is not None and not log.layout.has_pairs,
            f"{log.name}: a search needs each action's own rewards, and its features. Import the "
            "log with --items FILE, or with --embed COLUMN where the actions are texts.",
        )
        assert log.layout.items is not None
        totals, weights = np.zeros((2, len(log.actions)))
        for batch in log.batches(features=False, logged_only=True):
            actions, rewards = batch.action, batch.reward
            weight = batch.weight / np.nan_to_num(batch.propensity, nan=1.0)
            if batch.all_rewards.size:
                actions, rewards = batch.candidates[batch.offered], batch.shown_rewards
                weight = batch.weight.repeat(batch.count)
            np.add.at(totals, actions, weight * rewards)
            np.add.at(weights, actions, weight)
        tried = weights > 0
        require(tried.sum() > 1, f"{log.name}: only one action has a reward. Give a log with more.")
        self.ids, self.means = log.actions.ids.filter(tried), totals[tried] / weights[tried]
        rows = item_rows(log.layout.items, log.actions, log.name).filter(tried)
        self.items = rows.rename({rows.columns[0]: "action"})
        self.notes = [f"The best of the {len(self.ids):,} actions has {self.means.max():.4g}."]
        if left_out := int((~tried).sum()):
            self.notes.append(f"{left_out:,} actions without a reward are left out.")

    def evaluations(self, sizes: list[int]) -> Iterator[SimulatedRows]:
        for size in sizes:
            means = np.tile(self.means, (size, 1))
            yield SimulatedRows(pl.DataFrame({"context": np.ones((size, 1))}), means, means)
