"""What the gate found. The fields are the keys of `check --format json`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from nbreplay.tables import render_sections

PASS, FAIL, UNDECIDED = "pass", "fail", "undecided"
EXIT_CODES = {PASS: 0, FAIL: 1, UNDECIDED: 3}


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
    """`verdict` is "pass", "fail", or "thin" where the rows can show neither."""

    column: str
    value: str | None
    rows: int
    difference: float
    low: float
    high: float
    tolerance: float
    verdict: str


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One check.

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
    warnings: list[str]


@dataclass(frozen=True, repr=False)
class GateResult:
    """All checks. A failure outranks an undecided check."""

    checks: list[Outcome]

    @property
    def exit_code(self) -> int:
        codes = {each.exit_code for each in self.checks}
        return next((code for code in (1, 3) if code in codes), 0)

    @property
    def verdict(self) -> str:
        return next(word for word, code in EXIT_CODES.items() if code == self.exit_code)

    def to_dict(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "exit_code": self.exit_code} | asdict(self)

    def __repr__(self) -> str:
        from nbreplay.gate.render import gate_sections

        return render_sections(gate_sections(self), "table", 100)
