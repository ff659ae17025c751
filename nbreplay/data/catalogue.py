"""Logs with many items: which of them are on offer, and which of those a pass can leave out."""

from dataclasses import replace

import numpy as np

from nbreplay.arrays import Ints, constant, usual_length
from nbreplay.data.batch import Batch
from nbreplay.data.reading.shape import LogShape
from nbreplay.data.schema.roles import EarlierLogOptions, Layout, LogOptions
from nbreplay.data.source import Source
from nbreplay.errors import require

LARGE_CATALOGUE = 10_000
MOST_PAIRS = 10**10
"""Of a row and an action. With more, nothing that can do without them looks at them all."""
_PER_CANDIDATE = (
    *("candidates", "arm_features", "logging_probs", "logging_scores"),
    *("expected_rewards", "side_rewards", "costs", "rival"),
)


def with_all_items(source: Source, layout: Layout, options: LogOptions) -> Layout:
    """Every row of the item table is an action, if the user says so or `logging_probs` shows it."""
    items, candidates = layout.items, layout.get("candidates")
    require(
        not options.all_items or (items is not None and not candidates),
        f"{source.name}: --all-items is for a log with an item table and without candidates. Give "
        "the table with --items, or drop --all-items.",
    )
    if items is None or candidates or layout.facets:
        return layout
    lists = layout.get("logging_probs")
    shown = lists and usual_length(source.head([lists], 1)[lists]) == items.height
    if not (options.all_items or shown) or len(layout.actions or ()) == items.height:
        return layout
    return replace(layout, actions=items.to_series().to_list())


def is_large(layout: Layout, shape: LogShape, options: LogOptions) -> bool:
    """Whether every row offers so many actions that a pass should leave out those it can."""
    has_lists = (
        layout.named([*_PER_CANDIDATE, "sparse_arm_features"])
        or layout.facets
        or layout.logging == "estimate"
    )
    if has_lists or isinstance(options, EarlierLogOptions):
        return False
    return shape.most_candidates > LARGE_CATALOGUE


def shortlisted(batch: Batch, actions: list[Ints]) -> Batch:
    """The batch with only some of its candidates, in their order.

    Args:
        actions: each is [n, any number], with -1 for none. The logged action is always kept.
    """
    last = np.iinfo(np.int64).max
    kept = np.sort(np.column_stack([batch.action, *actions]), axis=1)
    unwanted = (kept < 0) | np.column_stack(
        [constant(False, len(kept)), kept[:, 1:] == kept[:, :-1]]
    )
    kept = np.sort(np.where(unwanted, last, kept), axis=1)
    return replace(
        batch,
        candidates=np.where(kept == last, -1, kept),
        count=np.count_nonzero(~unwanted, axis=1),
        logged=(kept == batch.action[:, None]).argmax(axis=1),
        arm_lists=np.zeros((*kept.shape, 0)),
    )
