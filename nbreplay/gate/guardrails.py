"""A check's guardrails: the same test as the reward's, on each of their metrics."""

from collections.abc import Iterator
from dataclasses import replace

from nbreplay.estimators.differences import pooled
from nbreplay.gate.noninferiority import Slack
from nbreplay.gate.outcome import GuardrailOutcome
from nbreplay.gate.pairing import Pairing
from nbreplay.replay.engine.study import Study
from nbreplay.replay.guardrails import FAIL, PASS, UNDECIDED, VERDICTS
from nbreplay.replay.results.causes import FALSE_ASSUMPTION, obstacles
from nbreplay.replay.results.records import PolicyResult


def judge_guardrails(
    study: Study, pairing: Pairing, result: PolicyResult, slack: Slack
) -> Iterator[GuardrailOutcome]:
    for name, paired in pairing.guarded.items():
        guardrail, level = study.guardrails[name], paired.baseline_value
        found = GuardrailOutcome(
            metric=name,
            verdict=UNDECIDED,
            margin=guardrail.margin,
            lower_is_better=guardrail.lower_is_better,
            baseline_value=level,
            tolerance=guardrail.margin * abs(level),
        )
        is_false = FALSE_ASSUMPTION in obstacles(result.metrics[name].warnings)
        if all(each.is_known for each in paired.differences) and not is_false:
            value, low, high = pooled(paired.differences)
            reach = slack.for_support(paired.outcomes) + slack.for_position_bias(name)
            low, high = low - reach, high + reach
            verdict = VERDICTS[guardrail.verdict(value, low, high, level)]
            found = replace(found, verdict=verdict, difference=value, low=low, high=high)
        yield found


def about_guardrail(found: GuardrailOutcome) -> str:
    change = "rise" if found.lower_is_better else "fall"
    harm = f"{change} in {found.metric} of more than {100 * found.margin:g}%"
    if found.verdict == PASS:
        return f"A {harm} is ruled out."
    if found.verdict == FAIL:
        return f"It breaks a guardrail, with a {harm}."
    return f"The log can neither show nor rule out a {harm}."
