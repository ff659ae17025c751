"""The sequences that a monitor keeps: which scores each one sums, and the interval that it gives.

Outcomes are scaled to lie from 0 to 1. With a bound W on the weights, a policy's score is DR's,
d + w·(r − q). Without one, w·r gives the lower limit, and w·(1 − r) the upper one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.estimators.design.sequences import RunningMean
from nbreplay.estimators.intervals import Estimate, Range
from nbreplay.monitoring.state import Record, State

TAIL = 0.025
LOGGER = -1
"""The index of the logging policy, which is watched whether or not it is among the policies."""
VALUE, SHORTFALL, DIFFERENCE, WEIGHT = "value", "shortfall", "difference", "weight"


@dataclass(frozen=True)
class PolicyScores:
    """One policy on some rows, for one scaled outcome.

    Attributes:
        by_model, by_constant: its DR scores. The first needs its probabilities of all actions.
    """

    weight: Floats
    by_model: Floats | None
    by_constant: Floats

    @property
    def best(self) -> Floats:
        return self.by_constant if self.by_model is None else self.by_model

    def less(self, other: "PolicyScores") -> Floats:
        if self.by_model is None or other.by_model is None:
            return self.by_constant - other.by_constant
        return self.by_model - other.by_model


def key(kind: str, policy: int, outcome: int = 0) -> str:
    """The state stores these."""
    return f"{kind}/{policy}/{outcome}"


def scores_by_key(
    record: Record, outcome: int, values: Floats, policies: Sequence[PolicyScores]
) -> Iterator[tuple[str, Floats]]:
    """What each of one outcome's sequences adds for some rows."""
    yield key(VALUE, LOGGER, outcome), values
    for index, each in enumerate(policies):
        if index != record.reference and record.max_weight is not None:
            yield key(DIFFERENCE, index, outcome), each.less(policies[record.reference])
        if record.policies[index].is_logger:
            continue
        if record.max_weight is None:
            yield key(VALUE, index, outcome), each.weight * values
            yield key(SHORTFALL, index, outcome), each.weight * (1 - values)
        else:
            yield key(VALUE, index, outcome), each.best


def bound_of(record: Record, name: str) -> float:
    """The furthest that a score can lie from its centre, on the side that matters."""
    kind, policy, _ = name.split("/")
    if kind == WEIGHT:
        # A weight is never over 1/p. That bound comes from the rows, which will do for a warning.
        return record.max_weight or 1 / record.smallest_propensity
    if record.max_weight is None or int(policy) == LOGGER:
        return 1.0
    return record.max_weight + (2 if kind == DIFFERENCE else 1)


def recentre(record: Record) -> None:
    for name, mean in record.means.items():
        mean.recentre(Range(-1.0 if name.startswith(DIFFERENCE) else 0.0, 1.0))


class Intervals:
    """The intervals at this look, in the outcomes' own units.

    Args:
        times: for a forecast, as if there were so many times the rows.

    Attributes:
        unsupported: [policies] the share of each one's choices that the log says nothing about.
    """

    def __init__(self, state: State, times: float = 1.0) -> None:
        self._record, self._times = state.record, times
        self.unsupported = unsupported_shares(state)
        self._joint_tail = TAIL / max(len(state.record.policies) - 1, 1)

    def _mean(self, name: str, tail: float, slack: float = 0.0) -> tuple[float, float, float]:
        mean: RunningMean = self._record.means[name]
        reach = mean.reach(bound_of(self._record, name), tail, self._times) + slack
        return mean.mean, mean.mean - reach, mean.mean + reach

    def _scaled(self, policy: int, outcome: int, tail: float) -> tuple[float, float, float]:
        if policy == LOGGER or self._record.policies[policy].is_logger:
            return self._mean(key(VALUE, LOGGER, outcome), tail)
        if self._record.max_weight is not None:
            return self._mean(key(VALUE, policy, outcome), tail, self.unsupported[policy])
        value, low, _ = self._mean(key(VALUE, policy, outcome), tail)
        return value, low, 1 - self._mean(key(SHORTFALL, policy, outcome), tail)[1]

    def value(self, policy: int, outcomes: Sequence[int] = (0,), tail: float = TAIL) -> Estimate:
        """Of one outcome, or of the ratio of two."""
        if len(outcomes) == 2:
            return _quotient(*(self.value(policy, [each], tail / 2) for each in outcomes))
        low, high = self._record.outcomes[outcomes[0]].net
        found = _within(Range(0, 1), *self._scaled(policy, outcomes[0], tail))
        return Estimate(*(low + (high - low) * each for each in found))

    def difference(self, policy: int, outcomes: Sequence[int] = (0,)) -> Estimate:
        """From the reference. The intervals of all policies hold together."""
        if not self._record.policies[policy].apart:
            return Estimate(0.0, 0.0, 0.0)
        if len(outcomes) == 1:
            return self._difference(policy, outcomes[0], self._joint_tail)
        # With R the reference's ratio, the two differ by (Δtop − R·Δbottom) / the policy's bottom.
        tail = self._joint_tail / 5
        top, bottom = (self._difference(policy, each, tail) for each in outcomes)
        ratio = self.value(self._record.reference, outcomes, 2 * tail)
        if ratio.value is None or ratio.low is None:
            return Estimate()
        moved = np.outer(_ends(ratio), _ends(bottom))
        value, low, high = _ends(top) - [moved[0, 0], moved.max(), moved.min()]
        return _quotient(Estimate(value, low, high), self.value(policy, outcomes[1:], tail))

    def _difference(self, policy: int, outcome: int, tail: float) -> Estimate:
        reference = self._record.reference
        if self._record.max_weight is None:
            one, other = (self._scaled(each, outcome, tail / 2) for each in (policy, reference))
            found = one[0] - other[0], one[1] - min(other[2], 1), min(one[2], 1) - other[1]
        else:
            slack = self.unsupported[policy] + self.unsupported[reference]
            found = self._mean(key(DIFFERENCE, policy, outcome), tail, slack)
        low, high = self._record.outcomes[outcome].net
        return Estimate(*((high - low) * each for each in _within(Range(-1, 1), *found)))


def unsupported_shares(state: State) -> Floats:
    """Under a skewed logger, an action that it has never played counts as having no support."""
    record, actions = state.record, state.actions
    assert actions is not None
    sums = np.array([each.unsupported for each in record.policies])
    if not record.is_uniform:
        sums += actions.filter(played=False).drop("id", "played").to_numpy().sum(axis=0)
    return np.asarray(sums / record.means[key(VALUE, LOGGER)].count).clip(max=1)


def _within(limits: Range, value: float, low: float, high: float) -> list[float]:
    """Wrong propensities can make the ends cross."""
    ends = sorted(float(limits.clip(each)) for each in (low, high))
    return [float(Range(*ends).clip(value)), *ends]


def _ends(estimate: Estimate) -> Floats:
    return np.array([estimate.value, estimate.low, estimate.high], np.float64)


def _quotient(top: Estimate, bottom: Estimate) -> Estimate:
    """It has no interval while the divisor could be 0."""
    above, below = _ends(top), _ends(bottom)
    if below[1] <= 0 <= below[2]:
        return Estimate(float(above[0] / below[0]) if below[0] else None)
    ratios = np.divide.outer(above, below)
    return Estimate(float(ratios[0, 0]), float(ratios.min()), float(ratios.max()))
