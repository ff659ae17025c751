"""Struct columns: their fields as columns of their own, and Spark ML's vectors as lists."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from nbreplay.arrays import flatten, numbers
from nbreplay.data.source import Source
from nbreplay.data.sources.derived import DerivedSource
from nbreplay.data.validation import MAX_FEATURES, RowValidator

_VECTOR = ["type", "size", "indices", "values"]
_CHUNK_VALUES = 1 << 22


def unpacked(source: Source) -> Source:
    """The field `age` of `profile` is the column `profile.age`."""
    structs = [name for name, dtype in source.schema.items() if isinstance(dtype, pl.Struct)]
    if not structs:
        return source
    derived = DerivedSource(source)
    for column in structs:
        for path, dtype in _leaves((column,), source.schema[column]):
            name, vector = ".".join(path), isinstance(dtype, pl.Struct)
            if len(path) > 1 and name in source.schema:
                continue
            take = partial(_vectors, derived, path) if vector else partial(_field, path)
            derived.define(name, pl.List(pl.Float64) if vector else dtype, [column], take)
            derived.partial |= {name} if column in source.partial else set()
            if vector and column not in source.partial and source.rows:
                widest = _field((*path, "size"), source.head([column], 256)).max() or 1
                derived.limit_rows(_CHUNK_VALUES // int(widest))  # type: ignore[arg-type]
    return derived


def _leaves(
    path: tuple[str, ...], dtype: pl.DataType
) -> Iterator[tuple[tuple[str, ...], pl.DataType]]:
    if not isinstance(dtype, pl.Struct) or [field.name for field in dtype.fields] == _VECTOR:
        yield path, dtype
        return
    for field in dtype.fields:
        yield from _leaves((*path, field.name), field.dtype)  # type: ignore[arg-type]


def _field(path: tuple[str, ...], frame: pl.DataFrame) -> pl.Series:
    values = frame[path[0]]
    for name in path[1:]:
        values = values.struct.unnest()[name]
    return values


def _vectors(source: Source, path: tuple[str, ...], frame: pl.DataFrame) -> pl.Series:
    """A vector of type 0 is sparse: it has a size, and the indices of its values."""
    name, parts = ".".join(path), _field(path, frame).struct.unnest()
    sparse = (parts["type"] == 0).fill_null(False).to_numpy()
    if not sparse.any():
        return parts["values"].cast(pl.List(pl.Float64))
    (values, lengths), (indices, counts) = flatten(parts["values"]), flatten(parts["indices"])
    sizes = np.where(sparse, parts["size"].fill_null(-1).to_numpy(), lengths)
    row = np.repeat(np.arange(len(sizes)), lengths)
    checks = RowValidator(source, frame.with_columns(_field(path, frame).alias(name)))
    cause = f"has a size outside 0 to {MAX_FEATURES:,}, which is the limit"
    checks.flag((sizes < 0) | (sizes > MAX_FEATURES), name, cause, "Hash it to fewer features")
    checks.flag(counts != lengths * sparse, name, "does not have an index for each value")
    checks.stop()
    place = np.arange(len(row)) - (np.cumsum(lengths) - lengths)[row]
    place[sparse[row]] = indices.fill_null(-1).to_numpy()
    outside = row[(place < 0) | (place >= sizes[row])]
    checks.flag(np.isin(np.arange(len(sizes)), outside), name, "has an index beyond its size")
    checks.stop()
    dense = np.zeros((len(sizes), max(sizes.max(), 1)))
    dense[row, place] = numbers(values)
    lists = pl.Series(dense).arr.to_list().list.head(pl.lit(pl.Series(sizes)))
    return pl.select(pl.when(parts["values"].is_not_null()).then(lists)).to_series()
