"""Whether a switch to each policy would keep within the guardrails."""

from collections.abc import Sequence
from dataclasses import replace

from nbreplay.estimators.intervals import Estimate
from nbreplay.estimators.warnings import ENOUGH_ROWS
from nbreplay.replay.guardrails import UNDECIDED, Guardrail
from nbreplay.replay.results.causes import THIN, obstacles
from nbreplay.replay.results.gains import gains_over
from nbreplay.replay.results.records import LogSummary, PolicyResult
from nbreplay.replay.results.standings import LOGGED, Guard, obstacles_of, on_all_rounds


def guards_of(
    log: LogSummary, results: Sequence[PolicyResult], reference: str
) -> dict[str, list[Guard]]:
    """For each policy but the reference, how it stands with each guardrail."""
    found = {each.policy: list[Guard]() for each in results if each.policy != reference}
    for name, logged in log.metrics.items():
        if logged.margin is None:
            continue
        guardrail = Guardrail(logged.margin, logged.lower_is_better)
        own = {each.policy: each.metrics[name] for each in results}
        values = {policy: each.headline for policy, each in own.items()}
        values[LOGGED] = Estimate(logged.value, logged.low, logged.high)
        paired = [comparison for each in own.values() for comparison in each.comparisons]
        gains, level = gains_over(reference, values, paired), values[reference].value
        in_doubt = {each.policy for each in results if _is_in_doubt(each, name)} - {LOGGED}
        for policy, guards in found.items():
            gain, verdict = gains.get(policy), UNDECIDED
            if gain and level is not None and not in_doubt & {policy, reference}:
                verdict = guardrail.verdict(gain.value, gain.low, gain.high, level)
            else:
                gain = None
            guards.append(Guard(name, guardrail, verdict, gain, level or 0.0))
    return found


def _is_in_doubt(result: PolicyResult, metric: str) -> bool:
    """A metric that is seldom anything but 0 is no doubt, since the interval allows for that."""
    causes = [*obstacles_of(result), *obstacles(result.metrics[metric].warnings)]
    few_rows = (result.effective_sample_size or 0) < ENOUGH_ROWS
    return any(cause is not THIN or few_rows for cause in causes)


def with_verdicts(
    log: LogSummary, results: Sequence[PolicyResult], reference: str
) -> list[PolicyResult]:
    """Those on all rounds too, where completed replay was added."""
    found = _judged(log, results, reference)
    on_all = _judged(log, [on_all_rounds(each) for each in results], reference)
    return [
        replace(each, completed=replace(each.completed, metrics=other.metrics))
        if each.completed and each.completed.metrics
        else each
        for each, other in zip(found, on_all, strict=True)
    ]


def _judged(log: LogSummary, results: Sequence[PolicyResult], reference: str) -> list[PolicyResult]:
    guards, found = guards_of(log, results, reference), []
    for each in results:
        judged = {
            guard.metric: replace(each.metrics[guard.metric], guardrail=guard.verdict)
            for guard in guards.get(each.policy, ())
        }
        found.append(replace(each, metrics=each.metrics | judged))
    return found
