"""One policy's estimates of the reward and of each metric, over its repeats."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.reading.statistics import LogStatistics
from nbreplay.estimators.intervals import Estimate, Range, RunEstimate, Z, combine, widened
from nbreplay.estimators.observations import ACTION
from nbreplay.estimators.registry import EstimatorSpec
from nbreplay.estimators.slates.position_bias import PBM, POSITION
from nbreplay.estimators.support import bounds
from nbreplay.estimators.tally import Tally
from nbreplay.replay.engine.further import ratio_kind
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import REWARD, View

Estimates = dict[str, Estimate]
"""By an estimator's label."""


class PolicyValues:
    """What the finished sums say about one policy.

    Attributes:
        weightings: those that could weigh it, the headline's first.
    """

    def __init__(self, engine: Engine, index: int) -> None:
        self.study, self.runs = engine.study, engine.runs[index]
        self.runner = self.runs[0].runner
        self.further = [engine.totals.further[index, repeat] for repeat in engine.group.repeats]
        self.weightings = self.study.estimation.weightings_for(self.runner)

    def tallies(self, outcome: str = REWARD, weighting: str | None = None) -> list[Tally]:
        """One for each repeat. By default they are those of the headline's weighting."""
        return [run.tallies[View(outcome, weighting or self.weightings[0])] for run in self.runs]

    def has_support(self, weighting: str | None = None) -> bool:
        tallies = self.tallies(REWARD, weighting)
        return all(each.supported for each in tallies) and not all(t.never_matched for t in tallies)

    def unsupported(self, weighting: str | None = None) -> float:
        return fmean(tally.unsupported_share for tally in self.tallies(REWARD, weighting))

    def bounds(self, outcome: str = REWARD, weighting: str | None = None) -> Range | None:
        """None where all of its choices have support."""
        if (share := self.unsupported(weighting)) <= 1e-9:
            return None
        rewards, tallies = self.study.outcomes[outcome].rewards, self.tallies(outcome, weighting)
        if (weighting or self.weightings[0]) == ACTION and (tighter := self._row_by_row(outcome)):
            return tighter
        return bounds(
            combine([each.where_supported() for each in tallies], rewards), share, rewards
        )

    def _row_by_row(self, outcome: str) -> Range | None:
        """The bounds that follow from each row's unsupported actions, where those are known."""
        ends = []
        for further, tally in zip(self.further, self.tallies(outcome, ACTION), strict=True):
            sums = further.side.bounds.get(outcome)
            if not (sums and sums.is_whole):
                return None
            matched = tally.weights.effective_size > 0
            # With no weights at all, nothing limits the error on the supported choices.
            if not matched and tally.unsupported_share < 1 - 1e-9:
                return None
            ends.append(sums.result(tally.weights.dr_leverage if matched else 0.0))
        rewards = self.study.outcomes[outcome].rewards
        lowest, highest = (combine(each, rewards) for each in zip(*ends, strict=True))
        assert lowest.low is not None and highest.high is not None
        return Range(lowest.low, highest.high)

    def estimates(self, outcome: str) -> Estimates:
        return {
            each.label: self._estimate(each, outcome) for each in self.study.settings.estimators
        }

    def _estimate(self, spec: EstimatorSpec, outcome: str) -> Estimate:
        view = View(outcome, spec.kind.weighting)
        if view.weighting not in self.weightings or not all(
            t.supported for t in self.tallies(*view)
        ):
            return Estimate()
        runs = [run.result(spec.label, view) for run in self.runs]
        found, limits = combine(runs, self.study.outcomes[outcome].rewards), self.bounds(*view)
        if limits is None or found.low is None or found.high is None:
            return found
        return Estimate(found.value, min(found.low, limits.low), max(found.high, limits.high))

    def headline(self, estimates: Mapping[str, Estimate]) -> str | None:
        """The first that has a value, among those that share the first one's assumption."""
        alike = (spec.label for spec in self.study.estimation.specs_of(self.weightings[0]))
        return next((label for label in alike if estimates[label].value is not None), None)

    def ratios(self, name: str, outcomes: Sequence[str]) -> Estimates:
        """Each estimator's value of the numerator over its value of the denominator."""
        tops, bottoms = map(self.estimates, outcomes)
        return {
            spec.label: self._ratio(name, outcomes, spec, tops[spec.label], bottoms[spec.label])
            for spec in self.study.settings.estimators
        }

    def _ratio(
        self,
        name: str,
        outcomes: Sequence[str],
        spec: EstimatorSpec,
        top: Estimate,
        bottom: Estimate,
    ) -> Estimate:
        if top.value is None or not bottom.value:
            return Estimate()
        weighting, value = spec.kind.weighting, top.value / bottom.value
        limits = ratio_limits(*(self.study.outcomes[key].rewards for key in outcomes))
        if top.low is None or self.bounds(REWARD, weighting):
            return _between_ends(value, top, bottom)
        runs: list[RunEstimate] = []
        for sums, tally in zip(self.further, self.tallies(REWARD, weighting), strict=True):
            rows = tally.effective_size if spec.kind.needs_weights else tally.accepted
            run = sums.ratios[name, weighting, ratio_kind(spec)].result(1 / rows) if rows else None
            if run is None or run.below is None:
                return Estimate(value)
            runs.append(run)
        found = combine(runs, limits)
        assert found.low is not None and found.high is not None
        found = Estimate(value, min(found.low, limits.clip(value)), max(found.high, value))
        if weighting == POSITION and (bias := self.study.estimation.position_bias):
            return widened(found, (Z * bias.error(self.bias_gradient(outcomes))) ** 2, limits)
        return found

    def bias_gradient(self, outcomes: Sequence[str]) -> Floats:
        """[slots] the gradient in log θ of `pbm`'s value of one outcome, or of the ratio of two."""
        values, gradients = [], []
        for outcome in outcomes:
            sums = [
                t.by_slot for t in self.tallies(outcome, POSITION) if isinstance(t.by_slot, PBM)
            ]
            values.append(fmean(each.influence().value for each in sums))
            gradients.append(np.mean([each.gradient for each in sums], axis=0))
        if len(outcomes) == 1 or not values[1]:
            return np.asarray(gradients[0])
        return np.asarray((gradients[0] - values[0] / values[1] * gradients[1]) / values[1])


def ratio_limits(top: Range, bottom: Range) -> Range:
    return Range(0.0 if min(top.low, bottom.low) >= 0 else -math.inf, math.inf)


def _between_ends(value: float, top: Estimate, bottom: Estimate) -> Estimate:
    """A ratio whose two parts may each be anywhere in their intervals."""
    if top.low is None or top.high is None or bottom.low is None or bottom.high is None:
        return Estimate(value)
    if bottom.low <= 0 <= bottom.high:
        return Estimate(value)
    ends = [one / other for one in (top.low, top.high) for other in (bottom.low, bottom.high)]
    return Estimate(value, min(ends), max(ends))


def as_the_log(estimates: Estimates, logged: Estimate) -> Estimates:
    """The logger's value needs no estimator: it is the log's mean, with that mean's interval."""
    return {
        label: each
        if each.value is None
        else logged
        if each.low is not None
        else Estimate(logged.value)
        for label, each in estimates.items()
    }


def per_impression(estimates: Estimates, statistics: LogStatistics) -> Estimates:
    """Means per row, times the mean number of rows in an impression, whose own error is added."""
    if not (count := statistics.impressions):
        return {}
    length = statistics.events / count
    if math.isclose(length, 1):
        return dict(estimates)
    variance = statistics.squared_lengths / count - length**2
    reach = Z * math.sqrt(variance / count) if variance > 1e-9 else 0.0

    def scaled(each: Estimate) -> Estimate:
        if each.value is None or each.low is None or each.high is None:
            return Estimate(each.value and each.value * length)
        low, high = each.low * length - abs(each.low) * reach, each.high * length
        return Estimate(each.value * length, low, high + abs(each.high) * reach)

    return {label: scaled(each) for label, each in estimates.items()}
