"""Neural Thompson sampling."""

import math
from dataclasses import dataclass
from typing import Annotated

from nbreplay.policies.neural.base import NeuralPolicy
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Gaussian, Rounds

_NU = 0.1


@dataclass(kw_only=True)
class NeuralTS(NeuralPolicy):
    """Plays the greatest of scores drawn around a neural network's predictions.

    Each arm's score is an independent N(f, ν²λ·gᵀZ⁻¹g/m), where g is the gradient of f in all
    weights. Z starts at λI and gains the played arm's ggᵀ/m after training.
    Zhang, Zhou, Li and Gu (2021), arXiv:2010.00827.

    Departures: Z is diagonal, as in the paper's experiments. Training goes on from the last
    weights, by Adam on minibatches of a bounded history. Updates of both f and Z grow sparser
    unless `update_every` is set. Inputs and rewards are standardised, the input gains a
    constant, and all actions start from the same weights.
    """

    nu: Annotated[
        NonNegative | None,
        f"The scores' spread, in the rewards' units. Unset: {_NU:g} standard deviations.",
    ] = None

    def choose(self, rounds: Rounds) -> Gaussian:
        mean, width = self._model.predict(rounds, with_widths=True)
        nu = _NU * self._model.reward_scale if self.nu is None else self.nu
        return Gaussian(mean, nu * math.sqrt(self.ridge) * width)

    def _update(self, newest: int, steps: int) -> None:
        self._model.train(steps)
        self._model.widen_z(newest)
