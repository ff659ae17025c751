"""What a plan needs to know of a log: on a sample of its rows, how each policy would choose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.policies.sampling.sampler import ReplayPlan
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput

_MOST_CELLS = 1_000_000
_PRIOR_REWARDS = 20
"""With so many rewards where two policies differ, those rows count as much as all the others."""
_NEAREST_END = 0.05
"""As a share of the mean reward's distance from it, how near an end of the range a cell can be."""


@dataclass(frozen=True)
class Cells:
    """Pairs of a row and one of its candidates.

    Where some policy's or the logger's probabilities of all candidates are unknown, a row has only
    the cell of its logged action, which stands for 1/p of them.

    Attributes:
        size: summing a quantity times this gives the mean over the rows of its sum over candidates.
        shares: [policies, cells] each one's probability.
        logger: today's.
        predicted: the reward model's value.
        noise: the variance that a reward with this mean has, up to a factor.
        apart: [policies, cells] the chance that each departs from the baseline in the row.
    """

    size: Floats
    shares: Floats
    logger: Floats
    predicted: Floats
    noise: Floats
    apart: Floats


class Survey:
    """The observer that gathers the cells, and checks the model's noise against all rows.

    Attributes:
        unsupported: [policies] the share of each one's choices that no cell shows.
        most_candidates: in one row.
    """

    reads: tuple[str, ...] = ()

    def __init__(self, engine: Engine) -> None:
        log, runners = engine.log, list(engine.first_repeats.values())
        self.baseline, self.rewards = engine.settings.against or 0, engine.study.rewards
        self.most_candidates, self._mean = log.shape.most_candidates, log.mean_reward
        knows_logger = log.has_logging_probs or log.statistics.uniform
        self._is_modelled = [e.traits.knows_all_actions or e.traits.is_logger for e in runners]
        self.is_whole = knows_logger and all(each.traits.knows_all_actions for each in runners)
        self.is_whole &= not log.is_large
        self.needs_all_candidates = self.is_whole
        cells = log.statistics.rows * (self.most_candidates if self.is_whole else 1)
        self._share, self._events = min(_MOST_CELLS / cells, 1.0), log.statistics.events
        self._parts, self._sampled = list[list[Floats]](), 0.0
        self._errors, self._checks = np.zeros(3), np.zeros((len(runners), 3))
        self._direct = [Sums(2) for _ in runners]
        self._by_row, self._by_unit = ([Sums(2) for _ in runners] for _ in range(2))
        self._rewards_by_row, self._rewards_by_unit = Sums(2), Sums(2)
        self.unsupported = np.zeros(len(runners))

    def on_warm_start(self, batch: Batch) -> None:
        """Those rows say nothing about the policies as they end up."""

    def on_batch(self, annotated: AnnotatedBatch, plan: ReplayPlan) -> None:
        """All is done with the decisions."""

    def _noise(self, predicted: Floats) -> Floats:
        """For clicks this is q(1 − q), and for rare large amounts it grows with their mean."""
        low, high = self.rewards
        above, below = _NEAREST_END * (self._mean - low), _NEAREST_END * (high - self._mean)
        return np.maximum(predicted - low, above) * np.maximum(high - predicted, below)

    def on_decisions(
        self, annotated: AnnotatedBatch, repeat: int, outputs: Sequence[RunOutput]
    ) -> None:
        batch, baseline = annotated.batch, outputs[self.baseline]
        squared, noise = baseline.rows.error**2, self._noise(baseline.rows.predicted)
        self._errors += np.stack([squared, squared**2, noise]) @ batch.weight
        self._rewards_by_row.add(None, batch.weight * batch.reward, batch.weight)
        self._rewards_by_unit.add(baseline.rows.units, batch.weight * batch.reward, batch.weight)
        for index, output in enumerate(outputs):
            is_modelled = self._is_modelled[index] and self._is_modelled[self.baseline]
            one, other = (e.rows.scores(self._mean, is_modelled) for e in (output, baseline))
            self._by_row[index].add(None, batch.weight * (one - other), batch.weight)
            self._by_unit[index].add(output.rows.units, batch.weight * (one - other), batch.weight)
            direct = (output.rows.direct - baseline.rows.direct) * is_modelled
            self._direct[index].add(None, batch.weight * direct, batch.weight * direct**2)
            # The rows count as the cells do under a logger that plays all of them alike.
            error = squared if is_modelled else (batch.reward - self._mean) ** 2
            counts = batch.weight * (output.rows.weight - baseline.rows.weight) ** 2
            counts = counts * batch.propensity
            self._checks[index] += counts @ error, counts @ noise, counts**2 @ noise
            outside = output.unsupported
            if self.is_whole and output.distribution is not None:
                outside = 1 - output.distribution.sum(axis=1)
            self.unsupported[index] += float(batch.weight @ outside) / self._events
        self._add_cells(annotated, outputs)

    def _add_cells(self, annotated: AnnotatedBatch, outputs: Sequence[RunOutput]) -> None:
        batch = annotated.batch
        rows = np.isin(batch.row, batch.evenly(self._share).row)
        self._sampled += float(batch.weight[rows].sum())
        if not self.is_whole:
            shares = np.stack([each.rows.weight * batch.propensity for each in outputs])
            apart = np.abs(shares - shares[self.baseline])
            of_rows = batch.weight / batch.propensity, shares, batch.propensity
            found = (*of_rows, outputs[0].rows.predicted, apart)
            self._parts.append([each[..., rows] for each in found])
            return
        assert annotated.predicted is not None
        kept = batch.offered & rows[:, None]
        of_cell = kept.nonzero()[0]
        shares = np.stack([each.distribution for each in outputs if each.distribution is not None])
        apart = np.abs(shares - shares[self.baseline]).sum(axis=2) / 2
        logger = batch.logging_probs[kept] if batch.logging_probs.size else 1 / batch.count[of_cell]
        of_cells = batch.weight[of_cell], shares[:, kept], logger, annotated.predicted[kept]
        self._parts.append([*of_cells, apart[:, of_cell]])

    def cells(self) -> Cells:
        parts = (np.concatenate(each, axis=-1) for each in zip(*self._parts, strict=True))
        size, shares, logger, predicted, apart = parts
        return Cells(size / self._sampled, shares, logger, predicted, self._noise(predicted), apart)

    @property
    def usual_factor(self) -> float:
        """What turns the cells' `noise` into squared errors, over the whole log."""
        return float(self._errors[0] / max(self._errors[2], 1e-300))

    def factor(self, policy: int) -> float:
        """The same where this policy differs from the baseline, shrunk toward the usual one."""
        squares, fourths, _ = self._errors
        errors, noise, spread = self._checks[policy]
        if not (noise and fourths):
            return self.usual_factor
        rewards = noise**2 * self.usual_factor / spread * squares / fourths
        own = rewards / (rewards + _PRIOR_REWARDS)
        return float(own * errors / noise + (1 - own) * self.usual_factor)

    def direct_variance(self, policy: int) -> float:
        """That of the model's own difference from the baseline, from row to row."""
        mean, square = self._direct[policy].totals / self._events
        return max(float(square - mean**2), 0.0)

    def dependence(self, policy: int) -> float:
        """By how much a user's rows, or an impression's, add to the variance."""
        return _variance_ratio(self._by_unit[policy], self._by_row[policy])

    @property
    def reward_dependence(self) -> float:
        """The same for the plain mean of the rewards."""
        return _variance_ratio(self._rewards_by_unit, self._rewards_by_row)


def _variance_ratio(by_unit: Sums, by_row: Sums) -> float:
    error = by_row.ratio()[1]
    return (by_unit.ratio()[1] / error) ** 2 if error else 1.0
