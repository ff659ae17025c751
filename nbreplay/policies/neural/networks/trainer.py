"""A network's weights, and Adam on the papers' loss, Σ(f − r)²/2 + mλ|θ − θ₀|²/2."""

import math

import numpy as np

from nbreplay.policies.neural.networks import kernels
from nbreplay.policies.neural.networks.base import Inputs, NetworkBase, Weights
from nbreplay.policies.neural.networks.device import Tensor, on_cpu, torch, views

MOMENTUM, MEMORY, FLOOR = 0.9, 0.999, 1e-8


class Trainer:
    """A network's weights with their optimiser.

    Adam is written out on one flat vector: torch.optim takes longer to import than most
    replays take to train, and its state is not a set of named arrays.
    """

    def __init__(self, net: NetworkBase, weights: Weights, ridge: float) -> None:
        self.net, self.weights, self._ridge = net, weights, ridge
        self.initial, self._gradient, self._mean, self._square = map(net.filled, [0.0] * 4)
        self.initial.flat.copy_(weights.flat)
        self._steps = torch.zeros((), dtype=torch.int64, device="cpu")

    @property
    def trained(self) -> bool:
        return bool(self._steps)

    def run(self, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        return self.net.run(self.weights, inputs)

    def outputs(self, inputs: Inputs) -> Tensor:
        return self.net.outputs(self.weights, inputs)

    def step(self, inputs: Inputs, targets: Tensor, records: int, rate: float) -> None:
        """One step on a minibatch that stands for `records` observations."""
        self.net.add_error_gradient(self._pull(records), self.weights, inputs, targets)
        self._adam(rate)

    def descend(
        self,
        inputs: Inputs,
        activations: list[Tensor],
        slopes: Tensor,
        records: int,
        rate: float,
        extra: Tensor | None = None,
    ) -> None:
        """One step on another loss than the squared error.

        Args:
            slopes: each record's, in f ([n]) or in the last hidden layer ([n, units]).
            extra: [P] what else the mean loss's gradient holds.
        """
        self.net.add_slopes(self._pull(records), self.weights, inputs, activations, slopes)
        if extra is not None:
            self._gradient.flat.add_(extra)
        self._adam(rate)

    def _pull(self, records: int) -> Weights:
        """Start the gradient as that of the penalty."""
        torch.sub(self.weights.flat, self.initial.flat, out=self._gradient.flat)
        self._gradient.flat.mul_(self.net.width * self._ridge / records)
        return self._gradient

    def _adam(self, rate: float) -> None:
        theta, gradient = self.weights.flat, self._gradient.flat
        steps, mean, square = int(self._steps.add_(1)), self._mean.flat, self._square.flat
        rate *= math.sqrt(1 - MEMORY**steps) / (1 - MOMENTUM**steps)
        if on_cpu(theta):
            settings = np.array([1 - MOMENTUM, 1 - MEMORY, FLOOR, rate], np.float32)
            kernels.adam(*views(theta, gradient, mean, square), settings)  # type: ignore[call-arg]
            return
        mean.lerp_(gradient, 1 - MOMENTUM)
        square.lerp_(gradient.square_(), 1 - MEMORY)
        theta.addcdiv_(mean, torch.sqrt(square, out=gradient).add_(FLOOR), value=-rate)

    def parts(self) -> dict[str, Tensor]:
        kept = {"weights": self.weights, "initial": self.initial}
        kept |= {"adam.mean": self._mean, "adam.square": self._square}
        views = {f"{k}.{name}": v for k in kept for name, v in self.net.parts(kept[k]).items()}
        return views | {"adam.steps": self._steps}
