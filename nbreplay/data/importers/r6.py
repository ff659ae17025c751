"""`import r6`: the Yahoo! Front Page Today Module logs, R6A and R6B."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from nbreplay.data.importers.event_import import import_events
from nbreplay.data.importers.events import (
    Event,
    Format,
    Parsed,
    Sparse,
    as_paths,
    check_offer,
    line_by_line,
)
from nbreplay.data.importers.lines import ParseError, TextFile, number, numbered_lines
from nbreplay.data.importers.scanning.r6_text import R6Form, scan_r6
from nbreplay.data.importers.scanning.scanner import Scanner
from nbreplay.data.schema.footer import Written
from nbreplay.errors import InputError
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.paths import PathLike

_WIDTH_A, _WIDTH_B = 6, 136
_REPEATED = "events list an article twice. It was counted once, in the pool and in the propensity."


@plain_arguments
def import_r6(
    sources: PathLike | Sequence[PathLike], output: PathLike, *, on_invalid: str = "stop"
) -> Written:
    """Write Yahoo's R6A or R6B files as a log.

    Each line's articles are its candidates, among which the logger drew uniformly.

    Examples:
        >>> six = "2:0.1 3:0.2 4:0.3 5:0.2 6:0.2 1:1"
        >>> from pathlib import Path
        >>> _ = Path("clicks").write_text(f"1241160900 70 1 |user {six} |70 {six} |71 {six}")
        >>> nbreplay.import_r6("clicks", "log.parquet").actions
        2
    """
    paths = as_paths(sources)
    kinds = {kind: path for path in paths if (kind := _kind_of(path))}
    if len(kinds) > 1:
        raise InputError(
            f"{kinds['R6A']} is R6A and {kinds['R6B']} is R6B, whose features differ. Import them "
            "separately."
        )
    kind, noticed = next(iter(kinds), "R6B"), Counter[str]()
    width = _WIDTH_A if kind == "R6A" else _WIDTH_B
    event, scanner = partial(_event, width=width, noticed=noticed), Scanner()
    scan = partial(scan_r6, R6Form(width, has_values=kind == "R6A"))

    def parse(path: PathLike) -> Iterator[Parsed]:
        file = TextFile(path)
        return scanner.read(file, line_by_line(event, file), scan)

    form = Format(parse, width, constant=False, remark=f"Read as {kind}.", noticed=noticed)
    return import_events(paths, output, form, on_invalid)


def _kind_of(path: PathLike) -> str | None:
    """Only R6A's features have values. An empty file is of neither kind."""
    first = [text for _, text in itertools.islice(numbered_lines(path), 100) if text]
    if not first:
        return None
    return "R6A" if 2 * sum(":" in text for text in first) > len(first) else "R6B"


def _event(line: str, width: int, noticed: Counter[str]) -> Event:
    head, *sections = line.split("|")
    fields = head.split()
    if (
        len(fields) != 3
        or fields[2] not in ("0", "1")
        or not 0 <= number(fields[0], "the time") < 1e11
    ):
        raise ParseError(
            "it does not start with a Unix time, an article and a click of 0 or 1", head
        )
    if len(sections) < 2 or (user := _section(sections[0], width))[0] != "user":
        raise ParseError("it has no |user followed by articles", line, skippable=True)
    articles = [_article(each, width) for each in sections[1:]]
    features = dict(articles)
    if len(features) < len(articles):
        if any(features[name] != own for name, own in articles):
            raise ParseError("it lists an article twice, with other features", skippable=True)
        noticed[_REPEATED] += 1
    pool = list(features)
    check_offer(len(pool), width)
    if fields[1] not in pool:
        raise ParseError("the article shown is not in its pool", fields[1])
    arms = list(features.values()) if width == _WIDTH_A else None
    time = round(float(fields[0]) * 1e6)
    return Event(fields[1], float(fields[2]), 1 / len(pool), pool, user[1], arms, timestamp=time)


def _section(text: str, width: int) -> tuple[str, Sparse]:
    name, *words = text.split() or [""]
    if not name or not name.isprintable():
        raise ParseError("a | is not followed by a name", text, skippable=True)
    found = []
    for word in words:
        place, colon, value = word.partition(":")
        known = place.isascii() and place.isdigit() and len(place) < 4 and 1 <= int(place) <= width
        if not known or bool(colon) != (width == _WIDTH_A):
            raise ParseError(f"a feature is not one of this format's {width}", word, skippable=True)
        amount = number(value, "a feature's value", skippable=True) if colon else 1.0
        found.append((int(place) - 1, amount))
    distinct = len({place for place, _ in found})
    if distinct < len(found) or (width == _WIDTH_A and distinct < width):
        raise ParseError("a feature is missing or repeated", text, skippable=True)
    return name, found


_article = lru_cache(4096)(_section)
