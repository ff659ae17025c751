"""The position-based model: a click's probability is θ for its slot, times its item's relevance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from nbreplay.arrays import Floats, numbers, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.errors import InputError, require
from nbreplay.estimators.basic import LogFacts
from nbreplay.estimators.intervals import Estimate, Range, Z
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.slates.estimators import IIPS, Influence
from nbreplay.estimators.slates.logger import SlateLogger
from nbreplay.estimators.slates.sums import BUCKETS, SlotSums, add_rows, standard_error

POSITION = "position"
_ENOUGH_CLICKS = 100
_FALSE_ALARM = 0.01


class UnknownBiasError(InputError):
    """The error of a log from which the position bias cannot be estimated."""

    def __init__(self, log: str, cause: str) -> None:
        super().__init__(
            f"{log}: the position bias cannot be estimated, since {cause}. Give it with "
            "--position-bias, or use an estimator such as ips or dr."
        )
        self.cause = cause


@dataclass(frozen=True)
class PositionBias:
    """How much each slot is looked at.

    Attributes:
        values: [slots] θ.
        influence: [2, BUCKETS, slots] what each bucket of rows adds to log θ. 0 where it is given.
        fewest_clicks: in any of the sums that it was estimated from.
    """

    values: Floats
    influence: Floats
    fewest_clicks: float = math.inf

    @classmethod
    def given(cls, values: Sequence[float], log: Log) -> "PositionBias":
        slots = log.shape.slots
        require(
            len(values) >= slots and all(0 < each < math.inf for each in values),
            f"--position-bias needs a number over 0 for each of the {slots} slots of {log.name}, "
            "from the top, as in 1,0.6,0.4.",
        )
        return cls(np.array(values[:slots], dtype=np.float64), np.zeros((2, BUCKETS, slots)))

    def differs_from(self, other: "PositionBias") -> bool:
        """Whether in any slot they are further apart, relative to the top, than chance explains."""
        gaps = np.log(self.values / self.values[0] * other.values[0] / other.values)
        z = NormalDist().inv_cdf(1 - _FALSE_ALARM / 2 / len(gaps))
        errors = map(standard_error, (self.influence - other.influence).transpose(2, 0, 1))
        return any(abs(gap) > z * error + 1e-6 for gap, error in zip(gaps, errors, strict=True))

    @property
    def estimates(self) -> list[Estimate]:
        """Each slot's, with its 95% interval."""
        found = []
        for slot, value in enumerate(self.values.tolist()):
            factor = math.exp(Z * standard_error(self.influence[:, :, slot]))
            found.append(Estimate(value, value / factor, value * factor))
        return found

    def error(self, gradient: Floats) -> float:
        """The standard error that it gives a figure with this gradient in log θ."""
        return standard_error(self.influence @ gradient)

    @property
    def warnings(self) -> list[str]:
        if self.fewest_clicks >= _ENOUGH_CLICKS:
            return []
        return [
            f"The position bias of one slot rests on only {self.fewest_clicks:,.0f} rewarded rows, "
            "so the intervals of pbm may miss. Use a longer log, or give it with --position-bias."
        ]


def bias_text(estimates: Sequence[Estimate]) -> str:
    """Each slot's θ, with its interval if it has an error."""
    return ", ".join(
        f"{each.value:.3g}"
        + (f" ({each.low:.3g} to {each.high:.3g})" if each.low != each.high else "")
        for each in estimates
    )


class Neighbours:
    """The sums from which each outcome's position bias follows. They take one pass over the log.

    Each of two neighbouring slots sums r·min(p_k, p_(k+1)) / p, where p is the item's probability
    in its own slot. Both then hold the same items equally often, so their ratio is θ_(k+1) / θ_k.
    After Agarwal, Zaitsev, Wang, Li, Najork and Joachims (2019), arXiv:1812.05161.
    """

    def __init__(self, log: Log, logger: SlateLogger) -> None:
        self._log, slots = log, logger.slots
        self._columns = [None, *log.layout.metric_columns]
        # The first term is for the slot below, and the second for the one above.
        self._sums = [SlotSums(slots, 2) for _ in self._columns]
        self._moved, self._rewarded = np.zeros((2, slots)), np.zeros((len(self._sums), 2, slots))
        reads = [*logger.reads, *log.layout.named(["slot_propensities"])]
        for batch in log.batches(features=False, columns=reads):
            self._add(batch, logger.by_slot(batch, Impressions(batch, log.layout)))

    def _add(self, batch: Batch, by_slot: Floats) -> None:
        shares, slots = np.pad(by_slot, ((0, 0), (1, 1))), by_slot.shape[1]
        own, below, above = (shares[np.arange(len(batch)), batch.slot + at] for at in (1, 2, 0))
        overlaps = np.minimum(own, below) / own, np.minimum(own, above) / own
        self._moved += [np.bincount(batch.slot, each > 0, slots) for each in overlaps]
        users = batch.unit if self._log.users else None
        for place, column in enumerate(self._columns):
            values = batch.gross_reward if column is None else numbers(batch.frame[column])
            terms = [batch.weight * values * overlap for overlap in overlaps]
            self._sums[place].add(batch.first_row, users, batch.slot, *terms)
            self._rewarded[place] += [np.bincount(batch.slot, each > 0, slots) for each in terms]

    def bias(self, metric: str | None = None) -> PositionBias:
        """That of the reward, or of a metric's column."""
        log, place = self._log, self._columns.index(metric)
        if (log.with_reward(metric) if metric else log).statistics.lowest_reward < 0:
            raise UnknownBiasError(log.name, "some rewards are negative")
        sums, rewarded = self._sums[place], self._rewarded[place]
        clicks, first = np.minimum(rewarded[0, :-1], rewarded[1, 1:]), log.shape.first_position
        for slot, moved in enumerate(self._moved[0, :-1] + self._moved[1, 1:]):
            pair = f"the positions {first + slot} and {first + slot + 1}"
            if not moved:
                raise UnknownBiasError(log.name, f"the logger moves no item between {pair}")
            if not clicks[slot]:
                cause = f"the items that move between {pair} have no reward in one of them"
                raise UnknownBiasError(log.name, cause)
        upper, lower = sums.totals[0, :-1], sums.totals[1, 1:]
        steps = sums.buckets[:, :, 1:, 1] / lower - sums.buckets[:, :, :-1, 0] / upper
        influence = np.pad(steps.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
        values = np.append(1.0, np.cumprod(lower / upper))
        return PositionBias(values, influence, float(clicks.min(initial=math.inf)))

    def is_unlike(self, metric: str, bias: PositionBias) -> bool:
        """Whether a metric's own position bias differs from this one, or cannot be known."""
        try:
            return self.bias(metric).differs_from(bias)
        except UnknownBiasError:
            return True


class PBM(IIPS):
    """The estimator Σ_k r_k · Σ_j θ_j·π(a_k, j) / Σ_j θ_j·p(a_k, j).

    A reward counts wherever the policy would put its item. Li, Abbasi-Yadkori, Kveton,
    Muthukrishnan, Vinay and Wen (2018), arXiv:1804.10488. An estimated θ's error enters the
    interval by the delta method, bucket by bucket, together with the rewards' own.

    Attributes:
        slopes: [slots] the gradient of Σ s·w·r in log θ.
    """

    weighting = POSITION
    _merge_ops = {**IIPS._merge_ops, "slopes": np.add}

    def __init__(self, rewards: Range, bias_influence: Floats) -> None:
        super().__init__(rewards, slots=1)
        self._bias_influence, self.slopes = bias_influence, np.zeros(bias_influence.shape[2])

    @classmethod
    def for_log(cls, rewards: Range, facts: LogFacts, *setting: float) -> Self:
        return cls(rewards, facts.bias_influence)

    def add(self, rows: Observations) -> None:
        """Its weights need not average 1 in any one slot, so all rows are summed as one."""
        super().add(rows.in_one_slot())
        if rows.slopes is not None:
            add_rows(read_only(rows.size * rows.reward), read_only(rows.slopes), self.slopes)

    @property
    def gradient(self) -> Floats:
        """[slots] that of the value in log θ."""
        return np.asarray(self.slopes / self._sizes.sum())

    def influence(self) -> Influence:
        own = super().influence()
        return own._replace(by_bucket=own.by_bucket + self._bias_influence @ self.gradient)

    def mean_weight_off_one(self, tolerated: float) -> float | None:
        return None
