"""Rejection sampling: which rows a policy may keep, and which it learns from."""

from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats, Ints, constant, read_only
from nbreplay.data.batch import Batch
from nbreplay.kernels.random import Stream
from nbreplay.policies.sampling.sampler import ReplayPlan


@dataclass(frozen=True)
class Acceptance:
    """A row is accepted when the policy draws the logged action and a coin u is under c/p.

    Every action is then accepted with probability c·π(a), whatever the logger preferred, so the
    accepted rows are distributed as the policy's own traffic would be. A down-sampled log is
    first thinned by s / max s.

    Attributes:
        constant: c. It is exact when no propensity is smaller.
        learn_from_all: whether rejected rows teach too.
        needs_probabilities: whether every row must be scored, for the weighted estimators.
        by_probability: accept when u < c·π(a)/p instead, as non-stationary DR replay does.
        rows_before: where the count of rows goes on from, after a saved policy's.
    """

    constant: float
    largest_weight: float
    learn_from_all: bool = False
    needs_probabilities: bool = True
    by_probability: bool = False
    rows_before: int = 0

    def plan(self, batch: Batch, seed: int) -> ReplayPlan:
        coin = _thinning_coin(batch, seed, "acceptance", self.largest_weight, self.rows_before)
        accept_threshold = batch.propensity / self.constant
        if not self.by_probability and accept_threshold.min(initial=1) < 1:
            accept_threshold = np.maximum(accept_threshold, 1)
        accept_threshold *= coin
        return ReplayPlan(
            key=Stream(seed, "actions").key,
            needs_probabilities=self.needs_probabilities,
            by_probability=self.by_probability,
            exploit=False,
            scored=constant(True, len(batch))
            if self.needs_probabilities
            else read_only(accept_threshold < 1),
            accept_threshold=read_only(accept_threshold),
            taught=read_only(coin < 1) if self.learn_from_all else constant(False, len(batch)),
            due=read_only(batch.last_row - batch.row[0]),
            draw_row=read_only(batch.first_row + self.rows_before),
            slot=batch.slot,
            count=batch.count,
            logged=batch.logged,
        )


def warm_rows(batch: Batch, seed: int, largest_weight: float) -> Ints:
    """All rows, but for the thinning that undoes down-sampling."""
    return np.flatnonzero(_thinning_coin(batch, seed, "warm-start", largest_weight) < 1)


def _thinning_coin(
    batch: Batch, seed: int, stream: str, largest_weight: float, rows_before: int = 0
) -> Floats:
    return Stream(seed, stream).uniform(batch.row + rows_before) * (largest_weight / batch.weight)
