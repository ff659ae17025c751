"""Neural Thompson sampling."""

import math
from dataclasses import dataclass
from typing import Annotated

from nbreplay.policies.neural.base import GradientPolicy
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.protocol import Gaussian, Rounds

_NU = 0.2


@dataclass(kw_only=True)
class NeuralTS(GradientPolicy):
    """Plays the greatest of scores drawn around a neural network's predictions.

    Each arm's score is an independent N(f, ν²λ·gᵀZ⁻¹g/m), where g is the gradient of f in all
    weights. Z starts at λI and gains the played arm's ggᵀ/m after training.
    Zhang, Zhou, Li and Gu (2021), arXiv:2010.00827.

    Departures: those of `neuralucb`, with ν for γ.
    """

    nu: Annotated[
        NonNegative | None,
        f"The scores' spread, in the rewards' units. Unset: {_NU:g} standard deviations.",
    ] = None

    _reads_activations = False

    def _choose(self, rounds: Rounds) -> Gaussian:
        mean, width = self._mean_and_width(self._shown(rounds))
        return Gaussian(mean, self._in_units(self.nu, _NU) * math.sqrt(self.ridge) * width)

    def _update(self, newest: int, steps: int) -> None:
        self._train(steps)
        self._widen_z(newest)
