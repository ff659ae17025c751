"""The shape of a log: its actions, slots and list lengths.

These come from all rows, before any filter, since they say how each row is to be read.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.arrays import flatten, is_list, matrix, nonfinite_rows, usual_length
from nbreplay.data.ids import Distinct, as_ids
from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import Source
from nbreplay.data.validation import check_width
from nbreplay.errors import InputError

MAX_CANDIDATES = 100_000
_PROBE_ROWS = 256


@dataclass(frozen=True)
class LogShape:
    """What is needed to decode any row of a log.

    Attributes:
        actions: every id, sorted; combinations keep their own order.
        most_candidates: K, the most actions that one row offers.
        first_position: the position of the top slot, 0 or 1.
        widths: for each feature column that holds lists, the length of a vector.
        has_constant: whether the context has an entry, or a sum, that is constant and not 0.
    """

    actions: pl.Series
    most_candidates: int
    first_position: int
    widths: dict[str, int]
    has_constant: bool


def read_shape(source: Source, layout: Layout) -> LogShape:
    action, candidates = layout.columns["action"], layout.get("candidates")
    position = layout.get("position")
    ids, most, first_position = Distinct(), 1, layout.first_position
    if layout.actions is not None:
        ids.add(pl.Series(layout.actions))
    for frame in source.read(
        list(dict.fromkeys(layout.named(["action", "candidates", "position"])))
    ):
        ids.add(as_ids(frame[action]))
        if candidates and is_list(frame[candidates].dtype):
            entries, lengths = flatten(frame[candidates])
            ids.add(as_ids(entries))
            most = max(most, int(lengths.max()))
        if position and (frame[position] == 0).any():
            first_position = 0
        _check_candidates(source, layout, most if candidates else ids.at_least())
    actions = pl.Series("id", layout.actions) if layout.facets else ids.sorted()
    most = most if candidates else max(len(actions), 1)
    _check_candidates(source, layout, most)
    lists = [name for name in layout.feature_columns if is_list(source.schema[name])]
    probe = source.head(lists, _PROBE_ROWS)[lists] if lists else pl.DataFrame()
    widths = _list_widths(probe, layout)
    check_width(source.name, sum(widths.values()))
    return LogShape(actions, most, first_position, widths, _has_constant(probe, layout, widths))


def _check_candidates(source: Source, layout: Layout, count: int) -> None:
    if count > MAX_CANDIDATES:
        column = layout.get("candidates") or layout.columns["action"]
        raise InputError(
            f"{source.name}: column {column!r} puts over {MAX_CANDIDATES:,} actions on offer in "
            "one row, which is the limit. Check --map action=, or list each row's candidates."
        )


def _list_widths(probe: pl.DataFrame, layout: Layout) -> dict[str, int]:
    nested = layout.get("arm_features")
    return {lists.name: usual_length(lists, 2 if lists.name == nested else 1) for lists in probe}


def _has_constant(probe: pl.DataFrame, layout: Layout, widths: dict[str, int]) -> bool:
    column = layout.get("context")
    if layout.features is not None or column not in widths:
        return True
    values, lengths = matrix(probe[column], widths[column])
    values = values[(lengths == widths[column]) & ~nonfinite_rows(values)]
    values = np.column_stack([values, values.sum(axis=1)])
    return bool(((values == values[:1]) & (values != 0)).all(axis=0).any())
