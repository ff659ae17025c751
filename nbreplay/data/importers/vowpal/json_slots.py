"""Vowpal Wabbit's JSON for `--ccb_explore_adf` and `--slates`."""

from collections import Counter
from typing import Any

from nbreplay.data.importers.events import Slate
from nbreplay.data.importers.lines import ParseError, probability
from nbreplay.data.importers.vowpal.json_features import Example, Pairs
from nbreplay.data.importers.vowpal.json_labels import Marks
from nbreplay.data.importers.vowpal.labels import CCB, SLATES
from nbreplay.data.importers.vowpal.names import REPEATED_TAGS, as_id
from nbreplay.data.importers.vowpal.slot_labels import (
    index,
    owner_of,
    reward_of,
    slate_reward,
    slot_of,
)
from nbreplay.data.importers.vowpal.slots import (
    Choice,
    Offer,
    Slot,
    check_size,
    ranking,
    separate_choices,
)


def has_slots(event: Marks) -> bool:
    is_named = _words(event, "ccb shared") or _words(event, "slates shared")
    return bool(event.get("_slots") or event.get("_outcomes") or is_named)


def kind_of_slots(event: Marks, candidates: list[Example]) -> str:
    """Only a slate's actions name their slots, and only a slate has one cost for all of them."""
    if any("_slot_id" in each.marks or _words(each.marks, "slates action") for each in candidates):
        return SLATES
    labels = [*_objects(event, "_slots"), *_objects(event, "_outcomes")]
    keys = {key.lower() for pairs in labels for key, _ in pairs}
    has_one_cost = event.get("_label_cost") is not None and "_label_cost" not in keys
    return SLATES if has_one_cost and "_a" in keys else CCB


def slate_of(
    kind: str, context: Example, candidates: list[Example], width: int, noticed: Counter[str]
) -> Slate | str:
    check_size(len(_objects(context.marks, "_slots")), len(candidates), width, kind == CCB)
    slots = _slots(context.marks, "ccb slot" if kind == CCB else "slates slot", width)
    tags = [as_id(each.marks.get("_tag")) for each in candidates]
    offer = Offer(context.features, [each.features for each in candidates], tags)
    if kind == CCB:
        owners = [0] * len(tags)
        event = ranking(offer, slots, noticed)
    else:
        owners = [_owner(each.marks) for each in candidates]
        event = separate_choices(offer, owners, slots, _slate_reward(context.marks))
    tagged = [(owner, tag) for owner, tag in zip(owners, tags, strict=True) if tag]
    if isinstance(event, Slate) and len(set(tagged)) < len(tagged):
        noticed[REPEATED_TAGS] += 1
    return event


def _objects(event: Marks, key: str) -> list[Pairs]:
    found = event.get(key) or []
    if not isinstance(found, list) or not all(type(each) is tuple for each in found):
        raise ParseError(f"its {key} is not a list of objects")
    return found


def _words(marks: Marks, start: str) -> list[str]:
    """The words of a `_label` that is written as in the text format, and starts in that way."""
    words = text.split() if isinstance(text := marks.get("_label"), str) else []
    return words if words[:2] == start.split() else []


def _owner(marks: Marks) -> int:
    if words := _words(marks, "slates action"):
        return owner_of(words)
    return index(marks.get("_slot_id", 0), "a _slot_id")


def _slate_reward(event: Marks) -> float | None:
    if (cost := event.get("_label_cost")) is not None:
        return reward_of(cost)
    return slate_reward(_words(event, "slates shared"))


def _slots(event: Marks, start: str, width: int) -> list[Slot]:
    """An entry of `_outcomes` adds to the slot at its own place, or replaces its label."""
    examples = [Example(pairs, width) for pairs in _objects(event, "_slots")]
    outcomes = [Example(pairs, width).marks for pairs in _objects(event, "_outcomes")]
    _check_outcomes([each.marks for each in examples], outcomes)
    slots = []
    for example in examples:
        words = _words(example.marks, start)
        if not words and (label := example.marks.get("_label")):
            raise ParseError(f"a slot's _label does not start with {start}", label)
        slot = slot_of(words) if words else Slot()
        slot.features = example.features
        _add_label(slot, example.marks)
        slots.append(slot)
    for slot, marks in zip(slots, outcomes, strict=False):
        _add_label(slot, marks)
    return slots


def _check_outcomes(slots: list[Marks], outcomes: list[Marks]) -> None:
    remedy = "List one outcome for each slot, in the order of _slots"
    if len(outcomes) > len(slots):
        raise ParseError("it has more _outcomes than _slots", remedy=remedy)
    ids = [str(each["_id"]) if "_id" in each else None for each in slots]
    known = set(ids) - {None}
    for own, outcome in zip(ids, outcomes, strict=False):
        if (named := str(outcome.get("_id"))) in known and named != own:
            raise ParseError("an outcome has the _id of another slot", named, remedy=remedy)


def _add_label(slot: Slot, marks: Marks) -> None:
    """The first of `_a` is the action that was shown."""
    slot.included |= {index(each, "an entry of _inc") for each in _listed(marks.get("_inc"))}
    actions, chances = _listed(marks.get("_a")), _listed(marks.get("_p"))
    if len(actions) != len(chances):
        raise ParseError("a slot's _a and _p differ in length")
    if actions:
        slot.choice = Choice(index(actions[0], "a slot's action"), probability(chances[0]))
    if (cost := marks.get("_label_cost")) is not None:
        slot.reward = reward_of(cost)
        if slot.choice is None:
            raise ParseError("a slot has a cost, but no _a and _p")


def _listed(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]
