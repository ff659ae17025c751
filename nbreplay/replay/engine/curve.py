"""The sums behind a learner's curve under completed replay, for each period of its rounds."""

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.estimators.accumulators.base import Accumulator
from nbreplay.estimators.models.examples import WORLD_FOLDS
from nbreplay.estimators.observations import Observations
from nbreplay.replay.engine.completion import Paths

EVENTS, LOGGED, DIRECT, DR, CLIPPED = range(5)
_BUCKETS = 128
_EQUAL_PERIODS, _SHORTEST = 10, 200


def period_ends(rows: int, horizon: int | None, more: int | None) -> Ints:
    """Tenths of the log, the first of which is halved again and again, since most is learned there.

    Args:
        horizon: one more end. Past the log's end it gets tenths of its own.
        more: one more end.
    """
    count = min(max(rows // _SHORTEST, 1), _EQUAL_PERIODS)
    ends = [rows * part // count for part in range(1, count + 1)]
    ends += [ends[0] >> halvings for halvings in range(1, 6) if ends[0] >> halvings >= _SHORTEST]
    beyond = max((horizon or 0) - rows, 0)
    ends += [rows + beyond * part // _EQUAL_PERIODS for part in range(1, _EQUAL_PERIODS)]
    return np.unique([end for end in (*ends, horizon, more) if end])


class CurveTally(Accumulator):
    """One learner's sums under one seed, by period.

    Attributes:
        terms: [periods, buckets, 5] the events, the logged rewards, the model's values, the DR
            scores, and those with weights cut at the root of the period's length. A user's rows
            share a bucket.
        paths: [folds + 2, periods] the sums of `Paths.values`, and then of `Paths.in_rival`.
        exact: how many rows exact replay accepted, their rewards, and their squares.
    """

    _merge_ops = {"terms": np.add, "paths": np.add, "exact": np.add}

    def __init__(self, ends: Ints) -> None:
        self.ends, self._caps = ends, np.sqrt(np.diff(ends, prepend=0))
        self.terms = np.zeros((len(ends), _BUCKETS, 5))
        self.paths, self.exact = np.zeros((WORLD_FOLDS + 2, len(ends))), np.zeros(3)

    def add(self, batch: Batch, rows: Observations, paths: Paths) -> None:
        """Rows are added one by one, so that no digit depends on the batches."""
        period = self.ends.searchsorted(batch.first_row, "right")
        clipped = np.minimum(rows.weight, self._caps[period])
        scores = (rows.direct + weight * rows.error for weight in (rows.weight, clipped))
        place = (period * _BUCKETS + batch.unit % _BUCKETS) * self.terms.shape[2]
        for term, values in enumerate((np.ones(len(place)), rows.reward, rows.direct, *scores)):
            np.add.at(self.terms.reshape(-1), place + term, rows.size * values)
        every: list[Floats] = [*paths.values, *(() if paths.in_rival is None else paths.in_rival)]
        for sums, values in zip(self.paths, every, strict=False):
            np.add.at(sums, period, rows.size * values)
        if paths.accepted is not None:
            reward = rows.reward[paths.accepted]
            for power in range(3):
                np.add.at(self.exact, np.full(len(reward), power), reward**power)
