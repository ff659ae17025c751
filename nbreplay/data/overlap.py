"""Whether two logs share rows, from a bounded sketch of each."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from nbreplay.arrays import Array
from nbreplay.data.batch import Batch
from nbreplay.data.features.csr import Csr
from nbreplay.data.log import Log
from nbreplay.data.source import ROW
from nbreplay.data.sources.fingerprint import content_digest
from nbreplay.data.sources.in_memory import TableSource
from nbreplay.kernels.hashing import hash_text, scrambled
from nbreplay.storage.array_file import Arrays

_KEPT = 8192
_RUN = 32
_HEAD = 1000


def sketch(log: Log, view: Callable[[Batch], Batch], reads: Sequence[str]) -> Arrays:
    """The smallest hashes of three kinds. It takes a pass.

    `places` are rows' numbers in this very table, and find it again under any filter. `rows`
    are single rows' contents, and find them in any order. Where features are so few that rows
    are often alike, only `runs` of consecutive rows can tell a copy from chance.
    """
    stored, empty = log.stored, np.zeros(0, np.uint64)
    head = TableSource(stored.head(stored.whole_columns, _HEAD).drop(ROW))
    table = hash_text(pl.Series([content_digest(head) + str(stored.rows)]))
    actions = hash_text(log.actions.ids.cast(pl.String))
    found, recent = dict.fromkeys(("places", "rows", "runs"), empty), empty
    for batch in log.batches(features=True, columns=reads, logged_only=True):
        seen = view(batch)
        values = np.column_stack([seen.context, seen.at_logged(seen.arm_lists), batch.gross_reward])
        bits = (values + 0.0).view(np.uint64) + np.arange(values.shape[1], dtype=np.uint64)
        contents = scrambled(bits).sum(axis=1)
        for column in log.layout.named(["sparse_context"]):
            contents += Csr.of_column(batch.frame[column]).hashes()
        rows = scrambled(contents + actions[batch.action])
        recent, runs = np.concatenate([recent[1 - _RUN :], rows]), empty
        if (count := len(recent) - _RUN + 1) > 0:
            runs = np.zeros(count, np.uint64)
            for start in range(_RUN):
                runs = runs * np.uint64(0x100000001B3) + recent[start : start + count]
        places = batch.frame[ROW].to_numpy().astype(np.uint64) + table
        new = {"places": scrambled(places), "rows": rows, "runs": scrambled(runs)}
        found = joined(found, new)
    return found


def joined(one: Arrays, other: Arrays) -> Arrays:
    return {kind: np.sort(np.concatenate([one[kind], other[kind]]))[:_KEPT] for kind in one}


def share_rows(one: Arrays, other: Arrays) -> bool:
    if np.isin(one["places"], other["places"]).any():
        return True
    return any(_beyond_chance(one[kind], other[kind]) for kind in ("rows", "runs"))


def _beyond_chance(one: Array, other: Array) -> bool:
    """Whether rows are alike across the two far more often than they are within each."""
    if not len(one) or not len(other):
        return False
    reach = [float(each[-1]) if len(each) == _KEPT else 2.0**64 for each in (one, other)]
    within = sum(float(_alike(each, each) - len(each)) for each in (one, other))
    pairs = sum(len(each) ** 2 / top for each, top in zip((one, other), reach, strict=True))
    across = np.sum(one <= min(reach)) * np.sum(other <= min(reach)) / min(reach)
    return bool(_alike(one, other) > 3 + 5 * across * (within + 2) / pairs)


def _alike(one: Array, other: Array) -> int:
    return int((other.searchsorted(one, "right") - other.searchsorted(one)).sum())
