"""The settings that a policy is tried with, the same number for each policy."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from nbreplay.errors import listing, require
from nbreplay.policies.registry import Parameter, built_in_name, parameters
from nbreplay.policies.specs import Spec, parse_spec
from nbreplay.sweeps.grid import expand

_WIDTHS = (0.01, 0.03, 0.1, 0.3, 1, 3)
USUAL_GRID: dict[str, Sequence[float]] = {
    "alpha": _WIDTHS,
    "v": _WIDTHS,
    "nu": _WIDTHS,
    "gamma": (0.01, 0.1, 1, 10, 100),
    "epsilon": (0.003, 0.01, 0.03, 0.1, 0.2),
    "split": (0.1, 0.3, 1, 3),
    "ridge": (0.1, 1, 10, 100),
    "learning_rate": (0.001, 0.003, 0.01),
}
"""For built-in policies, where the user gives no grid."""


def settings_to_try(
    specs: Sequence[Spec], grid: Mapping[str, Any] | None, budget: int, seed: int
) -> list[list[Spec]]:
    """For each policy, itself and then up to `budget` − 1 random points of its part of the grid."""
    given = {key.replace("-", "_"): values for key, values in (grid or {}).items()}
    parts = [_part_of_grid(spec, given) for spec in specs]
    unused = [key for key in given if not any(key in part for part in parts)]
    require(not unused, f"--grid {listing(unused)}: no policy leaves that open. Drop it.")
    found = []
    for spec, part in zip(specs, parts, strict=True):
        points = expand(spec.given, part) if part else []
        drawn = np.random.default_rng(seed).permutation(len(points))[: budget - 1]
        found.append([spec, *(parse_spec(points[at].spec, points[at].spec) for at in drawn)])
    return found


def _part_of_grid(spec: Spec, given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that the policy has, and that its SPEC does not state."""
    policy = spec.make()
    free = {k: v for k, v in parameters(type(policy.owner)).items() if k not in spec.stated}
    if given:
        part = {key: values for key, values in given.items() if key in free}
    elif built_in_name(policy):
        part = {k: v for k, v in USUAL_GRID.items() if k in free and _takes_numbers(free[k])}
    else:
        part = {}
    require(
        not part or isinstance(spec.given, str),
        f"{spec.label!r} cannot be tuned, since it is an object. Name it as a SPEC, such as "
        "linucb or file.py:Class.",
    )
    return part


def _takes_numbers(parameter: Parameter) -> bool:
    """The `alpha` of bernoulli-ts names a column."""
    try:
        msgspec.convert(0.1, parameter.type)
    except msgspec.ValidationError:
        return False
    return True
