"""ε-greedy on a neural network."""

from dataclasses import dataclass
from typing import Annotated

from nbreplay.policies.neural.base import NeuralPolicy
from nbreplay.policies.parameters import Fraction
from nbreplay.policies.protocol import Greedy, Rounds


@dataclass(kw_only=True)
class NeuralEpsilonGreedy(NeuralPolicy):
    """Plays the best arm of a neural network, or with probability ε any arm.

    It has the network and the training of `neuralucb`, so it shows what that policy's bonus adds.
    """

    epsilon: Annotated[Fraction, "The share of rounds that explore."] = 0.1

    _reads_activations = False

    def _choose(self, rounds: Rounds) -> Greedy:
        return Greedy(self._predict(rounds), epsilon=self.epsilon)

    def _update(self, newest: int, steps: int) -> None:
        self._train(steps)
