"""The weighting by categories: v = π(c)/p(c), each summed over the actions of the logged one's."""

import numpy as np

from nbreplay.arrays import Floats, Ints, Mask, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.data.validation import RowValidator, differ
from nbreplay.estimators.catalogue.categories import Categories
from nbreplay.estimators.differences import Difference, PolicyRows
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.weighting import ActionWeighting, Events, Weighed, Weighting
from nbreplay.kernels.jit import cached_kernel
from nbreplay.policies.sampling.slates import SlateChoice

CATEGORY = "category"


def lacks_category_propensities(log: Log) -> str | None:
    if log.layout.get("category_propensity") or log.has_logging_probs or log.statistics.uniform:
        return None
    spare = log.layout.items is not None and log.layout.items.height > len(log.actions)
    return (
        "the logger's probability of the logged action's category: the role category_propensity, "
        "the role logging_probs, or a uniform logger"
        + " (if it drew evenly from all of the item table, add --all-items)"
        * spare
    )


class CategoryDifference(Difference):
    """Two policies that choose alike categories may still differ in what the model predicts."""

    def _compare(
        self, one: PolicyRows, other: PolicyRows, propensity: Floats
    ) -> tuple[Floats, Floats]:
        scores, apart = super()._compare(one, other, propensity)
        # The weights do not say whether the logger chose the same action within the category.
        return scores, np.ones(len(apart)) if one.is_logger != other.is_logger else apart


class CategoryWeighting(Weighting):
    """An action has support wherever the logger plays any action of its category."""

    name = CATEGORY
    needs_all_actions = True
    assumption = "the actions of a category earn the same"

    def __init__(self, log: Log, categories: Categories) -> None:
        self.categories, self._actions = categories, ActionWeighting(log)
        self._column = log.layout.get("category_propensity")
        self.reads = (*self._actions.reads, *log.layout.named(["category_propensity"]))
        self.may_lack_support = self._actions.may_lack_support
        of_action = categories.of_action
        self._unplayed = np.bincount(of_action, log.statistics.plays)[of_action] == 0
        # A batch of a large catalogue may list only some of its candidates.
        self._even_shares = np.bincount(of_action) / len(of_action) if log.is_large else None

    def events(self, batch: Batch, impressions: Impressions) -> Events:
        of_action = self.categories.of_action
        alike = (of_action[batch.candidates] == of_action[batch.action][:, None]) & batch.offered
        return Events(self._propensity(batch, alike), self._missing(batch, alike), shares=alike)

    def _propensity(self, batch: Batch, alike: Mask) -> Floats:
        if self._column:
            checks = RowValidator(batch.source, batch.frame)
            values = checks.numbers(self._column)
            below = (values < batch.propensity) & differ(values, batch.propensity)
            checks.flag(
                below,
                self._column,
                "is less than the row's propensity",
                "It must be the sum of the logger's probabilities over the action's category",
            )
            checks.stop()
            return values
        if batch.logging_probs.size:
            return np.asarray((batch.logging_probs * alike).sum(axis=1))
        if self._even_shares is not None:
            return np.asarray(self._even_shares[self.categories.of_action[batch.action]])
        return np.asarray(np.count_nonzero(alike, axis=1) / batch.count)

    def _missing(self, batch: Batch, alike: Mask) -> Mask | None:
        missing = self._actions.unsupported_candidates(batch)
        if missing is None:
            return None
        if batch.logging_probs.size:
            of_candidate = read_only(self.categories.of_action[batch.candidates])
            played = read_only(batch.offered & ~missing)
            last_row = np.full(self.categories.count, -1)
            _keep_unplayed_categories(of_candidate, played, last_row, missing)
        else:
            missing &= self._unplayed[batch.candidates] | (batch.propensity == 1)[:, None]
        missing &= ~alike
        return missing if missing.any() else None

    def weigh(self, choice: SlateChoice, events: Events) -> Weighed:
        assert events.shares is not None
        share = (choice.decisions.distribution * events.shares).sum(axis=1)
        return Weighed(share / events.propensity)

    def difference(self, rewards: Range, baseline: float, has_model: bool) -> Difference:
        return CategoryDifference(rewards, baseline, has_model)


@cached_kernel
def _keep_unplayed_categories(category: Ints, played: Mask, last_row: Ints, missing: Mask) -> None:
    """Clear `missing` for each candidate whose category has a played candidate in the same row."""
    for row in range(len(category)):
        for place in range(category.shape[1]):
            if played[row, place]:
                last_row[category[row, place]] = row
        for place in range(category.shape[1]):
            if last_row[category[row, place]] == row:
                missing[row, place] = False
