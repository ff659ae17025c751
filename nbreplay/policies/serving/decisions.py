"""What a served policy answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nbreplay.policies.sampling.served import Served


@dataclass(frozen=True)
class Decision:
    """One live choice. Log `action` and `propensity`; `probabilities` has every candidate's."""

    action: Any
    propensity: float
    probabilities: dict[Any, float]


@dataclass(frozen=True)
class Slate:
    """Several actions that are shown together. Each list starts with the top slot.

    Attributes:
        propensities: the probability that each action is in its slot.
        prefix_propensities: the probability of all the actions from the top down to each slot.
        probabilities: every candidate's probability of being in each slot.
    """

    actions: list[Any]
    propensities: list[float]
    prefix_propensities: list[float]
    probabilities: list[dict[Any, float]]


def as_decisions(served: Served, offers: Sequence[list[Any]]) -> list[Decision]:
    """`offers` has each round's candidates."""
    rounds = zip(offers, served.chosen[:, 0].tolist(), served.shares[:, 0].tolist(), strict=True)
    return [
        Decision(ids[place], shares[place], dict(zip(ids, shares, strict=False)))
        for ids, place, shares in rounds
    ]


def as_slates(served: Served, offers: Sequence[list[Any]]) -> list[Slate]:
    """A round with fewer candidates than slots has a shorter slate."""
    slates = []
    for ids, places, shares, prefix in zip(offers, *(e.tolist() for e in served), strict=True):
        places, shares = places[: len(ids)], shares[: len(ids)]
        slates.append(
            Slate(
                actions=[ids[place] for place in places],
                propensities=[each[place] for each, place in zip(shares, places, strict=True)],
                prefix_propensities=prefix[: len(ids)],
                probabilities=[dict(zip(ids, each, strict=False)) for each in shares],
            )
        )
    return slates
