"""`import vw`: Vowpal Wabbit's text formats for `--cb` and `--cb_adf`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from nbreplay.data.importers.events import (
    Event,
    Format,
    Parsed,
    Sparse,
    as_paths,
    check_offer,
    import_events,
    line_by_line,
    most_candidates,
)
from nbreplay.data.importers.lines import ParseError, bucket, number, numbered_lines, probability
from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.data.schema.footer import Written
from nbreplay.data.validation import MAX_FEATURES
from nbreplay.errors import require, require_choice
from nbreplay.storage.paths import PathLike

UNLABELLED = "events without a label"
_LOOKED_AT = 2000

Line = tuple[int, str]


def import_vw(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    kind: str | None = None,
    hash_width: int = 128,
    on_invalid: str = "stop",
) -> Written:
    """Rewards are minus the costs. The options are those of `nbreplay import vw`."""
    paths = as_paths(sources)
    require_choice("kind", kind := kind or _kind_of(paths[0]), _PARSERS)
    form = hashed(partial(_PARSERS[kind], width=hash_width), hash_width, f"Read as --{kind}. ")
    return import_events(paths, output, form, on_invalid)


def hashed(parse: partial[Iterator[Parsed]], width: int, lead: str = "") -> Format:
    require(1 <= width < MAX_FEATURES, f"--hash-width must be from 1 to {MAX_FEATURES - 1:,}.")
    remark = f"{lead}Rewards are minus the costs, and features are hashed to {width:,} numbers."
    return Format(parse, width, constant=True, remark=remark)


def _kind_of(path: PathLike) -> str:
    """Only a multi-line event has a shared line or an action 0, or one label among many lines."""
    lines = [text for _, text in itertools.islice(numbered_lines(path), _LOOKED_AT)]
    heads = [_labels(text) for text in lines]
    if any(head[:1] == ["shared"] or (head and head[0].startswith("0:")) for head in heads):
        return "cb_adf"
    blocks = [list(block) for filled, block in itertools.groupby(lines, bool) if filled]
    labels = [sum(len(_labels(text)) for text in block) for block in blocks]
    if max(labels, default=0) != 1 or max(map(len, blocks)) == 1:
        return "cb"
    require(
        len(blocks) > 1 and min(map(len, blocks[:-1])) > 1,
        f"{path}: its events may have one line each, or several. Give --kind cb or --kind cb_adf.",
    )
    return "cb_adf"


def _labels(line: str) -> list[str]:
    """The words before the first bar, without the tag: one that touches it, or starts with '."""
    head = line.partition("|")[0]
    words = head.split()
    if words and (words[-1][0] == "'" or (not head[-1].isspace() and ":" not in words[-1])):
        return words if words == ["shared"] else words[:-1]
    return words


def _features(line: str, width: int) -> Sparse:
    if "|" not in line:
        raise ParseError("it has no | before its features", line)
    found = []
    for section in line.split("|")[1:]:
        words, space, scale = section.split(), "", 1.0
        if section[:1].strip():
            space, colon, text = words.pop(0).partition(":")
            scale = number(text, "a namespace's scale") if colon else 1.0
        for word in words:
            name, colon, text = word.partition(":")
            if not colon or (text[:1].isalpha() and text.lower() not in ("nan", "inf", "infinity")):
                found.append((bucket(space, word, width), scale))
            else:
                value = number(scale * number(text, "a feature's value"), "a scaled value")
                found.append((bucket(space, name, width), value))
    return found


def _label(word: str) -> tuple[str, float, float]:
    parts = word.split(":")
    if len(parts) != 3 or " " in word:
        raise ParseError("its label is not action:cost:probability", word)
    return parts[0], 0.0 - number(parts[1], "the cost"), probability(parts[2])


def _action(text: str) -> str:
    if text in ("0", "shared"):
        raise ParseError("it is a line of a multi-line event, which takes --kind cb_adf", text)
    if not (
        text.isascii() and text.isdigit() and len(text) < 9 and 0 < int(text) <= MAX_CANDIDATES
    ):
        raise ParseError(f"an action is not a whole number from 1 to {MAX_CANDIDATES:,}", text)
    return str(int(text))


def _single_line(line: str, width: int) -> Event | str:
    context, words = _features(line, width), _labels(line)
    offered = [_action(word.partition(":")[0]) for word in words]
    labels = [_label(word) for word in words if ":" in word]
    if len(labels) > 1:
        raise ParseError("it has more than one label", " ".join(words))
    if not labels:
        return UNLABELLED
    check_offer(offered, 1)
    (action, reward, propensity), candidates = labels[0], offered if len(offered) > 1 else None
    return Event(_action(action), reward, propensity, candidates, context)


def _blocks(path: PathLike, width: int) -> Iterator[Parsed]:
    most = most_candidates(width) + 2
    for filled, block in itertools.groupby(numbered_lines(path), lambda line: bool(line[1])):
        if filled:
            yield _block(list(itertools.islice(block, most)), width)


def _block(lines: list[Line], width: int) -> Parsed:
    context, arms, label, at = [], list[Sparse](), None, lines[0][0]
    try:
        for at, line in lines:
            words = _labels(line)
            if words == ["shared"] and at == lines[0][0]:
                context = _features(line, width)
                continue
            if words == ["shared"] or (words and label):
                raise ParseError(
                    "it starts a new event without a blank line, or needs --kind cb", line
                )
            if words:
                label = len(arms), *_label(" ".join(words))[1:]
            arms.append(_features(line, width))
        if label and len(arms) == 1 and label[2] < 1:
            raise ParseError(
                "its only candidate has a probability under 1; is a blank line astray?"
            )
        check_offer(places := list(map(str, range(len(arms)))), width)
    except ParseError as fault:
        return ParseError(fault.cause, fault.text, at)
    return Event(str(label[0]), label[1], label[2], places, context, arms) if label else UNLABELLED


_PARSERS: dict[str, Callable[..., Iterator[Parsed]]] = {
    "cb": partial(line_by_line, _single_line),
    "cb_adf": _blocks,
}
