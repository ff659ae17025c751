"""Every combination of a grid's values, as SPECs."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from nbreplay.errors import require

MAX_POINTS = 1000


class Setting(NamedTuple):
    """A policy, and the grid's values as a SPEC spells them."""

    base: str
    values: dict[str, str]

    @classmethod
    def of(cls, spec: str, values: dict[str, str]) -> "Setting":
        return cls(spec.removesuffix(cls("", values).spec), values)

    @property
    def spec(self) -> str:
        return self.without(None)

    def without(self, key: str | None) -> str:
        return ",".join([self.base, *(f"{k}={v}" for k, v in self.values.items() if k != key)])


def expand(policies: Any, grid: Mapping[str, Any]) -> list[Setting]:
    bases = list(policies) if isinstance(policies, list | tuple) else [policies]
    require(
        bool(bases) and all(isinstance(each, str) for each in bases),
        "name the --policy to sweep as a SPEC, such as linucb or file.py:Class.",
    )
    require(bool(grid), "give a --grid, such as alpha=0.1,0.5,1.")
    require("seed" not in grid, "seeds are not a policy's parameter. Use --seed and --repeats.")
    axes = {key: _spelled(key, values) for key, values in grid.items()}
    count = len(bases) * math.prod(map(len, axes.values()))
    require(
        count <= MAX_POINTS,
        f"the grid has {count:,} points, over the limit of {MAX_POINTS:,}. Use fewer values.",
    )
    combinations = [
        dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())
    ]
    return [Setting(base, each) for base in dict.fromkeys(bases) for each in combinations]


def _spelled(key: str, values: Any) -> list[str]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    texts = [str(each).strip() for each in (values if several else [values])]
    require(bool(texts) and all(texts), f"--grid {key} lacks a value. Write {key}=V1,V2.")
    require(len(set(texts)) == len(texts), f"--grid {key} has a value twice. Keep one.")
    return texts
