"""Labels as text: the words before a line's first bar, or a JSON event's `_label`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from nbreplay.data.importers.lines import FatalParseError, ParseError, number, probability
from nbreplay.data.reading.shape import MAX_CANDIDATES

CCB = "conditional contextual bandits (--ccb_explore_adf)"
SLATES = "slates (--slates)"
SINGLE = "single choices (--cb or --cb_adf)"
SLOT_KINDS = {"ccb": CCB, "slates": SLATES}
"""By the word that starts each of their lines."""

_SLOT_KIND = re.compile(r"(?:[^|\t]*\t)? *(ccb|slates)[ \t]+(?:shared|action|slot)\b")
_LABEL = re.compile(r"\d+:[^:]+:(?!\d\d)[^:]+")
"""A word that is surely meant as a label. A time of day is not one."""
_NO_PROBABILITY = re.compile(r"[^:]+:[^:]+(:0\.?0*)?")


class Label(NamedTuple):
    action: str
    reward: float
    propensity: float


def is_comment(line: str) -> bool:
    return line[0] == "#" and "|" not in line


def slot_kind(line: str) -> str | None:
    """The key of `SLOT_KINDS` that starts the line, if any."""
    return found[1] if (found := _SLOT_KIND.match(line)) else None


def is_of_single_choice(line: str) -> bool:
    """Whether a line without a `slot_kind` is shared or has a label, as for `--cb_adf`."""
    words = label_words(line)
    return words[:1] == ["shared"] or any(map(_LABEL.fullmatch, words))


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


def continuous_actions() -> ParseError:
    return ParseError(
        "it is an event of continuous actions (--cats), and not of a bandit with one choice among "
        "actions",
        remedy="Write such events as a table, with a row for each choice, and import that",
    )


def mixed_kinds(found: str, expected: str) -> ParseError:
    """Skipping keeps single choices or stops, so a mix's order never decides what is kept."""
    fault = ParseError if expected == SINGLE else FatalParseError
    return fault(
        f"it is an event of {found}, in an import of {expected}",
        remedy="Put each kind into files of its own, and import them separately",
    )


def refuse_other_problems(words: list[str]) -> None:
    if words[0] in SLOT_KINDS:
        raise mixed_kinds(SLOT_KINDS[words[0]], SINGLE)
    if words[0] == "ca" and len(words) > 1:
        raise continuous_actions()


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
