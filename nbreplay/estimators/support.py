"""Where the log cannot speak: actions that the logger would never have played."""

import numpy as np

from nbreplay.arrays import Mask
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import Estimate, Range

_TELLING_ABSENCE = 5
"""A uniform logger misses an action with this many expected plays under 1% of the time."""


class Support:
    """Exact with `logging_probs`. Otherwise it finds only what the log proves or makes very
    likely: a propensity of 1, and actions that are often offered and never played."""

    def __init__(self, log: Log) -> None:
        statistics = log.statistics
        self.reads = tuple(log.layout.named(["logging_probs"]))
        telling = (statistics.even_plays >= _TELLING_ABSENCE) | (
            log.layout.get("candidates") is None
        )
        self._never = (
            (statistics.plays == 0)
            & (statistics.even_plays > 0)
            & telling
            & (not statistics.uniform)
        )
        self.may_be_missing = bool(
            self._never.any() or (statistics.certain and not statistics.uniform)
        )
        self.may_be_missing |= log.has_logging_probs

    def missing(self, batch: Batch) -> Mask | None:
        """[n, K] the candidates without support, or None if there are none."""
        if not self.may_be_missing:
            return None
        if batch.logging_probs.size:
            missing = (batch.logging_probs == 0) & batch.offered
        else:
            missing = (
                self._never[batch.candidates] | (batch.propensity == 1)[:, None]
            ) & batch.offered
        missing[np.arange(len(batch)), batch.logged] = False
        return missing if missing.any() else None


def bounds(supported: Estimate, share: float, rewards: Range) -> Range:
    """What a policy could be worth, if its unsupported share earned the least or the most."""
    if supported.low is None or supported.high is None:
        return rewards
    low, high = (1 - share) * supported.low, (1 - share) * supported.high
    return Range(low + share * rewards.low, high + share * rewards.high)
