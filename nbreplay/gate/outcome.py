"""What the gate found. The fields are the keys of `check --format json`."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Change:
    """A decision that differs. `row` counts the log's stored rows from 0, and the probabilities
    are those of the logged action."""

    row: int
    event_id: str | None
    repeat: int
    before: Any
    now: Any
    probability_before: float
    probability_now: float


@dataclass(frozen=True)
class SegmentOutcome:
    """One segment's verdict: "pass", "fail", or "thin" where the rows can show neither."""

    column: str
    value: str | None
    rows: int
    difference: float
    low: float
    high: float
    tolerance: float
    verdict: str


@dataclass(frozen=True, kw_only=True)
class GuardrailOutcome:
    """One guardrail's verdict. The figures are those of an `Outcome`, for its metric."""

    metric: str
    verdict: str
    margin: float
    lower_is_better: bool
    baseline_value: float
    tolerance: float
    difference: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The outcome of one check.

    Attributes:
        verdict: "pass", "fail" or "undecided"; after `--update`, "recorded" or "unchanged".
        difference: the policy's value less the baseline's, paired row by row.
        tolerance: the margin times the baseline's absolute value.
        rows_needed: for an undecided check, about how many rows would decide it.
        changed: the number of rows with another decision, and `changes` the first of them.
    """

    name: str
    policy: str
    verdict: str
    exit_code: int = 0
    reasons: list[str]
    rows: int
    repeats: int
    value: float | None
    baseline_value: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    tolerance: float | None = None
    rows_needed: int | None = None
    changed: int = 0
    changes: list[Change] = field(default_factory=list)
    segments: list[SegmentOutcome] = field(default_factory=list)
    guardrails: list[GuardrailOutcome] = field(default_factory=list)
    warnings: list[str]
