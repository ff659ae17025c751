"""The linear Bradley-Terry model: a beats b with the probability σ(s(a) − s(b))."""

import math

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.data.features.encoding import Scaling

_LARGEST_INPUT = 10.0
_OF_CONTEXT = 0.5
"""Under the prior, the context moves a strength by this share of what the action itself does."""


class LinearStrengths:
    """The strength s = cᵀWz of a candidate, in a form whose weights W all have one prior.

    c is the standardised context with a constant. z is the candidate's standardised features, or
    its one-hot id where it has none. With standard normal weights, s has a deviation of about 1.

    Attributes:
        shape: that of W.
    """

    def __init__(self, scalings: tuple[Scaling, Scaling], actions: int) -> None:
        self._context, self._arms = scalings
        self.by_id = not len(self._arms.center)
        rows = 1 + len(self._context.center) * (self._context.power > 0)
        self.shape = rows, actions if self.by_id else len(self._arms.center)

    def context(self, values: Floats) -> Floats:
        """[n, rows of W] c."""
        scaled = _OF_CONTEXT * _unit_length(self._context, values)
        return np.column_stack([np.ones(len(values)), scaled[:, : self.shape[0] - 1]])

    def arms(self, actions: Ints, features: Floats) -> Floats:
        """[n, columns of W] z, for one action in each row."""
        if self.by_id:
            return np.asarray(actions[:, None] == np.arange(self.shape[1]), np.float64)
        return _unit_length(self._arms, features)

    def of(self, by_column: Floats, candidates: Ints, features: Floats) -> Floats:
        """[n, K, m] the strengths, from [n, columns of W, m] the products cᵀW of m models."""
        if self.by_id:
            return np.asarray(by_column[np.arange(len(candidates))[:, None], candidates])
        return np.asarray(_unit_length(self._arms, features) @ by_column)


def _unit_length(scaling: Scaling, values: Floats) -> Floats:
    scaled: Floats = scaling(values).clip(-_LARGEST_INPUT, _LARGEST_INPUT)
    return scaled / math.sqrt(scaling.power or 1)
