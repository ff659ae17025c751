"""The labels of Vowpal Wabbit's JSON, in their three forms."""

from typing import Any

from nbreplay.data.importers.lines import ParseError
from nbreplay.data.importers.vowpal.labels import (
    Label,
    continuous_actions,
    labelled,
    only_label,
    refuse_other_problems,
)

Marks = dict[str, Any]
"""An object's keys that are no features. Those of its label are in lower case."""
_LABEL_KEYS = frozenset(("_label", "_label_cost", "_label_probability"))


def refuse_ranges(event: Marks) -> None:
    if "_label_ca" in event:
        raise continuous_actions()


def text_label(marks: Marks) -> list[str]:
    """The words of a `_label` that is written as in the text format."""
    if not isinstance(text := marks.get("_label"), str):
        return []
    if words := text.split():
        refuse_other_problems(words)
    return words


def label_of(marks: Marks) -> Label | None:
    """From `_label` as text or as an object, or else from `_label_cost` and its like."""
    if label := only_label(text_label(marks)):
        return label
    if isinstance(whole := marks.get("_label"), tuple):
        marks = {f"_label_{key.lower()}": value for key, value in whole}
    elif not isinstance(whole, str | None):
        raise ParseError("its _label is not an action, a cost and a probability", whole)
    cost, chance = marks.get("_label_cost"), marks.get("_label_probability")
    if cost is None and chance is None:
        return None
    action = _whole(marks.get("_label_action"))
    return labelled("" if action is None else str(action), cost, chance)


def chosen(event: Marks, candidates: list[Marks]) -> tuple[int, Label] | None:
    """The chosen candidate's place from 0, and its label.

    A label is in its candidate, or else in the event. There `_labelIndex` says whose it is, and
    without that, the label's action does, which counts from 1.
    """
    found = {
        (_whole(marks.get("_labelindex", place)), label)
        for place, marks in enumerate(candidates)
        if not _LABEL_KEYS.isdisjoint(marks) and (label := label_of(marks))
    }
    if label := label_of(event):
        index = _whole(event.get("_labelindex"))
        if index is None and label.action.isdecimal():
            index = int(label.action) - 1
        found.add((index, label))
    if len({(place, label.reward, label.propensity) for place, label in found}) > 1:
        raise ParseError("it has more than one label")
    if not found:
        return None
    place, label = found.pop()
    if place is None or not 0 <= place < len(candidates):
        raise ParseError("its _labelIndex names no candidate", "" if place is None else place)
    return place, label


def _whole(value: object) -> int | None:
    if value is None or type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    raise ParseError("its _labelIndex or its action is not a whole number", value)
