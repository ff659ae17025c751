"""What torch does slowly on a CPU: short products for each row, and long chains of passes.

m is a layer's width and B the number of blocks. On other devices torch does the same work.
"""

import math

import numpy as np

from nbreplay.arrays import Floats, Ints, Singles
from nbreplay.kernels.jit import cached_kernel, vectorised


@vectorised
def _add_mix(target: Singles, times: Singles, j: int, rows: Singles, block: int) -> None:
    """target += Σ times[j + i]·rows[j + i, block] for i under 4: a quarter of the stores."""
    a, b, c, d = rows[j, block], rows[j + 1, block], rows[j + 2, block], rows[j + 3, block]
    p, q, r, s = times[j], times[j + 1], times[j + 2], times[j + 3]
    for unit in range(len(target)):
        target[unit] += p * a[unit] + q * b[unit] + r * c[unit] + s * d[unit]


@vectorised
def _add_scaled(target: Singles, times: np.float32, values: Singles) -> None:
    for unit in range(len(target)):
        target[unit] += times * values[unit]


@cached_kernel
def through_blocks(context: Singles, first: Singles, actions: Ints, out: Singles) -> None:
    """[n, K, m] += each [n, d] context times the [d, B, m] blocks of its [n, K] actions."""
    for block in range(first.shape[1]):
        for i in range(len(context)):
            for b in range(actions.shape[1]):
                if actions[i, b] == block:
                    whole = len(first) - len(first) % 4
                    for j in range(0, whole, 4):
                        _add_mix(out[i, b], context[i], j, first, block)
                    for j in range(whole, len(first)):
                        _add_scaled(out[i, b], context[i, j], first[j, block])


@cached_kernel
def add_to_blocks(first: Singles, context: Singles, signals: Singles, actions: Ints) -> None:
    """[d, B, m] += each context times its [n, m] signal, in the block of its [n, 1] action."""
    for j in range(len(first)):
        for i in range(len(context)):
            _add_scaled(first[j, actions[i, 0]], context[i, j], signals[i])


@vectorised
def _top_norm(hidden: Singles, through: Singles, metric: Singles, output: Singles) -> np.float32:
    total = zero = np.float32(0)
    for unit in range(len(hidden)):
        h, below = hidden[unit], through[unit] * output[unit] * output[unit]
        total += h * h * metric[unit] + (below if h > zero else zero)
    return total


@cached_kernel
def top_norms(
    hidden: Singles, through: Singles, metric: Singles, output: Singles, out: Singles
) -> None:
    """The last two layers' part of Σ metric·g², for [n, m] activations."""
    for i in range(len(out)):
        out[i] = _top_norm(hidden[i], through[i], metric, output)


@cached_kernel
def adam(
    theta: Singles, gradient: Singles, mean: Singles, square: Singles, settings: Singles
) -> None:
    """`settings` are the share of the new in the mean and in the square, the floor and the rate."""
    new, new_square, floor, rate = settings[0], settings[1], settings[2], settings[3]
    for i in range(len(theta)):
        g = gradient[i]
        m, v = mean[i] + new * (g - mean[i]), square[i] + new_square * (g * g - square[i])
        mean[i], square[i] = m, v
        theta[i] -= rate * m / (math.sqrt(v) + floor)


@cached_kernel
def standardise(
    values: Floats, center: Floats, scale: Floats, limit: float, times: float, out: Singles
) -> None:
    """The first columns of `out` become the [n, d] values, scaled and then cut at the limit."""
    for i in range(len(values)):
        row, target = values[i], out[i]
        for j in range(len(row)):
            target[j] = min(max((row[j] - center[j]) / scale[j], -limit), limit) * times
