"""Sparse vectors, in the compressed sparse row (CSR) form."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.arrays import Array, Floats, Ints, Mask, read_only
from nbreplay.kernels.hashing import scrambled
from nbreplay.kernels.jit import cached_kernel

SPARSE_BITS = 24
SPARSE_WIDTH = 1 << SPARSE_BITS
"""Every index of a sparse feature is under this."""


class Csr(NamedTuple):
    """Vectors with few entries. Vector i has those from `indptr[i]` up to `indptr[i + 1]`."""

    indptr: Ints
    indices: Ints
    values: Floats

    @classmethod
    def of(cls, lengths: Ints, indices: Ints, values: Floats) -> "Csr":
        return cls(offsets_of(lengths), read_only(indices), read_only(values))

    @classmethod
    def empty(cls, vectors: int) -> "Csr":
        return cls.of(np.zeros(vectors, np.int64), np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def of_pairs(cls, vectors: Sequence[Sequence[tuple[int, float]]]) -> "Csr":
        pairs = itertools.chain.from_iterable(vectors)
        entries = np.fromiter(itertools.chain.from_iterable(pairs), np.float64).reshape(-1, 2)
        lengths = np.array([len(vector) for vector in vectors], np.int64)
        return cls.of(lengths, entries[:, 0].astype(np.int64), entries[:, 1])

    @classmethod
    def of_dense(cls, values: Floats, indices: Ints) -> "Csr":
        """The rows of a matrix, whose columns have these indices. Zeros are left out."""
        kept = values != 0
        return cls.of(kept.sum(axis=1), np.broadcast_to(indices, kept.shape)[kept], values[kept])

    @classmethod
    def of_column(cls, column: pl.Series) -> "Csr":
        """From lists of structs. A null list is empty, a null index -1, and a null value NaN."""
        entries, lengths = _flat(column)
        fields = dict(zip(entries.type.names, entries.flatten(), strict=True))
        index, value = fields["index"], fields["value"].cast(pa.float64(), safe=False)
        index = index.cast(pa.int64(), safe=False)
        indices = (index.fill_null(-1) if index.null_count else index).to_numpy()
        return cls.of(lengths, indices, value.to_numpy(zero_copy_only=False))

    @classmethod
    def stacked(cls, parts: Sequence["Csr"]) -> "Csr":
        """The vectors of one part after those of the other."""
        arrays = zip(*((each.lengths, each.indices, each.values) for each in parts), strict=True)
        return cls.of(*map(np.concatenate, arrays))

    @property
    def lengths(self) -> Ints:
        return np.diff(self.indptr)

    def column(self, precision: type[np.floating] = np.float32) -> pl.Series:
        fields = [self.indices.astype(np.uint32), self.values.astype(precision, copy=False)]
        entries = pa.StructArray.from_arrays(fields, ["index", "value"])
        return pl.Series(pa.LargeListArray.from_arrays(self.indptr, entries))

    def hashes(self) -> Array:
        """One for each vector, by its values as float32, in any order of its entries."""
        bits = self.values.astype(np.float32).view(np.uint32).astype(np.uint64)
        each = scrambled(bits + (self.indices.astype(np.uint64) << np.uint64(32)))
        return np.diff(np.append(np.uint64(0), each.cumsum())[self.indptr])

    def having(self, entries: Mask) -> Mask:
        """The vectors that have any of these entries."""
        return np.diff(offsets_of(entries.astype(np.int64))[self.indptr]) > 0

    def take(self, vectors: Ints) -> "Csr":
        starts = self.indptr[vectors]
        lengths = self.indptr[vectors + 1] - starts
        places = spans(starts, lengths)
        return Csr.of(lengths, self.indices[places], self.values[places])

    def plus(self, other: "Csr") -> "Csr":
        """The sum of each vector and the other's. In it, no vector has an index twice."""
        size, longest = len(self.indices) + len(other.indices), self.lengths + other.lengths
        out = Csr(np.zeros(len(self.indptr), np.int64), np.empty(size, np.int64), np.empty(size))
        places = np.full(1 << int(4 * longest.max(initial=1)).bit_length(), -1)
        _add_vectors((self, other), places, out)
        end = out.indptr[-1]
        return Csr(read_only(out.indptr), read_only(out.indices[:end]), read_only(out.values[:end]))


def offsets_of(lengths: Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return read_only(offsets)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """So many numbers from each start on, all in one array."""
    offsets = offsets_of(lengths)
    return np.asarray(np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths))


def flatten_nested(lists: pl.Series) -> tuple[pl.Series, Ints]:
    """`flatten`, without the copy that polars makes of entries that are lists or structs."""
    entries, lengths = _flat(lists)
    return pl.Series(entries), lengths


def _flat(lists: pl.Series) -> tuple[Any, Ints]:
    array = lists.rechunk().to_arrow()
    lengths = array.value_lengths().fill_null(0).to_numpy()
    return array.flatten(), lengths.astype(np.int64, copy=False)


@cached_kernel
def _add_vectors(parts: tuple[Csr, Csr], places: Ints, out: Csr) -> None:
    """`places` is a hash table of where each index is in `out`. An earlier vector's is free."""
    end, mask = 0, len(places) - 1
    for i in range(len(out.indptr) - 1):
        start = end
        for part in parts:
            for entry in range(part.indptr[i], part.indptr[i + 1]):
                index = part.indices[entry]
                slot = (index * 0x9E3779B1 >> 20) & mask
                while places[slot] >= start and out.indices[places[slot]] != index:
                    slot = (slot + 1) & mask
                if places[slot] < start:
                    places[slot], out.indices[end], out.values[end] = end, index, 0.0
                    end += 1
                out.values[places[slot]] += part.values[entry]
        out.indptr[i + 1] = end
