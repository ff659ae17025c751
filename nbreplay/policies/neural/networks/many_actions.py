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
