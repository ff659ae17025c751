"""A candidate that a row offers twice is one action."""

from functools import partial

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, anonymous, flatten, is_list, is_vector, lists_of, numbers
from nbreplay.data.ids import Vocabulary
from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource


class RepeatedCandidateError(Exception):
    """The signal to read the log again, `without_repeats`."""


def without_repeats(source: Source, layout: Layout, actions: Vocabulary) -> Source:
    """Every list with an entry per candidate keeps the first entry of each action.

    Probabilities are added up instead, and so is a propensity that was that of one entry.
    """
    merged, offers = DerivedSource(source), layout.columns["candidates"]
    others = {*layout.named(["context", "facet_rewards"]), *(layout.features or ())}
    for name in source.whole_columns:
        if is_list(dtype := source.schema[name]) and name not in others:
            take = partial(_merged, name, offers, actions)
            inner = dtype.inner  # type: ignore[attr-defined]
            merged.define(name, pl.List(inner), [name, offers], take)
    if propensity := layout.get("propensity"):
        reads = layout.named(["propensity", "candidates", "action", "logging_probs"])
        merged.define(propensity, pl.Float64(), reads, partial(_propensity, layout, actions))
    return merged


def _entries(offers: pl.Series, actions: Vocabulary) -> tuple[Ints, Ints, Ints]:
    """Each entry's row and action, and the length of each row."""
    entries, lengths = flatten(offers)
    return np.arange(len(offers)).repeat(lengths), actions.index(entries), lengths


def _merged(name: str, offers: str, actions: Vocabulary, frame: pl.DataFrame) -> pl.Series:
    row, action, lengths = _entries(frame[offers], actions)
    _, first, group = np.unique(
        row * (len(actions) + 1) + action, return_index=True, return_inverse=True
    )
    values = anonymous(frame[name])
    entries, own_lengths = flatten(values)
    follows = own_lengths == lengths
    own_row = np.arange(len(values)).repeat(own_lengths)
    keep = np.ones(len(entries), np.bool_)
    keep[follows[own_row]] = (first[group] == np.arange(len(row)))[follows[row]]
    if is_vector(values.dtype) and entries.dtype.is_float() and name != offers:
        entries = pl.Series(_added(numbers(entries), own_row, follows, group[follows[row]])).cast(
            entries.dtype
        )
    kept = np.bincount(own_row[keep], minlength=len(values))
    return lists_of(entries.filter(keep), kept, values.is_null())


def _added(values: Floats, row: Ints, follows: np.ndarray, group: Ints) -> Floats:
    """In the rows that are probabilities, each entry becomes the sum over its action."""
    is_distribution = np.abs(np.bincount(row, values, len(follows)) - 1) <= 0.01
    is_distribution &= np.bincount(row, values < 0, len(follows)) == 0
    sums, aligned = values.copy(), follows[row]
    sums[aligned] = np.bincount(group, values[aligned])[group]
    return np.where(is_distribution[row], sums, values)


def _propensity(layout: Layout, actions: Vocabulary, frame: pl.DataFrame) -> pl.Series:
    """It is that of an entry if it is one over their number, or that entry's `logging_probs`."""
    stated = numbers(frame[layout.columns["propensity"]])
    row, action, lengths = _entries(frame[layout.columns["candidates"]], actions)
    logged = action == actions.index(frame[layout.columns["action"]])[row]
    odds = 1 / lengths[row]
    if column := layout.get("logging_probs"):
        entries, own_lengths = flatten(frame[column])
        follows = own_lengths == lengths
        odds[follows[row]] = numbers(entries)[follows.repeat(own_lengths)]
    of_entry = logged & (np.abs(odds - stated[row]) <= 0.01 * stated[row])
    repeated = np.bincount(row, logged, len(stated)) > 1
    summed = repeated & (np.bincount(row, of_entry, len(stated)) > 0)
    total = np.minimum(np.bincount(row, odds * logged, len(stated)), 1)
    return pl.Series(np.where(summed, total, stated), nan_to_null=True)
