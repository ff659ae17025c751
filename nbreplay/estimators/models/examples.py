"""The rows that worlds are fitted on, and the folds that keep a row from its own model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Ints, Mask, anonymous, constant, lists_of, matrix
from nbreplay.data.batch import Batch
from nbreplay.data.features.encoding import Categories
from nbreplay.data.log import Log
from nbreplay.data.source import ROW
from nbreplay.estimators.intervals import Range
from nbreplay.kernels.random import Stream

WORLD_FOLDS = 3
_VALIDATION = 0.15
_MOST_VALIDATION_ROWS = 20_000
_RARE = 0.1
"""Where a smaller share of the rows is rewarded, those are gathered from the whole log."""


def row_folds(batch: Batch) -> Ints:
    """By impression, and not by user, since a user's other rows are what a model knows them by."""
    return (Stream(0, "folds").uniform(batch.first_row) * WORLD_FOLDS).astype(np.int64)


@dataclass(frozen=True)
class Examples:
    """Rows for one fit. Each offers only its logged action.

    Attributes:
        validation: the rows that say when to stop, and which model is best.
        rewards: their range, by these rows alone.
        two_valued: whether each is one of the two ends of that range, as clicks are.
        seed: of the fit's own draws.
    """

    training: Batch
    validation: Batch
    rewards: Range
    two_valued: bool
    seed: int

    @classmethod
    def outside(cls, rows: Batch, fold: int, seed: int) -> "Examples":
        """Nothing in them depends on the rewards of the fold."""
        rows = rows.filter(row_folds(rows) != fold)
        share = min(_VALIDATION, _MOST_VALIDATION_ROWS / len(rows))
        held_out = Stream(seed, "validation").uniform(rows.first_row) < share
        low, high = float(rows.gross_reward.min()), float(rows.gross_reward.max())
        two_valued = bool(np.isin(rows.gross_reward, (low, high)).all())
        return cls(
            rows.filter(~held_out), rows.filter(held_out), Range(low, high), two_valued, seed
        )


def gather_examples(log: Log, columns: Sequence[str] = ()) -> Batch:
    """The log's sample or, where rewards are rare, as many rows in which they are not.

    Args:
        columns: lists with an entry per candidate, of which the logged action's is kept.
    """
    sample = _joined([_logged_only(log, batch, ()) for batch in log.sample(logged_only=True)])
    values, counts = np.unique(sample.gross_reward, return_counts=True)
    usual, rewarded = values[counts.argmax()], 1 - counts.max() / len(sample)
    rows, capacity = log.statistics.rows, len(sample)
    if not columns and (capacity == rows or rewarded >= _RARE):
        return sample
    # Powers of two, so that hardly any single reward can change which other rows are kept.
    expected = np.array([1 - rewarded, max(rewarded, 1 / capacity)]) * rows
    shares = 2.0 ** np.floor(np.log2(np.minimum(capacity / 2 / expected, 1)))
    shares = np.ones(2) if capacity == rows else shares

    def kept() -> Iterator[Batch]:
        for batch in log.batches(features=True, columns=columns, logged_only=True):
            share = shares[(batch.gross_reward != usual).astype(np.int64)]
            keep: Mask = Stream(0, "examples").uniform(batch.row) < share
            weighted = replace(batch, weight=batch.weight / share)
            yield _logged_only(log, weighted.filter(keep), columns)

    return _joined(list(kept()))


def _logged_only(log: Log, batch: Batch, columns: Sequence[str]) -> Batch:
    rows, width = len(batch), batch.candidates.shape[1]
    own: dict[str, Any] = {
        name: batch.at_logged(matrix(batch.frame[name], width)[0])[:, None] for name in columns
    }
    own |= _for_sparse_models(log, batch)
    nothing = np.zeros((rows, 0))
    return replace(
        batch,
        frame=pl.DataFrame({ROW: batch.frame[ROW], **own}),
        candidates=batch.action[:, None],
        count=constant(1, rows),
        logged=constant(0, rows),
        arm_lists=batch.at_logged(batch.arm_lists)[:, None],
        gaps=np.zeros((rows, 0), np.bool_),
        logging_probs=nothing,
        expected_rewards=nothing,
        side_rewards=nothing,
        facet_rewards=nothing,
        all_rewards=nothing,
    )


def _for_sparse_models(log: Log, batch: Batch) -> dict[str, pl.Series]:
    """The raw columns that they read, with only the logged action's features."""
    parts = log.encoder.parts if log.encoder else ()
    names = [part.name for part in parts if isinstance(part, Categories)]
    found = {name: batch.frame[name] for name in (*names, *log.layout.named(["sparse_context"]))}
    for name in log.layout.named(["sparse_arm_features"]):
        logged = anonymous(batch.frame[name]).list.get(pl.Series(batch.logged))
        found[name] = lists_of(logged, constant(1, len(batch)))
    return found


def _joined(batches: Sequence[Batch]) -> Batch:
    names = [
        field.name for field in fields(Batch) if field.name not in ("source", "frame", "items")
    ]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(each, name) for each in batches]) for name in names
    }
    return replace(batches[0], frame=pl.concat(each.frame for each in batches), **arrays)
