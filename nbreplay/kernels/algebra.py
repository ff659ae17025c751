"""Vector operations for kernels, over the first `length` entries."""

import math

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.kernels.jit import inlined, vectorised
from nbreplay.kernels.simd import (
    F64_WIDTH,
    add,
    greater,
    greatest_lane,
    load,
    multiply_add,
    repeated,
    total,
)

STRIDE = 16
"""The entries that one turn of a vectorised loop takes. What is left over goes one by one."""
LONG = 64
"""From so many entries on, a loop in vector instructions is worth its start."""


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


@inlined
def two_dots(one: Floats, other: Floats, right: Floats, length: int) -> tuple[float, float]:
    """A quarter fewer loads than two calls of `dot`, and loads are what they wait for."""
    first = second = repeated(0.0)
    at = 0
    while at < length:
        shared = load(right, at, length - at)
        first = multiply_add(load(one, at, length - at), shared, first)
        second = multiply_add(load(other, at, length - at), shared, second)
        at += F64_WIDTH
    return total(first), total(second)


@inlined
def two_long_dots(one: Floats, other: Floats, right: Floats) -> tuple[float, float]:
    """For a length that is a multiple of `STRIDE`. Four sums, so that none waits for the last."""
    first = second = third = fourth = repeated(0.0)
    for turn in range(len(right) // STRIDE):
        at, then = turn * STRIDE, turn * STRIDE + F64_WIDTH
        left, rest = load(right, at, F64_WIDTH), load(right, then, F64_WIDTH)
        first = multiply_add(load(one, at, F64_WIDTH), left, first)
        second = multiply_add(load(other, at, F64_WIDTH), left, second)
        third = multiply_add(load(one, then, F64_WIDTH), rest, third)
        fourth = multiply_add(load(other, then, F64_WIDTH), rest, fourth)
    return total(add(first, third)), total(add(second, fourth))


@vectorised
def add_scaled(target: Floats, times: float, values: Floats, length: int) -> None:
    for i in range(length):
        target[i] += times * values[i]


@inlined
def greatest(values: Floats, length: int) -> float:
    """NaN is passed over. With nothing else, it is minus infinity."""
    best, whole = -math.inf, length - length % F64_WIDTH if length >= LONG else 0
    if whole:
        lanes = repeated(best)
        for at in range(0, whole, F64_WIDTH):
            lanes = greater(load(values, at, F64_WIDTH), lanes)
        best = greatest_lane(lanes)
    for at in range(whole, length):
        value = values[np.uint64(at)]
        best = value if value > best else best
    return best
