"""A world of preferences: of two answers to a prompt, the stronger one wins more often."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import expit

from nbreplay.arrays import Array, Floats
from nbreplay.data.simulators.worlds import as_lists, unit

STRENGTHS = "strengths"
"""The column with each candidate's true strength, in log-odds."""
_UNITS = 8


def compared(
    sizes: list[int], actions: int, dim: int, world: str, sharpness: float, seed: int
) -> Iterator[pl.DataFrame]:
    """Each row has new answers, which are unit vectors, and compares two of them at random.

    A strength is linear in the vector, or else a random network of it with one hidden layer. Its
    standard deviation is `sharpness`. In the world "fixed", every row has the same answers, and
    shows only their ids.
    """
    setup, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    directions = math.sqrt(dim) * unit(setup.standard_normal((_UNITS, dim)))
    signs = np.resize([1.0, -1.0], _UNITS)

    def raw(answers: Array) -> Floats:
        if world != "nonlinear":
            return np.asarray(answers @ directions[0])
        return np.asarray(np.maximum(answers @ directions.T, 0) @ signs)

    scale = sharpness / raw(unit(setup.standard_normal((20_000, dim)))).std()
    fixed = unit(setup.standard_normal((1, actions, dim)))
    for size in sizes:
        rows, shown = np.arange(size), {}
        if world == "fixed":
            strengths = (scale * raw(fixed)).repeat(size, axis=0)
        else:
            answers = unit(rng.standard_normal((size, actions, dim))).astype(np.float32)
            strengths = scale * raw(answers)
            shown["arm_features"] = pl.Series(answers).cast(pl.List(pl.List(pl.Float32)))
        chances = expit(strengths[:, :, None] - strengths[:, None, :])
        first = rng.integers(actions, size=size)
        second = (first + rng.integers(1, actions, size=size)) % actions
        yield pl.DataFrame(
            {
                **shown,
                "action": first,
                "rival": second,
                "reward": (rng.random(size) < chances[rows, first, second]).astype(np.float64),
                "propensity": np.full(size, 2 / (actions * (actions - 1))),
                "expected_rewards": as_lists((chances.sum(axis=2) - 0.5) / (actions - 1)),
                STRENGTHS: as_lists(strengths),
            }
        )
