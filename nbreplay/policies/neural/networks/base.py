"""What the trainer and the policies ask of a network, whichever way it finds its gradients.

Gradients are those of f/√m, the papers' g/√m. n is a number of rounds, K of candidates, and P of
weights.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from nbreplay.kernels.random import Stream
from nbreplay.policies.neural.networks.device import Tensor, tensor, torch


class Inputs(NamedTuple):
    """A network's inputs: [n, d] contexts, [n, K, e] arm features and [n, K] action indices.

    `actions` may be None in the block encoding, for all actions in their order.
    """

    context: Tensor
    arms: Tensor
    actions: Tensor | None

    def squared(self) -> "Inputs":
        return Inputs(self.context.square(), self.arms.square(), self.actions)

    def indices(self) -> Tensor:
        if self.actions is not None:
            return self.actions
        return torch.arange(self.arms.shape[1]).expand(len(self.arms), -1)


class Weights(NamedTuple):
    """Views into one flat vector: the weights, or anything else with an entry per weight.

    The first layer has a part for the context ([d, blocks·m]), one for the arm features
    ([e, m]) and one for a one-hot action ([actions, m]). A network may leave any of them empty.
    """

    flat: Tensor
    context: Tensor
    arms: Tensor
    actions: Tensor
    hidden: list[Tensor]
    output: Tensor


Sketch = Callable[[Weights, Inputs, list[Tensor]], Tensor]


class NetworkBase(ABC):
    """The shape of a network, and the way to its outputs and gradients.

    Attributes:
        width: m.
        size: P.
        explicit: whether it must form each gradient to find its norm.
        writes_activations: whether `outputs` and `outputs_and_norms` need room for them.
    """

    width: int
    size: int
    explicit = True
    writes_activations = True

    def filled(self, value: float) -> Weights:
        flat = torch.full((self.size,), value, dtype=torch.float32)
        return Weights(flat, flat[:0], flat[:0], flat[:0], [], flat[:0])

    def parts(self, weights: Weights) -> dict[str, Tensor]:
        """Views by name, in which what belongs to a later action lies after the rest."""
        return {"flat": weights.flat}

    @abstractmethod
    def initial(self, stream: Stream) -> Weights: ...

    @abstractmethod
    def run(self, weights: Weights, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        """[n, K] outputs f, and [n, K, ·] activations, the last hidden layer's last."""

    @abstractmethod
    def gradients(self, weights: Weights, inputs: Inputs) -> Tensor:
        """[n, K, P]."""

    @abstractmethod
    def backpropagate(
        self, out: Weights, weights: Weights, inputs: Inputs, activations: list[Tensor], by: Tensor
    ) -> None:
        """out += Σ by·g over n played arms (K = 1).

        Where `by` is [n, units] it weighs the gradients of the last hidden layer instead.
        """

    def add_slopes(
        self,
        out: Weights,
        weights: Weights,
        inputs: Inputs,
        activations: list[Tensor],
        slopes: Tensor,
    ) -> None:
        """out += the gradient of a mean loss, from each record's slope in f ([n]) or in the last
        hidden layer ([n, units])."""
        by = slopes * ((math.sqrt(self.width) if slopes.ndim == 1 else 1) / len(slopes))
        self.backpropagate(out, weights, inputs, activations, by)

    def add_error_gradient(
        self, out: Weights, weights: Weights, inputs: Inputs, targets: Tensor
    ) -> None:
        """The same for the loss (f − target)²/2."""
        output, activations = self.run(weights, inputs)
        self.add_slopes(out, weights, inputs, activations, output[:, 0] - targets)

    def outputs(self, weights: Weights, inputs: Inputs) -> Tensor:
        """[n, K] f."""
        return self.run(weights, inputs)[0]

    def outputs_and_norms(
        self, metric: Weights, weights: Weights, inputs: Inputs
    ) -> tuple[Tensor, Tensor]:
        """[n, K] f, and the `squared_norms`."""
        output, activations = self.run(weights, inputs)
        return output, self.squared_norms(metric, weights, inputs, activations)

    def squared_norms(
        self, metric: Weights, weights: Weights, inputs: Inputs, activations: list[Tensor]
    ) -> Tensor:
        """[n, K] Σ metric·g² over all weights. It may overwrite the activations."""
        return self.gradients(weights, inputs).square_() @ metric.flat

    def add_squared_gradients(self, out: Weights, weights: Weights, inputs: Inputs) -> None:
        """out += the diagonal of Σ ggᵀ over n played arms."""
        out.flat.add_(self.gradients(weights, inputs).square_().sum(dim=(0, 1)))

    def sketcher(self, stream: Stream, length: int) -> Sketch:
        """Gives [n, K, length] fixed random projections of the gradients."""
        directions = tensor(stream.normal(0, self.size, length))
        return lambda weights, inputs, _: self.gradients(weights, inputs) @ directions
