"""NeuSquareCB."""

from dataclasses import dataclass

from nbreplay.arrays import Floats, Ints
from nbreplay.policies.neural.inverse_gap import InverseGap
from nbreplay.policies.neural.networks.device import Tensor


@dataclass(kw_only=True)
class NeuSquareCB(InverseGap):
    """Plays an arm the less often, the further a network puts it behind the best.

    With y the predicted loss and b the arm of least y, p = 1/(K + γ(y − y_b)), and b gets the
    rest. The network learns by squared loss, and is kept in a ball around its start.
    Deb, Ban, Zuo, He and Banerjee (2024), arXiv:2312.07145.

    Departures: γ grows as √(K·t), in place of a constant for a known horizon. Rewards are scaled
    to [0, 1] by the range of those seen. Training is that of `neuralucb`, not one plain gradient
    step a round. Perturbed outputs are off by default.
    """

    _usual_gamma = 4.0

    def _losses(self, outputs: Tensor) -> Floats:
        return self._as_loss(self._buffer.in_reward_units(outputs))

    def _slopes(self, outputs: Tensor, places: Ints) -> Tensor:
        return outputs - self._buffer.targets(places)[:, None]

    def _share(self, best: Floats, gap: Floats, count: Ints) -> Floats:
        return 1 / (count + gap)
