"""A pool of online ridge regressions, A = λI + Σxxᵀ, each with several targets.

Symmetric and triangular matrices are packed: row i of the lower triangle starts at i(i + 1)/2.
With x·xᵀ packed the same way, a model's variance xᵀA⁻¹x is one long dot product.
"""

import math
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import STRIDE, add_scaled, aligned_zeros, dot, two_dots
from nbreplay.kernels.jit import inlined, kernel
from nbreplay.kernels.simd import F64_WIDTH, load, multiply_add, repeated, scaled, store, total
from nbreplay.policies.protocol import State

_REBUILD_EVERY = 1024
_SURPRISE = 1e4
"""Sherman-Morrison loses about as many digits as xᵀA⁻¹x has; above this, rebuild instead."""
_SMALLEST_PIVOT = 1e-11


def _packed(width: int) -> int:
    """A triangle's entries, and zeros up to a whole number of strides."""
    return -(-width * (width + 1) // (2 * STRIDE)) * STRIDE


class RidgeBank(NamedTuple):
    """Many ridge regressions. Owners (arms, users or pairs) share model 0 until they learn.

    Attributes:
        factored: whether `matrix` holds the Cholesky factor of A, as correlated draws need,
            and not A⁻¹.
        models: [owners] each owner's model.
        updates: [models]; the prior's entry counts the models in use.
        gram: [models, packed] A itself, from which A⁻¹ is rebuilt.
        sums, theta: [models, targets, D] Σ target·x, and A⁻¹ times that.
    """

    factored: bool
    models: Ints
    updates: Ints
    matrix: Floats
    gram: Floats
    sums: Floats
    theta: Floats
    work: Floats

    @classmethod
    def prior(
        cls, owners: int, learners: int, width: int, targets: int, ridge: float, factored: bool
    ) -> "RidgeBank":
        """Room for `learners` models. The system backs a page of zeros only once it is written."""
        size, packed = learners + 1, _packed(width)
        matrix, gram = aligned_zeros(size, packed), np.zeros((size, 0 if factored else packed))
        diagonal = np.arange(1, width + 1).cumsum() - 1
        matrix[0, diagonal] = math.sqrt(ridge) if factored else 1 / ridge
        if not factored:
            gram[0, diagonal] = ridge
        sums, theta = np.zeros((size, targets, width)), np.zeros((size, targets, width))
        counts = (np.zeros(length, dtype=np.int64) for length in (owners, size))
        return cls(factored, *counts, matrix, gram, sums, theta, np.zeros((2, packed + width)))  # type: ignore[call-arg, arg-type]

    @staticmethod
    def bytes_for(owners: int, learners: int, width: int, targets: int) -> int:
        return 8 * (owners + (learners + 3) * 2 * (_packed(width) + width * targets))

    def expected_bytes(self, training_rows: float) -> int:
        """Only the owners that have learned take room."""
        owners, (capacity, targets, width) = len(self.models), self.sums.shape
        learners = min(-owners * math.expm1(-training_rows / max(owners, 1)), capacity)
        return self.bytes_for(owners, round(learners), width, targets)

    def fill(self, model: int, gram: Floats, sums: Floats) -> None:
        """Set a model that is in use, and not factored, from its A and its sums."""
        lower, inverse = np.tril_indices(len(gram)), np.linalg.inv(gram)
        self.gram[model, : len(lower[0])], self.sums[model] = gram[lower], sums
        self.matrix[model, : len(lower[0])], self.theta[model] = inverse[lower], sums @ inverse

    def inverse(self, model: int) -> Floats:
        """[D, D] a model's A⁻¹."""
        width = self.sums.shape[2]
        lower = np.zeros((width, width))
        lower[np.tri(width, dtype=np.bool_)] = self.matrix[model, : width * (width + 1) // 2]
        if self.factored:
            return np.asarray(np.linalg.inv(lower @ lower.T))
        return lower + np.tril(lower, -1).T

    def arrays(self, pool: str, whole: bool, per_user: int = 1) -> State:
        """Views of all that has been learned, or with `whole` of all the room for it."""
        used = None if whole else self.updates[0] + 1
        return {
            f"{pool}.updates": self.updates[:used],
            f"{pool}.matrix": self.matrix[:used],
            f"{pool}.gram": self.gram[:used],
            f"{pool}.sums": self.sums[:used],
            f"{pool}.theta": self.theta[:used],
            f"{pool}.models": self.models.reshape(-1, per_user),
        }


@inlined
def _pack(x: Floats, width: int, beside: float, on: float, out: Floats) -> None:
    """x·xᵀ, with one multiple beside the diagonal and another on it."""
    at = 0
    while at < width:
        lanes, start = scaled(beside, load(x, at, width - at)), at * (at + 1) // 2 + at
        for i in range(at, width):
            store(out, start, i - at, scaled(x[np.uint64(i)], lanes))
            start += i + 1
        at += F64_WIDTH
    start = 0
    for i in range(width):
        out[np.uint64(start + i)] = on * x[i] * x[i]
        start += i + 1


@inlined
def pack_outer(x: Floats, out: Floats) -> None:
    """x·xᵀ with the entries off the diagonal doubled, since each stands for two."""
    _pack(x, len(x), 2.0, 1.0, out)


@inlined
def variance(ridges: RidgeBank, model: int, outer: Floats) -> float:
    return dot(ridges.matrix[model], outer, ridges.matrix.shape[1])


@inlined
def predicted_reward(ridges: RidgeBank, model: int, x: Floats, center: float) -> float:
    reward, one = two_dots(ridges.theta[model, 0], ridges.theta[model, 1], x, len(x))
    return reward + center * (1 - one)


@inlined
def predict(
    ridges: RidgeBank, owner: int, x: Floats, outer: Floats, center: float
) -> tuple[float, float]:
    """The predicted reward, and √(xᵀA⁻¹x)."""
    model = ridges.models[owner]
    reward = predicted_reward(ridges, model, x, center)
    return reward, math.sqrt(max(variance(ridges, model, outer), 0.0))


@inlined
def sparse_variance(ridges: RidgeBank, model: int, x: Floats, used: Ints) -> float:
    """xᵀA⁻¹x for a long x with many zeros, whose rows are skipped. `used` is scratch space."""
    matrix, count, diagonal, below = ridges.matrix[model], 0, 0.0, repeated(0.0)
    for i in range(len(x)):
        used[np.uint64(count)] = i
        count += x[i] != 0
    for k in range(count):
        i = used[k]
        start, value, sums, at = i * (i + 1) >> 1, x[np.uint64(i)], repeated(0.0), 0
        while at < i:
            sums = multiply_add(load(matrix, start + at, i - at), load(x, at, i - at), sums)
            at += F64_WIDTH
        below = multiply_add(repeated(value), sums, below)
        diagonal += value * value * matrix[np.uint64(start + i)]
    return float(diagonal + 2 * total(below))


@kernel
def solve_lower(factor: Floats, x: Floats, width: int, out: Floats) -> None:
    """out = L⁻¹x, whose squared length is xᵀA⁻¹x."""
    start = 0
    for i in range(width):
        out[i] = (x[i] - dot(factor[start:], out, i)) / factor[start + i]
        start += i + 1


@kernel
def _solve(factor: Floats, x: Floats, width: int, out: Floats) -> None:
    """out = (LLᵀ)⁻¹x."""
    solve_lower(factor, x, width, out)
    for i in range(width - 1, -1, -1):
        row = factor[i * (i + 1) // 2 :]
        out[i] /= row[i]
        add_scaled(out, -out[i], row, i)


@kernel
def _add_outer(matrix: Floats, times: float, x: Floats, width: int, work: Floats) -> None:
    _pack(x, width, times, times, work)
    add_scaled(matrix, 1.0, work, width * (width + 1) // 2)


@kernel
def _multiply(matrix: Floats, x: Floats, out: Floats) -> None:
    """out = Mx for a symmetric M: the triangle's columns below the diagonal, and then its rows."""
    width, start = len(x), 0
    for at in range(0, width, F64_WIDTH):
        sums = repeated(0.0)
        for i in range(at, width):
            sums = multiply_add(repeated(x[i]), load(matrix, i * (i + 1) // 2 + at, i - at), sums)
        store(out, at, width - at, sums)
    for i in range(width):
        sums = repeated(0.0)
        for at in range(0, i + 1, F64_WIDTH):
            sums = multiply_add(load(matrix, start + at, i + 1 - at), load(x, at, i + 1 - at), sums)
        out[i] += total(sums)
        start += i + 1


@kernel
def _rotate_in(factor: Floats, x: Floats, cosine: Floats, sine: Floats) -> None:
    """Turn the factor of A into that of A + xxᵀ, by Givens rotations."""
    start = 0
    for i in range(len(x)):
        rest = x[i]
        for j in range(i):
            entry = factor[start + j]
            factor[start + j] = cosine[j] * entry + sine[j] * rest
            rest = cosine[j] * rest - sine[j] * entry
        pivot = math.hypot(factor[start + i], rest)
        cosine[i], sine[i] = factor[start + i] / pivot, rest / pivot
        factor[start + i] = pivot
        start += i + 1


@kernel
def _rebuild(gram: Floats, width: int, inverse: Floats, factor: Floats, column: Floats) -> bool:
    """Factor and invert A. False if it is too near singular for float64."""
    start = 0
    for i in range(width):
        row = factor[start:]
        solve_lower(factor, gram[start:], i, row)
        pivot = gram[start + i] - dot(row, row, i)
        if not pivot > _SMALLEST_PIVOT * gram[start + i]:
            return False
        row[i] = math.sqrt(pivot)
        start += i + 1
    for i in range(width):
        for j in range(width):
            column[j] = 1.0 if j == i else 0.0
        _solve(factor, column, width, column)
        for j in range(i + 1):
            inverse[i * (i + 1) // 2 + j] = column[j]
    return True


@inlined
def _copy(ridges: RidgeBank, model: int, other: RidgeBank, source: int) -> None:
    for j in range(ridges.matrix.shape[1]):
        ridges.matrix[model, j] = other.matrix[source, j]
    for j in range(ridges.gram.shape[1]):
        ridges.gram[model, j] = other.gram[source, j]
    for target in range(ridges.sums.shape[1]):
        for j in range(ridges.sums.shape[2]):
            ridges.sums[model, target, j] = other.sums[source, target, j]
            ridges.theta[model, target, j] = other.theta[source, target, j]


@kernel
def reset(ridges: RidgeBank, model: int) -> None:
    """Make a model the prior."""
    _copy(ridges, model, ridges, 0)


@kernel
def reset_all(ridges: RidgeBank) -> None:
    """Give every owner the prior again."""
    for owner in range(len(ridges.models)):
        ridges.models[owner] = 0
    for model in range(ridges.updates[0] + 1):
        ridges.updates[model] = 0


@inlined
def _own_model(ridges: RidgeBank, owner: int) -> int:
    if ridges.models[owner] == 0:
        ridges.updates[0] += 1
        ridges.models[owner] = ridges.updates[0]
        reset(ridges, ridges.models[owner])
    return int(ridges.models[owner])


@kernel
def adopt(ridges: RidgeBank, owner: int, other: RidgeBank, model: int) -> None:
    """Make an owner's model a copy of one in another pool."""
    own = _own_model(ridges, owner)
    _copy(ridges, own, other, model)
    ridges.updates[own] = other.updates[model] if model else 0


@kernel
def absorb(ridges: RidgeBank, owner: int, other: RidgeBank, model: int, times: float) -> None:
    """Add a multiple of another pool's observations to an owner's. `refresh` must follow."""
    own = _own_model(ridges, owner)
    for j in range(ridges.gram.shape[1]):
        ridges.gram[own, j] += times * (other.gram[model, j] - other.gram[0, j])
    for target in range(ridges.sums.shape[1]):
        add_scaled(ridges.sums[own, target], times, other.sums[model, target], ridges.sums.shape[2])


@kernel
def refresh(ridges: RidgeBank, model: int) -> bool:
    """Work out A⁻¹ and θ from A and the sums. False if the arithmetic broke down."""
    factor, width = ridges.work[0], ridges.sums.shape[2]
    if not _rebuild(ridges.gram[model], width, ridges.matrix[model], factor, ridges.work[1]):
        return False
    for target in range(ridges.sums.shape[1]):
        _solve(factor, ridges.sums[model, target], width, ridges.theta[model, target])
    return True


@kernel
def observe(ridges: RidgeBank, owner: int, x: Floats, targets: Floats) -> bool:
    """Add one observation to an owner's model. False if the arithmetic broke down."""
    model, width = _own_model(ridges, owner), len(x)
    matrix, sums, theta = ridges.matrix[model], ridges.sums[model], ridges.theta[model]
    factor, gain = ridges.work[0], ridges.work[1]
    ridges.updates[model] += 1
    for target in range(len(sums)):
        add_scaled(sums[target], targets[target], x, width)
    if ridges.factored:
        _rotate_in(matrix, x, factor, gain)
    else:
        _add_outer(ridges.gram[model], 1.0, x, width, factor)
        _multiply(matrix, x, gain)
        surprise = dot(gain, x, width)
        if 0 <= surprise < _SURPRISE and ridges.updates[model] % _REBUILD_EVERY:
            _add_outer(matrix, -1 / (1 + surprise), gain, width, factor)
            for target in range(len(sums)):
                error = targets[target] - dot(theta[target], x, width)
                add_scaled(theta[target], error / (1 + surprise), gain, width)
            return True
        return refresh(ridges, model)
    for target in range(len(sums)):
        _solve(matrix, sums[target], width, theta[target])
    return True
