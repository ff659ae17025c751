"""A row that holds a whole slate, as a row for each of its slots."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from nbreplay.arrays import flatten, is_list, is_number
from nbreplay.data.importers.staging import ORIGIN, StagedSource, Staging
from nbreplay.data.schema.roles import find_column, require_column
from nbreplay.data.source import ROW, Source
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require

PER_SLOT = ("action", "reward", "propensity", "position", "prefix_propensity")


def roles_of_whole_slates(source: Source, roles: Mapping[str, str]) -> dict[str, str]:
    """A reward or a propensity that is one number a row, and no list, is the whole slate's."""
    single = {role: name for role, name in roles.items() if name and is_number(source.schema[name])}
    found = {"slate_reward": single["reward"]} if "reward" in single else {}
    if "propensity" in single and not roles.get("slate_propensity"):
        found |= {"propensity": "", "slate_propensity": single["propensity"]}
    return found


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
    lists = [name for name in lists if name != roles.get("slate_reward")]
    by_slot = roles.get("slot_propensities") or find_column("slot_propensities", source.schema)
    lists += [by_slot] if by_slot and is_list(source.schema[by_slot]) else []
    lists += [require_column(source, name, "--per-slot") for name in more]
    for name in lists:
        require(
            is_list(source.schema[name]),
            f"{source.name}: with --slates, column {name!r} must hold a list with an entry per "
            "slot. Give such lists, or map another column.",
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
