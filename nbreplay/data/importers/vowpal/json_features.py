"""The features of Vowpal Wabbit's JSON. An object is a tuple of pairs, since keys may repeat."""

from typing import Any

from nbreplay.data.importers.events import Sparse
from nbreplay.data.importers.lines import ParseError, bucket, number
from nbreplay.data.importers.vowpal.json_labels import Marks

Pairs = tuple[tuple[str, Any], ...]

MAX_NESTING = 32
TOO_DEEP = f"it nests deeper than {MAX_NESTING} levels, which is the limit"
_AS_IN_TEXT = str.maketrans("\t:|", " __")


def add_mark(marks: Marks, key: str, value: object) -> None:
    """Keep a key that is no feature. Those of labels and tags may be in any letter case."""
    lower = key.lower()
    if key in ("_multi", "c") and key in marks:
        raise ParseError(f"it has the key {key} twice")
    marks[lower if lower.startswith(("_label", "_tag")) else key] = value


class Example:
    """The context or a candidate: its `features`, and its `marks`, which start with `_`."""

    __slots__ = ("_width", "features", "marks")

    def __init__(self, pairs: Pairs, width: int) -> None:
        self.features: Sparse = []
        self.marks: Marks = {}
        self._width = width
        self._add_object(pairs, "", 0)

    def _add_object(self, pairs: Pairs, space: str, depth: int) -> None:
        if depth > MAX_NESTING:
            raise ParseError(TOO_DEEP)
        add, width = self.features.append, self._width
        for key, value in pairs:
            kind = type(value)
            if key[:1] == "_":
                self._add_special(key, value, space)
            elif kind is str:
                add((bucket(space, f"{key}={value}", width), 1.0))
            elif kind is tuple:
                self._add_object(value, f"{space}/{key}", depth + 1)
            elif kind is list:
                self._add_array(value, f"{space}/{key}", depth + 1)
            elif value:
                add((bucket(space, key, width), _amount(value)))

    def _add_array(self, values: list[Any], space: str, depth: int) -> None:
        """Its objects share its namespace. Numbers are named by their places among the rest."""
        if depth > MAX_NESTING:
            raise ParseError(TOO_DEEP)
        place = 0
        for value in values:
            kind = type(value)
            if kind is tuple:
                self._add_object(value, space, depth + 1)
            elif kind is list:
                self._add_array(value, f"{space}/{place}", depth + 1)
            elif kind is str:
                self.features.append((bucket(space, f"={value}", self._width), 1.0))
            elif value:
                self.features.append((bucket(space, str(place), self._width), _amount(value)))
            if kind is not tuple and value is not None:
                place += 1

    def _add_special(self, key: str, value: object, space: str) -> None:
        """Each word of `_text` is a feature. A namespace's `_tag` is not the candidate's."""
        if key == "_text" and isinstance(value, str):
            words = filter(None, value.translate(_AS_IN_TEXT).split(" "))
            self.features += [(bucket(space, word, self._width), 1.0) for word in words]
        elif not space or key.startswith(("_label", "_multi")):
            add_mark(self.marks, key, value)


def _amount(value: float) -> float:
    return float(value) if -1e30 < value < 1e30 else number(value, "a feature's value", True)
