"""A learner's curve under completed replay: its value by period, and when it passes the logger."""

import math
from collections.abc import Sequence

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.estimators.intervals import (
    Estimate,
    Range,
    combine,
    padded,
    variance_between,
    widened,
)
from nbreplay.estimators.models.examples import WORLD_FOLDS
from nbreplay.replay.engine.curve import CLIPPED, DIRECT, DR, EVENTS, LOGGED, CurveTally
from nbreplay.replay.results.records import CurvePoint

_CLEAR = 2.0
"""A gain over the logger counts once it is this many standard errors."""


class Curve:
    """The tallies of a learner's repeats, taken together.

    Args:
        rows: the log's. Later rounds are simulated.
        reach: how far one row can move a sum of DR scores, per unit of reward.

    Attributes:
        real: the periods within the log.
    """

    def __init__(
        self, tallies: Sequence[CurveTally], rows: int, rewards: Range, reach: float
    ) -> None:
        self.ends, self._rewards, self._reach = tallies[0].ends, rewards, reach
        self._terms = np.mean([each.terms for each in tallies], axis=0)
        self._paths = np.concatenate([each.paths[:WORLD_FOLDS] for each in tallies])
        self._in_rival, self._events = (
            tallies[0].paths[WORLD_FOLDS:],
            self._terms[:, :, EVENTS].sum(axis=1),
        )
        self._rows, self.real = rows, self.first(rows)

    @property
    def has_later(self) -> bool:
        return bool(self._events[self.real.stop :].any())

    def first(self, rounds: int) -> slice:
        return slice(0, int(self.ends.searchsorted(rounds, "right")))

    def mean(self, term: int, periods: slice) -> float:
        return float(self._terms[periods, :, term].sum() / self._events[periods].sum())

    def error(self, term: int, periods: slice, less: int | None = None) -> float:
        """The standard error of a term's mean, or of its difference from another's."""
        buckets = self._terms[periods].sum(axis=0)
        sums, events = (
            buckets[:, term] - (0 if less is None else buckets[:, less]),
            buckets[:, EVENTS],
        )
        used, centred = np.count_nonzero(events), sums - events * sums.sum() / events.sum()
        return math.sqrt(centred @ centred * used / max(used - 1, 1)) / float(events.sum())

    def path_values(self, periods: slice) -> Floats:
        """What the reward model makes of each copy's choices on all of those rows."""
        return np.asarray(self._paths[:, periods].sum(axis=1) / self._events[periods].sum())

    def rival_values(self) -> Floats:
        """The same for the copy in the rival world, and what that world makes of it."""
        return np.asarray(self._in_rival[:, self.real].sum(axis=1) / self._events[self.real].sum())

    def estimate(self, periods: slice) -> Estimate:
        """DR with cut weights, in the interval of DR, widened by the copies' spread."""
        leverage = self._reach / float(self._events[periods].sum())
        unbiased = padded(self.mean(DR, periods), self.error(DR, periods), leverage, self._rewards)
        found = combine(
            [unbiased.moved_to(self.mean(CLIPPED, periods), self._rewards)], self._rewards
        )
        return widened(found, variance_between(self.path_values(periods).tolist()), self._rewards)

    def points(self) -> list[CurvePoint]:
        points = []
        for period in np.flatnonzero(self._events):
            alone, end = slice(period, period + 1), int(self.ends[period])
            found = (
                self.estimate(alone) if end <= self._rows else Estimate(self.mean(DIRECT, alone))
            )
            assert found.value is not None
            points.append(
                CurvePoint(
                    rounds=end,
                    value=found.value,
                    low=found.low,
                    high=found.high,
                    logged=self.mean(LOGGED, alone),
                    simulated=end > self._rows,
                )
            )
        return points

    def milestones(self) -> tuple[int | None, int | None]:
        """The round at which it is furthest behind the logger in total, and the one from which it
        stays ahead in total. Each is None unless the gain that follows is beyond chance."""
        real, rounds = self.real, np.append(0, self.ends[self.real])
        gains = (self._terms[real, :, CLIPPED] - self._terms[real, :, LOGGED]).sum(axis=1)
        total = np.append(0, gains.cumsum())
        lowest = int(total.argmin())
        if not self._is_ahead(slice(lowest, real.stop)):
            return None, None
        if not self._is_ahead(real):
            return int(rounds[lowest]), None
        last = int(np.flatnonzero(total <= 0)[-1])
        repaid = np.interp(0, total[last : last + 2], rounds[last : last + 2])
        return int(rounds[lowest]), math.ceil(repaid)

    def _is_ahead(self, periods: slice) -> bool:
        if not self._events[periods].sum():
            return False
        gain = min(self.mean(term, periods) for term in (CLIPPED, DR)) - self.mean(LOGGED, periods)
        return gain > _CLEAR * self.error(DR, periods, less=LOGGED)
