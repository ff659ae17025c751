"""One linear model for all users, from which each user's network starts."""

from typing import Any

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.policies.neural.networks.device import Tensor, floats, tensor

_FORGETTING = 2.0
"""The reward at time s counts about (s/t) to this power at time t."""
_PRIOR = 1.0
"""How strongly the trust is drawn to 1."""


class SharedStart:
    """A ridge regression on standardised rewards. The networks learn what it leaves.

    A network that has few rewards mostly adds noise. So the networks' output is multiplied by the
    `trust` from 0 to 1 that would have predicted the recent rewards best, each before it was seen.
    With 0 `inputs` it predicts 0, trusts the networks fully, and has no state.
    """

    def __init__(self, inputs: int, ridge: float) -> None:
        self._gram, self._sums = ridge * np.eye(inputs), np.zeros((2, inputs))
        self._weights = tensor(np.zeros(inputs))
        self._inverse = tensor(np.eye(inputs) / ridge)
        self._trust_sums = np.zeros(2)

    @property
    def is_on(self) -> bool:
        return len(self._weights) > 0

    @property
    def trust(self) -> float:
        products, squares = self._trust_sums + _PRIOR
        return float(np.clip(products / squares, 0, 1))

    def judge(self, outputs: Tensor, left: Tensor, before: int) -> None:
        """The networks' outputs for [n] new rewards, and what the regression left of those.

        Args:
            before: how many rewards came earlier.
        """
        own = floats(outputs)
        self._trust_sums *= (before / (before + len(own))) ** _FORGETTING
        self._trust_sums += [own @ floats(left), own @ own]

    def __call__(self, x: Tensor) -> Tensor:
        """[...] predictions for [..., d] vectors."""
        return x[..., : len(self._weights)] @ self._weights

    def width(self, x: Tensor) -> Tensor:
        """[...] the confidence widths √(xᵀA⁻¹x) of [..., d] vectors."""
        own = x[..., : len(self._weights)]
        return (own @ self._inverse * own).sum(dim=-1).clamp(min=0).sqrt()

    def add(self, x: Tensor, rewards: Floats) -> None:
        """[n, d] vectors, and their rewards as they were given."""
        vectors = floats(x[:, : len(self._weights)])
        self._gram += vectors.T @ vectors
        self._sums += np.stack([rewards @ vectors, vectors.sum(axis=0)])

    def solve(self, center: float, scale: float) -> None:
        moment = (self._sums[0] - center * self._sums[1]) / scale
        self._weights[:] = tensor(np.linalg.solve(self._gram, moment))
        self._inverse[:] = tensor(np.linalg.inv(self._gram))

    def parts(self) -> dict[str, Any]:
        parts = {"gram": self._gram, "sums": self._sums, "weights": self._weights}
        return parts | {"inverse": self._inverse, "trust": self._trust_sums} if self.is_on else {}
