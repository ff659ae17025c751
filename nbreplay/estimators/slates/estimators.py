"""The estimators for slates. Each is a formula here, over the weights of a `Weighting`.

Slot k of an impression has the weight w_k and the reward r_k. A formula gives the sum over an
impression, and a value is that sum over the mean number of rows in an impression. The unit of the
error is the impression, and an interval is padded as if one more impression could fill all slots
with rewards under the worst slot's heavy weight.
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nbreplay.arrays import Floats, read_only
from nbreplay.estimators.accumulators.base import Parts
from nbreplay.estimators.basic import Estimator, LogFacts
from nbreplay.estimators.intervals import Range, RunEstimate, padded, padded_half_width
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.slates.sums import SlotSums, add_by_slot, ratio_or_zero, standard_error
from nbreplay.estimators.weights import ROUNDING, Weights

PREFIX, SLATE, ADDITIVE = "prefix", "slate", "additive"
_SIZE, _MASS = range(2)


class Influence(NamedTuple):
    """A value, what each bucket adds to it, and how far one more impression could move it.

    Attributes:
        leverage: per unit of reward.
    """

    value: float
    by_bucket: Floats
    leverage: float


class SlateEstimator(Estimator):
    """An estimator with sums for each slot. Its first two terms are s and s·w.

    A slot in which the policy never did what was logged adds nothing to a value, and the interval
    is widened by all that it could have earned.

    Attributes:
        powers: [3, slots] the sums of |s·w|, of its squares and of its cubes.
        lowest: the smallest weight, or 0.
    """

    _terms: ClassVar[int] = 3
    _merge_ops = {"powers": np.add, "lowest": min}
    by_slot = True

    def __init__(self, rewards: Range, slots: int) -> None:
        self._rewards, self._slot_sums = rewards, SlotSums(slots, self._terms)
        self.powers, self.lowest = np.zeros((3, slots)), 0.0

    @classmethod
    def for_log(cls, rewards: Range, facts: LogFacts, *setting: float) -> Self:
        return cls(rewards, facts.slots)

    def _parts(self) -> Parts:
        return {"slots": self._slot_sums}

    def add(self, rows: Observations) -> None:
        assert rows.slot is not None and rows.impression is not None
        users = None if rows.units is rows.impression else rows.units
        terms = rows.size, rows.mass, *self._own_terms(rows)
        self._slot_sums.add(rows.impression, users, rows.slot, *terms)
        add_by_slot(read_only(rows.mass), read_only(rows.slot), self.powers)
        self.lowest = min(self.lowest, float(rows.weight.min()))

    @abstractmethod
    def _own_terms(self, rows: Observations) -> tuple[Floats, ...]: ...

    @abstractmethod
    def influence(self) -> Influence: ...

    def result(self, weights: Weights) -> RunEstimate:
        (value, by_bucket, leverage), rewards = self.influence(), self._rewards
        error = standard_error(by_bucket)
        found = padded(value, error, leverage, rewards)
        below, above = found.below or 0.0, found.above or 0.0
        if self.lowest < 0:
            # Under a negative weight a reward lowers the value, so both sides get the wider reach.
            below = above = max(below, above)
        unknown = self.unmatched_share * rewards.span_with_zero
        return RunEstimate(value, below + unknown, above + unknown)

    @property
    def _sizes(self) -> Floats:
        return np.asarray(self._slot_sums.totals[_SIZE])

    @property
    def unmatched_share(self) -> float:
        """The share of the rows that are in slots without any weight."""
        return float(self._sizes[self.powers[0] == 0].sum() / self._sizes.sum())

    def _leverage(self, top: Floats, bottom: Floats) -> float:
        """The largest slot's ratio, over the number of impressions."""
        return float(ratio_or_zero(top, bottom).max() / self._sizes.max())

    @property
    def effective_size(self) -> float:
        """That of the worst slot, in impressions."""
        leverage = self._leverage(self.powers[1] * self._sizes, self.powers[0] ** 2)
        return 1 / leverage if leverage else 0.0

    def mean_weight_off_one(self, tolerated: float) -> float | None:
        """That of the first slot in which it is further from 1 than chance explains."""
        sizes, masses = self._slot_sums.totals[:2]
        for slot in np.flatnonzero(self.powers[0]):
            mean, gradient = masses[slot] / sizes[slot], np.zeros((self._terms, len(sizes)))
            gradient[:2, slot] = -mean / sizes[slot], 1 / sizes[slot]
            error = standard_error(self._slot_sums.influence(gradient))
            leverage = self.powers[2, slot] / self.powers[1, slot] / sizes[slot]
            if abs(mean - 1) > max(padded_half_width(error, leverage, 3.5), ROUNDING) + tolerated:
                return float(mean)
        return None


class IIPS(SlateEstimator):
    """The estimator Σ_k w_k·r_k, where w_k weighs the item in its slot. Its value is that of IPS.

    Li, Abbasi-Yadkori, Kveton, Muthukrishnan, Vinay and Wen (2018), arXiv:1804.10488.
    """

    def _own_terms(self, rows: Observations) -> tuple[Floats, ...]:
        return (rows.mass * rows.reward,)

    def influence(self) -> Influence:
        sizes, _, scores = self._slot_sums.totals
        value, ones = float(scores.sum() / sizes.sum()), np.ones(len(sizes))
        gradient = np.outer([-value, 0, 1], ones) / sizes.sum()
        return Influence(value, self._slot_sums.influence(gradient), self._heavy_weight())

    def _heavy_weight(self) -> float:
        return self._leverage(self.powers[2], self.powers[1])


class RIPS(IIPS):
    """The estimator Σ_k W_k·r_k, where W_k weighs the first k items.

    McInerney, Brost, Chandar, Mehrotra and Carterette (2020), arXiv:2007.12986. Departure: each
    weight is that of the whole prefix, with no normalising and no cap on how far it looks back.
    """

    weighting = PREFIX


class SlateIPS(IIPS):
    """The estimator w·Σ_k r_k, where w weighs the whole slate."""

    weighting = SLATE


class PseudoInverse(IIPS):
    """The estimator g·r, for the slate's whole reward r.

    Swaminathan, Krishnamurthy, Agarwal, Dudík, Langford, Jose and Zitouni (2017), arXiv:1605.04812.
    Departure: only the two loggers are taken for which g has a closed form.
    """

    weighting = ADDITIVE


class CascadeDR(RIPS):
    """The estimator Σ_k [W_k·(r_k − Q_k) + W_(k−1)·D_k], with W_0 = 1.

    Q_k predicts the reward from slot k down, and D_k is its mean under the policy's next choice.
    Kiyohara, Saito, Matsuhiro, Narita, Shimizu and Yamamoto (2022), arXiv:2202.01562.
    Departures: `cascade.py` fits Q on the reward model's predictions, and without weights.
    """

    needs_model = True

    def _own_terms(self, rows: Observations) -> tuple[Floats, ...]:
        return (rows.size * rows.direct + rows.mass * rows.error,)

    def _heavy_weight(self) -> float:
        return self._leverage(self.powers[1], self.powers[0])


class SNIIPS(SlateEstimator):
    """IIPS in which each slot's sum is divided by that slot's total weight."""

    def _own_terms(self, rows: Observations) -> tuple[Floats, ...]:
        return (rows.mass * rows.reward,)

    def _ratios(self) -> list[tuple[int, int]]:
        """A slot's value is the sum of these ratios of its terms."""
        return [(2, _MASS)]

    def influence(self, depth: int | None = None) -> Influence:
        """With a `depth`, it is that of the mean over so many slots from the top."""
        totals = self._slot_sums.totals
        counted = np.arange(totals.shape[1]) < (depth or totals.shape[1])
        sizes, gradient = totals[_SIZE] * counted, np.zeros(totals.shape)
        share = sizes / sizes.sum()
        values = np.zeros(len(share))
        for top, bottom in self._ratios():
            ratio = ratio_or_zero(totals[top], totals[bottom])
            gradient[top] += ratio_or_zero(share, totals[bottom])
            gradient[bottom] -= ratio_or_zero(share * ratio, totals[bottom])
            values += ratio
        value = float(share @ values)
        gradient[_SIZE] += counted * (values - value) / sizes.sum()
        leverage = self._leverage(self.powers[1] * sizes, self.powers[0] ** 2)
        return Influence(value, self._slot_sums.influence(gradient), leverage)


class SNRIPS(SNIIPS):
    """RIPS in which each slot's sum is divided by that slot's total weight."""

    weighting = PREFIX


class SNSlateIPS(SNIIPS):
    """Slate IPS in which each slot's sum is divided by the total weight."""

    weighting = SLATE


class SNPseudoInverse(SNIIPS):
    """The estimator Σ g·r / Σ g, which Swaminathan et al. (2017) call the weighted form."""

    weighting = ADDITIVE


class SNCascadeDR(SNRIPS):
    """Cascade-DR in which each slot's two sums are divided by the totals of W_k and of W_(k−1)."""

    _terms = 5
    needs_model = True

    def _own_terms(self, rows: Observations) -> tuple[Floats, ...]:
        assert rows.weight_above is not None
        return rows.mass * rows.error, rows.size * rows.direct, rows.size * rows.weight_above

    def _ratios(self) -> list[tuple[int, int]]:
        return [(2, _MASS), (3, 4)]
