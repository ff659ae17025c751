"""A policy's value on a log of pairs: how often its choice beats a random other candidate."""

from dataclasses import replace

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.estimators import basic
from nbreplay.estimators.comparing.difference import OwnRewardDifference
from nbreplay.estimators.differences import Difference
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.observations import ACTION, Observations, OutcomeRows
from nbreplay.estimators.weighting import Events, Weighed, Weighting
from nbreplay.policies.sampling.slates import SlateChoice

OF_PAIRS = (basic.DR, basic.SNDR, basic.SNIPS, basic.IPS, basic.DM)
"""The estimators that a log of pairs takes."""


class PairWeighting(Weighting):
    """The weighting of a pair of actions a and b, which speaks for both of them.

    With K candidates and the pair's probability p, its weight is (π(a) + π(b)) / ((K − 1)·p). Its
    reward is the chance that the policy's one of the two is the winner. The rivals that the logger
    gave an action therefore do not enter its value, and neither does the order of a pair.
    """

    name = ACTION
    needs_all_actions = True
    assumption = "who wins a pair does not depend on the other candidates"

    def __init__(self, log: Log) -> None:
        offered, has_lists = log.statistics.even_plays, bool(log.layout.get("candidates"))
        self._never = (log.statistics.plays == 0) & (offered > 0) & (not has_lists)
        self.may_lack_support = bool(self._never.any())

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        missing = self._never[batch.candidates] & batch.offered if self.may_lack_support else None
        return Events(batch.propensity * (batch.count - 1), missing)

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        first, second = _shares(choice)
        return Weighed((first + second) / events.propensity)

    def observe(
        self, outcome: OutcomeRows, weighed: Weighed, choice: SlateChoice, events: Events
    ) -> Observations:
        """It goes by the decisions alone, since a baseline of the gate keeps no true weights."""
        first, second = _shares(choice)
        is_first = np.divide(first, first + second, np.ones(len(first)), where=first + second > 0)
        rows = super().observe(outcome, self.weigh(choice, events), choice, events)
        reward, predicted = (
            is_first * won + (1 - is_first) * (1 - won)
            for won in (choice.batch.reward, rows.predicted)
        )
        return replace(rows, reward=reward, predicted=predicted)

    def difference(self, rewards: Range, baseline: float, has_model: bool) -> Difference:
        return OwnRewardDifference(rewards, baseline, has_model)


def _shares(choice: SlateChoice) -> tuple[Floats, Floats]:
    """[n] π of the logged action, and of its rival."""
    batch, shares = choice.batch, choice.decisions.distribution
    return batch.at_logged(shares), batch.at_rival(shares)
