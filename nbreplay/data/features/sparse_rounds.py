"""The features of rounds as sparse vectors: one for each context, and one for each candidate."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Array, Ints, Mask, read_only
from nbreplay.data.features.csr import SPARSE_WIDTH, Csr, flatten_nested, offsets_of, spans
from nbreplay.data.validation import RowValidator

LARGEST_SPARSE = 1e30
_SLOTS = SPARSE_WIDTH
"""The index of slot s is this plus s, which no other feature has."""


class SparseRounds(NamedTuple):
    """Round i has the vectors of `arms` from `first_arm[i]` up to `first_arm[i + 1]`."""

    context: Csr
    arms: Csr
    first_arm: Ints

    @classmethod
    def stacked(cls, parts: Sequence["SparseRounds"]) -> "SparseRounds":
        counts = np.concatenate([np.diff(each.first_arm) for each in parts])
        contexts, arms, _ = zip(*parts, strict=True)
        return cls(Csr.stacked(contexts), Csr.stacked(arms), offsets_of(counts))

    @classmethod
    def restored(cls, arrays: Mapping[str, Array]) -> "SparseRounds":
        context, arms = (
            Csr(*(read_only(arrays[f"sparse.{side}.{name}"]) for name in Csr._fields))
            for side in ("context", "arms")
        )
        return cls(context, arms, read_only(arrays["sparse.first_arm"]))

    def arrays(self) -> dict[str, Array]:
        found = {"sparse.first_arm": self.first_arm}
        for side, vectors in (("context", self.context), ("arms", self.arms)):
            found |= {f"sparse.{side}.{name}": each for name, each in vectors._asdict().items()}
        return found

    def take(self, rows: slice | Ints | Mask) -> "SparseRounds":
        kept = np.arange(len(self.first_arm) - 1)[rows]
        counts = np.diff(self.first_arm)[kept]
        arms = self.arms.take(spans(self.first_arm[kept], counts))
        return SparseRounds(self.context.take(kept), arms, offsets_of(counts))

    def in_slots(self, slot: Ints) -> "SparseRounds":
        """With a feature for each slot but the top one."""
        if not (is_lower := slot > 0).any():
            return self
        slots = Csr.of(is_lower.astype(np.int64), _SLOTS + slot[is_lower], np.ones(is_lower.sum()))
        return self._replace(context=self.context.plus(slots))


def check_sparse(checks: RowValidator, column: str, count: Ints | None) -> None:
    """A column with a vector for each row, or with so many for each."""
    lists, per_row = checks.frame[column], np.ones(checks.frame.height, np.int64)
    if count is not None:
        lists, per_row = flatten_nested(lists)
        checks.one_each(column, per_row, count)
    vectors = Csr.of_column(lists)
    rows = vectors._replace(indptr=vectors.indptr[offsets_of(per_row)])
    if (outside := (rows.indices < 0) | (rows.indices >= SPARSE_WIDTH)).any():
        cause = f"holds an index that is not from 0 to {SPARSE_WIDTH - 1:,}"
        checks.flag(rows.having(outside), column, cause, "Hash the features into that range")
    if not (usable := np.abs(rows.values) < LARGEST_SPARSE).all():
        cause = f"holds a value that is null, NaN or beyond {LARGEST_SPARSE:g}"
        checks.flag(rows.having(~usable), column, cause, "Leave such entries out")
