"""Events with several slots, as a row for each: rankings (`--ccb_explore_adf`) and `--slates`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nbreplay.data.importers.events import (
    MAX_EVENT_VALUES,
    WITHOUT_LABEL,
    Event,
    Slate,
    SlotColumns,
    Sparse,
    check_offer,
    stored_zeros,
)
from nbreplay.data.importers.lines import ParseError
from nbreplay.data.importers.vowpal.names import told_apart
from nbreplay.data.reading.propensities import SMALLEST_PROPENSITY
from nbreplay.data.reading.scan import MAX_IMPRESSION_ROWS

_RANKING = SlotColumns(
    names=("impression", "position", "prefix_propensity"),
    roles={"prefix_propensity": "prefix_propensity"},
    remark="Each event of --ccb_explore_adf became an impression with a row for each slot. "
    "prefix_propensity is the product of the logged probabilities from the top slot down.",
)
_SEPARATE_CHOICES = SlotColumns(
    names=("impression", "slot", "propensity", "prefix_propensity"),
    roles={"slate_reward": "reward", "prefix_propensity": "prefix_propensity"},
    remark="Each event of --slates became an impression with a row for each slot, which chooses "
    "among its own actions. Each row repeats the slate's reward.",
)
_CUT = "events end in slots without a label. Those slots were left out."
_FIX = "Fix that event"


class Choice(NamedTuple):
    """The action that a slot showed, from 0, and its probability given the slots above."""

    place: int
    probability: float


@dataclass(slots=True)
class Slot:
    """What the log says about a slot.

    Attributes:
        included: the actions that it may show. Empty stands for all.
        line: where its faults are reported.
    """

    choice: Choice | None = None
    reward: float | None = None
    included: set[int] = field(default_factory=set)
    features: Sparse = field(default_factory=list)
    line: int = 0


@dataclass(frozen=True, slots=True)
class Offer:
    """What the slots of an event share. A tag is None where an action has none."""

    context: Sparse
    arms: list[Sparse]
    tags: Sequence[str | None]


def check_size(slots: int, actions: int, width: int, is_ranking: bool) -> None:
    """Each row of a ranking holds all actions' features, and each row of a slate only its own."""
    check_offer(actions, width)
    if not slots or not actions:
        raise ParseError(
            f"it has no {'actions' if slots else 'slots'}",
            remedy="Check where that event starts and ends",
        )
    if slots > MAX_IMPRESSION_ROWS:
        raise ParseError(
            f"it has over {MAX_IMPRESSION_ROWS:,} slots, which is the limit",
            remedy="Check where that event ends",
        )
    vectors = slots * actions if is_ranking else slots + actions
    if vectors * stored_zeros(width) > MAX_EVENT_VALUES:
        raise ParseError(
            f"its slots and actions make over {MAX_EVENT_VALUES:,} numbers, which is the limit",
            remedy="Check where that event ends, or give a smaller --hash-width",
        )


def ranking(offer: Offer, slots: list[Slot], noticed: Counter[str]) -> Slate | str:
    """An event of `--ccb_explore_adf`, whose slots take from one list of actions."""
    labelled = _down_to_last_label(slots)
    if not labelled:
        return WITHOUT_LABEL
    every_name, shown, rows = _names(offer.tags), set[int](), []
    for position, slot in enumerate(labelled):
        if slot.choice is None or slot.reward is None:
            raise ParseError(
                "a slot without a label is above one with a label",
                remedy="Give that slot its action, cost and probability",
            ).at(slot.line)
        place = slot.choice.place
        _check_ranked(slot, place, len(every_name), shown)
        names, arms = every_name, offer.arms
        if slot.included:
            places = sorted(slot.included | shown)
            names, arms = [names[at] for at in places], [arms[at] for at in places]
        shown.add(place)
        rows.append(
            Event(
                action=every_name[place],
                reward=slot.reward,
                propensity=slot.choice.probability,
                candidates=names,
                context=offer.context + slot.features,
                arms=arms,
                place=None if any(offer.tags) else names.index(every_name[place]),
                position=position,
            )
        )
    _set_prefixes(rows, labelled)
    if len(labelled) < len(slots):
        noticed[_CUT] += 1
    return Slate(rows, _RANKING)


def separate_choices(
    offer: Offer, owners: list[int], slots: list[Slot], reward: float | None
) -> Slate | str:
    """An event of `--slates`. `owners` has each action's slot."""
    if reward is None:
        return WITHOUT_LABEL
    rows = []
    for index, places in enumerate(_places_by_slot(owners, slots)):
        slot = slots[index]
        if slot.choice is None:
            raise ParseError(
                "the slate has a cost, but a slot has no action and probability", remedy=_FIX
            ).at(slot.line)
        if slot.choice.place >= len(places):
            raise ParseError(
                "a slot shows an action that it does not have",
                slot.choice.place,
                remedy="Number each slot's own actions from 0",
            ).at(slot.line)
        tags = [offer.tags[at] for at in places]
        names = [f"{index}/{name}" for name in _names(tags)]
        rows.append(
            Event(
                action=names[slot.choice.place],
                reward=reward,
                propensity=slot.choice.probability,
                candidates=names,
                context=offer.context + slot.features,
                arms=[offer.arms[at] for at in places],
                place=None if any(tags) else slot.choice.place,
                slot=index,
            )
        )
    _set_prefixes(rows, slots)
    return Slate(rows, _SEPARATE_CHOICES)


def _down_to_last_label(slots: list[Slot]) -> list[Slot]:
    ends = (count for count, slot in enumerate(slots, 1) if slot.reward is not None)
    return slots[: max(ends, default=0)]


def _check_ranked(slot: Slot, place: int, actions: int, above: set[int]) -> None:
    if (greatest := max([place, *slot.included])) >= actions:
        raise ParseError(
            "a slot names an action that the event does not have",
            greatest,
            remedy="Number the event's actions from 0",
        ).at(slot.line)
    if place in above:
        raise ParseError("two slots show the same action", place, remedy=_FIX).at(slot.line)
    if slot.included and place not in slot.included:
        cause = "a slot shows an action that it does not include"
        raise ParseError(cause, place, remedy=_FIX).at(slot.line)


def _places_by_slot(owners: list[int], slots: list[Slot]) -> list[list[int]]:
    remedy = "Give each action the number of its slot, from 0"
    if (greatest := max(owners)) >= len(slots):
        cause = "an action belongs to a slot that the event does not have"
        raise ParseError(cause, greatest, remedy=remedy).at(slots[-1].line)
    places: list[list[int]] = [[] for _ in slots]
    for place, owner in enumerate(owners):
        places[owner].append(place)
    for own, slot in zip(places, slots, strict=True):
        if not own:
            raise ParseError("a slot has no actions", remedy=remedy).at(slot.line)
    return places


def _names(tags: Sequence[str | None]) -> list[str]:
    return told_apart([tag or str(place) for place, tag in enumerate(tags)])


def _set_prefixes(rows: list[Event], slots: list[Slot]) -> None:
    product = 1.0
    for row, slot in zip(rows, slots, strict=True):
        product *= row.propensity
        if product < SMALLEST_PROPENSITY:
            raise ParseError(
                f"the product of its slots' probabilities is under {SMALLEST_PROPENSITY}",
                remedy="Check the probabilities, or keep only the upper slots of every event",
            ).at(slot.line)
        row.prefix_propensity = product
