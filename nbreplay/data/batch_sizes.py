"""How many rows a batch has. Batches shrink as rows widen, so that memory depends on neither."""

from dataclasses import dataclass

from nbreplay.arrays import round_rows
from nbreplay.data.reading.shape import LogShape
from nbreplay.data.schema.roles import Layout

_BATCH_VALUES = 1 << 20
BATCH_ROWS = 1 << 15


@dataclass(frozen=True)
class BatchSize:
    """The size of one pass's batches.

    Attributes:
        candidates: how many most of them have.
        raw_values: how many numbers a row's features are before they are encoded.
    """

    candidates: int
    raw_values: int

    @classmethod
    def of(cls, layout: Layout, shape: LogShape, logged_only: bool, narrow: bool) -> "BatchSize":
        """The last two are those of `Decoder.decode`."""
        listed = shape.usual_candidates if narrow else shape.most_candidates
        per_arm = {layout.get("arm_features"): listed}
        dense = sum(shape.widths.get(c, 1) * per_arm.get(c, 1) for c in layout.feature_columns)
        return cls(1 if logged_only else listed, dense + shape.sparse_entries)

    def rows(self, encoded_values: int = 0) -> int:
        values = max(encoded_values, self.raw_values) + 2 * self.candidates
        return min(round_rows(_BATCH_VALUES // values), BATCH_ROWS)
