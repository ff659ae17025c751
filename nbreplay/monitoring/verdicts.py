"""A verdict on each policy by the gate's rule, and the rows that it still needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from nbreplay.estimators.design.power import rounded_up
from nbreplay.monitoring.sequences import Intervals
from nbreplay.monitoring.state import State
from nbreplay.replay.guardrails import FAIL, PASS, UNDECIDED, VERDICTS, Guardrail

_LONGEST_FORECAST = 1e6
"""As a multiple of the rows so far."""


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=(FAIL, UNDECIDED, PASS).index, default=UNDECIDED)


@dataclass(frozen=True)
class Judge:
    """`margin` is the share of the reference's value that a policy may lose."""

    state: State
    margin: float
    guardrails: Mapping[str, Guardrail]

    def is_trusted(self, policy: int) -> bool:
        record = self.state.record
        return not any(record.policies[each].weights_off for each in (policy, record.reference))

    def of_metric(self, intervals: Intervals, policy: int, metric: str | None) -> str:
        """Whether its guardrail holds. The reward's, whose metric is None, is the margin."""
        record = self.state.record
        outcomes = [0] if metric is None else record.metrics[metric]
        guardrail = Guardrail(self.margin, False) if metric is None else self.guardrails[metric]
        found = intervals.difference(policy, outcomes)
        level = intervals.value(record.reference, outcomes).value
        if found.value is None or found.low is None or found.high is None or level is None:
            return UNDECIDED
        if not self.is_trusted(policy):
            return UNDECIDED
        return guardrail.verdict(found.value, found.low, found.high, level)

    def verdict(self, policy: int, times: float = 1.0) -> str:
        intervals = Intervals(self.state, times)
        metrics = [None, *self.guardrails]
        return worst(VERDICTS[self.of_metric(intervals, policy, each)] for each in metrics)

    def more_rows(self, policy: int) -> int | None:
        """Until a verdict, if all estimates and spreads stayed as they are."""
        fewest, most = 1.0, _LONGEST_FORECAST
        if self.verdict(policy) != UNDECIDED or self.verdict(policy, most) == UNDECIDED:
            return None
        for _ in range(12):
            times = (fewest * most) ** 0.5
            is_enough = self.verdict(policy, times) != UNDECIDED
            fewest, most = (fewest, times) if is_enough else (times, most)
        return rounded_up((most - 1) * self.state.record.rows)
