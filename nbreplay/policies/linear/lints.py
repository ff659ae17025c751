"""Linear Thompson sampling."""

from dataclasses import dataclass
from typing import Annotated

from nbreplay.policies.linear.base import LinearPolicy
from nbreplay.policies.parameters import NonNegative
from nbreplay.policies.sampling.sampler import GAUSSIAN

_V = 0.5


@dataclass(kw_only=True)
class LinTS(LinearPolicy):
    """Plays the best arm under weights drawn from a ridge regression's posterior.

    The weights are N(A⁻¹b, v²A⁻¹). Arms that share weights share one draw of them.
    Agrawal and Goyal (2013), arXiv:1209.3352.

    Departures: v is a constant, not the paper's function of the horizon. With `v` unset, the
    algorithm runs on rewards that are standardised by the mean and deviation of those seen
    so far, and a context without a constant gains one.
    """

    v: Annotated[
        NonNegative | None,
        f"The posterior's scale, in the rewards' units. Unset: {_V:g} standard deviations.",
    ] = None

    _kind = GAUSSIAN

    def _exploration(self) -> tuple[bool, float, float]:
        return self.v is None, _V if self.v is None else self.v, 0.0
