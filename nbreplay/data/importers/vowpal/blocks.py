"""Text whose events have several lines, with blank lines between them."""

import itertools
from collections.abc import Iterator

from nbreplay.data.importers.lines import TextFile
from nbreplay.data.importers.vowpal.labels import is_comment
from nbreplay.data.importers.vowpal.reader import COMMENTS

Block = list[tuple[int, str]]


def blocks(file: TextFile, most: int) -> Iterator[Block | str]:
    """Each event's first `most` lines with their numbers, and `COMMENTS` for each comment."""
    for filled, block in itertools.groupby(file.lines(), lambda line: bool(line[1])):
        lines: Block = []
        for line in block if filled else ():
            if is_comment(line[1]):
                yield COMMENTS
            elif len(lines) < most:
                lines.append(line)
        if lines:
            yield lines
