"""The tutorial's network, f(x) = √m·W_L σ(… σ(W₁x)), with its gradients in closed form.

A layer's gradient is δhᵀ: its error signal times its input. So for a diagonal Z the form
gᵀZ⁻¹g is a forward pass of h² through 1/Z, weighted by δ², and no arm needs a backward pass of
its own. Gradients here are those of f/√m, the papers' g/√m.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nbreplay.policies.draws import Stream

_WORTH_THREADS = 500_000


@contextmanager
def threads_for(weights: int) -> Iterator[None]:
    """One thread for a small network. More gain it little, and on a busy machine they spend
    most of their time waiting for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if weights >= _WORTH_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Inputs(NamedTuple):
    """[n, d] contexts, [n, K, e] arm features and [n, K] action indices.

    `actions` may be None in the block encoding, for all actions in their order.
    """

    context: Tensor
    arms: Tensor
    actions: Tensor | None

    def squared(self) -> "Inputs":
        return Inputs(self.context.square(), self.arms.square(), self.actions)


class Weights(NamedTuple):
    """Views into one flat vector: the weights, or anything else with an entry per weight.

    The first layer has a part for the context ([d, blocks·m]), one for the arm features
    ([e, m]) and one for a one-hot action ([actions, m]); the last two may be empty.
    """

    flat: Tensor
    context: Tensor
    arms: Tensor
    actions: Tensor
    hidden: list[Tensor]
    output: Tensor


@dataclass(frozen=True)
class Network:
    """The shape of a network. `blocks` is the number of actions for the block encoding, else 1."""

    context: int
    blocks: int
    arms: int
    one_hot: int
    width: int
    layers: int

    def _shapes(self) -> list[tuple[int, ...]]:
        m = self.width
        first = [(self.context, self.blocks * m), (self.arms, m), (self.one_hot, m)]
        return [*first, *[(m, m)] * (self.layers - 1), (m,)]

    @cached_property
    def size(self) -> int:
        return sum(map(math.prod, self._shapes()))

    def filled(self, value: float) -> Weights:
        flat, shapes = torch.full((self.size,), value, dtype=torch.float32), self._shapes()
        parts = torch.split(flat, [math.prod(shape) for shape in shapes])
        views = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return Weights(flat, views[0], views[1], views[2], views[3:-1], views[-1])

    def initial(self, stream: Stream) -> Weights:
        """The papers' mirrored start: two equal halves that cancel, so that f is 0 everywhere.

        All actions start from the same first layer, so none is favoured before any reward.
        """
        weights, half = self.filled(0.0), self.width // 2

        def draw(part: int, rows: int, variance: float) -> Tensor:
            values = stream.normal(part, rows, half) * math.sqrt(variance / self.width)
            return torch.from_numpy(values.astype(np.float32))

        weights.context.copy_(draw(0, self.context, 2).repeat(1, 2 * self.blocks))
        weights.arms.copy_(draw(1, self.arms, 2).repeat(1, 2))
        output = draw(2, 1, 2)[0]
        weights.output.copy_(torch.cat([output, -output]))
        for number, layer in enumerate(weights.hidden):
            layer[:half, :half] = layer[half:, half:] = draw(3 + number, half, 4)
        return weights

    def _first_layer(self, weights: Weights, inputs: Inputs) -> Tensor:
        values = (inputs.context @ weights.context).view(-1, self.blocks, self.width)
        if self.blocks > 1 and inputs.actions is not None:
            values = values.gather(1, inputs.actions[:, :, None].expand(-1, -1, self.width))
        if self.arms:
            values = (inputs.arms @ weights.arms).add_(values)
        if self.one_hot and inputs.actions is not None:
            values = torch.embedding(weights.actions, inputs.actions).add_(values)
        return values

    def run(self, weights: Weights, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        """[n, K] outputs f, and each hidden layer's [n, K, m] activations."""
        activations = [self._first_layer(weights, inputs).relu_()]
        for layer in weights.hidden:
            activations.append((activations[-1] @ layer).relu_())
        return (activations[-1] @ weights.output).mul_(math.sqrt(self.width)), activations

    def signals(self, weights: Weights, activations: list[Tensor]) -> list[Tensor]:
        """Each hidden layer's δ."""
        signals = [activations[-1].sign().mul_(weights.output)]
        for layer, below in zip(weights.hidden[::-1], activations[-2::-1], strict=True):
            signals.insert(0, (signals[0] @ layer.T).mul_(below.sign()))
        return signals

    def squared_norms(
        self, metric: Weights, weights: Weights, inputs: Inputs, activations: list[Tensor]
    ) -> Tensor:
        """[n, K] Σ metric·g² over all weights. It overwrites the activations."""
        lower = self.signals(weights, activations)[:-1] if weights.hidden else []
        *below, top = (values.square_() for values in activations)
        through = [self._first_layer(metric, inputs.squared())]
        through += [values @ layer for values, layer in zip(below, metric.hidden, strict=True)]
        total = top @ metric.output
        # The top layer's δ is the output weights where a unit is on, so it need not be formed.
        total += through.pop().mul_(top.sign_()) @ weights.output.square()
        for values, signal in zip(through, lower, strict=True):
            total += values.mul_(signal.square_()).sum(dim=-1)
        return total

    def add_gradients(
        self,
        out: Weights,
        inputs: Inputs,
        activations: list[Tensor],
        signals: list[Tensor],
        times: Tensor,
    ) -> None:
        """out += Σ times·g over n played arms (K = 1). On squared arguments it adds Σ times·g²."""
        assert inputs.actions is not None
        n, flat = len(times), [values[:, 0] for values in activations]
        first, *deeper = (signal[:, 0] * times[:, None] for signal in signals)
        spread = first
        if self.blocks > 1:
            block = inputs.actions[:, :, None].expand(-1, -1, self.width)
            spread = first.new_zeros(n, self.blocks, self.width).scatter_(1, block, first[:, None])
        out.context.addmm_(inputs.context.T, spread.view(n, -1))
        if self.arms:
            out.arms.addmm_(inputs.arms[:, 0].T, first)
        if self.one_hot:
            out.actions.index_add_(0, inputs.actions[:, 0], first)
        for layer, below, signal in zip(out.hidden, flat, deeper, strict=False):
            layer.addmm_(below.T, signal)
        out.output.addmv_(flat[-1].T, times)

    def add_squared_gradients(self, out: Weights, weights: Weights, inputs: Inputs) -> None:
        """out += the diagonal of Σ ggᵀ over n played arms."""
        output, activations = self.run(weights, inputs)
        signals = self.signals(weights, activations)
        for values in (*activations, *signals):
            values.square_()
        self.add_gradients(
            out, inputs.squared(), activations, signals, output.new_ones(len(output))
        )
