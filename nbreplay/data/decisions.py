"""A file of decisions that a model made elsewhere, joined to a log by event id."""

from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, is_list, is_number
from nbreplay.data.batch import Batch
from nbreplay.data.ids import Vocabulary, as_ids, can_be_id
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column, list_of
from nbreplay.data.side_tables.items import UNNAMED_INDEX, open_table
from nbreplay.data.validation import RowValidator
from nbreplay.errors import InputError, listing, require

_FORMS = {
    ("action",): "action",
    ("scores",): "scores",
    ("probabilities",): "probabilities",
    ("probability",): "logged-probability",
    ("action", "score"): "candidate-scores",
}


class DecisionFile:
    """A file of decisions, in memory. Opening it checks that each row of the log has one.

    Attributes:
        holds: as for the policy `column`, or "candidate-scores" for a row per candidate.
        column: the one with the decisions.
        unused: how many of its events the log does not have.
    """

    def __init__(self, table: Any, log: Log) -> None:
        event, action = log.layout.get("event_id"), log.layout.columns["action"]
        require(
            event is not None,
            f"{log.name} has no event ids. Name their column with --map event_id=COLUMN.",
        )
        self.event, self._log = str(event), log
        self.source = source = open_table(table, [self.event, "event_id", action, "action"])
        key = find_column(self.event, source.schema) or find_column("event_id", source.schema)
        if key is None or not source.rows:
            raise InputError(
                f"{source.name}: it needs rows, and their event ids in a column {event!r}. "
                f"The columns are {listing(source.schema)}."
            )
        self.holds, columns = self._form(
            [c for c in source.schema if c not in (key, UNNAMED_INDEX)]
        )
        self.column, self._frame = columns[-1], pl.concat(source.read([key, *columns]))
        checks = RowValidator(source, self._frame)
        self._as_text = (
            source.schema[key].is_numeric() != log.source.schema[self.event].is_numeric()
        )
        ids = self._ids(checks.present(key))
        checks.flag(ids.is_null().to_numpy(), key, "is not a whole number or a string")
        parts, cause = [pl.lit(ids)], "repeats an id"
        if by_candidate := self.holds == "candidate-scores":
            parts, cause = [*parts, pl.nth(1)], "repeats an id with the same action"
        repeated = ~self._frame.select(pl.struct(parts)).to_series().is_first_distinct()
        checks.flag(repeated.to_numpy(), key, cause, "Keep one of them")
        scores = checks.numbers(self.column) if by_candidate else None
        checks.stop()
        self._events = Vocabulary(ids.unique(maintain_order=True))
        if scores is not None:
            pairs = self._pairs(self._events.index(ids), log.actions.index(self._frame[columns[0]]))
            order = np.argsort(pairs)
            self._scored, self._scores = pairs[order], scores[order]
        self.unused = len(self._events) - self._match()

    def _form(self, others: list[str]) -> tuple[str, list[str]]:
        """By the columns' names. A single column of ids can only be the action."""
        schema, named = self.source.schema, {}
        for name in ("action", "score", "scores", "probability", "probabilities"):
            if column := find_column(name, others):
                named[name] = column
        if "action" not in named:
            lone = len(others) == 1 and not named and not schema[others[0]].is_float()
            column = others[0] if lone else find_column(self._log.layout.columns["action"], others)
            named = ({"action": column} if column else {}) | named
        if list(named) == ["score"] and is_list(schema[named["score"]]):
            named = {"scores": named["score"]}
        fits = {"action": can_be_id, "score": is_number, "probability": is_number}
        typed = all(fits.get(name, list_of(is_number))(schema[c]) for name, c in named.items())
        if tuple(named) not in _FORMS or not typed:
            raise InputError(
                f"{self.source.name}: beside the event id it must have just one of these: "
                "`action`; `action` and `score`, with a row per candidate; a list of `scores` or "
                "of `probabilities`; or the logged action's `probability`. "
                f"The columns are {listing(schema)}."
            )
        return _FORMS[tuple(named)], list(named.values())

    def _ids(self, values: pl.Series) -> pl.Series:
        return as_ids(values).cast(pl.String) if self._as_text else as_ids(values)

    def _pairs(self, event: Ints, action: Ints) -> Ints:
        return event * (len(self._log.actions) + 1) + action + 1

    def _place(self, batch: Batch) -> Ints:
        return self._events.index(self._ids(batch.frame[self.event]))

    def _match(self) -> int:
        """Scores fill a slate, so for them the rows of one impression may share an id."""
        first_use = np.full(len(self._events), np.iinfo(np.int64).max)
        for batch in self._log.batches(features=False, columns=[self.event]):
            checks, place = RowValidator(batch.source, batch.frame), self._place(batch)
            cause = f"has an id that {self.source.name} lacks"
            checks.flag(place < 0, self.event, cause, "Give a decision for every row")
            checks.stop()
            use = batch.first_row if self.holds.endswith("scores") else batch.row
            np.minimum.at(first_use, place, use)
            checks.flag(
                first_use[place] != use, self.event, "repeats an id", "Give each row its own"
            )
            checks.stop()
        return int(np.count_nonzero(first_use < np.iinfo(np.int64).max))

    def rows(self, batch: Batch) -> pl.DataFrame:
        """The file's row for each of the batch's."""
        return self._frame[self._place(batch)]

    def candidate_scores(self, batch: Batch) -> Floats:
        wanted = self._pairs(self._place(batch)[:, None], batch.candidates)
        found = self._scored.searchsorted(wanted).clip(max=len(self._scored) - 1)
        if (lacking := (self._scored[found] != wanted) & batch.offered).any():
            row, place = map(int, np.argwhere(lacking)[0])
            raise InputError(
                f"{self.source.name} has no score for the action "
                f"{self._log.actions.ids[int(batch.candidates[row, place])]!r} in the event "
                f"{batch.frame[self.event][row]!r}. Give one for every candidate."
            )
        return self._scores.take(found)
