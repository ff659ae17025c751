"""The outcomes that an evaluation estimates: the reward, and each column that a metric reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nbreplay.arrays import Floats, numbers
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import Metric
from nbreplay.errors import InputError
from nbreplay.estimators.intervals import Range, reward_range
from nbreplay.estimators.models.base import RewardModel
from nbreplay.estimators.observations import Observations, OutcomeRows

REWARD = ""
"""The key of the reward among the outcomes. A metric's key is its column."""


class View(NamedTuple):
    """An outcome under a weighting. A run has a tally for each."""

    outcome: str
    weighting: str


@dataclass
class Outcome:
    """What an evaluation knows about the reward, or about one column.

    Attributes:
        gross, rewards: its range, before and after costs.
        lowest: the value that counts as no reward at all.
        model: it is fitted once the policies have been admitted, if an estimator needs one.
    """

    column: str
    gross: Range
    rewards: Range
    lowest: float
    mean: float
    model: RewardModel | None = None

    @classmethod
    def of(cls, log: Log, column: str, limits: tuple[float, float] | None) -> "Outcome":
        """`log` has this outcome as its reward."""
        seen = log.statistics
        gross = reward_range(seen.lowest_reward, seen.highest_reward, seen.binary, limits)
        net = Range(gross.low - float(log.costs.max()), gross.high - float(log.costs.min()))
        return cls(column, gross, net, 0.0 if seen.binary else seen.lowest_reward, log.mean_reward)

    def rows(self, batch: Batch, logger: Observations) -> OutcomeRows:
        """A metric's rows, which are those of the reward in all else."""
        values: Floats = numbers(batch.frame[self.column])
        if batch.all_rewards.size:
            own = batch.with_reward(self.column)
            logger = replace(logger, reward=own.logger_reward, predicted=own.logger_reward)
            return OutcomeRows(own.all_rewards, logger, values - self.lowest)
        predicted = self.model.predict(batch) if self.model else None
        at_logged = logger.direct if predicted is None else batch.at_logged(predicted)
        logger = replace(logger, reward=values, predicted=at_logged)
        return OutcomeRows(predicted, logger, values - self.lowest)


def outcomes_of(log: Log, limits: tuple[float, float] | None) -> dict[str, Outcome]:
    """`limits` are those of the reward."""
    found = {REWARD: Outcome.of(log, REWARD, _corrected(log, limits) if log.correction else limits)}
    stated = {each.columns[0]: each.limits for each in log.layout.metrics if each.limits}
    for metric in log.layout.metrics:
        for key in keys_of(log, metric):
            try:
                found[key] = found.get(key) or Outcome.of(
                    log.with_reward(key), key, stated.get(key)
                )
            except InputError as error:
                raise InputError(f"--metric {key}: {error}") from error
    return found


def label_range(log: Log, limits: tuple[float, float] | None) -> Range:
    """That of the true labels of a judged log. `limits` are the stated ones."""
    assert log.correction is not None
    return reward_range(log.correction.lowest, log.correction.highest, False, limits)


def _corrected(log: Log, limits: tuple[float, float] | None) -> tuple[float, float]:
    """A label stands for many rows, so the corrected rewards reach far beyond the true ones."""
    assert log.correction is not None
    low, high = log.correction.limits(*label_range(log, limits))
    return min(low, log.statistics.lowest_reward), max(high, log.statistics.highest_reward)


def keys_of(log: Log, metric: Metric) -> list[str]:
    """The outcomes of its columns. The reward's own column needs no second one."""
    is_plain = not log.is_net_of_costs and not metric.limits
    return [REWARD if is_plain and c == log.layout.get("reward") else c for c in metric.columns]


def span_of(outcomes: Sequence[Outcome]) -> float:
    """How far one outcome, or the ratio of two, could be off if no choice had support.

    For a ratio that is to first order, around the logger's value.
    """
    top, *bottom = outcomes
    if not bottom or not bottom[0].mean:
        return top.rewards.span_with_zero
    ratio = abs(top.mean / bottom[0].mean)
    spans = top.rewards.span_with_zero + ratio * bottom[0].rewards.span_with_zero
    return spans / abs(bottom[0].mean)
