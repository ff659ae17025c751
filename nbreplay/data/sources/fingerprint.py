"""A digest of what a table holds, whatever its files, row groups, compression and type widths."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from nbreplay.arrays import Array, anonymous, flatten, is_list
from nbreplay.data.source import Source
from nbreplay.kernels.hashing import text_bytes

_DIGITS = 32


def column_digests(source: Source) -> dict[str, str]:
    """For each column that all of the source's files have. It takes a pass."""
    names = sorted(source.whole_columns)
    streams = {name: defaultdict(hashlib.sha256) for name in names}  # type: ignore[var-annotated]
    for frame in source.read(names):
        for name in names:
            for part, values in _streams(frame[name], ""):
                streams[name][part].update(np.ascontiguousarray(values).data)
    return {
        name: digest({part: each.hexdigest() for part, each in parts.items()})
        for name, parts in streams.items()
    }


def content_digest(source: Source) -> str:
    """One for the whole table."""
    return digest(column_digests(source))


def digest(parts: Mapping[str, str]) -> str:
    lines = (f"{len(name)}:{name}={value}\n" for name, value in sorted(parts.items()))
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:_DIGITS]


def _streams(values: pl.Series, name: str) -> Iterator[tuple[str, Array]]:
    """Each kind of content goes to a stream of its own, so the chunks' ends leave no mark."""
    values = anonymous(values)
    yield f"{name}/null", values.is_null().to_numpy()
    values = values.drop_nulls()
    values = values.map.entries() if isinstance(values.dtype, pl.Map) else values
    dtype = values.dtype
    if is_list(dtype):
        entries, lengths = flatten(values)
        yield f"{name}/length", lengths
        yield from _streams(entries, f"{name}/entry")
    elif isinstance(dtype, pl.Struct):
        for field in values.struct.unnest():
            yield from _streams(field, f"{name}/field {field.name}")
    elif dtype.is_float():
        numbers = values.cast(pl.Float64).fill_nan(np.nan).to_numpy()
        yield f"{name}/float", numbers + 0.0
    elif (dtype.is_integer() and dtype != pl.Int128) or dtype == pl.Boolean:
        yield f"{name}/whole", values.to_numpy().astype(np.int64)
    elif isinstance(dtype, pl.Datetime):
        yield f"{name}/time", values.dt.epoch("us").to_numpy()
    elif isinstance(dtype, pl.Duration):
        yield f"{name}/duration", values.dt.total_microseconds().to_numpy()
    elif dtype != pl.Null:
        data, ends = text_bytes(values if dtype == pl.Binary else values.cast(pl.String))
        yield f"{name}/length", np.diff(ends)
        yield f"{name}/text", data[ends[0] : ends[-1]]
