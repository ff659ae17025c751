"""Types for policies' parameters. A SPEC is checked against them, and `policies` prints them."""

from typing import Annotated

from msgspec import Meta

_FINITE = 1e100
Positive = Annotated[float, Meta(gt=0, lt=_FINITE)]
NonNegative = Annotated[float, Meta(ge=0, lt=_FINITE)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(ge=1e-9, le=1 - 1e-9)]
Count = Annotated[int, Meta(ge=1, le=2**31)]
SideRewards = Annotated[
    bool, "Learn from every reward that an accepted row shows, as UCB-N does on a feedback graph."
]
Memory = Annotated[Positive, "Refuse a log on which the state could outgrow this many GB."]
