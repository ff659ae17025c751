"""Tables with every outcome: each row has the reward of all its candidates, and no logger.

Whatever needs one logged action, such as the encoding of features, gets one that is drawn
uniformly, by the row's number.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nbreplay.arrays import flatten, inner
from nbreplay.data.schema.roles import (
    Layout,
    LogOptions,
    check_role_types,
    find_roles,
    refuse_other_roles,
)
from nbreplay.data.source import ROW, Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.errors import require
from nbreplay.kernels.hashing import scrambled

_ROLES_THAT_FIT = (
    *("action", "reward", "context", "user", "timestamp", "event_id", "cluster", "weight"),
    *("candidates", "arm_features", "all_rewards", "costs"),
)
_WHO = "a table with every outcome"


def with_drawn_action(source: Source, stated: Mapping[str, str]) -> tuple[Source, dict[str, str]]:
    """The source with a drawn action and its reward, and the roles that name them."""
    for role in ("action", "reward"):
        require(
            not stated.get(role),
            f"{source.name} has every outcome, so no {role} was logged. Drop --map {role}=.",
        )
    roles = find_roles(source, {**stated, "action": "", "reward": ""}, needed=[])
    require(
        bool(roles.get("candidates")),
        f"{source.name}: the role all_rewards needs the ids that its lists follow. Name their "
        "column with --map candidates=COLUMN, or use `nbreplay import table --full-information`.",
    )
    offers, derived, found = roles["candidates"], DerivedSource(source), dict(stated)
    check_role_types(source, Layout(roles))
    for role, lists in (("action", offers), ("reward", roles["all_rewards"])):
        dtype = inner(source.schema[lists]) or pl.Int64()
        draw = partial(_drawn, lists, offers)
        found[role] = derived.add(f"drawn {role}", dtype, [lists, offers], draw)
        derived.fields |= {found[role]}
    return derived, found | {"candidates": offers}


def _drawn(lists: str, offers: str, frame: pl.DataFrame) -> pl.Series:
    """Null where the list is too short, which the checks of the lists then explain."""
    entries, lengths = flatten(frame[lists])
    count = np.maximum(flatten(frame[offers])[1], 1).astype(np.uint64)
    place = (scrambled(frame[ROW].to_numpy().astype(np.uint64) + 1) % count).astype(np.int64)
    at = np.where(place < lengths, lengths.cumsum() - lengths + place, len(entries))
    return entries.extend_constant(None, 1).gather(at)


def as_full_information(source: Source, layout: Layout, options: LogOptions) -> Layout:
    refuse_other_roles(source, layout, _ROLES_THAT_FIT, _WHO)
    require(
        options.logging != "estimate" and not options.continuous,
        f"{source.name}: {_WHO} has no logger and no range of actions. Drop --logging and "
        "--continuous.",
    )
    return replace(layout, logging="uniform")
