"""The default network on a CPU: one hidden layer, over the context alone.

torch would write out every arm's activations and read them again several times, and in training
it spends most of a step between its operations. Here each of the two is one kernel.
"""

import math
from typing import Any

import numpy as np

from nbreplay.arrays import Singles
from nbreplay.kernels import simd
from nbreplay.kernels.algebra import aligned_zeros
from nbreplay.kernels.jit import cached_kernel, inlined, vectorised
from nbreplay.kernels.simd import F32_WIDTH
from nbreplay.policies.neural.networks.base import Inputs, Weights
from nbreplay.policies.neural.networks.device import Tensor, on_cpu, torch, views
from nbreplay.policies.neural.networks.kernels import add_to_blocks, through_blocks
from nbreplay.policies.neural.networks.mlp import ReluNetwork

_ROUNDS = 2 * F32_WIDTH
"""Rounds lie along the lanes, so that no sum crosses them and any even width fits."""
_MOST_INPUTS, _MOST_UNITS = 64, 4096
"""Past either, torch's matrix product scores as fast or faster."""


class OneLayerNetwork(ReluNetwork):
    """The default network, which on a CPU is scored and trained in kernels."""

    def outputs_and_norms(
        self, metric: Weights, weights: Weights, inputs: Inputs
    ) -> tuple[Tensor, Tensor]:
        actions = inputs.actions
        small = self.context <= _MOST_INPUTS and self.blocks * self.width <= _MOST_UNITS
        if not (small and on_cpu(weights.flat)) or (actions is not None and self._few(actions)):
            return super().outputs_and_norms(metric, weights, inputs)
        context, *flats = views(inputs.context, weights.flat, metric.flat)
        out = np.empty((2, self.blocks, len(context)), np.float32)
        _score(context, *flats, aligned_zeros(self.context, _ROUNDS).view(np.float32), out)  # type: ignore[call-arg]
        both = out.transpose(0, 2, 1)
        both = both if actions is None else np.take_along_axis(both, actions.numpy()[None], 2)
        return torch.from_numpy(both[0]), torch.from_numpy(both[1])

    def add_error_gradient(
        self, out: Weights, weights: Weights, inputs: Inputs, targets: Tensor
    ) -> None:
        if not on_cpu(targets):
            return super().add_error_gradient(out, weights, inputs, targets)
        assert inputs.actions is not None
        context, actions, wanted, *flats = views(
            inputs.context, inputs.actions, targets, weights.flat, out.flat
        )
        m, shape = self.width, (self.context, self.blocks, self.width)
        (first, output), (to_first, to_output) = ((v[:-m].reshape(shape), v[-m:]) for v in flats)
        hidden = np.zeros((len(context), 1, m), np.float32)
        through_blocks(context, first, actions, hidden)
        _to_signals(hidden[:, 0], output, wanted, to_output)
        add_to_blocks(to_first, context, hidden[:, 0], actions)


@inlined
def _with_unit(sums: Any, below: Any, through: Any, output: Any, metric: Any) -> Any:
    """A unit's part of the output, and of Σ metric·g² in both layers."""
    hidden = simd.where_positive(below, below)
    active = simd.where_positive(below, through)
    norm = simd.multiply_add(active, simd.repeated(output * output), sums[1])
    norm = simd.multiply_add(simd.product(hidden, hidden), simd.repeated(metric), norm)
    return simd.multiply_add(hidden, simd.repeated(output), sums[0]), norm


@inlined
def _two_units(columns: Singles, offset: int, flat: Singles, at: int, stride: int) -> Any:
    """Two vectors of rounds through two neighbouring units."""
    a = b = c = d = simd.repeated(np.float32(0))
    for j in range(len(columns)):
        left = simd.load(columns[j], offset, F32_WIDTH)
        right = simd.load(columns[j], offset + F32_WIDTH, F32_WIDTH)
        one, other = simd.repeated(flat[np.uint64(at)]), simd.repeated(flat[np.uint64(at + 1)])
        a, b = simd.multiply_add(left, one, a), simd.multiply_add(right, one, b)
        c, d = simd.multiply_add(left, other, c), simd.multiply_add(right, other, d)
        at += stride
    return a, b, c, d


@cached_kernel
def _score(
    context: Singles, weights: Singles, metric: Singles, columns: Singles, out: Singles
) -> None:
    """[2, B, n] outputs and norms. `columns` is room for some contexts and for their squares."""
    (n, d), blocks = context.shape, out.shape[1]
    m = len(weights) // (d * blocks + 1)
    top, root, zeros = len(weights) - m, np.float32(math.sqrt(m)), simd.repeated(np.float32(0))
    for start in range(0, n, _ROUNDS):
        for i in range(min(n - start, _ROUNDS)):
            for j in range(d):
                x = context[start + i, j]
                columns[j, i], columns[j, _ROUNDS + i] = x, x * x
        for block in range(blocks):
            left = right = zeros, zeros
            for unit in range(0, m, 2):
                h = _two_units(columns, 0, weights, block * m + unit, blocks * m)
                z = _two_units(columns, _ROUNDS, metric, block * m + unit, blocks * m)
                one = weights[top + unit], metric[top + unit]
                other = weights[top + unit + 1], metric[top + unit + 1]
                left = _with_unit(_with_unit(left, h[0], z[0], *one), h[2], z[2], *other)
                right = _with_unit(_with_unit(right, h[1], z[1], *one), h[3], z[3], *other)
            for at, sums in ((start, left), (start + F32_WIDTH, right)):
                simd.store(out[0, block], at, n - at, simd.scaled(root, sums[0]))
                simd.store(out[1, block], at, n - at, sums[1])


@vectorised
def _output(below: Singles, output: Singles) -> np.float32:
    total = zero = np.float32(0)
    for unit in range(len(below)):
        total += (zero if below[unit] <= zero else below[unit]) * output[unit]
    return total


@cached_kernel
def _to_signals(below: Singles, output: Singles, targets: Singles, gradient: Singles) -> None:
    """The [n, m] units' inputs become their error signals, and `output` gets its gradient."""
    root, zero = np.float32(math.sqrt(len(output))), np.float32(0)
    for i in range(len(below)):
        row = below[i]
        slope = (_output(row, output) * root - targets[i]) * root / np.float32(len(below))
        for unit in range(len(row)):
            value, weight = row[unit], output[unit]
            gradient[unit] += slope * (value if value > zero else zero)
            row[unit] = slope * (weight if value > zero else zero)
