"""A row that holds a whole slate, as a row for each of its slots."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from nbreplay.arrays import flatten, is_list
from nbreplay.data.importers.staging import ORIGIN, StagedSource, Staging
from nbreplay.data.schema.roles import find_column, require_column
from nbreplay.data.source import ROW, Source
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require

PER_SLOT = ("action", "reward", "propensity", "position")


def unrolled(
    source: Source, roles: Mapping[str, str], more: Sequence[str], staging: Staging
) -> Source:
    """It gains `position` and `impression`, unless it has those roles.

    Args:
        more: further columns that have an entry per slot.
    """
    require(
        bool(roles.get("action")),
        f"{source.name}: --slates needs the actions. Name their column with --map action=COLUMN.",
    )
    lists = [roles[role] for role in PER_SLOT if roles.get(role)]
    lists += [require_column(source, name, "--per-slot") for name in more]
    for name in lists:
        require(
            is_list(source.schema[name]),
            f"{source.name}: with --slates, column {name!r} must hold a list with an entry per "
            "slot. One reward or propensity for a whole slate cannot be shared out among them.",
        )
    added = [role for role in ("position", "impression") if not roles.get(role)]
    for role in added:
        require(
            not find_column(role, source.schema),
            f"--slates needs the name {role!r}. Rename that column.",
        )

    def frames() -> Iterator[pl.DataFrame]:
        for frame in source.read(source.own_columns):
            checks, (_, slots) = RowValidator(source, frame), flatten(frame[lists[0]])
            checks.flag(slots == 0, lists[0], "lists no action", "Leave that row out")
            for name in lists[1:]:
                checks.flag(
                    flatten(frame[name])[1] != slots, name, "does not have an entry per slot"
                )
            checks.stop()
            row = np.repeat(np.arange(frame.height), slots)
            new = {
                "position": np.arange(len(row)) - (slots.cumsum() - slots)[row],
                "impression": frame[ROW].gather(row),
            }
            entries = {name: flatten(frame[name])[0] for name in lists}
            kept = {c.name: entries[c.name] if c.name in entries else c.gather(row) for c in frame}
            yield pl.DataFrame(kept | {role: new[role] for role in added}).rename({ROW: ORIGIN})

    return StagedSource(staging.write(frames()), source)
