"""NeuFastCB."""

import math
from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.policies.neural.inverse_gap import InverseGap
from nbreplay.policies.neural.networks.device import Tensor, floats, tensor

_LARGEST_LOGIT = 30.0


@dataclass(kw_only=True)
class NeuFastCB(InverseGap):
    """As `neusquarecb`, but it explores less where the best arm's loss is small.

    With y the predicted loss and b the arm of least y, p = y_b/(K·y_b + γ(y − y_b)), and b gets
    the rest. y is a sigmoid of the network's output, which learns by log loss.
    Deb, Ban, Zuo, He and Banerjee (2024), arXiv:2312.07145.

    Departures: those of `neusquarecb`. The sigmoid is centred on the mean loss, and the log loss
    is divided by that mean's variance, so that λ pulls as hard on rare clicks as on common ones.
    """

    _usual_gamma = 2.0

    def _mean_loss(self) -> float:
        return float(np.clip(self._as_loss(self._buffer.center), 1e-6, 1 - 1e-6))

    def _logits(self, outputs: Tensor) -> Tensor:
        mean = self._mean_loss()
        return outputs + math.log(mean / (1 - mean))

    def _losses(self, outputs: Tensor) -> Floats:
        logits = floats(self._logits(outputs)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
        return np.asarray(1 / (1 + np.exp(-logits)))

    def _slopes(self, outputs: Tensor, places: Ints) -> Tensor:
        losses, mean = tensor(self._as_loss(self._buffer.rewards[places])), self._mean_loss()
        return (self._logits(outputs).sigmoid() - losses[:, None]) / (mean * (1 - mean))

    def _share(self, best: Floats, gap: Floats, count: Ints) -> Floats:
        return best / (count * best + gap)
