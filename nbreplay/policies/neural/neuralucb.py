"""NeuralUCB."""

from dataclasses import dataclass
from typing import Annotated

from nbreplay.policies.neural.base import GradientPolicy
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Greedy, Rounds

GAMMA = 2.0


@dataclass(kw_only=True)
class NeuralUCB(GradientPolicy):
    """Plays the greatest upper confidence bound of a neural network.

    The score is f + γ·√(gᵀZ⁻¹g/m), where g is the gradient of f in all weights. Z starts at λI
    and gains the played arm's ggᵀ/m before training.
    Zhou, Li and Gu (2020), arXiv:1911.04462.

    Departures: γ is a constant, and Z by default diagonal, as in the paper's experiments. Training
    goes on from the last weights, by Adam on minibatches of a bounded history. Updates of both f
    and Z grow sparser, and f's train harder, unless `update_every` is set. Inputs and rewards are
    standardised, the input gains a constant, and all actions start from the same weights.
    """

    gamma: Annotated[
        NonNegative | None,
        f"The bonus's weight, in the rewards' units. Unset: {GAMMA:g} standard deviations.",
    ] = None

    _reads_activations = False

    def _choose(self, rounds: Rounds) -> Greedy:
        mean, width = self._mean_and_width(self._shown(rounds))
        return Greedy(mean, self._in_units(self.gamma, GAMMA) * width)

    def _update(self, newest: int, steps: int) -> None:
        self._widen_z(newest)
        self._train(steps)
