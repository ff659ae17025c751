"""Array types, and the way from polars lists to padded numpy arrays."""

import math
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Array = NDArray[Any]
A = TypeVar("A", bound=Array)
D = TypeVar("D", bound=Any)
_PLAIN = (pl.Float32, pl.Float64, pl.Int32, pl.Int64)


def read_only(array: A) -> A:
    """A contiguous, read-only view.

    Policies share a batch, so none may write to it; and numba compiles a kernel once for
    each mix of writable and read-only arguments, so inputs are always of the second kind.
    """
    if not array.flags.writeable and array.flags.c_contiguous:
        return array
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view  # type: ignore[return-value]


@lru_cache(16, typed=True)
def constant(value: float, rows: int) -> Array:
    """`np.full`, read-only, since batch after batch asks for the same few."""
    return read_only(np.full(rows, value))


def with_rows(arrays: D, keep: Mask | Ints) -> D:
    """A dataclass whose fields are arrays with an entry per row, or None, cut to some rows."""
    values = {field.name: getattr(arrays, field.name) for field in fields(arrays)}
    return replace(arrays, **{name: v[keep] for name, v in values.items() if v is not None})


def round_rows(rows: int) -> int:
    """The nearest power of two. Row groups are mostly multiples of one, so that what is decoded
    at a time and a batch then line up, and no batch has to be copied together from two chunks."""
    return 1 << round(math.log2(max(rows, 1)))


def is_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def is_number(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.Boolean


def inner(dtype: pl.DataType, depth: int = 1) -> pl.DataType | None:
    """The type `depth` lists down, or None if the lists do not go that deep."""
    for _ in range(depth):
        if not isinstance(dtype, pl.List | pl.Array):
            return None
        dtype = dtype.inner  # type: ignore[assignment]
    return dtype


def is_vector(dtype: pl.DataType) -> bool:
    return (entry := inner(dtype)) is not None and is_number(entry)


def anonymous(values: pl.Series) -> pl.Series:
    """Without its name. In most methods polars would take a name such as ^a$ for a pattern."""
    return values.alias("")


def numbers(values: pl.Series) -> Floats:
    """Values as float64, with NaN for null."""
    return values.cast(pl.Float64).to_numpy()


def flatten(lists: pl.Series) -> tuple[pl.Series, Ints]:
    """All the entries of a list column, and each row's length (0 for null)."""
    if isinstance(lists.dtype, pl.List) and lists.dtype.inner in _PLAIN and not lists.has_nulls():
        # The usual case needs no copy, and not even a pass over the entries.
        array = lists.to_arrow()
        ends = np.from_dlpack(array.offsets)
        if not (values := array.values[ends[0] : ends[-1]]).null_count:
            return pl.Series(lists.name, np.from_dlpack(values)), np.diff(ends)
    lists = anonymous(lists)
    lengths = lists.arr.len() if isinstance(lists.dtype, pl.Array) else lists.list.len()
    entries = lists.explode(empty_as_null=False, keep_nulls=False)
    return entries, lengths.fill_null(0).cast(pl.Int64).to_numpy()


def lists_of(entries: pl.Series, lengths: Ints, nulls: pl.Series | None = None) -> pl.Series:
    """The reverse of `flatten`."""
    ends = pl.Series(np.append(0, lengths.cumsum())).to_arrow()
    values = entries.rechunk().to_arrow()
    mask = None if nulls is None else nulls.rechunk().to_arrow()
    return pl.Series(pa.LargeListArray.from_arrays(ends, values, mask=mask))


def regroup(entries: pl.Series, like: pl.Series) -> pl.Series:
    """Other entries in the lists of `like`."""
    return lists_of(entries, flatten(like)[1], anonymous(like).is_null())


def pad_rows(entries: A, lengths: Ints, width: int, fill: float = 0) -> A:
    """Rows of `width` entries: short rows are filled up and long ones cut."""
    shape = (len(lengths), width, *entries.shape[1:])
    if (lengths == width).all():
        return entries.reshape(shape)  # type: ignore[return-value]
    padded = np.full(shape, fill, dtype=entries.dtype)
    rows, places = np.nonzero(np.arange(width) < lengths[:, None])
    padded[rows, places] = entries[(np.cumsum(lengths) - lengths)[rows] + places]
    return padded  # type: ignore[return-value]


def matrix(lists: pl.Series, width: int) -> tuple[Floats, Ints]:
    """A column of lists of numbers as [n, width], and each list's true length."""
    entries, lengths = flatten(lists)
    return pad_rows(numbers(entries), lengths, width), lengths


def feature_matrix(values: pl.Series, width: int) -> tuple[Floats, Ints]:
    """`matrix` with NaN for all that is missing. A single number counts as a list of one."""
    if not is_list(values.dtype):
        return numbers(values)[:, None], constant(1, len(values))
    entries, lengths = flatten(values)
    return pad_rows(numbers(entries), lengths, width, np.nan), lengths


def usual_length(lists: pl.Series, depth: int = 1) -> int:
    """The commonest length of the non-empty lists `depth` levels down."""
    for _ in range(depth):
        lists, lengths = flatten(lists)
    return int(np.bincount(lengths[lengths > 0], minlength=1).argmax())


def nonfinite_rows(values: Floats) -> Mask:
    finite = np.isfinite(values)
    if finite.all():
        return np.zeros(len(values), dtype=np.bool_)
    return np.asarray(~finite.reshape(len(values), -1).all(axis=1))
