"""One setting of a sweep, with its value."""

from dataclasses import dataclass

from nbreplay.replay.results.records import PolicyResult


@dataclass(frozen=True)
class Point:
    """One setting's headline value. `grid` holds its values as the SPEC spells them."""

    policy: str
    grid: dict[str, str]
    value: float | None
    low: float | None
    high: float | None
    accepted: int
    diagnostics: dict[str, float]

    @classmethod
    def of(cls, result: PolicyResult, grid: dict[str, str]) -> "Point":
        ends = result.headline.value, result.headline.low, result.headline.high
        return cls(result.policy, grid, *ends, result.accepted, result.diagnostics)
