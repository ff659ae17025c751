"""Neural bandit with perturbed rewards."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nbreplay.policies.neural.base import NeuralPolicy
from nbreplay.policies.neural.networks.device import tensor
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Greedy, Rounds, Setup

_NU = 1.0


@dataclass(kw_only=True)
class NPR(NeuralPolicy):
    """Plays each action once, and then the best arm of a network trained on noisy rewards.

    Each training adds fresh N(0, ν²) noise to every past reward.
    Jia, Zhang, Zhou, Gu and Wang (2022), arXiv:2201.09910.

    Departures: an action that comes on offer later is played once then. Training is that of
    `neuralucb`: a few steps from the last weights, so one draw of the noise moves them less
    than the paper's training from the start would.
    """

    nu: Annotated[
        NonNegative | None,
        f"The noise's deviation, in the rewards' units. Unset: {_NU:g} standard deviation.",
    ] = None

    _reads_activations = False

    def _build(self, setup: Setup) -> None:
        super()._build(setup)
        self._tried = self._keep("tried", np.zeros(len(setup.actions), dtype=np.bool_))
        self._noise = setup.stream("perturbations")

    def _choose(self, rounds: Rounds) -> Greedy:
        estimate, untried = self._predict(rounds), ~self._tried[rounds.candidates]
        best = np.where(rounds.offered, estimate, -np.inf).max(axis=1, keepdims=True)
        return Greedy(np.where(untried, best, estimate), untried * self._buffer.scale)

    def _update(self, newest: int, steps: int) -> None:
        kept = self._buffer
        for places in kept.newest(newest):
            self._tried[kept.columns["actions"][places]] = True
        for places, pace in self._minibatches(steps):
            noise = self._noise.normal(places + (kept.total << 26))
            noise *= self._in_units(self.nu, _NU) / kept.scale
            self._f.step(self._played(places), kept.targets(places) + tensor(noise), *pace)
