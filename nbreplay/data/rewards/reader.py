"""From a frame's columns to its rewards and metrics, whichever way the log states them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, constant, flatten, is_list
from nbreplay.data.batch import Batch, by_candidate
from nbreplay.data.ids import Vocabulary
from nbreplay.data.rewards.costs import RowCosts, for_candidates
from nbreplay.data.rewards.judge import Correction, check_scores
from nbreplay.data.rewards.pairs import PairShares, check_winner, with_rival
from nbreplay.data.schema.roles import TOTAL_COST, Layout, LogOptions
from nbreplay.data.validation import RowValidator

_IF_EMPTY = "Fill it in, with 0 where nothing happened"


class RewardReader:
    """The part of decoding that concerns outcomes.

    Attributes:
        correction: that of a judged log, once `fit` has seen its labels.
    """

    def __init__(self, layout: Layout, options: LogOptions, actions: Vocabulary) -> None:
        self._layout, self._actions = layout, actions
        has_costs = bool(layout.named(["costs", TOTAL_COST]))
        self._costs = RowCosts(layout, options, actions) if has_costs else None
        self.correction: Correction | None = None
        self._pairs: PairShares | None = None

    def fit(self, name: str, batches: Callable[[], Iterable[Batch]]) -> None:
        """Learn what some logs need to know of all their rows. For those it takes a pass."""
        if self._layout.get("judge"):
            self.correction = Correction.fit(name, self._layout, batches())
        elif self._layout.has_pairs and self._layout.logging == "estimate":
            self._pairs = PairShares.count(batches())

    def check_sources(self, checks: RowValidator) -> None:
        """Check the user's columns before those that are worked out from them."""
        layout = self._layout
        if lists := layout.get("all_rewards"):
            offers = layout.columns["candidates"]
            count = flatten(checks.frame[offers])[1]
            checks.flag(count == 0, offers, "lists no action", "Leave that row out")
            checks.per_candidate(lists, count, max(int(count.max()), 1))
        check_winner(checks, layout)

    def logged(self, checks: RowValidator) -> Floats:
        """[n] the logged action's reward. A judged row has 0 until `fit` has seen the labels."""
        if not self._layout.get("judge"):
            return checks.numbers(self._layout.columns["reward"])
        rows = check_scores(checks, self._layout)
        return self.correction.rewards(rows) if self.correction else constant(0.0, len(rows.score))

    def completed(self, checks: RowValidator, batch: Batch) -> Batch:
        """With the other candidates' rewards, less the costs by row, and with its metrics."""
        layout, total = self._layout, None
        if lists := layout.get("all_rewards"):
            batch = replace(batch, all_rewards=for_candidates(checks, lists, batch))
        if layout.has_pairs:
            batch = with_rival(checks, batch, layout, self._actions)
        if self._pairs:
            batch = replace(batch, propensity=self._pairs.of(batch))
        if self._costs:
            batch, total = self._costs.net(checks, batch)
        return self._with_metrics(checks, batch, total)

    def _with_metrics(self, checks: RowValidator, batch: Batch, total: Floats | None) -> Batch:
        added = []
        for column in self._layout.metric_columns:
            is_plain = not is_list(checks.present(column, _IF_EMPTY).dtype)
            if total is not None and column == self._layout.get(TOTAL_COST):
                values = total
            elif is_plain and not batch.all_rewards.size:
                checks.numbers(column)
                continue
            else:
                values = np.ascontiguousarray(for_candidates(checks, column, batch))
            added.append(pl.Series(column, batch.at_logged(values)))
            added += [pl.Series(by_candidate(column), values)] if batch.all_rewards.size else []
        return replace(batch, frame=batch.frame.with_columns(added)) if added else batch
