"""From decisions to importance weights, and to support: where the log can speak for a policy."""

from typing import Protocol

import numpy as np

from nbreplay.arrays import Floats, Mask
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.intervals import Estimate, Range
from nbreplay.policies.sampling.sampler import Decisions

_TELLING_ABSENCE = 5
"""A uniform logger misses an action with this many expected plays under 1% of the time."""


class Weighting(Protocol):
    """A way to turn a policy's decisions into importance weights and support.

    Attributes:
        reads: the raw columns that it needs in each batch.
        may_lack_support: false if the logger could have made any choice on any row.
    """

    reads: tuple[str, ...]
    may_lack_support: bool

    def weights(self, batch: Batch, decisions: Decisions) -> Floats:
        """[n] how much likelier the policy was than the logger to do what was logged."""

    def unsupported_candidates(self, batch: Batch) -> Mask | None:
        """[n, K] those that the logger would never have played, or None if there are none."""


class ActionWeighting(Weighting):
    """The weighting of single actions: π(a) over the propensity.

    Its support is exact with `logging_probs`. Otherwise it finds only what the log proves or makes
    very likely: a propensity of 1, and actions that are often offered and never played.
    """

    def __init__(self, log: Log) -> None:
        statistics = log.statistics
        self.reads = tuple(log.layout.named(["logging_probs"]))
        offered, skewed = statistics.even_plays, not statistics.uniform
        telling = (offered >= _TELLING_ABSENCE) | (log.layout.get("candidates") is None)
        self._never = (statistics.plays == 0) & (offered > 0) & telling & skewed
        self.may_lack_support = bool(self._never.any() or (statistics.certain and skewed))
        self.may_lack_support |= log.has_logging_probs

    def weights(self, batch: Batch, decisions: Decisions) -> Floats:
        return decisions.probability / batch.propensity

    def unsupported_candidates(self, batch: Batch) -> Mask | None:
        if not self.may_lack_support:
            return None
        if batch.logging_probs.size:
            missing = (batch.logging_probs == 0) & batch.offered
        else:
            certain = (batch.propensity == 1)[:, None]
            missing = (self._never[batch.candidates] | certain) & batch.offered
        missing[np.arange(len(batch)), batch.logged] = False
        return missing if missing.any() else None


def bounds(supported: Estimate, share: float, rewards: Range) -> Range:
    """What a policy could be worth, if its unsupported share earned the least or the most."""
    if supported.low is None or supported.high is None:
        return rewards
    low, high = (1 - share) * supported.low, (1 - share) * supported.high
    return Range(low + share * rewards.low, high + share * rewards.high)
