"""Each policy's one short label, colour and kind of line."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nbreplay.tables import printable

# The first six are Okabe and Ito's, for colour-blind readers. All show on white and on near black.
_COLOURS = ("#1a82c4", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6bd9", "#a08050")
_DASHES = ((1, 0), (9, 3), (2, 3), (9, 3, 2, 3))
_LONGEST = 26


@dataclass(frozen=True)
class Look:
    """How a policy is shown. `dash` has the lengths of its line's strokes and gaps."""

    label: str
    colour: str
    dash: tuple[int, ...]


LOGGER = Look("logging policy", "#8a919c", (4, 3))
UNIFORM = Look("uniform choice", LOGGER.colour, LOGGER.dash)
"""What stands for the logging policy in a log that has none."""


def looks_of(policies: Sequence[str]) -> dict[str, Look]:
    """Every fifth policy changes the kind of line, so that colour never decides among many."""
    labels = short_labels(policies)
    return {
        name: Look(labels[at], _COLOURS[at % len(_COLOURS)], _DASHES[at // 4 % len(_DASHES)])
        for at, name in enumerate(policies)
    }


def short_labels(policies: Sequence[str]) -> list[str]:
    """A long name loses its folders and the parameters that its namesakes share, and then its
    middle. If two still look alike, each gets its place in the run."""
    parts = [printable(name).split(",") for name in policies]
    labels = []
    for head, *parameters in parts:
        label = ",".join([head, *parameters])
        if len(label) > _LONGEST:
            namesakes = [each[1:] for each in parts if each[0] == head]
            own = [p for p in parameters if not all(p in each for each in namesakes)]
            label = ",".join([re.split(r"[/\\]", head)[-1] or head, *own])
        if len(label) > _LONGEST:
            label = f"{label[: _LONGEST // 2 - 3]}…{label[-_LONGEST // 2 - 2 :]}"
        labels.append(label)
    if max(Counter(labels).values(), default=1) > 1:
        return [f"{place}: {label}" for place, label in enumerate(labels, 1)]
    return labels
