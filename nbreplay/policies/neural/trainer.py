"""Adam on the papers' loss, Σ(f − r)²/2 + mλ|θ − θ₀|²/2."""

import math

import torch
from torch import Tensor

from nbreplay.policies.neural.network import Inputs, Network, Weights

_MOMENTUM, _MEMORY, _FLOOR = 0.9, 0.999, 1e-8


class Trainer:
    """Adam is written out on one flat vector: torch.optim takes longer to import than most
    replays take to train, and its state is not a set of named arrays."""

    def __init__(self, network: Network, weights: Weights, ridge: float) -> None:
        self._network, self._weights, self._ridge = network, weights, ridge
        self._initial = weights.flat.clone()
        self._gradient = network.filled(0.0)
        self.mean, self.square = torch.zeros_like(weights.flat), torch.zeros_like(weights.flat)
        self.steps = torch.zeros((), dtype=torch.int64)

    def step(self, inputs: Inputs, targets: Tensor, records: int, rate: float) -> None:
        """One step on a minibatch that stands for `records` observations."""
        network, theta, gradient = self._network, self._weights.flat, self._gradient.flat
        torch.sub(theta, self._initial, out=gradient).mul_(network.width * self._ridge / records)
        output, activations = network.run(self._weights, inputs)
        errors = (output[:, 0] - targets).mul_(math.sqrt(network.width) / len(targets))
        signals = network.signals(self._weights, activations)
        network.add_gradients(self._gradient, inputs, activations, signals, errors)
        steps = int(self.steps.add_(1))
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        self.square.lerp_(gradient.square_(), 1 - _MEMORY)
        rate *= math.sqrt(1 - _MEMORY**steps) / (1 - _MOMENTUM**steps)
        theta.addcdiv_(self.mean, torch.sqrt(self.square, out=gradient).add_(_FLOOR), value=-rate)
