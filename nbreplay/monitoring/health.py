"""The logger's health: what new rows show that earlier ones did not."""

import math
from collections.abc import Iterator

import polars as pl

from nbreplay.data.log import Log
from nbreplay.errors import listing
from nbreplay.monitoring.scoring import Scorer
from nbreplay.monitoring.sequences import WEIGHT, bound_of, key, unsupported_shares
from nbreplay.monitoring.state import Rates, State

_WEIGHT_TAIL, _FEWEST_EVENTS = 1e-4, 100
_CLEAR_JUMP = 5.0
"""In standard errors. A jump must also be large, since with many rows any drift is that clear."""
_LARGE_CHANGE, _MANY_MORE_GAPS = 0.25, 0.05
Finding = tuple[str, str]
"""A kind and a text."""


def about_weights(state: State, log: Log, scorer: Scorer) -> Iterator[Finding]:
    """A mean weight is 1 where the propensities are right. It is tested on all rows and on the new
    ones alone. One that has left 1 keeps its policy from any verdict."""
    record, shares = state.record, unsupported_shares(state)
    for index, latest in scorer.weights.items():
        name, policy = key(WEIGHT, index), record.policies[index]
        never_played = shares[index] - policy.unsupported / record.means[name].count
        for mean, rows in ((latest, log.name), (record.means[name], "all rows so far")):
            reach = mean.reach(bound_of(record, name), _WEIGHT_TAIL)
            is_right = 1 - never_played - reach <= mean.mean <= 1 + reach
            if not (is_right or policy.weights_off):
                policy.weights_off = True
                text = (
                    f"The mean weight of {policy.label} is {mean.mean:.3g} in {rows}, and should "
                    "be 1. Some propensities are wrong, rows are lost, or an action is no longer "
                    "played. Mend the logging, and start a new --state."
                )
                yield "weights", text


def about_actions(new: pl.Series, log: Log) -> Iterator[Finding]:
    if len(new):
        yield "actions", f"{log.name} brings new actions: {listing(new, 5)}."


def rates_of(scorer: Scorer, log: Log) -> Rates:
    rewards, rows = scorer.rewards, log.statistics.rows
    variance = max(rewards.squares / rewards.count - rewards.mean**2, 0.0)
    missing = {name: count / rows for name, count in scorer.missing.items() if count}
    return Rates(int(rewards.count), rewards.mean, variance, missing)


def about_rates(state: State, now: Rates, log: Log) -> Iterator[Finding]:
    """Against the rows that were added just before."""
    before = state.record.rates
    if before is None or min(before.events, now.events) < _FEWEST_EVENTS:
        return

    def is_clear(one: float, other: float, variance: float) -> bool:
        error = math.sqrt(variance * (1 / before.events + 1 / now.events))
        return abs(one - other) > _CLEAR_JUMP * error

    for name in {**before.missing, **now.missing}:
        was, share = before.missing.get(name, 0.0), now.missing.get(name, 0.0)
        variance = max(was * (1 - was), share * (1 - share))
        if abs(share - was) >= _MANY_MORE_GAPS and is_clear(was, share, variance):
            text = f"{name!r} is missing in {share:.0%} of {log.name}, against {was:.0%} before."
            yield "missing", text
    low, high = state.record.outcomes[0].net
    was, mean = (low + (high - low) * each.mean for each in (before, now))
    is_large = abs(mean - was) > _LARGE_CHANGE * abs(was)
    if is_large and is_clear(before.mean, now.mean, max(before.variance, now.variance)):
        yield "reward", f"The mean reward is {mean:.3g} in {log.name}, against {was:.3g} before."
