"""Small square matrices in kernels. Each row is padded with zeros to a whole number of vectors."""

import math

from nbreplay.arrays import Floats
from nbreplay.kernels.algebra import aligned_zeros, dot
from nbreplay.kernels.jit import inlined, kernel
from nbreplay.kernels.simd import F64_WIDTH, load, multiply_add, repeated, scaled, store

_SMALLEST_PIVOT = 1e-11


def padded_zeros(*shape: int) -> Floats:
    """Zeros whose last axis is at least as long as `shape` says."""
    return aligned_zeros(*shape[:-1], -(-shape[-1] // F64_WIDTH) * F64_WIDTH)


@inlined
def multiply(x: Floats, matrix: Floats, out: Floats) -> None:
    """out = xᵀM, padded as a row of M is."""
    for turn in range(matrix.shape[1] // F64_WIDTH):
        at, sums = turn * F64_WIDTH, repeated(0.0)
        for i in range(len(matrix)):
            sums = multiply_add(repeated(x[i]), load(matrix[i], at, F64_WIDTH), sums)
        store(out, at, F64_WIDTH, sums)


@kernel
def invert(matrix: Floats, pivots: Floats) -> bool:
    """Invert a positive definite matrix in place, by Gauss-Jordan elimination.

    The product of the `pivots` is its determinant. False if it is too near singular for float64.
    """
    for k in range(len(matrix)):
        pivots[k] = matrix[k, k]
    for k in range(len(matrix)):
        pivot = matrix[k, k]
        if not pivot > _SMALLEST_PIVOT * pivots[k]:
            return False
        pivots[k], inverse = pivot, 1 / pivot
        # The vector with column k goes last, since the others need that column's old values.
        vectors = matrix.shape[1] // F64_WIDTH
        for turn in range(vectors):
            at = (k // F64_WIDTH + 1 + turn) % vectors * F64_WIDTH
            lanes = scaled(-inverse, load(matrix[k], at, F64_WIDTH))
            for i in range(len(matrix)):
                times = matrix[i, k]
                changed = multiply_add(repeated(times), lanes, load(matrix[i], at, F64_WIDTH))
                store(matrix[i], at, F64_WIDTH, changed)
                if turn == vectors - 1:
                    matrix[i, k] = -times * inverse
            store(matrix[k], at, F64_WIDTH, scaled(-1.0, lanes))
            matrix[k, k] = inverse if turn == vectors - 1 else pivot
    return True


@kernel
def cholesky(matrix: Floats, out: Floats) -> None:
    """Write the lower triangle L with LLᵀ = M, for a positive definite M."""
    for i in range(len(matrix)):
        for j in range(i):
            out[i, j] = (matrix[i, j] - dot(out[i], out[j], j)) / out[j, j]
        out[i, i] = math.sqrt(max(matrix[i, i] - dot(out[i], out[i], i), 1e-16 * matrix[i, i]))
