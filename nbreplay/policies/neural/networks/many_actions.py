"""The default network for many actions: one hidden layer, over the context and a one-hot action.

A unit's input is the context's part plus the action's. The first is found once for a round, and
the second is a row of the weights, so no arm's activations need to be written out.
"""

import math
from typing import Any

import numpy as np

from nbreplay.arrays import Ints, Singles
from nbreplay.kernels import simd
from nbreplay.kernels.jit import cached_kernel, inlined
from nbreplay.kernels.simd import F32_WIDTH
from nbreplay.policies.neural.networks.base import Inputs, Weights
from nbreplay.policies.neural.networks.device import Tensor, on_cpu, torch, views
from nbreplay.policies.neural.networks.mlp import ReluNetwork


class ManyActionsNetwork(ReluNetwork):
    """A network with one-hot actions, which on a CPU is scored in kernels."""

    writes_activations = False

    def outputs(self, weights: Weights, inputs: Inputs) -> Tensor:
        if not on_cpu(weights.flat):
            return super().outputs(weights, inputs)
        actions = inputs.indices()
        out = torch.empty(actions.shape, dtype=torch.float32)
        _outputs(_parts(weights, inputs.context), *views(actions, out))
        return out

    def outputs_and_norms(
        self, metric: Weights, weights: Weights, inputs: Inputs
    ) -> tuple[Tensor, Tensor]:
        if not on_cpu(weights.flat):
            return super().outputs_and_norms(metric, weights, inputs)
        actions = inputs.indices()
        out = torch.empty((2, *actions.shape), dtype=torch.float32)
        parts = _parts(weights, inputs.context), _parts(metric, inputs.context.square())
        if len(actions) >= F32_WIDTH and 2 * actions.shape[1] >= len(weights.actions):
            by_unit = _by_unit(parts[0][0]), _by_unit(parts[1][0])
            every = np.empty((2, len(weights.actions), F32_WIDTH), np.float32)
            _of_all_actions(*parts, *by_unit, every, *views(actions, out))
        else:
            _outputs_and_norms(*parts, *views(actions, out))
        return out[0], out[1]


Parts = tuple[Singles, Singles, Singles]
"""The contexts' [n, m] part of the first layer, the actions' [actions, m], and the [m] output."""
Place = tuple[int, int]
"""Where a round's row and an action's row start in the first two of those."""


def _parts(weights: Weights, context: Tensor) -> Parts:
    of_contexts, of_actions, output = views(
        context @ weights.context, weights.actions, weights.output
    )
    return of_contexts, of_actions, output


def _by_unit(of_contexts: Singles) -> Singles:
    """[groups, m, lanes] with a round in each lane."""
    rounds, m = of_contexts.shape
    padded = np.zeros((-(-rounds // F32_WIDTH), F32_WIDTH, m), np.float32)
    padded.reshape(-1, m)[:rounds] = of_contexts
    return np.ascontiguousarray(padded.transpose(0, 2, 1))


@inlined
def _first_layer(parts: Parts, place: Place, at: int, units: int) -> Any:
    """One vector of units, before the ReLU."""
    return simd.add(
        simd.load(parts[0], place[0] + at, units), simd.load(parts[1], place[1] + at, units)
    )


@inlined
def _add_output(total: Any, weights: Parts, place: Place, at: int, units: int) -> Any:
    below = _first_layer(weights, place, at, units)
    hidden = simd.where_positive(below, below)
    return simd.multiply_add(hidden, simd.load(weights[2], at, units), total)


@inlined
def _add_norm(total: Any, weights: Parts, metric: Parts, place: Place, at: int, units: int) -> Any:
    below, output = _first_layer(weights, place, at, units), simd.load(weights[2], at, units)
    first = simd.product(_first_layer(metric, place, at, units), simd.product(output, output))
    both = simd.multiply_add(simd.product(below, below), simd.load(metric[2], at, units), first)
    return simd.add(total, simd.where_positive(below, both))


@cached_kernel
def _outputs(weights: Parts, actions: Ints, out: Singles) -> None:
    """[n, K] f. Whole vectors go apart from the last, so that their loads need no mask."""
    m = len(weights[2])
    root, whole = np.float32(math.sqrt(m)), m - m % F32_WIDTH
    for i in range(len(actions)):
        for b in range(actions.shape[1]):
            place = i * m, actions[i, b] * m
            total = _add_output(simd.repeated(np.float32(0)), weights, place, whole, m - whole)
            for at in range(0, whole, F32_WIDTH):
                total = _add_output(total, weights, place, at, F32_WIDTH)
            out[i, b] = root * simd.total(total)


@cached_kernel
def _outputs_and_norms(weights: Parts, metric: Parts, actions: Ints, out: Singles) -> None:
    """[2, n, K] f, and Σ metric·g² in both layers."""
    m = len(weights[2])
    root, whole = np.float32(math.sqrt(m)), m - m % F32_WIDTH
    zeros = simd.repeated(np.float32(0))
    for i in range(len(actions)):
        for b in range(actions.shape[1]):
            place = i * m, actions[i, b] * m
            total = _add_output(zeros, weights, place, whole, m - whole)
            norm = _add_norm(zeros, weights, metric, place, whole, m - whole)
            for at in range(0, whole, F32_WIDTH):
                total = _add_output(total, weights, place, at, F32_WIDTH)
                norm = _add_norm(norm, weights, metric, place, at, F32_WIDTH)
            out[0, i, b], out[1, i, b] = root * simd.total(total), simd.total(norm)


@inlined
def _add_unit(sums: Any, of_rounds: Any, of_action: tuple[float, float], unit: Any) -> Any:
    """Add one unit to an action's output, and to the norms of its first and its last layer."""
    below = simd.add(of_rounds[0], simd.repeated(of_action[0]))
    hidden = simd.where_positive(below, below)
    first = simd.where_positive(below, simd.add(of_rounds[1], simd.repeated(of_action[1])))
    return (
        simd.multiply_add(hidden, unit[0], sums[0]),
        simd.multiply_add(first, unit[1], sums[1]),
        simd.multiply_add(simd.product(hidden, hidden), unit[2], sums[2]),
    )


@inlined
def _store_action(every: Singles, action: int, sums: Any) -> None:
    simd.store(every[0], action * F32_WIDTH, F32_WIDTH, sums[0])
    simd.store(every[1], action * F32_WIDTH, F32_WIDTH, simd.add(sums[1], sums[2]))


@cached_kernel
def _of_all_actions(
    weights: Parts,
    metric: Parts,
    of_weights: Singles,
    of_metric: Singles,
    every: Singles,
    actions: Ints,
    out: Singles,
) -> None:
    """`_outputs_and_norms` for many rounds that each offer most actions.

    With a round in each lane, an action's weights are read once for all of them, and no lanes have
    to be added up. Actions go in pairs, so that no sum waits for the last.
    """
    m, last = len(weights[2]), len(weights[1]) - 1
    root, zeros = np.float32(math.sqrt(m)), simd.repeated(np.float32(0))
    for group in range(len(of_weights)):
        for a in range(0, last + 1, 2):
            b = min(a + 1, last)
            one, other = (weights[1][a], metric[1][a]), (weights[1][b], metric[1][b])
            of_a = of_b = (zeros, zeros, zeros)
            for u in range(m):
                at, output = (group * m + u) * F32_WIDTH, simd.repeated(weights[2][u])
                rounds = simd.load(of_weights, at, F32_WIDTH), simd.load(of_metric, at, F32_WIDTH)
                unit = output, simd.product(output, output), simd.repeated(metric[2][u])
                of_a = _add_unit(of_a, rounds, (one[0][u], one[1][u]), unit)
                of_b = _add_unit(of_b, rounds, (other[0][u], other[1][u]), unit)
            _store_action(every, a, of_a)
            _store_action(every, b, of_b)
        for lane in range(min(F32_WIDTH, len(actions) - group * F32_WIDTH)):
            i = np.uint64(group * F32_WIDTH + lane)
            for place in range(actions.shape[1]):
                action = np.uint64(actions[i, place])
                out[0, i, place] = root * every[0, action, lane]
                out[1, i, place] = every[1, action, lane]
