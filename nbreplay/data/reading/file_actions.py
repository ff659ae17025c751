"""Files of a uniform log that do not all offer the same actions."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from nbreplay.arrays import Ints
from nbreplay.data.ids import Distinct, as_ids
from nbreplay.data.schema.footer import file_layouts
from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import ROW, Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.errors import listing

_FALSE_ALARM = 1e-3
_CHUNK_VALUES = 1 << 21


def with_actions_by_file(source: Source, layout: Layout) -> tuple[Source, Layout, str | None]:
    """A file that was imported as uniform keeps its own actions as each row's candidates.

    Of other files only the whole log was said to be uniform, so they get a warning. A file that
    may lack an action by chance is taken to have offered it.
    """
    if layout.logging != "uniform" or layout.get("candidates") or len(source.parts) < 2:
        return source, layout, None
    stored, action = file_layouts(source), layout.columns["action"]
    imported = all(each.logging == "uniform" and each.get("action") == action for each in stored)
    ends = np.cumsum([rows for _, rows in source.parts])
    offers = _played(source, action, ends)
    for own, each in zip(offers, stored, strict=True) if imported else ():
        own.add(pl.Series(each.actions or [], dtype=None if each.actions else pl.Int64))
    everything = Distinct()
    for own in offers:
        everything.add(own.sorted())
    actions, lists, fewer = everything.sorted(), [], []
    for (name, rows), own in zip(source.parts, offers, strict=True):
        played = own.sorted().cast(actions.dtype).sort()
        is_fewer = _beyond_chance(len(played), len(actions), rows, len(offers))
        lists.append(played if is_fewer else actions)
        fewer += [(name, played)] if is_fewer else []
    if not fewer or (not imported and all(len(played) == 1 for _, played in fewer)):
        return source, layout, None
    if not imported:
        name, played = fewer[0]
        return (
            source,
            layout,
            (
                f"{name} never plays "
                f"{listing(actions.filter(~actions.is_in(played.implode())), 5)}, which a logger "
                f"that is uniform over all {len(actions):,} actions would. If each file was "
                "uniform over its own actions, the estimates are biased: import each by itself "
                "with --logging uniform, and evaluate their folder."
            ),
        )
    derived, by_file = DerivedSource(source), pl.Series(lists)
    column = derived.add("candidates", by_file.dtype, [action], partial(_of_file, by_file, ends))
    derived.limit_rows(_CHUNK_VALUES // len(actions))
    return derived, replace(layout, columns={**layout.columns, "candidates": column}), None


def _played(source: Source, action: str, ends: Ints) -> list[Distinct]:
    found = [Distinct() for _ in ends]
    for frame in source.read([action]):
        files, ids = ends.searchsorted(frame[ROW].to_numpy(), "right"), as_ids(frame[action])
        for file in range(files[0], files[-1] + 1):
            found[file].add(ids.filter(files == file))
    return found


def _beyond_chance(played: int, actions: int, rows: int, files: int) -> bool:
    """By the union bound on the chance that any file's rows miss so many of the actions."""
    if played in (0, actions):
        return False
    subsets = math.lgamma(actions + 1) - math.lgamma(played + 1) - math.lgamma(actions - played + 1)
    return subsets + rows * math.log(played / actions) < math.log(_FALSE_ALARM / files)


def _of_file(by_file: pl.Series, ends: Ints, frame: pl.DataFrame) -> pl.Series:
    return by_file.gather(ends.searchsorted(frame[ROW].to_numpy(), "right"))
