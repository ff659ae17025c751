"""A file of decisions that a model made elsewhere, joined to a log by event id or by user."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.decision_forms import RANKING, find_form, find_key, id_columns
from nbreplay.data.ids import Vocabulary, as_ids
from nbreplay.data.log import Log
from nbreplay.data.ranking import UNSCORED, Ranking
from nbreplay.data.side_tables.items import open_table
from nbreplay.data.validation import RowValidator
from nbreplay.errors import listing, require

_UNUSED = np.iinfo(np.int64).max


class DecisionFile:
    """A file of decisions, in memory. Opening it checks that each row of the log has one.

    Attributes:
        key, form: what joins it to the log, and how it states its decisions.
        best: on a large catalogue, the actions of each key of a ranking that could fill a slot.
        remarks: what the user should know about how it fits the log.
    """

    def __init__(self, table: Any, log: Log) -> None:
        self.source = source = open_table(table, id_columns(log))
        require(source.rows > 0, f"{source.name} has no rows. Give a decision for each event.")
        self.key = key = find_key(source, log)
        self.form = form = find_form(source, log, key)
        self._frame = pl.concat(source.read([key.in_file, *form.columns.values()]))
        checks = RowValidator(source, self._frame)
        ids = as_ids(checks.present(key.in_file))
        checks.flag(ids.is_null().to_numpy(), key.in_file, "is not a whole number or a string")
        if not form.columns.keys() & {"score", "rank"}:
            remedy = "Keep one of them" + ", or add a `score` or `rank`" * (form.holds == "action")
            checks.flag(~ids.is_first_distinct().to_numpy(), key.in_file, "repeats an id", remedy)
        checks.stop()
        self._keys = Vocabulary(ids.unique(maintain_order=True))
        self._ranking = None
        if form.holds == RANKING:
            self._ranking = Ranking(checks, form.columns, self._keys.index(ids), log.actions)
        self.best = None
        if self._ranking and log.is_large:
            self.best = self._ranking.best(len(self._keys), log.shape.slots)
        self.remarks = self._match(log)

    def contents(self) -> tuple[pl.Series, pl.DataFrame]:
        """Each row's id, and its decision."""
        return self._frame[self.key.in_file], self._frame[list(self.form.columns.values())]

    def rows(self, batch: Batch) -> pl.DataFrame:
        """The file's row for each of the batch's, unless it is a ranking."""
        return self._frame[self._place(batch)]

    def candidate_scores(self, batch: Batch) -> Floats:
        """[n, K] of a ranking. A candidate that it leaves out has `UNSCORED`."""
        assert self._ranking is not None
        return self._ranking.scores(self._place(batch), batch)

    def shortlist(self, batch: Batch) -> Ints:
        assert self.best is not None
        return self.best[self._place(batch)]

    def _place(self, batch: Batch) -> Ints:
        return self._keys.index(batch.frame[self.key.in_log])

    def _match(self, log: Log) -> list[str]:
        """Check each row of the log, and give the remarks.

        Scores fill a slate, so for them the rows of one impression may share an event id.
        """
        column, fills_slate = self.key.in_log, self.form.holds in ("scores", RANKING)
        first_use, counts = np.full(len(self._keys), _UNUSED), Counter[str]()
        by_key = self._ranking.counts(len(self._keys)) if self._ranking and log.is_large else None
        for batch in log.batches(features=False, columns=[column], logged_only=True):
            checks, place = RowValidator(batch.source, batch.frame), self._place(batch)
            cause = f"has an id that {self.source.name} lacks"
            checks.flag(place < 0, column, cause, f"Give a decision for every {self.key.unit}")
            checks.stop()
            use = batch.first_row if fills_slate else batch.row
            np.minimum.at(first_use, place, use)
            if self.key.unit == "event":
                repeated = first_use[place] != use
                checks.flag(repeated, column, "repeats an id", "Give each row its own")
                checks.stop()
            if by_key is not None:
                counts.update(_count_unscored(by_key[place], log.offered(batch), batch.slot))
            elif self._ranking:
                scored = np.count_nonzero(self._ranking.scores(place, batch) > UNSCORED, axis=1)
                counts.update(_count_unscored(scored, batch.count, batch.slot))
        remarks = self._about_unscored(counts, log) if counts["unscored"] else []
        if self.form.holds == "action" and not log.layout.continuous:
            remarks += self._about_foreign_actions(log)
        if unused := int(np.count_nonzero(first_use == _UNUSED)):
            remarks.append(
                f"{unused:,} {self.key.unit}s of {self.source.name} are not among the replayed "
                "rows. That is as it should be if the log is a sample or is filtered."
            )
        return remarks

    def _about_foreign_actions(self, log: Log) -> list[str]:
        chosen = self._frame[self.form.columns["action"]]
        if (log.actions.index(chosen) >= 0).any():
            return []
        return [
            f"The log has none of the actions in {self.source.name}, such as {chosen[0]!r}. Spell "
            "the ids as the log does. If these are lists, name their column `actions`."
        ]

    def _about_unscored(self, counts: Counter[str], log: Log) -> list[str]:
        assert self._ranking is not None
        name, unknown = self.source.name, self._ranking.unknown
        strangers = f" The log has no action {listing(unknown, 5)}." if len(unknown) else ""
        require(
            counts["unscored"] < counts["offered"],
            f"{name} scores none of the actions that are on offer in {log.name}.{strangers} "
            f"Spell the ids as the log does: {listing(log.shape.actions, 5)}.",
        )
        remarks = [
            f"{counts['unscored']:,} of the {counts['offered']:,} candidates on offer are unscored "
            f"in {name}. They rank below all scored ones.{strangers}"
        ]
        if counts["drawn"]:
            remarks.append(
                f"On {counts['drawn']:,} of {log.statistics.rows:,} rows, too few of the actions "
                f"that {name} scores are on offer to fill the row's slot, so an unscored one is "
                "drawn at random. If the service does otherwise there, score more actions."
            )
        return remarks


def _count_unscored(scored: Ints, offered: Ints, slot: Ints) -> dict[str, int]:
    """`drawn` counts the rows whose slot goes to one of several unscored candidates."""
    unscored = offered - scored
    return {
        "offered": int(offered.sum()),
        "unscored": int(unscored.sum()),
        "drawn": int(np.count_nonzero((scored <= slot) & (unscored > 1))),
    }
