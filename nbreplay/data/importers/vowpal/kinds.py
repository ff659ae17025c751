"""Which of Vowpal Wabbit's text formats a file has."""

import itertools
import re
from collections.abc import Iterator, Sequence

from nbreplay.data.importers.lines import numbered_lines
from nbreplay.data.importers.vowpal.labels import (
    are_for_eval,
    has_cost,
    is_comment,
    is_of_single_choice,
    label_words,
    overlooked_words,
    slot_kind,
)
from nbreplay.errors import InputError
from nbreplay.storage.paths import PathLike

KINDS = ("cb", "cb_adf", "eval")
CB_OR_EVAL, CB_OR_ADF = "cb or eval", "cb or cb_adf"
WITH_SLOTS = {"ccb": "ccb_explore_adf", "slates": "slates"}
"""The kinds that every line names, with their flags in Vowpal Wabbit."""
_LOOKED_AT = 2000
_LOOKS_WRONG = {
    "cb": ("cb_adf", "eval", *WITH_SLOTS),
    "cb_adf": ("cb", "eval", CB_OR_EVAL, *WITH_SLOTS),
    "eval": ("cb_adf", *WITH_SLOTS),
    "ccb": ("slates", CB_OR_EVAL, CB_OR_ADF),
    "slates": (CB_OR_EVAL, CB_OR_ADF),
}
_OF_SEVERAL_LINES = ("shared", *WITH_SLOTS)
_JSON = re.compile(r'^\s*\[?\s*\{\s*"', re.MULTILINE)
_SMALL_NUMBER = re.compile(r"[0-9]{1,6}")
_CERTAIN = re.compile(r"\S+:1(\.0*)?")


def kinds_of(paths: Sequence[PathLike]) -> dict[str, PathLike]:
    """Each kind that the files show, with a file of it. Some show only that it is one of two."""
    return {kind: path for path in reversed(paths) if (kind := _kind_of(path))}


def common_kind(found: dict[str, PathLike]) -> str:
    if conflict := _conflict(found):
        raise InputError(conflict)
    if sure := next((kind for kind in (*KINDS, *WITH_SLOTS) if kind in found), None):
        return sure
    if CB_OR_ADF in found:
        raise InputError(
            f"{found[CB_OR_ADF]}: its events may have one line each, or several. Give --kind cb "
            "or --kind cb_adf."
        )
    return "cb"


def doubt_about(kind: str, found: dict[str, PathLike]) -> str:
    """What speaks against reading the files as `kind`, if anything.

    No fault of a line suggests a kind. This goes by the files, so it never leads in a circle.
    """
    if conflict := _conflict(found):
        return conflict
    for other in _LOOKS_WRONG[kind]:
        if other in found:
            return f"{found[other]} looks like the kind {other}, and not {kind}. Leave out --kind."
    return ""


def _conflict(found: dict[str, PathLike]) -> str:
    for one, others in _LOOKS_WRONG.items():
        for other in others:
            if one in found and other in found:
                return (
                    f"{found[one]} looks like the kind {one}, and {found[other]} like {other}. "
                    "Their labels mean different things, so import them separately."
                )
    return ""


def lists_touch_the_bar(path: PathLike) -> bool:
    """Whether a list of actions ends in a label that touches the bar, as in `1 2:0:0.5|`.

    Then the file's writer puts no space there, and the `2` of `1:0:0.5 2|` is no tag either.
    """
    return any(
        not has_cost(label_words(line)) and len(overlooked_words(line)) > 1
        for line in itertools.islice(_lines(path), _LOOKED_AT)
    )


def tags_look_like_actions(path: PathLike) -> bool:
    """Whether every line's tag is a number that could be the last of its actions."""
    tags, greatest = [], 0
    for line in itertools.islice(filter(None, _lines(path)), _LOOKED_AT):
        words, with_tag = label_words(line), label_words(line, tag_at_bar=False)
        if not has_cost(words):
            continue
        *actions, tag = names = [word.partition(":")[0] for word in with_tag]
        if with_tag == words or tag in actions or not all(map(_SMALL_NUMBER.fullmatch, names)):
            return False
        tags.append(int(tag))
        greatest = max(greatest, *map(int, actions))
    return bool(tags) and max(tags) <= greatest + 1


def _lines(path: PathLike) -> Iterator[str]:
    return (text for _, text in numbered_lines(path))


def _words(line: str) -> list[str]:
    words = label_words(line)
    return words if has_cost(words) else overlooked_words(line) or words


def _kind_of(path: PathLike) -> str | None:
    """None if it makes no difference, as where no event has a choice."""
    lines = list(itertools.islice(_lines(path), _LOOKED_AT))
    if _JSON.search("\n".join(itertools.islice(filter(None, lines), 2))):
        raise InputError(f"{path}: it holds JSON. Import it with `nbreplay import dsjson`.")
    if named := _kind_with_slots(lines):
        return named
    blocks = [
        [_words(line) for line in block if not is_comment(line)]
        for filled, block in itertools.groupby(lines, bool)
        if filled
    ]
    if any(words and words[0] in _OF_SEVERAL_LINES for block in blocks for words in block):
        return "cb_adf"
    if kind := _kind_of_blocks(blocks):
        return kind
    if all(len(block) <= 1 and all(map(_is_certain, block)) for block in blocks):
        return None
    return {True: "eval", False: "cb", None: CB_OR_EVAL}[are_for_eval(map(_words, _lines(path)))]


def _kind_with_slots(lines: list[str]) -> str | None:
    """The kind of the first event that shows one, if that event has slots."""
    for _, group in itertools.groupby(lines, bool):
        block = list(group)
        if named := next(filter(None, map(slot_kind, block)), None):
            return named
        if any(map(is_of_single_choice, block)):
            break
    return None


def _kind_of_blocks(blocks: list[list[list[str]]]) -> str | None:
    """An event of several lines has one label, often of the action 0, and lists no actions."""
    labels = [[words for words in block if has_cost(words)] for block in blocks]
    pairs = list(zip(labels, blocks, strict=True))
    zeros = [words[0].startswith("0:") for own in labels for words in own]
    if all(zeros) and any(0 < len(own) < len(block) for own, block in pairs):
        return "cb_adf"
    fitting = sum(len(own) == 1 and len(block) > 1 for own, block in pairs)
    unfit = sum(len(own) > 1 or any(map(_lists_actions, own)) for own in labels)
    if fitting <= unfit:
        return None
    cut_off = any(len(block) == 1 and not _is_certain(block[0]) for block in blocks[:-1])
    return "cb_adf" if len(blocks) > 1 and (any(zeros) or not cut_off) else CB_OR_ADF


def _lists_actions(words: list[str]) -> bool:
    return any(map(str.isdigit, words))


def _is_certain(words: list[str]) -> bool:
    """Whether a line could be an event's only candidate, which has the probability 1."""
    return not has_cost(words) or bool(_CERTAIN.fullmatch(" ".join(words)))
