"""LinUCB."""

from dataclasses import dataclass
from typing import Annotated

from nbreplay.policies.linear.base import LinearPolicy
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.sampling.sampler import GREEDY

_ALPHA = 1.0


@dataclass(kw_only=True)
class LinUCB(LinearPolicy):
    """Plays the greatest upper confidence bound of a ridge regression.

    The score is xᵀA⁻¹b + α·√(xᵀA⁻¹x), with A = λI + Σxxᵀ and b = Σrx.
    Li, Chu, Langford and Schapire (2010), arXiv:1003.0146; their "disjoint" model is per-arm.

    Departures: ties are broken at random. With `alpha` unset, the algorithm runs on rewards
    that are standardised by the mean and deviation of those seen so far, and a context
    without a constant gains one.
    """

    alpha: Annotated[
        NonNegative | None,
        f"The bonus's weight, in the rewards' units. Unset: {_ALPHA:g} standard deviation.",
    ] = None

    _kind = GREEDY

    def _exploration(self) -> tuple[bool, float, float]:
        return self.alpha is None, _ALPHA if self.alpha is None else self.alpha, 0.0
