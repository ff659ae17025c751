"""Each row's propensity, from whichever of the logger's probabilities the log holds."""

import numpy as np

from nbreplay.arrays import Array, Floats, Ints, constant, matrix
from nbreplay.data.reading.shape import LogShape
from nbreplay.data.schema.roles import Layout
from nbreplay.data.validation import RowValidator, differ
from nbreplay.errors import require
from nbreplay.kernels.plackett_luce import MAX_SLOTS, rates_of, slot_probabilities

SMALLEST_PROPENSITY = 1e-30
_EVENTS = {
    "propensity": "the logged action",
    "prefix_propensity": "this slot's action together with those above it",
    "slate_propensity": "the whole slate",
    "category_propensity": "the logged action's category",
}
_OTHER_TEMPERATURE = "Check --logging-temperature, and that the scores follow the candidates"


class PropensityReader:
    """The reader of the logger's probabilities, which checks all those that are in a frame.

    A propensity is the probability of the logged action in its slot. Where a log has only those of
    prefixes or of slates, the probability given the slots above, or the slate's, stands in for it.
    That decides which rows teach a learner, and enters no estimate.
    """

    def __init__(self, layout: Layout, shape: LogShape) -> None:
        self._layout, self._shape = layout, shape

    def __call__(self, checks: RowValidator, count: Ints, logged: Ints, slot: Ints) -> Floats:
        layout, role, read = self._layout, self._layout.propensity_role, checks.frame.columns
        stated = {each: self._stated(checks, each) for each in _EVENTS if layout.get(each) in read}
        if layout.continuous and layout.logging == "uniform":
            low, high = layout.continuous
            return self._uniform(checks, constant(high - low, len(count)), stated.get("propensity"))
        if layout.logging == "uniform":
            count = np.maximum(count * (count - 1) // 2 if layout.has_pairs else count, 1)
            return self._uniform(checks, count, stated.get("propensity"))
        if role == "logging_scores":
            return self._from_scores(checks, count, logged, slot)
        if role == "slot_propensities":
            stated[role] = self.by_slot(checks, slot)[np.arange(len(slot)), slot]
        if role == "prefix_propensity":
            return _given_above(stated[role], slot)
        if role and layout.get("logging_scores") in read:
            top = self.rates(checks, count)[np.arange(len(slot)), logged]
            cause = "does not give the top slot's action its propensity"
            wrong = (slot == 0) & differ(top, stated[role])
            checks.flag(wrong, layout.columns["logging_scores"], cause, _OTHER_TEMPERATURE)
        return stated[role] if role else constant(np.nan, len(count))

    def _stated(self, checks: RowValidator, role: str) -> Floats:
        column = self._layout.columns[role]
        values = checks.numbers(column)
        remedy = f"It must be the probability of {_EVENTS[role]}: fix it, map another column"
        if self._layout.continuous:
            remedy = "It must be the logger's density at the logged action: fix it"
            checks.flag(values < SMALLEST_PROPENSITY, column, "is not a positive density", remedy)
        elif not SMALLEST_PROPENSITY <= values.min(initial=1) <= values.max(initial=1) <= 1:
            checks.flag((values <= 0) | (values > 1), column, "is outside (0, 1]", remedy)
            tiny = values < SMALLEST_PROPENSITY
            checks.flag(tiny, column, f"is under {SMALLEST_PROPENSITY}", remedy)
        return values

    def _uniform(self, checks: RowValidator, count: Array, stated: Floats | None) -> Floats:
        """`count` is the number of candidates or of their pairs, or the length of a range."""
        if stated is not None:
            remedy = "Leave out --logging uniform, ignore the column with --map propensity="
            wrong = np.abs(stated * count - 1) > 0.02
            checks.flag(wrong, self._layout.columns["propensity"], "is not uniform", remedy)
        return np.asarray(1 / count)

    def rates(self, checks: RowValidator, count: Ints, width: int | None = None) -> Floats:
        """[n, K] the softmax of the logger's scores."""
        layout, shape = self._layout, self._shape
        require(
            shape.slots <= MAX_SLOTS,
            f"{checks.source.name}: column {layout.get('position')!r} makes {shape.slots:,} slots, "
            f"and logging_scores can fill {MAX_SLOTS}. Log the propensities themselves.",
        )
        column = layout.columns["logging_scores"]
        scores = np.nan_to_num(checks.per_candidate(column, count, width or shape.width_for(count)))
        return rates_of(scores, np.maximum(count, 1), layout.logging_temperature, shape.slots)

    def _from_scores(self, checks: RowValidator, count: Ints, logged: Ints, slot: Ints) -> Floats:
        rates, slots = self.rates(checks, count), self._shape.slots
        by_slot = slot_probabilities(rates, np.maximum(count, 1), slot, logged, slots)[1]
        found = np.minimum(by_slot[np.arange(len(slot)), slot], 1)
        cause = f"gives the logged action a probability under {SMALLEST_PROPENSITY} in its slot"
        column = self._layout.columns["logging_scores"]
        checks.flag(found < SMALLEST_PROPENSITY, column, cause, _OTHER_TEMPERATURE)
        return found

    def by_slot(self, checks: RowValidator, slot: Ints) -> Floats:
        """[n, slots] `slot_propensities`, with 0 for the slots that a list does not reach."""
        column = self._layout.columns["slot_propensities"]
        lists = checks.present(column)
        values = matrix(lists, self._shape.slots)[0]
        checks.finite(column, values)
        own = values[np.arange(len(slot)), slot]
        wrong = (values.min(axis=1) < 0) | (values.sum(axis=1) > 1.01) | (own < SMALLEST_PROPENSITY)
        remedy = "List this row's item's probability in each slot, from the top"
        checks.flag(wrong, column, "is not one item's probabilities of the slots", remedy)
        return values


def _given_above(prefix: Floats, slot: Ints) -> Floats:
    follows = np.append(False, slot[1:] == slot[:-1] + 1)
    above = np.maximum(np.roll(prefix, 1), SMALLEST_PROPENSITY)
    return np.minimum(np.where(follows, prefix / above, prefix), 1)
