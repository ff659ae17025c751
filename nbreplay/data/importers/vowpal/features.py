"""The features of a line of Vowpal Wabbit's text."""

import re
from collections import Counter

from nbreplay.data.importers.events import Sparse
from nbreplay.data.importers.lines import bucket, number

_SPACED_VALUE = re.compile(r": +")
_NUMBER = re.compile(r"[-+]?(\.?[0-9]|(nan|inf|infinity)$)", re.IGNORECASE)
"""How a value starts that is meant as a number. Any other is text."""
_MISSING = "feature values are NaN. They were read as 0, as Vowpal Wabbit reads them."


def line_features(line: str, width: int, noticed: Counter[str]) -> Sparse:
    """A feature without a name is named by its place among such features of its section."""
    found = []
    for section in line.replace("\t", " ").split("|")[1:]:
        if ": " in section:
            section = _SPACED_VALUE.sub(":", section.rstrip())
        first, *words = section.split(" ")
        space, colon, text = first.partition(":")
        scale = number(text, "a namespace's scale", skippable=True) if colon else 1.0
        unnamed = 0
        for word in filter(None, words):
            name, colon, text = word.partition(":")
            if text and not "0" <= text[0] <= "9" and not _NUMBER.match(text):
                found.append((bucket(space, word, width), 1.0))
                continue
            if not name:
                name, unnamed = str(unnamed), unnamed + 1
            if not text:
                found.append((bucket(space, name, width), scale))
            elif text[-1] in "nN" and text.lower().lstrip("+-") == "nan":
                noticed[_MISSING] += 1
            else:
                value = number(text, "a feature's value", skippable=True)
                if scale != 1:
                    value = number(scale * value, "a scaled value", skippable=True)
                found.append((bucket(space, name, width), value))
    return found
