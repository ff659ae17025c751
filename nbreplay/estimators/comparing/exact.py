"""A policy's value on a table with every outcome, where nothing has to be estimated."""

from dataclasses import replace

import numpy as np

from nbreplay.arrays import constant
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.estimators.basic import SNIPS
from nbreplay.estimators.comparing.difference import OwnRewardDifference
from nbreplay.estimators.differences import Difference
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.observations import Observations, OutcomeRows
from nbreplay.estimators.weighting import Events, Weighed, Weighting
from nbreplay.policies.sampling.slates import SlateChoice

EVERY_OUTCOME = "every outcome"


class Exact(SNIPS):
    """The mean over the rows of Σ π(b)·r(b). Its interval is for new rows like the table's."""

    weighting = EVERY_OUTCOME


class EveryOutcomeWeighting(Weighting):
    """A row's reward is that of the policy's own choice, and its weight is 1.

    The weight is 0 where that choice is not on offer.
    """

    name = EVERY_OUTCOME
    needs_all_actions = True
    assumption = "the table's outcomes are those that the actions would have"
    has_propensities = False

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        return Events(constant(1.0, len(batch)), None)

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        return Weighed(choice.decisions.distribution.sum(axis=1).round())

    def observe(
        self, outcome: OutcomeRows, weighed: Weighed, choice: SlateChoice, events: Events
    ) -> Observations:
        """It goes by the decisions alone, since a baseline of the gate keeps no true weights."""
        assert outcome.predicted is not None
        out = choice.decisions
        earned = np.einsum("nk,nk->n", out.distribution, outcome.predicted)
        rows = replace(outcome.logger, reward=earned, predicted=earned, direct=earned)
        return replace(rows, weight=self.weigh(choice, events).weight, accepted=out.accepted)

    def difference(self, rewards: Range, baseline: float, has_model: bool) -> Difference:
        return OwnRewardDifference(rewards, baseline, has_model=True)
