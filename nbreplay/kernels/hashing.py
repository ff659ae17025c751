"""A hash of text that never changes. polars' own may, between its versions."""

import numpy as np
import polars as pl
import pyarrow as pa

from nbreplay.arrays import Array, Floats, Ints
from nbreplay.kernels.jit import cached_kernel

_OFFSET_BASIS, _PRIME = 0xCBF29CE484222325, 0x100000001B3


def text_bytes(text: pl.Series) -> tuple[Array, Ints]:
    """The bytes of a column without nulls, and the offsets of its values in them."""
    array = text.cast(pl.Binary).rechunk().to_arrow().cast(pa.large_binary())
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int64)[array.offset :][: len(array) + 1]
    return np.frombuffer(data or b"", np.uint8), ends


def hash_text(text: pl.Series, salt: str = "") -> Array:
    """FNV-1a of the salt and each string, with its upper half folded into the lower."""
    out = np.empty(len(text), dtype=np.uint64)
    start = np.array([_OFFSET_BASIS], np.uint64)
    if salt:
        _fnv1a(start[0], *text_bytes(pl.Series([salt])), start)
    _fnv1a(start[0], *text_bytes(text), out)
    return out ^ (out >> np.uint64(32))


def hash_one_text(text: str) -> int:
    """`hash_text` of a single string, without a data frame."""
    state = _OFFSET_BASIS
    for byte in text.encode(errors="surrogatepass"):
        state = (state ^ byte) * _PRIME & 0xFFFFFFFFFFFFFFFF
    return state ^ state >> 32


def hash_fraction(text: pl.Series, salt: str = "") -> Floats:
    """Each string as a number from 0 to 1. Strings that are alike get unrelated ones."""
    return np.asarray((scrambled(hash_text(text, salt)) >> np.uint64(11)) * 2.0**-53)


def scrambled(bits: Array) -> Array:
    """Each 64-bit word as another, with no relation left between those that were alike."""
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return bits


@cached_kernel
def _fnv1a(start: np.uint64, data: Array, ends: Ints, out: Array) -> None:
    for row in range(len(out)):
        state = start
        for place in range(ends[row], ends[row + 1]):
            state = (state ^ np.uint64(data[place])) * np.uint64(_PRIME)
        out[row] = state
