"""Figures over some rows of a log, which can be joined with those over other rows, and stored."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from nbreplay.data.array_file import Arrays, prefixed

Joins = Mapping[str, Callable[[Any, Any], Any]]


class Running:
    """It consists of the attributes named in `_joins`, and of those that are `Running` themselves,
    alone or in a dict. Their names are the keys of a checkpoint, so they must not change.

    Attributes:
        _joins: for each number or array, how two of them become one.
    """

    _joins: ClassVar[Joins] = {}

    def _parts(self) -> dict[str, "Running"]:
        found = {}
        for name, value in vars(self).items():
            members = value.items() if isinstance(value, dict) else [("", value)]
            for key, member in members:
                if isinstance(member, Running):
                    found[f"{name.lstrip('_')}[{key}]."] = member
        return found

    def merge(self, later: Self) -> None:
        for name, join in self._joins.items():
            setattr(self, name, join(getattr(self, name), getattr(later, name)))
        for mine, theirs in zip(self._parts().values(), later._parts().values(), strict=True):
            mine.merge(theirs)

    def arrays(self) -> Arrays:
        found = {name.lstrip("_"): np.asarray(getattr(self, name)) for name in self._joins}
        for name, part in self._parts().items():
            found |= prefixed(name, part.arrays())
        return found

    def restore(self, arrays: Arrays, prefix: str = "") -> None:
        for name in self._joins:
            values = arrays[prefix + name.lstrip("_")]
            setattr(self, name, values.copy() if values.ndim else values.item())
        for name, part in self._parts().items():
            part.restore(arrays, prefix + name)
