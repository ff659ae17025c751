"""ε-greedy on ridge regression."""

from dataclasses import dataclass
from typing import Annotated

from nbreplay.policies.linear.base import LinearPolicy
from nbreplay.policies.parameters import Fraction
from nbreplay.policies.sampling.sampler import GREEDY


@dataclass(kw_only=True)
class EpsilonGreedy(LinearPolicy):
    """Plays the best arm of a ridge regression, or with probability ε any arm.

    Each of K arms gets ε/K, and the best ones share 1 − ε. The regression shrinks toward the
    mean of the rewards seen so far, not toward 0, and a context without a constant gains one.
    """

    epsilon: Annotated[Fraction, "The share of rounds that explore."] = 0.1

    _kind = GREEDY

    def _exploration(self) -> tuple[bool, float, float]:
        return True, 0.0, self.epsilon
