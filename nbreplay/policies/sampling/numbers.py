"""A policy's decisions where an action is a number in a range."""

from dataclasses import dataclass

from nbreplay.arrays import Floats, Mask


@dataclass(frozen=True)
class ChosenNumbers:
    """What a policy plays on a batch.

    Attributes:
        actions: [n] each is cut to the range.
        outside: [n] where it was outside the range, so that the log cannot speak for it.
        predicted: [n] the user's own predictions of their rewards, if there are any.
        bandwidth: how far a logged action may be from the chosen one and still count for it.
    """

    actions: Floats
    outside: Mask
    predicted: Floats | None
    bandwidth: float = 0.0
