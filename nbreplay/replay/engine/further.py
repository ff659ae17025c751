"""A run's sums beyond those of its headline: other weightings, and the metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from nbreplay.arrays import Floats
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.differences import Difference, PolicyRows
from nbreplay.estimators.ratios import ACCEPTED, MODELLED, WEIGHTED, Ratio, RatioDifference
from nbreplay.estimators.registry import EstimatorSpec
from nbreplay.estimators.tally import Tally
from nbreplay.replay.engine.outcomes import REWARD, View, keys_of
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput
from nbreplay.replay.engine.side_sums import SideSums
from nbreplay.replay.engine.study import Study

REFERENCE, LOGGER = "reference", "logger"
"""What a metric may be compared with."""


def ratio_kind(spec: EstimatorSpec) -> str:
    """The scores from which a ratio's interval comes under this estimator."""
    if not spec.kind.needs_weights:
        return ACCEPTED
    return MODELLED if spec.kind.needs_model else WEIGHTED


class MetricDifference(Accumulator):
    """Two policies' difference in an outcome or a ratio of two, by the headline's weighting."""

    def __init__(self, study: Study, outcomes: Sequence[str], has_model: bool) -> None:
        self.outcomes, weighting = outcomes, study.estimation.weighting
        top, *bottom = (study.outcomes[key] for key in self.outcomes)
        self.sums: Difference | RatioDifference
        if bottom:
            ranges = top.rewards, bottom[0].rewards
            self.sums = RatioDifference(has_model, *ranges, weighting.rows_together)
        else:
            self.sums = weighting.difference(top.rewards, top.mean, has_model)

    def _parts(self) -> Parts:
        return {"sums": self.sums}

    def add(
        self, one: Mapping[str, PolicyRows], other: Mapping[str, PolicyRows], propensity: Floats
    ) -> None:
        """Each policy's rows are given by outcome."""
        first, last = self.outcomes[0], self.outcomes[-1]
        if isinstance(self.sums, Difference):
            self.sums.add(one[first], other[first], propensity)
        else:
            pairs = ((each[first].rows, each[last].rows) for each in (one, other))
            self.sums.add(next(pairs), next(pairs), one[first].has_model and other[first].has_model)


class FurtherSums(Accumulator):
    """One run's further sums. Most evaluations have none.

    Attributes:
        tallies: of each view but the headline's.
        ratios: by a metric's name, a weighting, and a kind of scores.
        differences: by a metric's name, and `REFERENCE` or `LOGGER`.
    """

    def __init__(self, study: Study, runner: PolicyRunner, headline: Tally, compared: bool) -> None:
        log, self._first = study.log, View(REWARD, study.estimation.weighting.name)
        self.tallies = {self._first: headline}
        for name in study.estimation.weightings_for(runner):
            for outcome in study.outcomes:
                if (view := View(outcome, name)) not in self.tallies:
                    shared = self.tallies.get(View(REWARD, name))
                    self.tallies[view] = study.tally(
                        runner, view, shared.weights if shared else None
                    )
        self._outcomes = {metric.name: keys_of(log, metric) for metric in log.layout.metrics}
        specs = study.estimation.specs_for(runner)
        self.ratios = {
            (name, spec.kind.weighting, ratio_kind(spec)): Ratio(
                ratio_kind(spec), *(study.outcomes[key].rewards for key in keys)
            )
            for name, keys in self._outcomes.items()
            for spec in specs
            if len(keys) == 2
        }
        self.side = SideSums(study, runner)
        against = study.settings.against
        has_logger = against is not None and study.specs[against].label == "logged"
        guarded = () if has_logger or runner.traits.is_logger else study.guardrails
        self.differences = {
            (name, versus): MetricDifference(study, keys, study.estimation.compares_by_model)
            for name, keys in self._outcomes.items()
            for versus, wanted in ((REFERENCE, compared), (LOGGER, name in guarded))
            if wanted
        }

    def _parts(self) -> Parts:
        further = {view: tally for view, tally in self.tallies.items() if view != self._first}
        keyed: dict[str, Mapping[Any, Accumulator]] = {
            "tallies": further,
            "ratios": self.ratios,
            "differences": self.differences,
        }
        parts: Parts = {"side": self.side}
        for name, sums in keyed.items():
            parts[name] = {" ".join(key): each for key, each in sums.items()}
        return parts

    def add(
        self, annotated: AnnotatedBatch, output: RunOutput, reference: RunOutput | None
    ) -> None:
        """The headline's tally gets its rows here too."""
        for view, tally in self.tallies.items():
            gain, unsupported = (
                annotated.outcomes[view.outcome].gain,
                output.missing[view.weighting],
            )
            tally.add(output.views[view].rows, gain, unsupported)
        self.side.add(annotated, output)
        for (name, weighting, _), ratio in self.ratios.items():
            top, bottom = (output.views[View(key, weighting)].rows for key in self._outcomes[name])
            ratio.add((top, bottom))
        for (_, versus), difference in self.differences.items():
            other = (
                reference.by_outcome if reference and versus == REFERENCE else annotated.as_logged
            )
            difference.add(output.by_outcome, other, annotated.headline_events.propensity)
