"""From a finished pass to a check's verdict, with its reasons in words."""

from collections.abc import Iterator
from dataclasses import replace

from nbreplay.errors import listing
from nbreplay.estimators.differences import pooled
from nbreplay.estimators.figures import apart_from, percent
from nbreplay.estimators.warnings import ONLY_PROPENSITIES
from nbreplay.gate.baseline import BaselineRecord
from nbreplay.gate.config import GateConfig
from nbreplay.gate.guardrails import about_guardrail, judge_guardrails
from nbreplay.gate.noninferiority import Slack, decide, judge_segments, rows_needed
from nbreplay.gate.outcome import Outcome
from nbreplay.gate.pairing import Pairing
from nbreplay.replay.engine.outcomes import REWARD
from nbreplay.replay.engine.study import Study
from nbreplay.replay.guardrails import EXIT_CODES, FAIL, PASS, UNDECIDED
from nbreplay.replay.results.causes import FALSE_ASSUMPTION, obstacles
from nbreplay.replay.results.records import PolicyResult

_BLOCKED = "blocked"
"""Undecided for a cause that more rows would not cure, so no setting turns it into a pass."""
Finding = tuple[str, str]


def judge(
    check: GateConfig,
    outcome: Outcome,
    now: BaselineRecord,
    before: BaselineRecord,
    pairing: Pairing,
    result: PolicyResult,
    study: Study,
) -> Outcome:
    value_before = pairing.baseline_value
    outcome = replace(outcome, baseline_value=value_before, changed=pairing.changed)
    tolerance = None if value_before is None else check.margin * abs(value_before)
    if now.value is None and not check.exact:
        findings = [(_BLOCKED, "The log cannot speak for this policy, which has no support.")]
    elif not pairing.changed:
        outcome = replace(outcome, difference=0.0, low=0.0, high=0.0, tolerance=tolerance)
        findings = [(PASS, "Every decision is the baseline's.")]
    elif check.exact:
        outcome = replace(outcome, changes=pairing.changes)
        findings = [(FAIL, f"The decisions differ in {pairing.changed:,} of {now.rows:,} rows.")]
    elif tolerance is None:
        findings = [(_BLOCKED, "The log cannot speak for the baseline, which has no support.")]
    elif pairing.only_repeats_propensities:
        findings = [(_BLOCKED, ONLY_PROPENSITIES)]
    else:
        slack = Slack(study, now, before)
        outcome, findings = _test(check, outcome, pairing, tolerance, slack)
        guardrails = list(judge_guardrails(study, pairing, result, slack))
        outcome = replace(outcome, guardrails=guardrails)
        findings += [(each.verdict, about_guardrail(each)) for each in guardrails]
        is_false = FALSE_ASSUMPTION in obstacles(result.warnings)
        if doubts := list(_doubts(now, before, is_false)):
            reliable = not (now.weights_off or before.weights_off or is_false)
            findings = [each for each in findings if each[0] == FAIL and reliable] + doubts
            outcome = replace(outcome, rows_needed=None)
    findings += _floors(check, result)
    found = {verdict for verdict, _ in findings}
    worst = next(verdict for verdict in (FAIL, _BLOCKED, UNDECIDED, PASS) if verdict in found)
    verdict = counts_as = UNDECIDED if worst == _BLOCKED else worst
    if verdict == UNDECIDED and (worst, check.undecided) != (_BLOCKED, PASS):
        counts_as = check.undecided
    return replace(
        outcome,
        verdict=verdict,
        exit_code=EXIT_CODES[counts_as],
        reasons=[text for _, text in findings],
        rows_needed=outcome.rows_needed if verdict == UNDECIDED else None,
    )


def _test(
    check: GateConfig, outcome: Outcome, pairing: Pairing, tolerance: float, slack: Slack
) -> tuple[Outcome, list[Finding]]:
    value, low, high = pooled(pairing.whole.differences)
    unsupported, of_bias = slack.for_support([REWARD]), slack.for_position_bias(REWARD)
    low, high, needed = low - unsupported - of_bias, high + unsupported + of_bias, None
    verdict, margin = decide(value, low, high, tolerance), f"the margin of {100 * check.margin:g}%"
    if verdict == PASS:
        text = f"On the whole log, a loss of more than {margin} is ruled out."
    elif verdict == FAIL:
        text = f"It is worse than the baseline, by more than {margin}."
    else:
        needed = rows_needed(pairing.whole.differences, outcome.rows, value, tolerance)
        text = f"{outcome.rows:,} rows can neither show nor rule out a loss of more than {margin}."
        text += f" It would take about {needed:,} rows, or a wider margin." if needed else ""
        text += " More repeats help too." if outcome.repeats > 1 else ""
    findings = [(verdict, text)]
    segments = judge_segments(pairing.parts, check.margin, unsupported * outcome.rows, of_bias)
    for kind, words in ((FAIL, "It is worse for"), ("thin", "There are too few rows to clear")):
        for column in dict.fromkeys(each.column for each in segments):
            values = [s.value for s in segments if (s.column, s.verdict) == (column, kind)]
            if values:
                said = f"{words} {column} {listing(values, 8)}."
                findings.append((FAIL if kind == FAIL else PASS, said))
    numbers = {"difference": value, "low": low, "high": high, "tolerance": tolerance}
    return replace(outcome, rows_needed=needed, segments=segments, **numbers), findings  # type: ignore[arg-type]


def _doubts(
    now: BaselineRecord, before: BaselineRecord, false_assumption: bool
) -> Iterator[Finding]:
    if false_assumption:
        yield _BLOCKED, "It cannot pass: the first estimator's assumption fails, as a warning says."
    if now.unsupported > 0:
        share = percent(now.unsupported)
        yield _BLOCKED, f"It cannot pass: {share} of its choices have no support in the log."
    for whose, about in (("its", now), ("the baseline's", before)):
        if about.weights_off:
            cause = "so the propensities are wrong or support is missing"
            yield _BLOCKED, f"It cannot pass: {whose} weights do not average 1, {cause}."


def _floors(check: GateConfig, result: PolicyResult) -> Iterator[Finding]:
    found, size = result.headline, result.effective_sample_size or 0.0
    if (floor := check.min_value) is not None and found.value is None:
        yield _BLOCKED, f"It has no value to hold against the floor of {floor:g}."
    elif floor is not None and found.value is not None and found.value < floor:
        unsure = found.high is not None and found.high >= floor
        text = f"Its value of {apart_from(found.value, floor, 4)} is under the floor of {floor:g}"
        yield (UNDECIDED, f"{text}, though its interval is not.") if unsure else (FAIL, f"{text}.")
    if (floor := check.min_effective_sample_size) is not None and size < floor:
        yield (
            FAIL,
            f"Its effective sample size of {int(size):,} is under the floor of {floor:,.15g}.",
        )
