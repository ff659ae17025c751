"""A regression for each of many arms: a tile of rounds is scored against all of them at once.

That is a matrix product of the rounds' x·xᵀ and the arms' A⁻¹, in which each A⁻¹ is read once for
the whole tile. After a reward only that arm's scores are worked out again. Every score is summed in
the same order wherever it falls in a tile, so no digit depends on the batches.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.kernels.algebra import aligned_zeros
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.kernels.simd import F64_WIDTH, load, multiply_add, repeated, store
from nbreplay.policies.compiled import KernelArgs, KernelRounds, no_cluster, replay_rows
from nbreplay.policies.linear.disjoint import DisjointModels, update_disjoint
from nbreplay.policies.linear.reward_scale import center_and_multiplier
from nbreplay.policies.linear.ridge import pack_outer

TILE = 3 * F64_WIDTH
_MODELS = 4
"""So many models go together. With the tile's three vectors, their sums stay in registers."""
_REWARD, _ONE, _VARIANCE = range(3)


class ManyArms(NamedTuple):
    """Per-arm regressions, and the tile at hand.

    Attributes:
        theta, matrix: flat views of the models' own.
        first: [1] the index of the tile's first round.
        contexts, outers: [entries, TILE] the rounds' x, and their packed x·xᵀ.
        scores: [3, TILE, models] each model's predictions of its two targets, and xᵀA⁻¹x.
        sums: [models that go together, TILE] scratch space.
    """

    models: DisjointModels
    theta: Floats
    matrix: Floats
    first: Ints
    contexts: Floats
    outers: Floats
    scores: Floats
    sums: Floats

    @classmethod
    def of(cls, models: DisjointModels) -> "ManyArms":
        capacity, _, width = models.ridges.sums.shape
        tables = aligned_zeros(width, TILE), aligned_zeros(width * (width + 1) // 2, TILE)
        # An odd number of lines keeps the tile's rows from falling into the same sets of the cache.
        scores = np.zeros((3, TILE, (capacity + _MODELS) | F64_WIDTH))
        flat, first = (models.ridges.theta.ravel(), models.ridges.matrix.ravel()), np.zeros(1, int)
        return cls(models, *flat, first, *tables, scores, aligned_zeros(_MODELS, TILE))


@inlined
def _add_times(times: float, lanes: Any, sums: Any) -> Any:
    each = repeated(times)
    return (
        multiply_add(each, lanes[0], sums[0]),
        multiply_add(each, lanes[1], sums[1]),
        multiply_add(each, lanes[2], sums[2]),
    )


@inlined
def _store(out: Floats, at: int, sums: Any) -> None:
    for part in range(3):
        store(out, at + part * F64_WIDTH, F64_WIDTH, sums[part])


@kernel
def _products(
    weights: Floats, models: tuple[int, int], step: int, table: Floats, sums: Floats, out: Floats
) -> None:
    """out[r, m] is the product of the table's column r and the weights from m·step on.

    `weights` is flat, and `models` says where they start and end.
    """
    last, zeros = models[1] - 1, repeated(0.0)
    for model in range(models[0], models[1], _MODELS):
        a, b = weights[model * step :], weights[min(model + 1, last) * step :]
        c, d = weights[min(model + 2, last) * step :], weights[min(model + 3, last) * step :]
        of_a = of_b = of_c = of_d = (zeros, zeros, zeros)
        for j in range(len(table)):
            lanes = (
                load(table, j * TILE, F64_WIDTH),
                load(table, j * TILE + F64_WIDTH, F64_WIDTH),
                load(table, j * TILE + 2 * F64_WIDTH, F64_WIDTH),
            )
            of_a, of_b = _add_times(a[j], lanes, of_a), _add_times(b[j], lanes, of_b)
            of_c, of_d = _add_times(c[j], lanes, of_c), _add_times(d[j], lanes, of_d)
        _store(sums, 0, of_a)
        _store(sums, TILE, of_b)
        _store(sums, 2 * TILE, of_c)
        _store(sums, 3 * TILE, of_d)
        for r in range(TILE):
            for k in range(min(_MODELS, models[1] - model)):
                out[r, np.uint64(model + k)] = sums[k, r]


@inlined
def _score_models(m: ManyArms, start: int, end: int) -> None:
    theta, matrix, width, models = m.theta, m.matrix, len(m.contexts), (start, end)
    _products(theta, models, 2 * width, m.contexts, m.sums, m.scores[_REWARD])
    if m.models.rewards.standardise:
        _products(theta[width:], models, 2 * width, m.contexts, m.sums, m.scores[_ONE])
    if m.models.rewards.explore > 0:
        step = m.models.ridges.matrix.shape[1]
        _products(matrix, models, step, m.outers, m.sums, m.scores[_VARIANCE])


@inlined
def _start_tile(m: ManyArms, seen: KernelRounds, first: int) -> None:
    m.first[0], outer = first, m.models.outer
    for r in range(min(TILE, len(seen.context) - first)):
        x = seen.context[first + r]
        pack_outer(x, outer)
        for j in range(len(x)):
            m.contexts[j, r] = x[j]
        for j in range(len(m.outers)):
            m.outers[j, r] = outer[j]
    _score_models(m, 0, m.models.ridges.updates[0] + 1)


@inlined
def _score(
    m: ManyArms, seen: KernelRounds, i: int, mean: Floats, spread: Floats, loadings: Floats
) -> None:
    if m.first[0] < 0 or i >= m.first[0] + TILE:
        _start_tile(m, seen, i)
    center, multiplier = center_and_multiplier(m.models.rewards)
    r, candidates, models = i - m.first[0], seen.candidates[i], m.models.ridges.models
    rewards, ones, variances = m.scores[_REWARD, r], m.scores[_ONE, r], m.scores[_VARIANCE, r]
    for b in range(seen.offered[i]):
        model = np.uint64(models[np.uint64(candidates[b])])
        mean[b], spread[b] = rewards[model] + center * (1 - ones[model]), variances[model]
    for b in range(seen.offered[i]):
        spread[b] = multiplier * math.sqrt(spread[b])


@inlined
def _update(m: ManyArms, seen: KernelRounds, i: int, played: int, reward: float) -> bool:
    is_sound = update_disjoint(m.models, seen, i, played, reward)
    if m.first[0] >= 0:
        model = m.models.ridges.models[seen.candidates[i, played]]
        _score_models(m, model, model + 1)
    return is_sound


@cached_kernel
def replay_many_arms(model: ManyArms, seen: KernelRounds, task: KernelArgs) -> int:
    model.first[0] = -1
    return replay_rows(_score, _update, no_cluster, model, seen, task)
