"""Whether the log's start and end are the same world."""

from collections.abc import Iterator

import numpy as np

from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.inspection.check import FALSE_ALARM, Finding, LogCheck

_PERIODS, _BLOCKS_EACH = 5, 20
_WATCHED_ACTIONS = 20
_LEAST_ROWS = 500
_REWARD_CHANGE, _FEATURE_CHANGE = 0.1, 0.2
"""The least that matters: a share of the mean reward, and a feature's standard deviations."""


class Drift(LogCheck):
    """The check for drift.

    The log is cut into five periods of twenty blocks. An analysis of variance asks whether the
    periods differ by more than their blocks do, which allows for bursts and skewed rewards.

    It watches the reward, the rewards of the most played actions, and each feature.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self._actions = log.statistics.most_played(_WATCHED_ACTIONS)
        self._place = np.full(len(log.actions), len(self._actions))
        self._place[self._actions] = np.arange(len(self._actions))
        blocks = _PERIODS * _BLOCKS_EACH
        self._rewards, self._events = np.zeros((2, blocks, len(self._actions) + 1))
        self._features = np.zeros((blocks, log.context_width))

    def add(self, batch: Batch) -> None:
        block = batch.row * len(self._features) // self._log.statistics.rows
        at = block, self._place[batch.action]
        np.add.at(self._rewards, at, batch.weight * batch.reward)
        np.add.at(self._events, at, batch.weight)
        present, starts = np.unique(block, return_index=True)
        scaled = self._log.scalings[0](batch.context) * batch.weight[:, None]
        self._features[present] += np.add.reduceat(scaled, starts)

    def findings(self) -> Iterator[Finding]:
        from scipy.special import fdtri

        log, events = self._log, self._events.sum(axis=1, keepdims=True)
        if log.statistics.rows < _LEAST_ROWS:
            return
        sums = np.hstack(
            [self._rewards.sum(axis=1, keepdims=True), self._rewards[:, :-1], self._features]
        )
        sizes = np.hstack([events, self._events[:, :-1], np.repeat(events, log.context_width, 1)])
        sums, sizes = (each.reshape(_PERIODS, _BLOCKS_EACH, -1) for each in (sums, sizes))
        weight = np.maximum(sizes.sum(axis=1), 1e-300)
        means, overall = sums.sum(axis=1) / weight, sums.sum(axis=(0, 1)) / weight.sum(axis=0)
        between = (weight * (means - overall) ** 2).sum(axis=0) / (_PERIODS - 1)
        freedom = np.maximum((sizes > 0).sum(axis=(0, 1)) - _PERIODS, 1)
        within = ((sums - sizes * means[:, None]) ** 2 / np.maximum(sizes, 1e-300)).sum(
            axis=(0, 1)
        ) / freedom
        beyond_chance = between > within * fdtri(
            _PERIODS - 1, freedom, 1 - FALSE_ALARM / len(overall)
        )
        means = np.where(sizes.any(axis=1), means, overall)
        least = np.full(len(overall), _FEATURE_CHANGE)
        least[: len(self._actions) + 1] = max(_REWARD_CHANGE * abs(log.mean_reward), 1e-12)
        drifting = np.flatnonzero(beyond_chance & (np.ptp(means, axis=0) > least))
        if len(drifting):
            actions = [f"the reward of {log.actions.ids[int(a)]!r}" for a in self._actions]
            names = [
                "the mean reward",
                *actions,
                *(f"the scaled feature {n!r}" for n in log.context_names),
            ]
            path = ", ".join(f"{mean:.3g}" for mean in means[:, drifting[0]])
            others = f", and {len(drifting) - 1} more series drift" if len(drifting) > 1 else ""
            yield Finding(
                "drift",
                f"Over the log's five fifths, {names[drifting[0]]} goes {path}{others}. "
                "An estimate averages over all of that, and a learner meets it in this order. "
                "Evaluate a recent period with --where.",
            )
