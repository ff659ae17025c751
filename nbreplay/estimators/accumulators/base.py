"""Figures over some rows of a log, which can be merged with those over other rows, and stored."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from nbreplay.storage.array_file import Arrays, prefixed

Parts = dict[str, "Accumulator | Mapping[Any, Accumulator] | None"]


class Accumulator:
    """Sums that merge and save: some numbers or arrays, and other accumulators as its parts.

    The keys of `_merge_ops` and of `_parts` are stored in checkpoints, so they never change.

    Attributes:
        _merge_ops: for each attribute that is a number or an array, how two become one.
    """

    _merge_ops: ClassVar[Mapping[str, Callable[[Any, Any], Any]]] = {}

    def _parts(self) -> Parts:
        return {}

    def _prefixed_parts(self) -> Iterator[tuple[str, "Accumulator"]]:
        for name, part in self._parts().items():
            members = {"": part} if isinstance(part, Accumulator) else part or {}
            for key, member in members.items():
                yield f"{name}[{key}].", member

    def merge(self, later: Self) -> None:
        for name, merge in self._merge_ops.items():
            setattr(self, name, merge(getattr(self, name), getattr(later, name)))
        pairs = zip(self._prefixed_parts(), later._prefixed_parts(), strict=True)
        for (_, mine), (_, theirs) in pairs:
            mine.merge(theirs)

    def arrays(self) -> Arrays:
        found = {name: np.asarray(getattr(self, name)) for name in self._merge_ops}
        for name, part in self._prefixed_parts():
            found |= prefixed(name, part.arrays())
        return found

    def restore(self, arrays: Arrays, prefix: str = "") -> None:
        for name in self._merge_ops:
            values = arrays[prefix + name]
            setattr(self, name, values.copy() if values.ndim else values.item())
        for name, part in self._prefixed_parts():
            part.restore(arrays, prefix + name)
