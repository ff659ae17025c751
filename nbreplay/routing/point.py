"""A point of the frontier, and its kinds."""

from dataclasses import dataclass

from nbreplay.estimators.intervals import Estimate

ROUTER, SINGLE, MIXTURE, HINDSIGHT = "router", "single", "mixture", "hindsight"
ALWAYS = "always "
"""How the name of a single action starts."""


@dataclass(frozen=True)
class Point:
    """One policy's quality and cost.

    Attributes:
        kind: "router", "single" for one action, "mixture" for two of those at random, or
            "hindsight" for each row's best action, which no policy can know.
        price: the reward that a unit of cost was worth when it chose; None if it goes by none.
        difference: its quality less that of the best single action, paired row by row.
    """

    policy: str
    kind: str
    price: float | None
    quality: Estimate
    cost: Estimate
    difference: Estimate

    @property
    def label(self) -> str:
        return self.policy if self.price is None else f"{self.policy} at price {self.price:g}"
