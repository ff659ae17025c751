"""The shape of a log: its actions, slots and list lengths.

These come from all rows, before any filter, since they say how each row is to be read.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from nbreplay.arrays import (
    Ints,
    feature_matrix,
    flatten,
    inner,
    is_list,
    is_number,
    numbers,
    usual_length,
)
from nbreplay.data.features.encoding import Numbers
from nbreplay.data.features.survey import UsualValues
from nbreplay.data.ids import Distinct, as_ids
from nbreplay.data.reading.continuous import about_fractions, many_fractions
from nbreplay.data.reading.loggers import Loggers, read_loggers
from nbreplay.data.schema.roles import SPARSE_ROLES, Layout
from nbreplay.data.source import Source
from nbreplay.data.validation import LARGEST, check_width
from nbreplay.data.widths import usual_width
from nbreplay.errors import InputError

MAX_CANDIDATES = 100_000
_PROBE_ROWS = 256
_HEAD_VALUES = 1 << 18
_STRAY = 10
"""The top slot has about as many rows as the second. With a tenth as many, it is no slot."""


class TopSlots(NamedTuple):
    """How many rows have the position 0, and how many the position 1."""

    zeros: int = 0
    ones: int = 0

    def plus(self, positions: pl.Series) -> "TopSlots":
        values = numbers(positions)
        zeros, ones = (int(np.count_nonzero(values == each)) for each in (0, 1))
        return TopSlots(self.zeros + zeros, self.ones + ones)

    @property
    def counts_from_zero(self) -> bool:
        return _STRAY * self.zeros > self.ones


class RoleVectors(NamedTuple):
    """What the log's first rows show of the vectors of `context` or `arm_features`."""

    encoding: Numbers
    usual: UsualValues


@dataclass(frozen=True)
class LogShape:
    """What is needed to decode any row of a log.

    Attributes:
        actions: every id, sorted; combinations keep their own order.
        most_candidates: K, the most actions that one row offers.
        usual_candidates: K, or far fewer where all but a few rows offer no more than that.
        first_position: the position of the top slot, 0 or 1.
        last_position: the greatest that a row could fill.
        widths: for each feature column that holds lists of numbers, the length of a vector.
        has_constant: whether the context has an entry, or a sum, that is constant and not 0.
        vectors: by column, for the roles whose vectors are used as they are.
        sparse_entries: about how many a row has in the sparse roles.
        loggers: None unless the log names them.
    """

    actions: pl.Series
    most_candidates: int
    usual_candidates: int
    top_slots: TopSlots
    first_position: int
    last_position: int
    widths: dict[str, int]
    has_constant: bool
    vectors: dict[str, RoleVectors]
    loggers: Loggers | None = None
    sparse_entries: int = 0

    @property
    def has_wide_rows(self) -> bool:
        return self.usual_candidates < self.most_candidates

    def width_for(self, count: Ints) -> int:
        """That of a narrow batch whose rows offer so many candidates."""
        return max(self.usual_candidates, int(count.max(initial=0)))

    @property
    def slots(self) -> int:
        return min(max(self.last_position - self.first_position + 1, 1), self.most_candidates)


def read_shape(source: Source, layout: Layout) -> LogShape:
    action, candidates = layout.columns["action"], layout.get("candidates")
    position = layout.get("position")
    ids, most, top, last = Distinct(), 1, TopSlots(), 0
    rows_by_width = np.zeros(MAX_CANDIDATES + 1, np.int64)
    if layout.actions is not None:
        ids.add(pl.Series(layout.actions))
    for frame in source.read(
        list(dict.fromkeys(layout.named(["action", "candidates", "position", "rival"])))
    ):
        played = as_ids(frame[action])
        ids.add(played)
        if rival := layout.get("rival"):
            ids.add(as_ids(frame[rival]))
        if (
            played.has_nulls()
            and frame[action].dtype.is_numeric()
            and many_fractions(frame[action])
        ):
            raise InputError(f"{source.name}: {about_fractions(action)} Store ids as text.")
        if candidates and is_list(frame[candidates].dtype):
            entries, lengths = flatten(frame[candidates])
            ids.add(as_ids(entries))
            most = max(most, int(lengths.max()))
            counted = np.bincount(lengths.clip(max=MAX_CANDIDATES))
            rows_by_width[: len(counted)] += counted
        if position:
            top, values = top.plus(frame[position]), numbers(frame[position])
            last = int(values.max(where=values <= MAX_CANDIDATES, initial=last))
        _check_candidates(source, layout, most if candidates else ids.at_least())
    actions = pl.Series("id", layout.actions) if layout.facets else ids.sorted()
    most = most if candidates else max(len(actions), 1)
    _check_candidates(source, layout, most)
    narrow = usual_width(rows_by_width[: most + 1], min(last + 1, most)) if candidates else most
    widths, vectors, has_constant = {}, {}, True
    for name in layout.feature_columns:
        depth = 2 if name == layout.get("arm_features") else 1
        if not is_number(inner(source.schema[name], depth) or pl.Null()):
            continue
        as_it_is = depth == 2 or layout.features is None
        head, widths[name] = _first_vectors(source, name, depth, _HEAD_VALUES if as_it_is else 0)
        check_width(source.name, sum(widths.values()))
        if as_it_is and widths[name]:
            usual = UsualValues.fit(feature_matrix(head, widths[name])[0])
            vectors[name] = RoleVectors(Numbers.fit(head.alias(name), scaled=False), usual)
        if as_it_is and depth == 1:
            has_constant = _has_constant(head.head(_PROBE_ROWS), widths[name])
    return LogShape(
        actions=actions,
        most_candidates=most,
        usual_candidates=narrow,
        top_slots=top,
        first_position=0 if top.counts_from_zero else layout.first_position,
        last_position=last,
        widths=widths,
        has_constant=has_constant,
        vectors=vectors,
        loggers=read_loggers(source, layout),
        sparse_entries=sum(_entries_a_row(source, each) for each in layout.named(SPARSE_ROLES)),
    )


def _entries_a_row(source: Source, column: str) -> int:
    entries = head = source.head([column], _PROBE_ROWS)[column]
    while is_list(entries.dtype):
        entries = flatten(entries)[0]
    return len(entries) // len(head)


def _check_candidates(source: Source, layout: Layout, count: int) -> None:
    if count > MAX_CANDIDATES:
        column = layout.get("candidates") or layout.columns["action"]
        raise InputError(
            f"{source.name}: column {column!r} puts over {MAX_CANDIDATES:,} actions on offer in "
            "one row, which is the limit. Check --map action=, or list each row's candidates. If "
            "an action is a number such as a price, give its range with --continuous LO HI."
        )


def _first_vectors(source: Source, column: str, depth: int, values: int) -> tuple[pl.Series, int]:
    """About so many numbers from the log's first vectors, and their usual length.

    Vectors of other lengths are left out, since their rows will be refused or skipped.
    """
    chunks: Iterable[pl.Series] = (frame[column].alias("") for frame in source.read([column]))
    held, width = pl.Series(dtype=source.schema[column]), 0
    for chunk in chunks:
        held = pl.concat([held, chunk]) if width else chunk
        width = (
            width
            or usual_length(held.drop_nulls().head(_PROBE_ROWS), depth)
            or usual_length(held, depth)
        )
        head = flatten(held)[0] if depth == 2 else held
        if width and len(head) >= max(values // width, _PROBE_ROWS):
            break
    head = head.head(max(values // max(width, 1), _PROBE_ROWS))
    return head.filter(np.isin(flatten(head)[1], (0, width))), width


def _has_constant(head: pl.Series, width: int) -> bool:
    values = feature_matrix(head, width)[0]
    values = values[(np.abs(values) < LARGEST).all(axis=1)]
    values = np.column_stack([values, values.sum(axis=1)])
    return bool(((values == values[:1]) & (values != 0)).all(axis=0).any())
