"""The estimators of an evaluation, fitted to what its log and each of its policies allow."""

from collections.abc import Sequence
from dataclasses import replace

from nbreplay.data.log import Log
from nbreplay.errors import InputError
from nbreplay.estimators.basic import Estimator, LogFacts
from nbreplay.estimators.catalogue.weighting import CATEGORY
from nbreplay.estimators.comparing.exact import EVERY_OUTCOME
from nbreplay.estimators.continuous.kernel import AtTwoBandwidths
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.registry import ESTIMATORS, EstimatorSpec, parse_estimators
from nbreplay.estimators.slates.estimators import SlateEstimator
from nbreplay.estimators.slates.position_bias import POSITION
from nbreplay.estimators.weightings import SHOWN_AS, LogSupport
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.settings import Settings
from nbreplay.replay.options import COMPLETED


class Estimation:
    """Which estimators run, and under which weightings.

    Attributes:
        specs: those asked for. If none were, they are the usual ones for such a log.
        weightings: by name. The first is `weighting`, which is the headline's. Comparisons, traces
            and the gate go by that.
        by_slot: whether any sums are kept slot by slot.
        with_another_bias: the metrics' columns that the position bias does not fit.
    """

    def __init__(self, log: Log, settings: Settings) -> None:
        support, self._are_usual = (
            LogSupport(log, settings.position_bias, settings.category),
            settings.usual_estimators,
        )
        self._completes = settings.learning.learn_from == COMPLETED
        self.specs: Sequence[EstimatorSpec] = settings.estimators
        if self._are_usual:
            has_model = log.layout.has_context or settings.reward_model.label != "ridge"
            self.specs = support.default_estimators(self.specs, has_model)
        self.specs = _beside_dr(self.specs)
        self._is_continuous = log.layout.continuous is not None
        weighs = any(spec.kind.needs_weights for spec in self.specs)
        self.weightings = support.weightings(self.specs, checked=weighs and not self._completes)
        self.weighting = next(iter(self.weightings.values()))
        self.by_slot = (
            any(spec.kind.by_slot for spec in self.specs)
            or len(self.weightings.keys() & SHOWN_AS.keys()) > 1
        )
        self.position_bias = support.position_bias if POSITION in self.weightings else None
        self.facts = LogFacts(
            log.statistics.smallest_propensity,
            support.logger.slots,
            loggers=len(log.shape.loggers.ids) if log.shape.loggers else 1,
            model_teaches=self._completes,
        )
        self.with_another_bias: list[str] = []
        if self.position_bias:
            self.with_another_bias = support.metrics_with_another_bias()
            self.facts = replace(self.facts, bias_influence=self.position_bias.influence)

    def specs_of(self, weighting: str) -> list[EstimatorSpec]:
        return [spec for spec in self.specs if spec.kind.weighting == weighting]

    def uses_model(self, weighting: str) -> bool:
        """Whether the rows of this weighting come with a value for every candidate."""
        if weighting == EVERY_OUTCOME:
            return True
        return self._completes or any(spec.kind.needs_model for spec in self.specs_of(weighting))

    @property
    def compares_by_model(self) -> bool:
        return self.uses_model(self.weighting.name)

    def specs_for(self, runner: PolicyRunner) -> list[EstimatorSpec]:
        """A reward model is of use only with the policy's probabilities of all actions."""
        known, weightings = runner.traits.knows_all_actions, self.weightings_for(runner)
        return [
            spec
            for spec in self.specs
            if spec.kind.weighting in weightings and (known or not spec.kind.needs_model)
        ]

    def weightings_for(self, runner: PolicyRunner) -> list[str]:
        """Those that can weigh it. It is an error if one cannot that the user asked for."""
        for spec in self.specs[:1] if self._are_usual else self.specs:
            if needed := self.weightings[spec.kind.weighting].needs_of(runner.traits):
                raise InputError(
                    f"policy {runner.label!r}: {spec.label} needs it to give {needed}. Give that, "
                    "or leave this estimator out."
                )
        return [name for name, each in self.weightings.items() if not each.needs_of(runner.traits)]

    def estimators(
        self, runner: PolicyRunner, weighting: str, rewards: Range
    ) -> tuple[dict[str, Estimator], SlateEstimator | None]:
        """Empty ones for a tally, by label, and the one that watches each slot's weights."""
        found = {
            spec.label: self._make(spec, rewards)
            for spec in self.specs_for(runner)
            if spec.kind.weighting == weighting and not spec.kind.feedback_rule
        }
        if not self.by_slot or weighting not in SHOWN_AS:
            return found, None
        name = SHOWN_AS[weighting]
        by_slot = found.get(name) or ESTIMATORS[name].for_log(rewards, self.facts)
        assert isinstance(by_slot, SlateEstimator)
        return found, by_slot

    def _make(self, spec: EstimatorSpec, rewards: Range) -> Estimator:
        estimator = spec.make(rewards, self.facts)
        if self._is_continuous:
            return AtTwoBandwidths(rewards, estimator, spec.make(rewards, self.facts))
        return estimator


def _beside_dr(specs: Sequence[EstimatorSpec]) -> Sequence[EstimatorSpec]:
    """An interval that rests on categories is shown beside one that does not."""
    by_category = any(spec.kind.weighting == CATEGORY for spec in specs)
    has_dr = any(spec.kind is ESTIMATORS["dr"] for spec in specs)
    return [*specs, *parse_estimators("dr")] if by_category and not has_dr else specs
