"""Labels as text: the words before a line's first bar, or a JSON event's `_label`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from nbreplay.data.importers.lines import ParseError, number, probability
from nbreplay.data.reading.shape import MAX_CANDIDATES

CCB = "conditional contextual bandits (--ccb_explore_adf)"
SLATES = "slates (--slates)"
CATS = "continuous actions (--cats)"

_LABEL = re.compile(r"\d+:[^:]+:(?!\d\d)[^:]+")
"""A word that is surely meant as a label. A time of day is not one."""
_NO_PROBABILITY = re.compile(r"[^:]+:[^:]+(:0\.?0*)?")


class Label(NamedTuple):
    action: str
    reward: float
    propensity: float


def is_comment(line: str) -> bool:
    return line[0] == "#" and "|" not in line


def label_words(line: str, tag_at_bar: bool = True) -> list[str]:
    """The words before the first bar, without what precedes a tab, and without the tag.

    The last word is a tag if it starts with an apostrophe, or if it touches the bar.
    """
    head = line.partition("|")[0]
    if not head:
        return []
    before, tab, after = head.partition("\t")
    if tab:
        head = f"{before} {after}" if before.strip() == "shared" else after
    words = [word for word in head.strip("\t ").split(" ") if word]
    if not words or words == ["shared"]:
        return words
    is_tag = words[-1][0] == "'" or (tag_at_bar and head[-1] not in "\t ")
    return words[:-1] if is_tag else words


def overlooked_words(line: str) -> list[str]:
    """The words of a label that Vowpal Wabbit misses, as it touches the bar or precedes a tab."""
    for words in (label_words(line, tag_at_bar=False), label_words(line.replace("\t", " "))):
        if any(map(_LABEL.fullmatch, words)):
            return words
    return []


def has_cost(words: list[str]) -> bool:
    return ":" in "".join(words)


def only_label(words: list[str]) -> Label | None:
    """The one `action:cost:probability`. Beside it, actions may have a cost but no probability."""
    costed = [word for word in words if ":" in word]
    if not costed:
        return None
    if len(costed) > 1:
        costed = [word for word in costed if not _NO_PROBABILITY.fullmatch(word)] or costed[:1]
    if len(costed) > 1:
        raise ParseError("it has more than one label", " ".join(words))
    parts = costed[0].split(":")
    if len(parts) != 3:
        raise ParseError("its label is not action:cost:probability", costed[0])
    return labelled(*parts)


def labelled(action: str, cost: object, chance: object) -> Label:
    return Label(action, 0.0 - number(cost, "the cost"), probability(chance))


def action_number(text: str) -> str:
    if not (text.isascii() and text.isdigit() and len(text) < 9 and int(text) <= MAX_CANDIDATES):
        raise ParseError(
            f"an action is not a whole number from 1 to {MAX_CANDIDATES:,}, or 0",
            text,
            remedy="Number the actions. If that word is a tag, start it with an apostrophe",
        )
    return str(int(text))


def other_problem(name: str) -> ParseError:
    return ParseError(
        f"it is an event of {name}, and not of a bandit with one choice among actions",
        remedy="Write such events as a table, with a row for each choice, and import that",
    )


def refuse_other_problems(words: list[str]) -> None:
    if words[0] in ("ccb", "slates"):
        raise other_problem(CCB if words[0] == "ccb" else SLATES)
    if words[0] == "ca" and len(words) > 1:
        raise other_problem(CATS)


def are_for_eval(labels: Iterable[list[str]]) -> bool | None:
    """Whether each label starts with another policy's action, or None if they do not show.

    `3 1:0:0.5` could also offer the actions 3 and 1. `3 3:0:0.5` decides it, unless another
    label rules it out. The labels are read for as long as they fit.
    """
    agrees = False
    for first, *rest in filter(has_cost, labels):
        actions = [word.partition(":")[0] for word in rest]
        is_list = len(actions) > 1 and (first not in actions or len(set(actions)) < len(actions))
        if ":" in first or is_list:
            return False
        agrees |= first in actions
    return agrees or None
