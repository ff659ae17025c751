"""A network that learns rewards online, and knows how unfamiliar an arm is to it."""

import math
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np
import torch

from nbreplay.data.arrays import Floats, Singles
from nbreplay.errors import require
from nbreplay.policies.neural.history import History
from nbreplay.policies.neural.network import Inputs, Network, threads_for
from nbreplay.policies.neural.trainer import Trainer
from nbreplay.policies.protocol import Feedback, Rounds, Setup, State

if TYPE_CHECKING:
    from nbreplay.policies.neural.base import NeuralPolicy

_LARGEST_INPUT = 10.0
"""Standardised inputs are cut here, so that one outlier cannot undo the training."""
_HISTORY_VALUES = 1 << 25
_MAX_WEIGHTS = 50_000_000
_STEADY_AFTER = 250
"""The learning rate falls as 1/√t after this many rewards, so that noise is averaged out."""


class OnlineNetwork:
    """It works on standardised inputs and rewards, and answers in the rewards' units."""

    def __init__(self, options: "NeuralPolicy", setup: Setup) -> None:
        self._options, self._scalings = options, setup._scalings()
        block, actions = options.encoding == "block", len(setup.actions)
        self._network = network = Network(
            context=setup.context_width + 1,
            blocks=actions if block else 1,
            arms=setup.arm_width,
            one_hot=0 if block or setup.arm_width else actions,
            width=options.width,
            layers=options.layers,
        )
        require(
            network.size <= _MAX_WEIGHTS,
            f"its network would have {network.size:,} weights, over the limit of {_MAX_WEIGHTS:,}. "
            "Use encoding=concat, fewer features or a smaller width.",
        )
        self._shrink = 1 / math.sqrt(1 + sum(scaling.power for scaling in self._scalings))
        self._weights = network.initial(setup.stream("weights"))
        self._trainer = Trainer(network, self._weights, options.ridge)
        self._z, self._inverse_z = network.filled(options.ridge), network.filled(1 / options.ridge)
        self._minibatches = setup.stream("minibatches")
        room = min(options.history, _HISTORY_VALUES // (network.context + network.arms))
        self.history = History(max(room, options.update_every or 1), network.context, network.arms)
        self._reward_moments = np.array([0.0, 1.0])

    @property
    def reward_scale(self) -> float:
        return float(self._reward_moments[1])

    def threads(self) -> AbstractContextManager[None]:
        return threads_for(self._network.size)

    def _scaled(self, context: Floats, arms: Floats) -> tuple[Singles, Singles]:
        """With a constant added, and a squared length that averages 1, as the papers assume."""
        for_context, for_arms = self._scalings
        with_constant = np.ones((len(context), self._network.context))
        with_constant[:, :-1] = for_context(context)
        context32, arms32 = (
            (values.clip(-_LARGEST_INPUT, _LARGEST_INPUT) * self._shrink).astype(np.float32)
            for values in (with_constant, for_arms(arms))
        )
        return context32, arms32

    def _inputs(self, rounds: Rounds) -> Inputs:
        context, arms = map(torch.from_numpy, self._scaled(rounds.context, rounds.arm_features))
        blocks, candidates = self._network.blocks, rounds.candidates
        if blocks == candidates.shape[1] > 1 and (candidates == np.arange(blocks)).all():
            return Inputs(context, arms, None)
        return Inputs(context, arms, torch.from_numpy(np.maximum(candidates, 0)))

    def predict(self, rounds: Rounds, with_widths: bool) -> tuple[Floats, Floats]:
        """[n, K] predicted rewards, and √(gᵀZ⁻¹g/m)."""
        network, inputs = self._network, self._inputs(rounds)
        with self.threads():
            output, activations = network.run(self._weights, inputs)
            mean = self._reward_moments[0] + self.reward_scale * output.numpy().astype(np.float64)
            if not with_widths:
                return mean, np.zeros_like(mean)
            squares = network.squared_norms(self._inverse_z, self._weights, inputs, activations)
        return mean, np.sqrt(squares.numpy(), dtype=np.float64)

    def remember(self, feedback: Feedback, records: slice) -> None:
        rounds, rows = feedback.rounds, np.arange(len(feedback))[records]
        arms = rounds.arm_features[rows, feedback.played[rows], None]
        scaled = self._scaled(rounds.context[rows], arms)
        self.history.add(*scaled, feedback.action[rows, None], feedback.reward[rows])

    def widen_z(self, newest: int) -> None:
        """Add the newest records' ggᵀ/m to Z, at the current weights."""
        places = np.arange(self.history.total - newest, self.history.total) % self.history.capacity
        for piece in np.array_split(places, -(-newest // 256)):
            self._network.add_squared_gradients(self._z, self._weights, self.history.inputs(piece))
        torch.reciprocal(self._z.flat, out=self._inverse_z.flat)

    def train(self, steps: int) -> None:
        options, rewards, total = self._options, self.history.rewards, self.history.total
        varied = rewards.min() < rewards.max()
        center = rewards.mean() if varied else rewards[0]
        self._reward_moments[:] = center, rewards.std() if varied else max(abs(center), 1.0)
        if not varied:
            return
        places = (self._minibatches.uniform(total, steps, options.minibatch) * len(rewards)).astype(
            int
        )
        targets = torch.from_numpy((rewards[places] - center) / self.reward_scale).float()
        rate = options.learning_rate * min(1.0, math.sqrt(_STEADY_AFTER / total))
        for step in range(steps):
            self._trainer.step(self.history.inputs(places[step]), targets[step], len(rewards), rate)

    def arrays(self) -> State:
        """Views of everything that changes."""
        trainer = self._trainer
        tensors = {
            "weights": self._weights.flat,
            "z": self._z.flat,
            "inverse_z": self._inverse_z.flat,
            "adam.mean": trainer.mean,
            "adam.square": trainer.square,
            "adam.steps": trainer.steps,
        }
        views = {name: tensor.numpy() for name, tensor in tensors.items()}
        return views | self.history.arrays() | {"rewards": self._reward_moments}
