"""The tutorial's network, f(x) = √m·W_L σ(… σ(W₁x)), with its gradients in closed form.

A layer's gradient is δhᵀ: its error signal times its input. So for a diagonal Z the form
gᵀZ⁻¹g is a forward pass of h² through 1/Z, weighted by δ², and no arm needs a backward pass of
its own.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbreplay.kernels.random import Stream
from nbreplay.policies.neural.networks import kernels
from nbreplay.policies.neural.networks.base import Inputs, NetworkBase, Sketch, Weights
from nbreplay.policies.neural.networks.device import Tensor, add_rows, on_cpu, tensor, torch, views

_SPARSE = 4
"""With under one in this many of the blocks in use, a product with all of them is a waste."""


def as_inputs(vectors: Tensor, constant: bool = True) -> Inputs:
    """[n, K, e] vectors, for a network whose context is the constant 1, or nothing."""
    n, arms, _ = vectors.shape
    return Inputs(
        vectors.new_ones(n, int(constant)), vectors, torch.zeros(n, arms, dtype=torch.long)
    )


@dataclass(frozen=True)
class ReluNetwork(NetworkBase):
    """The shape of a network. `blocks` is the number of actions for the block encoding, else 1."""

    context: int
    blocks: int
    arms: int
    one_hot: int
    width: int
    layers: int
    explicit = False

    @property
    def inputs(self) -> int:
        """The length of the papers' vector x."""
        return self.context * self.blocks + self.arms + self.one_hot

    def vectors(self, inputs: Inputs) -> Tensor:
        """[n, K, inputs] those vectors, which only explicit gradients and users' modules need."""
        actions = inputs.indices()
        own = actions[:, :, None] == torch.arange(max(self.blocks, self.one_hot))
        block = own[:, :, None, :] if self.blocks > 1 else own.new_ones(*actions.shape, 1, 1)
        context = (inputs.context[:, None, :, None] * block).flatten(2)
        return torch.cat([context, inputs.arms, own[:, :, : self.one_hot].float()], dim=2)

    def _shapes(self) -> list[tuple[int, ...]]:
        m = self.width
        first = [(self.context, self.blocks * m), (self.arms, m), (self.one_hot, m)]
        return [*first, *[(m, m)] * (self.layers - 1), (m,)]

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return sum(map(math.prod, self._shapes()))

    def filled(self, value: float) -> Weights:
        flat, shapes = torch.full((self.size,), value, dtype=torch.float32), self._shapes()
        parts = torch.split(flat, [math.prod(shape) for shape in shapes])
        views = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return Weights(flat, views[0], views[1], views[2], views[3:-1], views[-1])

    def _blocked(self, weights: Weights) -> Tensor:
        return weights.context.view(self.context, self.blocks, self.width)

    def parts(self, weights: Weights) -> dict[str, Tensor]:
        named = {
            "context": self._blocked(weights),
            "arms": weights.arms,
            "actions": weights.actions,
        }
        hidden = {f"hidden{number}": layer for number, layer in enumerate(weights.hidden)}
        return named | hidden | {"output": weights.output}

    def initial(self, stream: Stream) -> Weights:
        """The papers' mirrored start: two equal halves that cancel, so that f is 0 everywhere.

        All actions start from the same first layer, so none is favoured before any reward.
        """
        weights, half = self.filled(0.0), self.width // 2

        def draw(part: int, rows: int, variance: float) -> Tensor:
            return tensor(stream.normal(part, rows, half) * math.sqrt(variance / self.width))

        weights.context.copy_(draw(0, self.context, 2).repeat(1, 2 * self.blocks))
        weights.arms.copy_(draw(1, self.arms, 2).repeat(1, 2))
        output = draw(2, 1, 2)[0]
        weights.output.copy_(torch.cat([output, -output]))
        for number, layer in enumerate(weights.hidden):
            layer[:half, :half] = layer[half:, half:] = draw(3 + number, half, 4)
        return weights

    def _few(self, actions: Tensor) -> bool:
        return actions.shape[1] <= max(self.blocks // _SPARSE, 1)

    def _first_layer(self, weights: Weights, inputs: Inputs) -> Tensor:
        actions = inputs.actions if self.blocks > 1 else None
        if actions is not None and self._few(actions) and on_cpu(actions):
            values = inputs.context.new_zeros(*actions.shape, self.width)
            kernels.through_blocks(*views(inputs.context, self._blocked(weights), actions, values))
        else:
            values = (inputs.context @ weights.context).view(-1, self.blocks, self.width)
            if actions is not None:
                values = values.gather(1, actions[:, :, None].expand(-1, -1, self.width))
        if self.arms:
            values = (inputs.arms @ weights.arms).add_(values)
        if self.one_hot and inputs.actions is not None:
            values = torch.embedding(weights.actions, inputs.actions).add_(values)
        return values

    def run(self, weights: Weights, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        activations = [self._first_layer(weights, inputs).relu_()]
        for layer in weights.hidden:
            activations.append((activations[-1] @ layer).relu_())
        return (activations[-1] @ weights.output).mul_(math.sqrt(self.width)), activations

    def signals(
        self, weights: Weights, activations: list[Tensor], top: Tensor | None = None
    ) -> list[Tensor]:
        """Each hidden layer's δ. `top` stands in for the output weights."""
        signals = [activations[-1].sign().mul_(weights.output if top is None else top)]
        for layer, below in zip(weights.hidden[::-1], activations[-2::-1], strict=True):
            signals.insert(0, (signals[0] @ layer.T).mul_(below.sign()))
        return signals

    def squared_norms(
        self, metric: Weights, weights: Weights, inputs: Inputs, activations: list[Tensor]
    ) -> Tensor:
        lower = self.signals(weights, activations)[:-1] if weights.hidden else []
        *below, top = activations
        through = [self._first_layer(metric, inputs.squared())]
        through += [h.square_() @ layer for h, layer in zip(below, metric.hidden, strict=True)]
        # The top layer's δ is the output weights where a unit is on, so it need not be formed.
        if on_cpu(top):
            total = top.new_empty(top.shape[:2])
            flat = top.flatten(0, 1), through.pop().flatten(0, 1)
            kernels.top_norms(*views(*flat, metric.output, weights.output, total.view(-1)))
        else:
            total = top.square_() @ metric.output
            total += through.pop().mul_(top.sign_()) @ weights.output.square()
        for values, signal in zip(through, lower, strict=True):
            total += values.mul_(signal.square_()).sum(dim=-1)
        return total

    def input_slopes(self, weights: Weights, activations: list[Tensor]) -> Tensor:
        """[n, K, e] the slope of f in the arm features."""
        return self.signals(weights, activations)[0] @ weights.arms.T * math.sqrt(self.width)

    def gradients(self, weights: Weights, inputs: Inputs) -> Tensor:
        activations = self.run(weights, inputs)[1]
        layers = zip(
            [self.vectors(inputs), *activations], self.signals(weights, activations), strict=False
        )
        outer = [(below[..., None] * signal[:, :, None]).flatten(2) for below, signal in layers]
        return torch.cat([*outer, activations[-1]], dim=2)

    def sketcher(self, stream: Stream, length: int) -> Sketch:
        """Each direction is an outer product in every layer, so it needs only δ and h."""
        thin = ReluNetwork(self.context, self.blocks, self.arms, self.one_hot, length, 1)
        first = thin.filled(0.0)
        blocks = stream.normal(np.arange(self.blocks), self.context, length)
        first.context.copy_(tensor(blocks).transpose(0, 1).flatten(1))
        first.arms.copy_(tensor(stream.normal(-1, self.arms, length)))
        first.actions.copy_(tensor(stream.normal(-2, self.one_hot, length)))
        of_signals, of_hidden = tensor(stream.normal(-3, 2, self.layers, self.width, length))

        def sketch(weights: Weights, inputs: Inputs, activations: list[Tensor]) -> Tensor:
            total: Tensor
            *below, total = (h @ along for h, along in zip(activations, of_hidden, strict=True))
            below.insert(0, thin._first_layer(first, inputs))
            for layer, signal in enumerate(self.signals(weights, activations)):
                total.addcmul_(signal @ of_signals[layer], below[layer])
            return total

        return sketch

    def backpropagate(
        self, out: Weights, weights: Weights, inputs: Inputs, activations: list[Tensor], by: Tensor
    ) -> None:
        if by.ndim == 1:
            self._add(out, inputs, activations, self.signals(weights, activations), by)
        else:
            signals = self.signals(weights, activations, by[:, None])
            self._add(out, inputs, activations, signals, by.new_ones(len(by)), output=False)

    def _add(
        self,
        out: Weights,
        inputs: Inputs,
        activations: list[Tensor],
        signals: list[Tensor],
        times: Tensor,
        output: bool = True,
    ) -> None:
        """out += Σ times·g over n played arms (K = 1). On squared arguments it adds Σ times·g²."""
        assert inputs.actions is not None
        n, flat = len(times), [values[:, 0] for values in activations]
        first, *deeper = (signal[:, 0] * times[:, None] for signal in signals)
        if self.blocks == 1:
            out.context.addmm_(inputs.context.T, first)
        elif on_cpu(first):
            kernels.add_to_blocks(*views(self._blocked(out), inputs.context, first, inputs.actions))
        else:
            block = inputs.actions[:, :, None].expand(-1, -1, self.width)
            spread = first.new_zeros(n, self.blocks, self.width).scatter_(1, block, first[:, None])
            out.context.addmm_(inputs.context.T, spread.view(n, -1))
        if self.arms:
            out.arms.addmm_(inputs.arms[:, 0].T, first)
        if self.one_hot:
            add_rows(out.actions, inputs.actions[:, 0], first)
        for layer, below, signal in zip(out.hidden, flat, deeper, strict=False):
            layer.addmm_(below.T, signal)
        if output:
            out.output.addmv_(flat[-1].T, times)

    def add_squared_gradients(self, out: Weights, weights: Weights, inputs: Inputs) -> None:
        output, activations = self.run(weights, inputs)
        signals = self.signals(weights, activations)
        for values in (*activations, *signals):
            values.square_()
        self._add(out, inputs.squared(), activations, signals, output.new_ones(len(output)))
