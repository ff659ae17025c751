"""Synthetic worlds: contexts, and each action's true mean reward in them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints, Singles

NOISE = 0.1
"""The deviation of a reward around its mean, where that noise is normal."""


@dataclass(frozen=True)
class SimulatedRows:
    """Rows before an action is logged.

    Attributes:
        frame: the columns that a policy may see.
        means: [n, K] each action's true mean reward.
        appeal: [n, K] what a softmax logger goes by.
        candidates: [n, K] the actions on offer, unless all are.
    """

    frame: pl.DataFrame
    means: Floats
    appeal: Floats
    candidates: Ints | None = None


class Unplayed:
    """A record of what has been played for each user, so that nobody is offered it again."""

    def __init__(self, users: int, items: int) -> None:
        self._played = np.zeros((users, items), np.bool_)

    def first(self, users: Ints, pools: Ints, count: int) -> Ints:
        """[n, count] the first places in each of [n, any number] pools that are still unplayed."""
        return np.argsort(self._played[users[:, None], pools], axis=1, kind="stable")[:, :count]

    def play(self, users: Ints, items: Ints) -> None:
        self._played[users, items] = True


def unit(vectors: Floats | Singles) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def bump(match: Floats, dim: int) -> Floats:
    """From 0 to 1, and about 1/2 on average, for the products of random unit vectors."""
    return np.exp(-1.5 * dim * match**2)


def synthetic(
    kind: str, sizes: list[int], actions: int, dim: int, users: int, mean_reward: float, seed: int
) -> Iterator[SimulatedRows]:
    """The context is 1 followed by a unit vector x, and each action has a unit vector θ.

    `linear` pays m·(1 + b + 0.85·θ·x), with an offset |b| ≤ 0.15 per action. `nonlinear` pays
    2m·exp(−1.5·t²) with t = θ·x scaled to variance 1: an action is best in a thin slab, which
    no linear model can single out. Both average about m and stay within [0, 2m].
    """
    world, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    theta = unit(world.standard_normal((actions, dim - 1)))
    offset = world.uniform(-0.15, 0.15, actions)
    tastes = world.standard_normal((users, dim - 1), dtype=np.float32)
    for size in sizes:
        columns, noise = {}, rng.standard_normal((size, dim - 1))
        if users:
            columns["user"] = rng.integers(users, size=size)
            noise += tastes[columns["user"]]
        context = np.hstack([np.ones((size, 1)), unit(noise)]).astype(np.float32)
        match = context[:, 1:] @ theta.T
        relative = 1 + offset + 0.85 * match if kind == "linear" else 2 * bump(match, dim - 1)
        frame = pl.DataFrame(columns | {"context": as_lists(context)})
        yield SimulatedRows(frame, mean_reward * relative, relative)


def as_lists(values: np.ndarray) -> pl.Series:
    arrays = pl.Series(values)
    return arrays.arr.to_list()
