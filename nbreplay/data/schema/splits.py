"""Which rows of a log are trained on, and which are held out."""

from dataclasses import dataclass

import polars as pl

from nbreplay.data.ids import as_ids
from nbreplay.data.source import ROW
from nbreplay.kernels.hashing import hash_fraction


@dataclass(frozen=True)
class Split:
    """One side of a split. No seed enters, so a log always splits the same way.

    Attributes:
        column: rows that agree on it stay together. None splits at the stored row `cut`.
        share: of the column's values, that are held out.
        salt: two splits with the same one would cut alike.
    """

    held_out: bool
    column: str | None
    share: float
    cut: int = 0
    salt: str = "held out "

    @property
    def columns(self) -> list[str]:
        return [self.column] if self.column not in (None, ROW) else []

    def apply(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.column is None:
            return frame.filter((frame[ROW] >= self.cut) == self.held_out)
        # Without the salt, a log that `sample` cut by the same hash would fall on one side.
        ids = as_ids(frame[self.column]).cast(pl.String).fill_null("")
        return frame.filter((hash_fraction(ids, self.salt) < self.share) == self.held_out)
