"""A small multilayer perceptron with `fit` and `predict`."""

import copy
import math

import numpy as np
import torch
from torch import nn

from nbreplay.arrays import Floats
from nbreplay.policies.neural.networks.device import working

_WIDTH, _MINIBATCH, _RATE = 64, 256, 0.005
_STEPS_PER_CHECK, _MOST_CHECKS, _PATIENCE = 50, 60, 6
_LARGEST_INPUT = 10.0


class MLP:
    """A network of two hidden layers, on squared loss.

    It starts from the mean reward, and keeps the weights that did best on a tenth of its rows, so
    that it stays there if there is nothing to learn.
    """

    def __init__(self, device: str = "cpu") -> None:
        self._device = device

    def fit(self, table: Floats, reward: Floats, sample_weight: Floats | None = None) -> None:
        weight = np.ones(len(reward)) if sample_weight is None else sample_weight
        self._center, self._scale = np.average(reward, weights=weight), reward.std()
        x = self._inputs(table)
        y, s = (
            torch.from_numpy(v).float().to(self._device)
            for v in ((reward - self._center) / self._scale, weight / weight.mean())
        )
        with torch.random.fork_rng(devices=[]), working("cpu", _WIDTH * x.shape[1]):
            torch.default_generator.manual_seed(0)  # All draws are made on the CPU.
            hidden = nn.Linear(x.shape[1], _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
            network = nn.Sequential(*hidden, last := nn.Linear(_WIDTH, 1)).to(self._device)
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)
            order, cut = torch.randperm(len(y)), min(-(-len(y) // 10), 5000)
            held_out, training = order[:cut], order[cut:]
            adam, least, stale = torch.optim.AdamW(network.parameters(), _RATE), math.inf, 0

            def loss(rows: torch.Tensor) -> torch.Tensor:
                errors: torch.Tensor = network(x[rows])[:, 0] - y[rows]
                return (s[rows] * errors.square()).mean()

            for _ in range(_MOST_CHECKS):
                stale += 1
                if (error := loss(held_out).item()) < least:
                    least, stale, self._network = error, 0, copy.deepcopy(network)
                if stale == _PATIENCE:
                    break
                for rows in training[torch.randint(len(training), (_STEPS_PER_CHECK, _MINIBATCH))]:
                    adam.zero_grad()
                    torch.autograd.backward(loss(rows))
                    adam.step()

    def predict(self, table: Floats) -> Floats:
        with torch.no_grad(), working("cpu", _WIDTH * table.shape[1]):
            output = self._network(self._inputs(table))
        return np.asarray(self._center + self._scale * output[:, 0].cpu().double().numpy())

    def _inputs(self, table: Floats) -> torch.Tensor:
        return torch.from_numpy(table).to(self._device).clamp(-_LARGEST_INPUT, _LARGEST_INPUT)
