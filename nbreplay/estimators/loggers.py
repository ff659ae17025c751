"""Logs that several loggers wrote, each on its share of the same traffic.

Agarwal, Basu, Schnabel and Joachims (2017), arXiv:1703.06180, give the naive, balanced and weighted
forms of IPS. Kallus, Saito and Uehara (2021), arXiv:2010.11002, give those of DR. A row's score y
is w·r, or d + w·e. Each logger's number of rows counts as fixed.
"""

from typing import ClassVar, Self

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.data.validation import RowValidator
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.basic import SNIPS, Estimator, LogFacts
from nbreplay.estimators.intervals import Range, RunEstimate, padded
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.slates.sums import SlotSums, ratio_or_zero, standard_error
from nbreplay.estimators.weighting import ActionWeighting, Events
from nbreplay.estimators.weights import Weights

POOLED = "pooled"
ENOUGH_MATCHES = 30
"""With fewer rewarded rows that have weight, a logger's variance is too uncertain to weigh by."""


class PooledWeighting(ActionWeighting):
    """π(a) over the mean of all loggers' probabilities of a, each counted by its share of the rows.

    An action has support if any logger plays it. The log gives the other loggers' probabilities
    only of the logged action, so the lack of it shows only in actions that are never played.
    """

    name = POOLED

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        loggers, statistics = log.shape.loggers, log.statistics.loggers
        assert loggers and loggers.lists and statistics
        self._loggers, self._shares = loggers, statistics.events / statistics.events.sum()
        self.reads = (loggers.column, loggers.lists)

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        checks = RowValidator(batch.source, batch.frame)
        each = self._loggers.propensities(checks, batch.propensity)
        return Events((each * self._shares).sum(axis=1), self.never_played(batch))


class LoggerSums(Accumulator):
    """The sums of a score over each logger's rows."""

    def __init__(self, loggers: int, rewards: Range) -> None:
        self._sums, self._rewards = SlotSums(loggers, 6), rewards

    def _parts(self) -> Parts:
        return {"sums": self._sums}

    def add(self, rows: Observations, scores: Floats) -> None:
        assert rows.impression is not None and rows.logger is not None
        # Scores are taken from the origin, so that their squares keep the variance's digits.
        scores = scores - self._rewards.origin
        matches = (rows.weight > 0) & (rows.reward > self._rewards.low)
        terms = rows.size * scores, rows.size, rows.size * scores**2, matches.astype(np.float64)
        self._sums.add(rows.impression, rows.units, rows.logger, *terms, rows.mass, rows.mass**2)

    @property
    def events(self) -> Floats:
        """[loggers]. A filter may have left a logger none."""
        return np.asarray(self._sums.totals[1])

    @property
    def matches(self) -> Floats:
        """[loggers] the rewarded rows that have any weight."""
        return np.asarray(self._sums.totals[3])

    @property
    def variances(self) -> Floats:
        scores, events, squares = self._sums.totals[:3]
        return ratio_or_zero(squares, events) - ratio_or_zero(scores, events) ** 2

    def mean(self, shares: Floats) -> tuple[float, float]:
        """The loggers' means added up in these shares, and its standard error."""
        totals = self._sums.totals
        means, gradient = ratio_or_zero(totals[0], totals[1]), np.zeros(totals.shape)
        gradient[0] = ratio_or_zero(shares, totals[1])
        gradient[1] = -gradient[0] * means
        error = standard_error(self._sums.influence(gradient))
        return self._rewards.origin + float(shares @ means), error

    def leverage(self, shares: Floats) -> float:
        """How far one more row can move that mean: Σv² / Σv, where v is a row's share of it."""
        _, events, _, _, mass, squares = self._sums.totals
        per_row = ratio_or_zero(shares, events)
        return float(per_row**2 @ squares / (per_row @ mass))

    def each_alone(self) -> dict[int, RunEstimate]:
        """By its index, each logger that ever did what the policy does."""
        matched, alone = np.flatnonzero(self._sums.totals[4]), np.eye(len(self.events))
        return {
            int(at): padded(*self.mean(alone[at]), self.leverage(alone[at]), self._rewards)
            for at in matched
        }


class NaiveIPS(Estimator):
    """The mean score, with each row's own propensity. Every logger must cover the policy."""

    by_logger: ClassVar[bool] = True

    def __init__(self, rewards: Range, loggers: int = 1) -> None:
        super().__init__(rewards)
        self.by_source = LoggerSums(loggers, rewards)

    @classmethod
    def for_log(cls, rewards: Range, facts: LogFacts, *setting: float) -> Self:
        return cls(rewards, facts.loggers)

    def _parts(self) -> Parts:
        return {"by_logger": self.by_source}

    def add(self, rows: Observations) -> None:
        self.by_source.add(rows, rows.scores(0.0, self.needs_model))

    def result(self, weights: Weights) -> RunEstimate | None:
        events = self.by_source.events
        leverage = weights.dr_leverage if self.needs_model else weights.ips_leverage
        return padded(*self.by_source.mean(events / events.sum()), leverage, self._rewards)


class NaiveDR(NaiveIPS):
    """The same for DR's scores."""

    needs_model = True


class BalancedIPS(NaiveIPS):
    """The mean score with pooled propensities. It is enough that any logger covers the policy."""

    weighting = POOLED


class BalancedDR(BalancedIPS):
    """The same for DR's scores."""

    needs_model = True


class BalancedSNIPS(SNIPS):
    """SNIPS with pooled propensities."""

    weighting = POOLED


class WeightedIPS(NaiveIPS):
    """Each logger's mean score, counted by its rows over its variance.

    Departure: the variances are estimated from the same rows. That favours a logger which happened
    to see few rewards, so there is no value while one has under `ENOUGH_MATCHES`.
    """

    @property
    def fewest_matches(self) -> int:
        return int(self.by_source.matches[self.by_source.events > 0].min())

    def result(self, weights: Weights) -> RunEstimate | None:
        if self.fewest_matches < ENOUGH_MATCHES:
            return None
        sums, span = self.by_source, self._rewards.high - self._rewards.low
        precisions = sums.events / np.maximum(sums.variances, (1e-9 * span) ** 2)
        shares = precisions / precisions.sum()
        return padded(*sums.mean(shares), sums.leverage(shares), self._rewards)


class WeightedDR(WeightedIPS):
    """The same for DR's scores."""

    needs_model = True
