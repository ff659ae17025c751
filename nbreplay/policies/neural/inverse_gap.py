"""What NeuSquareCB and NeuFastCB share: a regression of the loss, and inverse gap weighting."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Floats, Ints
from nbreplay.policies.neural.base import NeuralPolicy
from nbreplay.policies.neural.networks.device import Tensor, tensor
from nbreplay.policies.parameters import NonNegative, Positive
from nbreplay.policies.protocol import Probabilities, Rounds, Setup


@dataclass(kw_only=True)
class InverseGap(NeuralPolicy):
    """A policy that regresses the loss y = 1 − r, with r scaled to [0, 1] by the recent range."""

    gamma: Annotated[
        NonNegative | None,
        "γ over √(K·t); more exploits more. Unset: it grows as the rewards' deviation shrinks "
        "against their range.",
    ] = None
    radius: Annotated[Positive, "Of the ball around θ₀ that the weights are kept in."] = 100.0
    perturbations: Annotated[
        int, Meta(ge=0, le=64), "S: how many perturbed outputs are averaged; 0 for the plain one."
    ] = 0
    perturbation: Annotated[NonNegative, "c_p, their size."] = 0.1

    _usual_gamma: ClassVar[float]
    _reads_activations = False

    @abstractmethod
    def _losses(self, outputs: Tensor) -> Floats:
        """The predicted y for any array of the network's outputs."""

    @abstractmethod
    def _slopes(self, outputs: Tensor, places: Ints) -> Tensor:
        """[n, S] the training loss's slope in each output."""

    @abstractmethod
    def _share(self, best: Floats, gap: Floats, count: Ints) -> Floats:
        """The probability of an arm whose y is `gap`/γ above the best."""

    def _build(self, setup: Setup) -> None:
        super()._build(setup)
        self._range = self._keep("range", np.array([0.0, 1.0]))
        self._signs = None
        if self.perturbations:
            coins = setup.stream("perturbations").uniform(0, self.perturbations, self._f.net.size)
            size = self.perturbation / self._f.net.width**0.25
            self._signs = tensor(np.sign(coins - 0.5) * size)
            self.traits = replace(self.traits, fixed_actions="perturbations")

    def _as_loss(self, reward: Floats | float) -> Floats:
        low, span = self._range
        return np.asarray(1 - (reward - low) / span)

    def _perturbed(self, outputs: Tensor) -> Tensor:
        """With a last axis for the S copies f + c_p·ε·(θ − θ₀)/m^¼."""
        if self._signs is None:
            return outputs[..., None]
        return outputs[..., None] + self._signs @ (self._f.weights.flat - self._f.initial.flat)

    def _choose(self, rounds: Rounds) -> Probabilities:
        outputs = self._perturbed(self._f.outputs(self._shown(rounds)))
        losses = np.where(rounds.offered, self._losses(outputs).mean(axis=-1), np.inf)
        best, count = losses.min(axis=1, keepdims=True), rounds._count[:, None]
        usual = self._usual_gamma * self._range[1] / self._buffer.scale
        gamma = (usual if self.gamma is None else self.gamma) * np.sqrt(count * self._updated_at)
        leads = losses == best
        gap = gamma * np.where(rounds.offered, losses - best, 0)
        others = np.where(rounds.offered & ~leads, self._share(best, gap, count), 0)
        rest = 1 - others.sum(axis=1, keepdims=True)
        return Probabilities(others + leads * rest / leads.sum(axis=1, keepdims=True))

    def _update(self, newest: int, steps: int) -> None:
        rewards, f = self._buffer.rewards, self._f
        self._range[:] = rewards.min(), np.ptp(rewards) or 1.0
        for places, pace in self._minibatches(steps):
            outputs, activations = f.run(inputs := self._played(places))
            slopes = self._slopes(self._perturbed(outputs[:, 0]), places)
            extra = None if self._signs is None else slopes.mean(0) @ self._signs / len(self._signs)
            f.descend(inputs, activations, slopes.mean(dim=1), *pace, extra)
            distance = math.sqrt(float((f.weights.flat - f.initial.flat).square_().sum()))
            if distance > self.radius:
                f.weights.flat.lerp_(f.initial.flat, 1 - self.radius / distance)
