"""Parsed events on disk, and the log's rows that they become once all of them have been seen."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.arrays import Singles, lists_of
from nbreplay.data.features.csr import SPARSE_WIDTH, Csr, flatten_nested
from nbreplay.data.ids import are_integers
from nbreplay.data.importers.events import EventBlock, Format, stored_zeros
from nbreplay.data.importers.places import numbered_by_features
from nbreplay.data.schema.roles import SPARSE_ROLES
from nbreplay.kernels.jit import cached_kernel

_GROUP_VALUES = 1 << 21
"""About how many numbers a row group of the log holds."""
_OPTIONAL = ("candidates", "timestamp", "event_id", "eval_action")
_IDS = {"action": pl.Int64(), "eval_action": pl.Int64(), "candidates": pl.List(pl.Int64)}


class EventDraft:
    """A file of all the blocks. Its features are sparse, so that it is small."""

    def __init__(self, path: Path, form: Format, blocks: Iterable[EventBlock]) -> None:
        self._path, self._form = path, form
        self.is_sparse = form.width == SPARSE_WIDTH
        self.rows, self.has_arm_features = 0, False
        self._filled, self._gaps = {"action", "reward"}, set[str]()
        self._whole_ids, self._least, self._greatest = True, 1, 0
        with ExitStack() as stack:
            writer = None
            for block in blocks:
                self._note(block)
                table = _with_features(block).to_arrow()
                writer = writer or stack.enter_context(pa.ipc.new_stream(str(path), table.schema))
                writer.write_table(table)

    def _note(self, block: EventBlock) -> None:
        frame = block.frame
        self.rows += frame.height
        self.has_arm_features |= len(block.arms.indices) > 0
        self._filled |= {name for name in _OPTIONAL if frame[name].null_count() < frame.height}
        self._gaps |= {name for name in _OPTIONAL if frame[name].has_nulls()}
        if (frame["weight"] != 1).any():
            self._filled.add("weight")
        ids = pl.concat([frame["action"], flatten_nested(frame["candidates"])[0]]).unique()
        self._whole_ids &= are_integers(ids)
        if (ids == "0").any():
            self._least = 0
        greatest = ids.cast(pl.Int64, strict=False).max()
        self._greatest = max(self._greatest, greatest or 0)  # type: ignore[assignment]

    @property
    def roles(self) -> dict[str, str]:
        """Those that no column fills by its name alone."""
        roles = ["weight"] if "weight" in self._filled else []
        roles += SPARSE_ROLES[: 1 + self.has_arm_features] if self.is_sparse else ()
        return {role: role for role in roles}

    def frames(self, columns: Sequence[str], renumbers: bool) -> Iterator[pl.DataFrame]:
        """The log's rows, with these columns beside those that events fill.

        Times that some events lack are left out: they could not say whether the log is in order.
        """
        kept, first_row = {*self._filled, *columns} - (self._gaps & {"timestamp"}), 0
        with pa.OSFile(str(self._path)) as file:
            for stored in map(pl.DataFrame, pa.ipc.open_stream(file)):
                rows = self._with_final_ids(stored.select(c for c in stored.columns if c in kept))
                for start, length in self._groups(stored):
                    features = self._features(stored.slice(start, length))
                    frame = rows.slice(start, length).with_columns(features)
                    if renumbers:
                        frame = numbered_by_features(frame, features[-1], first_row)
                    first_row += length
                    yield frame

    def _groups(self, stored: pl.DataFrame) -> Iterator[tuple[int, int]]:
        """The start and the length of each row group."""
        vectors = 1 + stored["arms"].list.len().to_numpy().astype(np.int64)
        group = vectors.cumsum() * stored_zeros(self._form.width) // _GROUP_VALUES
        _, starts, lengths = np.unique(group, return_index=True, return_counts=True)
        return zip(starts.tolist(), lengths.tolist(), strict=True)

    def _with_final_ids(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self._whole_ids:
            frame = frame.cast({name: kind for name, kind in _IDS.items() if name in frame})
        if "candidates" in self._filled & self._gaps:
            every = pl.int_range(self._least, self._greatest + 1).implode()
            frame = frame.with_columns(pl.col("candidates").fill_null(every))
        return frame.with_columns(pl.col("^timestamp$").cast(pl.Datetime("us", "UTC")))

    def _features(self, stored: pl.DataFrame) -> list[pl.Series]:
        names = SPARSE_ROLES if self.is_sparse else ("context", "arm_features")
        context = self._vectors(stored["shared"], self._form.constant).alias(names[0])
        if not self.has_arm_features:
            return [context]
        arms, counts = flatten_nested(stored["arms"])
        return [context, lists_of(self._vectors(arms, constant=False), counts).alias(names[1])]

    def _vectors(self, column: pl.Series, constant: bool) -> pl.Series:
        vectors = Csr.of_column(column)
        if self.is_sparse:
            return vectors.column()
        dense = np.zeros((len(column), constant + self._form.width), np.float32)
        dense[:, :constant] = 1
        _add_entries(vectors, int(constant), dense)
        return lists_of(pl.Series(dense.ravel()), np.full(len(dense), dense.shape[1]))


def _with_features(block: EventBlock) -> pl.DataFrame:
    arms = lists_of(block.arms.column(np.float64), block.arm_counts)
    return block.frame.with_columns(shared=block.context.column(np.float64), arms=arms)


@cached_kernel
def _add_entries(vectors: Csr, shift: int, out: Singles) -> None:
    for i in range(len(out)):
        for entry in range(vectors.indptr[i], vectors.indptr[i + 1]):
            out[i, shift + vectors.indices[entry]] += vectors.values[entry]
