"""Vector operations for kernels, over the first `length` entries."""

import math

import numpy as np

from nbreplay.data.arrays import Floats
from nbreplay.jit import vectorised

STRIDE = 16
"""The entries that one turn of a vectorised loop takes. What is left over goes one by one."""


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    block = np.zeros(math.prod(shape) + 7)
    return block[-block.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


@vectorised
def dot(left: Floats, right: Floats, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@vectorised
def two_dots(one: Floats, other: Floats, right: Floats, length: int) -> tuple[float, float]:
    """A quarter fewer loads than two calls of `dot`, and loads are what they wait for."""
    first = second = 0.0
    for i in range(length):
        first += one[i] * right[i]
        second += other[i] * right[i]
    return first, second


@vectorised
def add_scaled(target: Floats, times: float, values: Floats, length: int) -> None:
    for i in range(length):
        target[i] += times * values[i]
