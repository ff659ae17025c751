"""Text whose events have several lines, with blank lines between them."""

import itertools
from collections.abc import Iterator

from nbreplay.data.importers.lines import numbered_lines
from nbreplay.data.importers.vowpal.labels import is_comment
from nbreplay.data.importers.vowpal.reader import COMMENTS
from nbreplay.storage.paths import PathLike

Block = list[tuple[int, str]]


def blocks(path: PathLike, most: int) -> Iterator[Block | str]:
    """Each event's first `most` lines with their numbers, and `COMMENTS` for each comment."""
    for filled, block in itertools.groupby(numbered_lines(path), lambda line: bool(line[1])):
        lines: Block = []
        for line in block if filled else ():
            if is_comment(line[1]):
                yield COMMENTS
            elif len(lines) < most:
                lines.append(line)
        if lines:
            yield lines
