"""The gate's outcome for a terminal, a pull request, and a CI system's test view."""

from dataclasses import asdict, dataclass, fields
from typing import Any
from xml.etree import ElementTree

from nbreplay.gate.outcome import GuardrailOutcome, Outcome, SegmentOutcome
from nbreplay.replay.guardrails import EXIT_CODES, FAIL, UNDECIDED
from nbreplay.replay.results.text.numbers import number_format
from nbreplay.reports.result import group_name
from nbreplay.tables import Printable, Section, Table, printable, render_sections

_HEADINGS = {0: "passed", 1: "failed", 3: "could not decide"}
_NOT_IN_CSV = ("reasons", "repeats", "changes", "segments", "guardrails", "warnings")
_CSV = [field.name for field in fields(Outcome) if field.name not in _NOT_IN_CSV]


@dataclass(frozen=True, repr=False)
class GateResult(Printable):
    """The outcomes of all checks. A failure outranks an undecided check."""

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

    def _sections(self) -> list[Section]:
        return gate_sections(self)


def gate_sections(found: GateResult) -> list[Section]:
    if _recording(found):
        rows = [
            (c.name, c.verdict, _value(c.value), f"{c.rows:,}", c.repeats) for c in found.checks
        ]
        return [Table(("check", "baseline", "value", "rows", "repeats"), rows, (2, 3, 4))]
    header = ("check", "verdict", "value", "baseline", "difference", "95% interval", "tolerated")
    lines = [
        (c.name, _verdict(c), _value(c.value), _value(c.baseline_value), *_figures(c))
        for c in found.checks
    ]
    details = [section for each in found.checks for section in _details(each)]
    return [Table(header, lines, (2, 3, 4, 5, 6)), *details]


def warning_lines(found: GateResult) -> list[str]:
    return [f"warning: {each.name}: {text}" for each in found.checks for text in each.warnings]


def as_markdown(found: GateResult) -> str:
    heading = "baselines" if _recording(found) else f"the gate {_HEADINGS[found.exit_code]}"
    body = render_sections([*gate_sections(found), *warning_lines(found)], "markdown")
    return f"### nbreplay: {heading}\n\n{body}\n"


def as_csv(found: GateResult) -> str:
    return Table(_CSV, [[getattr(each, name) for name in _CSV] for each in found.checks]).csv()


def as_junit(found: GateResult) -> str:
    """An undecided check is a failure where it stops the build, and else is skipped."""
    failures = sum(each.exit_code != 0 for each in found.checks)
    skipped = sum(each.verdict == UNDECIDED and each.exit_code == 0 for each in found.checks)
    counts = {"tests": len(found.checks), "failures": failures, "errors": 0, "skipped": skipped}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {k: str(v) for k, v in counts.items()})
    suite.set("name", "nbreplay")
    for each in found.checks:
        case = ElementTree.SubElement(
            suite, "testcase", classname="nbreplay.check", name=printable(each.name)
        )
        message = printable(" ".join(each.reasons))
        if each.exit_code:
            ElementTree.SubElement(case, "failure", type=each.verdict, message=message)
        elif each.verdict == UNDECIDED:
            ElementTree.SubElement(case, "skipped", message=message)
        alone = GateResult([each])
        text = render_sections([*gate_sections(alone), *warning_lines(alone)], "table", 120)
        ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def _recording(found: GateResult) -> bool:
    return found.checks[0].verdict in ("recorded", "unchanged")


def _verdict(outcome: Outcome) -> str:
    changed = {0: " (let through)", 1: " (fails)"} if outcome.verdict == UNDECIDED else {}
    return outcome.verdict + changed.get(outcome.exit_code, "")


def _value(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _figures(of: Outcome | SegmentOutcome | GuardrailOutcome) -> tuple[str, str, str]:
    if of.low is None or of.high is None:
        return "-", "-", "-"
    number = number_format([of.high - of.low, of.tolerance or 0])
    sign = 1 if isinstance(of, GuardrailOutcome) and of.lower_is_better else -1
    loss = "-" if of.tolerance is None else number(sign * of.tolerance)
    return number(of.difference), f"{number(of.low)} to {number(of.high)}", loss


def _details(outcome: Outcome) -> list[Section]:
    if outcome.exit_code == 0 and not outcome.changed:
        return []
    sections: list[Section] = [f"{outcome.name}: {' '.join(outcome.reasons)}"]
    if outcome.guardrails:
        titles = ("guardrail", "verdict", "baseline", "difference", "95% interval", "tolerated")
        guarded = [
            (each.metric, each.verdict, _value(each.baseline_value), *_figures(each))
            for each in outcome.guardrails
        ]
        sections.append(Table(titles, guarded, (2, 3, 4, 5)))
    if failed := [each for each in outcome.segments if each.verdict == FAIL]:
        header = ("segment", "rows", "difference", "95% interval", "tolerated")
        rows = [
            (f"{s.column} = {group_name(s.value)}", f"{s.rows:,}", *_figures(s)) for s in failed
        ]
        sections.append(Table(header, rows, (1, 2, 3, 4)))
    if outcome.changes:
        lines = [
            (
                f"{c.row:,}" + (f" ({c.event_id})" if c.event_id else ""),
                c.repeat,
                group_name(c.before),
                group_name(c.now),
                f"{c.probability_before:g} to {c.probability_now:g}",
            )
            for c in outcome.changes
        ]
        names = ("row", "repeat", "chose before", "chooses now", "probability of the logged action")
        sections.append(Table(names, lines))
    return sections
