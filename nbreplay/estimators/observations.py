"""What every estimator is fed."""

from dataclasses import dataclass, fields
from functools import cached_property

from nbreplay.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Observations:
    """n rows of a log, as one policy met them.

    Attributes:
        reward: r.
        weight: w, the policy's probability of the logged action over the logger's.
        size: s, how many events the row stands for.
        accepted: whether replay accepted the row.
        predicted: q(a), the reward model's prediction for the logged action.
        direct: d, its prediction averaged over the policy's actions.
        units: rows with the same unit are not independent; None if all rows are.
    """

    reward: Floats
    weight: Floats
    size: Floats
    accepted: Mask
    predicted: Floats
    direct: Floats
    units: Ints | None

    def filter(self, keep: Mask | Ints) -> "Observations":
        arrays = (getattr(self, field.name) for field in fields(self))
        return Observations(*(None if each is None else each[keep] for each in arrays))  # type: ignore[arg-type]

    @cached_property
    def error(self) -> Floats:
        """e = r − q(a)."""
        return self.reward - self.predicted

    @cached_property
    def mass(self) -> Floats:
        """s·w, how much the row counts."""
        return self.size * self.weight
