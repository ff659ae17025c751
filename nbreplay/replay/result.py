"""What an evaluation found. The fields are the keys of `evaluate --format json`."""

from dataclasses import asdict, dataclass
from typing import Any

from nbreplay.estimators.intervals import Estimate


@dataclass(frozen=True)
class LogSummary:
    """
    Attributes:
        rows: those replayed, after `where` and without the skipped ones.
        mean_reward, low, high: the logging policy's value, and its interval.
        skipped: the invalid rows that were dropped, by cause.
    """

    name: str
    rows: int
    actions: int
    users: int | None
    mean_reward: float
    low: float | None
    high: float | None
    reward_range: list[float]
    skipped: dict[str, int]
    warnings: list[str]


@dataclass(frozen=True)
class PolicyResult:
    """Counts and diagnostics are means over the repeats.

    Attributes:
        question: what the value is the answer to.
        estimator: the headline, which is the first estimator asked for that has a value.
        lift: the headline value over the logging policy's, less 1.
        unsupported: the share of its choices that the logger never makes.
    """

    policy: str
    parameters: dict[str, Any]
    question: str
    estimator: str | None
    lift: float | None
    accepted: int
    effective_sample_size: float | None
    unsupported: float
    estimates: dict[str, Estimate]
    warnings: list[str]

    @property
    def headline(self) -> Estimate:
        return self.estimates[self.estimator] if self.estimator else Estimate()


@dataclass(frozen=True, repr=False)
class Result:
    """Prints as a table in a terminal and in a notebook."""

    log: LogSummary
    results: list[PolicyResult]
    seed: int
    repeats: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        from nbreplay.replay.render import as_text, warning_lines

        return "\n\n".join(filter(None, [as_text(self), "\n".join(warning_lines(self))]))

    def _repr_html_(self) -> str:
        from nbreplay.replay.render import as_html

        return as_html(self)
