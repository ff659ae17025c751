"""NeuralUCB."""

from dataclasses import dataclass
from typing import Annotated

from nbreplay.policies.neural.base import NeuralPolicy
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Greedy, Rounds

_GAMMA = 0.2


@dataclass(kw_only=True)
class NeuralUCB(NeuralPolicy):
    """Plays the greatest upper confidence bound of a neural network.

    The score is f + γ·√(gᵀZ⁻¹g/m), where g is the gradient of f in all weights. Z starts at λI
    and gains the played arm's ggᵀ/m before training.
    Zhou, Li and Gu (2020), arXiv:1911.04462.

    Departures: γ is a constant, and Z is diagonal, as in the paper's experiments. Training goes
    on from the last weights, by Adam on minibatches of a bounded history. Updates of both f and
    Z grow sparser unless `update_every` is set. Inputs and rewards are standardised, the input
    gains a constant, and all actions start from the same weights.
    """

    gamma: Annotated[
        NonNegative | None,
        f"The bonus's weight, in the rewards' units. Unset: {_GAMMA:g} standard deviations.",
    ] = None

    def choose(self, rounds: Rounds) -> Greedy:
        mean, width = self._model.predict(rounds, with_widths=True)
        gamma = _GAMMA * self._model.reward_scale if self.gamma is None else self.gamma
        return Greedy(mean, gamma * width)

    def _update(self, newest: int, steps: int) -> None:
        self._model.widen_z(newest)
        self._model.train(steps)
