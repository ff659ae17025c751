"""Double Thompson sampling on an ensemble of networks."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Floats
from nbreplay.policies.dueling.base import DuelingPolicy
from nbreplay.policies.neural.base import ScheduledPolicy
from nbreplay.policies.neural.networks.device import floats, tensor, torch
from nbreplay.policies.neural.networks.mlp import ReluNetwork
from nbreplay.policies.neural.networks.trainer import Trainer
from nbreplay.policies.parameters import Positive
from nbreplay.policies.protocol import Choice, Rounds, Setup


@dataclass(kw_only=True)
class NeuralDuelingTS(DuelingPolicy, ScheduledPolicy):
    """Compares two actions that may each be the best, by an ensemble of networks.

    Each network starts from its own random weights, is pulled toward them, and is trained on the
    cross-entropy of a Bradley-Terry model. A pair is the best action of one random network, and
    then that of another which disagrees. Dwaracherla, Asghari, Hao and Van Roy (2024),
    arXiv:2402.00396, double Thompson sampling. Serve it as `dueling-ts`.

    Departures: the networks and their schedule are those of `neuralts`, with `update_every` in
    pairs. Where all networks agree, the second action is that of `dueling-ts`.
    """

    networks: Annotated[int, Meta(ge=2, le=100), "How many the ensemble has."] = 10
    layers: Annotated[int, Meta(ge=1, le=16), "Hidden layers."] = 1
    ridge: Annotated[Positive, "λ: the pull toward the initial weights."] = 0.1
    prior: Annotated[Positive, "About the deviation of an untrained network, in log-odds."] = 2.0

    def _build(self, setup: Setup) -> None:
        kept, actions = self._buffer, len(setup.actions)
        one_hot = 0 if kept.arm_width else actions
        net = ReluNetwork(kept.context_width, 1, kept.arm_width, one_hot, self.width, self.layers)
        self._largest, self._ensemble = net.size, list[Trainer]()
        for number in range(self.networks):
            weights, noise = net.filled(0.0), setup.stream("weights").normal(number, net.size)
            weights.flat.copy_(tensor(noise * math.sqrt(2 / self.width)))
            weights.output.mul_(self.prior / math.sqrt(2))
            self._ensemble.append(self._keep(f"f{number}", Trainer(net, weights, self.ridge)))
        self._fit_tile(setup._codebook.features.most_candidates * self.width)

    def _strengths(self, rounds: Rounds) -> Floats:
        with self._working():
            inputs = self._buffer.shown(rounds)
            return floats(torch.stack([each.outputs(inputs) for each in self._ensemble], dim=2))

    def _choose(self, rounds: Rounds) -> Choice:
        return self.choose(rounds)

    def _wait(self, last: int) -> int:
        """A pair is two records."""
        return 2 * super()._wait(last // 2)

    def _update(self, newest: int, steps: int) -> None:
        kept = self._buffer
        for places, pace in self._minibatches(steps):
            first = kept.total - 2 - 2 * (places % max(len(kept) // 2, 1))
            inputs = kept.inputs(np.concatenate([first, first + 1]) % kept.capacity)
            won = tensor(kept.columns["rewards"][first % kept.capacity])
            for each in self._ensemble:
                strengths, activations = each.run(inputs)
                one, other = strengths[:, 0].chunk(2)
                slopes = torch.sigmoid(one - other) - won
                each.descend(inputs, activations, torch.cat([slopes, -slopes]), *pace)
