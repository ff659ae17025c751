"""Bounds on the value of a policy that chooses some actions which the logger never plays."""

from nbreplay.arrays import Floats
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.intervals import Estimate, Range, RunEstimate, padded
from nbreplay.estimators.observations import Observations
from nbreplay.storage.array_file import Arrays


def bounds(supported: Estimate, share: float, rewards: Range) -> Range:
    """What a policy could be worth, if its unsupported share earned the least or the most."""
    if supported.low is None or supported.high is None:
        return rewards
    low, high = (1 - share) * supported.low, (1 - share) * supported.high
    return Range(low + share * rewards.low, high + share * rewards.high)


class SupportBounds(Accumulator):
    """The means of y + m·low and of y + m·high, after Sachdeva, Su and Joachims (2020).

    m is a row's probability of unsupported actions, and y is DR's score over the others. Without a
    reward model, the model is the constant `baseline`.

    Args:
        model_error: the most by which the model is off on an unsupported action. Its predictions,
            less and plus that, then stand for low and high.

    Attributes:
        is_whole: false once it goes on from a checkpoint that does not have it.
    """

    _merge_ops = {"is_whole": min}

    def __init__(self, rewards: Range, baseline: float, model_error: float | None) -> None:
        self._rewards, self._baseline, self._model_error = rewards, baseline, model_error
        self._lowest, self._highest, self.is_whole = Sums(2), Sums(2), True

    def _parts(self) -> Parts:
        return {"lowest": self._lowest, "highest": self._highest}

    def restore(self, arrays: Arrays, prefix: str = "") -> None:
        self.is_whole = f"{prefix}is_whole" in arrays
        if self.is_whole:
            super().restore(arrays, prefix)

    def add(
        self,
        rows: Observations,
        unsupported: Floats,
        shares: Floats | None,
        predicted: Floats | None,
    ) -> None:
        """
        Args:
            unsupported: [n] m. It includes the actions that are not on offer.
            shares: [n, K] the policy's probability of each unsupported candidate, if there are any.
            predicted: [n, K] the model's predictions, if the rows come with its values.
        """
        scores = rows.scores(self._baseline, modelled=predicted is not None)
        if predicted is None:
            scores = scores - unsupported * self._baseline
        elif shares is not None:
            scores = scores - (shares * predicted).sum(axis=1)
        low, high = self._rewards
        for sums, end, sign in ((self._lowest, low, -1), (self._highest, high, 1)):
            extreme = unsupported * end
            if self._model_error is not None and predicted is not None and shares is not None:
                allowed = (predicted + sign * self._model_error).clip(low, high)
                extreme = extreme + (shares * (allowed - end)).sum(axis=1)
            sums.add(rows.units, rows.size * (scores + extreme - self._rewards.origin), rows.size)

    def result(self, leverage: float) -> tuple[RunEstimate, RunEstimate]:
        """The lower mean and the upper one."""
        origin, found = self._rewards.origin, (self._lowest.ratio(), self._highest.ratio())
        lowest, highest = (
            padded(origin + value, error, leverage, self._rewards) for value, error in found
        )
        return lowest, highest
