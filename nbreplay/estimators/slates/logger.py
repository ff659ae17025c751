"""What a log says about how its logger filled whole slates."""

from functools import cached_property

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.data.log import Log
from nbreplay.data.reading.propensities import PropensityReader
from nbreplay.data.validation import RowValidator, differ
from nbreplay.kernels.plackett_luce import MAX_SLOTS, slot_probabilities
from nbreplay.policies.sampling.sampler import BY_ODDS
from nbreplay.policies.sampling.slates import given_above

_OF_SLATES = ("prefix_propensity", "slate_propensity", "logging_scores")
_OR_SCORES = "or the logger's scores with --map logging_scores=COLUMN"
_ENOUGH_REPEATS = 0.3
"""Of those that independent slots would give. Fewer are accidents in a ranking."""


class SlateLogger:
    """The logger's probabilities of prefixes, of slates, and of an item in each slot.

    Each comes from its own column, from the logger's scores, or from knowing that the logger was
    uniform or drew its slots independently. A method `lacks_...` says what to give where none will
    do, and is None otherwise.

    Attributes:
        slots: the most that an impression has.
        is_stated: whether the user has mapped any of the logger's probabilities of slates.
    """

    def __init__(self, log: Log) -> None:
        self._log, self._layout = log, log.layout
        self._reader = PropensityReader(log.layout, log.shape)
        self.is_ranking = log.layout.get("position") is not None
        self.is_uniform = log.statistics.uniform and log.layout.has_slot_propensities
        self.slots = log.shape.slots if self.is_ranking else log.statistics.longest_impression
        self.reads = tuple(log.layout.named(_OF_SLATES))
        self.is_stated = bool(self.reads)

    def lacks_slots(self) -> str | None:
        if self.slots > MAX_SLOTS:
            return f"at most {MAX_SLOTS} slots in an impression, and the log has {self.slots:,}"
        return None

    def lacks_marginals(self) -> str | None:
        if self._layout.get("slate_reward"):
            return "a reward for each slot, and the log has one for the whole slate"
        return self._lacks_propensity()

    def _lacks_propensity(self) -> str | None:
        if self._layout.has_slot_propensities:
            return None
        return (
            "the logged item's probability in its slot. Name that column with --map "
            f"propensity=COLUMN, {_OR_SCORES}"
        )

    def _lacks_impressions(self) -> str | None:
        if broken := self._log.statistics.broken_impression:
            return (
                f"whole impressions, and the one at {broken}, lacks an upper slot or fills one "
                "twice. Keep or leave out all of an impression's rows"
            )
        if self._layout.get("impression"):
            return self.lacks_slots()
        return (
            "to know which rows were shown together. Name that column with --map impression=COLUMN"
        )

    def lacks_prefixes(self) -> str | None:
        if self._layout.get("slate_reward"):
            return self.lacks_marginals()
        return self._lacks_impressions() or self._lacks_role(
            "prefix_propensity", "the probability of the slots from the top down to each row's"
        )

    def lacks_slates(self) -> str | None:
        if self._layout.get("slate_propensity"):
            return self._lacks_impressions()
        return self._lacks_impressions() or self._lacks_role(
            "slate_propensity", "the probability of the whole slate"
        )

    def _lacks_role(self, role: str, what: str) -> str | None:
        if self._layout.named(["prefix_propensity", "logging_scores"]):
            return None
        if self.is_uniform or self.is_independent:
            return None
        return f"{what}. Name that column with --map {role}=COLUMN, {_OR_SCORES}"

    def lacks_pairs(self) -> str | None:
        """The pseudo-inverse needs the probabilities of pairs of slots. Two loggers give them."""
        if lacking := self._lacks_impressions() or self._lacks_propensity():
            return lacking
        if self.is_uniform or self.is_independent:
            return None
        return (
            "a logger that drew its slots independently, or whole rankings uniformly. On other "
            "rankings it is biased. If each slot was a choice of its own, say --map position="
        )

    def lacks_slot_propensities(self) -> str | None:
        if not self.is_ranking:
            return "each row's slot. Name that column with --map position=COLUMN"
        if self._layout.get("slate_reward"):
            return self.lacks_marginals()
        if self.is_uniform or self._layout.named(["slot_propensities", "logging_scores"]):
            return self.lacks_slots()
        return (
            "the logged item's probability in every slot, as a list. Name that column with --map "
            f"slot_propensities=COLUMN, {_OR_SCORES}"
        )

    @cached_property
    def is_independent(self) -> bool:
        """Whether each slot was drawn by itself, as far as the log's sample shows.

        A stated probability of the slate decides it. Otherwise it takes a log without positions,
        or one in which neighbouring slots repeat an item about as often as independent ones would.
        """
        layout = self._layout
        if not layout.has_slot_propensities or self._lacks_impressions():
            return False
        if not self.is_ranking and not self.is_stated:
            return True
        repeats = lower_rows = 0.0
        for batch in self._log.sample_of(self.reads, logged_only=False):
            impressions = Impressions(batch, layout)
            if self.is_stated:
                product = impressions.at_bottom(
                    impressions.down_to(batch.propensity, multiply=True)
                )
                if (np.abs(self.slate(batch, impressions) / product - 1) > 0.02).any():
                    return False
            follows = (batch.row > batch.first_row) & (batch.action == np.roll(batch.action, 1))
            repeats += float((follows / batch.propensity).sum())
            lower_rows += np.count_nonzero(batch.row > batch.first_row)
        return self.is_stated or repeats > _ENOUGH_REPEATS * lower_rows

    def prefix(self, batch: Batch, impressions: Impressions) -> Floats:
        """[n] the probability of what was logged, from the top slot down to the row's."""
        checks = RowValidator(batch.source, batch.frame)
        if column := self._layout.get("prefix_propensity"):
            values = checks.numbers(column)
            remedy = "It must be the product of the slots' probabilities given those above"
            above = impressions.above(values, 1.0)
            checks.flag(values > 1.01 * above, column, "grows from one slot to the next", remedy)
            if self._layout.has_slot_propensities and self._layout.logging != "estimate":
                wrong = (impressions.slot == 0) & differ(values, batch.propensity)
                checks.flag(wrong, column, "is not the propensity in the top slot", remedy)
            checks.stop()
            return values
        if column := self._layout.get("logging_scores"):
            rates = self._reader.rates(checks, batch.count, batch.candidates.shape[1])
            by_odds = np.full(len(batch), BY_ODDS)
            own = batch.at_logged(given_above(rates, by_odds, batch, impressions))
        elif self.is_independent:
            own = batch.propensity
        else:
            own = 1 / (batch.count - batch.slot)
        if self.is_ranking and (column or not self.is_independent):
            remedy = (
                "A ranking shows an item once. If its slots were drawn apart, say --map position="
            )
            checks.flag(impressions.repeats(), self._layout.columns["action"], "repeats", remedy)
        checks.stop()
        return np.maximum(impressions.down_to(own, multiply=True), 1e-90)

    def slate(self, batch: Batch, impressions: Impressions) -> Floats:
        """[n] the probability of the row's whole impression."""
        if not (column := self._layout.get("slate_propensity")):
            return impressions.at_bottom(self.prefix(batch, impressions))
        checks = RowValidator(batch.source, batch.frame)
        values = checks.numbers(column)
        wrong = np.abs(values / values[impressions.first] - 1) > 0.01
        checks.flag(wrong, column, "differs within an impression", "Repeat the slate's on each row")
        checks.stop()
        return values

    def by_slot(self, batch: Batch, impressions: Impressions) -> Floats:
        """[n, slots] the logged item's probability in each slot that its impression has."""
        checks = RowValidator(batch.source, batch.frame)
        if column := self._layout.get("slot_propensities"):
            found = self._reader.by_slot(checks, batch.slot)
            wrong = differ(found[np.arange(len(batch)), batch.slot], batch.propensity)
            remedy = "List this row's item's probability in each slot, from the top"
            checks.flag(wrong, column, "does not give the row's slot its propensity", remedy)
        elif self._layout.get("logging_scores"):
            rates = self._reader.rates(checks, batch.count, batch.candidates.shape[1])
            found = slot_probabilities(rates, batch.count, batch.slot, batch.logged, self.slots)[1]
        else:
            found = (np.arange(self.slots) < batch.count[:, None]) / batch.count[:, None]
        checks.stop()
        return found * impressions.shown(self.slots) if self._layout.get("impression") else found
