"""The weightings of slates. Each weight is a ratio of the probabilities of one event."""

from dataclasses import replace

import numpy as np

from nbreplay.arrays import Mask
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.estimators.differences import Difference, UnboundedDifference
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import Folds
from nbreplay.estimators.observations import Observations, OutcomeRows
from nbreplay.estimators.slates.cascade import CascadeRows
from nbreplay.estimators.slates.estimators import ADDITIVE, PREFIX, SLATE
from nbreplay.estimators.slates.logger import SlateLogger
from nbreplay.estimators.slates.position_bias import POSITION, PositionBias
from nbreplay.estimators.weighting import ActionWeighting, Events, Weighed, Weighting
from nbreplay.policies.base import Traits
from nbreplay.policies.sampling.slates import SlateChoice

_SCORES = "scores or a ranked list"


class _OfSlates(Weighting):
    needs_ranking = True

    def __init__(self, log: Log, logger: SlateLogger) -> None:
        self._logger, self._actions = logger, ActionWeighting(log)
        self._has_marginals = log.layout.has_slot_propensities
        self._has_impressions = log.layout.get("impression") is not None
        self.reads = (*logger.reads, *self._actions.reads)
        self.may_lack_support = self._actions.may_lack_support

    def _missing(self, batch: Batch) -> Mask | None:
        """An item that the logger never puts in a slot is in none of its slates with it there."""
        if self._has_marginals:
            return self._actions.unsupported_candidates(batch)
        return self._actions.never_played(batch)

    def observe(
        self, outcome: OutcomeRows, weighed: Weighed, choice: SlateChoice, events: Events
    ) -> Observations:
        return super().observe(replace(outcome, predicted=None), weighed, choice, events)

    def difference(self, rewards: Range, baseline: float, has_model: bool) -> Difference:
        return UnboundedDifference(rewards, baseline, has_model, self.rows_together)

    def _needs_for_every_slot(self, traits: Traits) -> str | None:
        in_other_rows = traits.knows_all_actions and self._has_impressions
        return None if traits.fills_slates or in_other_rows else _SCORES


class PrefixWeighting(_OfSlates):
    """The weighting of the slots from the top down to each row's."""

    name = PREFIX
    assumption = "a reward depends only on its own item and those above it"

    def __init__(self, log: Log, logger: SlateLogger) -> None:
        super().__init__(log, logger)
        self._folds = Folds(log)

    def _needs_of(self, traits: Traits) -> str | None:
        known = traits.fills_slates or traits.names_actions or traits.states_prefixes
        if known or not self._logger.is_ranking:
            return None
        return f"{_SCORES}, or its probability of the logged slots as column,prefix=COLUMN"

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        return Events(self._logger.prefix(batch, impressions), self._missing(batch))

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        weight = choice.prefix / events.propensity
        return Weighed(weight, weight_above=choice.impressions.above(weight, 1.0))

    def observe(
        self, outcome: OutcomeRows, weighed: Weighed, choice: SlateChoice, events: Events
    ) -> Observations:
        """With a model, `predicted` is Q and `direct` is W_(k−1)·D, which makes DR cascade-DR."""
        rows = super().observe(outcome, weighed, choice, events)
        if outcome.predicted is None or weighed.weight_above is None:
            return rows
        inputs = CascadeRows.of(outcome.predicted, choice)
        played, planned = inputs.own, inputs.expected
        if outcome.cascade is not None:
            played, planned = inputs.values(outcome.cascade, self._folds(choice.batch))
        return replace(rows, predicted=played, direct=weighed.weight_above * planned)


class SlateWeighting(PrefixWeighting):
    """The weighting of whole slates. Each row has its impression's weight."""

    name = SLATE
    assumption = "nothing about how a reward depends on its slate"

    def __init__(self, log: Log, logger: SlateLogger) -> None:
        super().__init__(log, logger)
        self.rows_together = logger.slots

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        return Events(self._logger.slate(batch, impressions), self._missing(batch))

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        return Weighed(choice.impressions.at_bottom(choice.prefix) / events.propensity)


class PseudoInverseWeighting(_OfSlates):
    """The pseudo-inverse weight g, on each row of its impression. It can be negative.

    For L independent slots g = Σ w_k − L + 1. For uniform rankings of L out of K items
    g = 1 + (K − 1)·(M + (C − L)/(K − L)), where M is the expected number of the logged items that
    the policy puts in the same slot, and C of those that it shows at all. If L = K, (C − L)/(K − L)
    is replaced by −1.
    """

    name = ADDITIVE
    assumption = "a slate's reward is a sum of terms for each item in its slot"

    def __init__(self, log: Log, logger: SlateLogger) -> None:
        super().__init__(log, logger)
        self.rows_together, self.needs_ranking = logger.slots, not logger.is_independent

    def _needs_of(self, traits: Traits) -> str | None:
        return None if self._logger.is_independent else self._needs_for_every_slot(traits)

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        return Events(batch.propensity, self._missing(batch))

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        impressions, own = choice.impressions, choice.decisions.probability
        shown, count = impressions.length, choice.batch.count
        if self._logger.is_independent:
            return Weighed(impressions.total(own / events.propensity) - shown + 1)
        slots = self._logger.slots
        anywhere = (choice.by_slot(slots) * (np.arange(slots) < shown[:, None])).sum(axis=1)
        common = (impressions.total(anywhere) - shown) / np.maximum(count - shown, 1)
        return Weighed(
            1 + (count - 1) * (impressions.total(own) + np.where(count > shown, common, -1))
        )


class PositionWeighting(_OfSlates):
    """The weighting of an item's exposure: its probability in each slot, times θ for that slot."""

    name = POSITION
    assumption = "a reward is its item's relevance times a factor for the slot"

    def __init__(self, log: Log, logger: SlateLogger, bias: PositionBias) -> None:
        super().__init__(log, logger)
        self.bias, self.reads = bias, (*logger.reads, *log.layout.named(["slot_propensities"]))

    def _needs_of(self, traits: Traits) -> str | None:
        return self._needs_for_every_slot(traits)

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        theta = self.bias.values / self.bias.values.max()
        exposures = self._logger.by_slot(batch, impressions) * theta
        return Events(
            propensity=exposures.sum(axis=1),
            missing=self._actions.never_played(batch),
            attention=(theta / theta.mean())[batch.slot],
            shares=exposures,
        )

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        assert events.shares is not None
        slots, theta = self._logger.slots, self.bias.values / self.bias.values.max()
        exposures = choice.by_slot(slots) * theta
        if self._has_impressions:
            exposures *= choice.impressions.shown(slots)
        weight = exposures.sum(axis=1) / events.propensity
        slopes = (exposures - weight[:, None] * events.shares) / events.propensity[:, None]
        return Weighed(weight, slopes=slopes)
