"""Worlds for the tutorial's other settings: facets, a feedback graph, and graphs as arms."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, Ints
from nbreplay.data.simulators.worlds import NOISE, SimulatedRows, as_lists, bump, unit

_FEWEST_NODES, _MOST_NODES = 4, 10


def facets(
    sizes: list[int], arms: int, dim: int, weights: list[float], seen: int, seed: int
) -> Iterator[pl.DataFrame]:
    """Each facet pays as the nonlinear world does, and the final reward is their weighted sum.

    Each reward has noise of its own. The first `seen` facets' rewards are logged.
    """
    world, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    theta = unit(world.standard_normal((len(weights), arms, dim - 1)))
    grid = np.indices([arms] * len(weights)).reshape(len(weights), -1)
    for size in sizes:
        x = unit(rng.standard_normal((size, dim - 1)))
        means = bump(np.einsum("nd,fad->nfa", x, theta), dim - 1)
        action = rng.integers(arms, size=(size, len(weights)))
        played = np.take_along_axis(means, action[:, :, None], 2)[:, :, 0]
        own = played + NOISE * rng.standard_normal(played.shape)
        own[:, seen:] = np.nan
        yield pl.DataFrame(
            {
                "context": as_lists(np.column_stack([np.ones(size), x]).astype(np.float32)),
                "action": as_lists(action),
                "reward": played @ weights + NOISE * rng.standard_normal(size),
                "propensity": np.full(size, 1 / grid.shape[1]),
                "facet_rewards": _with_nulls(own),
                "expected_rewards": as_lists(
                    sum(weight * means[:, f, grid[f]] for f, weight in enumerate(weights))  # type: ignore[arg-type]
                ),
            }
        )


def with_side_rewards(
    frames: Iterator[pl.DataFrame], actions: int, density: float, seed: int
) -> Iterator[pl.DataFrame]:
    """Playing an action also shows a click of each out-neighbour in a random graph."""
    world, rng = np.random.default_rng([seed, 3]), np.random.default_rng([seed, 4])
    edges = (world.random((actions, actions)) < density) & ~np.eye(actions, dtype=bool)
    for frame in frames:
        means = frame["expected_rewards"].list.to_array(actions).to_numpy()
        clicks = np.where(
            edges[frame["action"].to_numpy()], rng.random(means.shape) < means, np.nan
        )
        yield frame.with_columns(side_rewards=_with_nulls(clicks))


def graph_items(actions: int, dim: int, seed: int) -> tuple[pl.DataFrame, Floats]:
    """Random graphs, and a mean from 0.1 to 0.9 that follows their nodes' neighbourhoods."""
    rng, rows, merits = np.random.default_rng([seed, 0]), [], []
    theta = unit(rng.standard_normal((2, dim)))
    for action in range(actions):
        count = rng.integers(_FEWEST_NODES, _MOST_NODES + 1)
        nodes = rng.standard_normal((count, dim))
        links = np.triu(rng.random((count, count)) < 0.3, 1)
        match = unit(nodes + (links | links.T) @ nodes) @ theta.T * np.sqrt(dim)
        merits.append((np.tanh(match[:, 0]) + np.abs(match[:, 1])).mean())
        rows.append((action, nodes.tolist(), np.argwhere(links).tolist()))
    schema: dict[str, pl.DataType] = {
        "action": pl.Int64(),
        "nodes": pl.List(pl.List(float)),
        "edges": pl.List(pl.List(int)),
    }
    means = 0.1 + 0.8 * (np.array(merits) - min(merits)) / np.ptp(merits)
    return pl.DataFrame(rows, schema, orient="row"), means


def offers(sizes: list[int], means: Floats, count: int, seed: int) -> Iterator[SimulatedRows]:
    """Each row offers `count` of the items."""
    rng = np.random.default_rng([seed, 1])
    for size in sizes:
        drawn = distinct(rng, len(means), size, count)
        frame = pl.DataFrame({"candidates": as_lists(drawn)})
        yield SimulatedRows(frame, means[drawn], means[drawn], drawn)


def distinct(rng: np.random.Generator, among: int, rows: int, count: int) -> Ints:
    """[rows, count] numbers under `among`, none twice in a row."""
    drawn = np.sort(rng.integers(among - count + 1, size=(rows, count)), axis=1) + np.arange(count)
    return np.asarray((rng.permuted(drawn, axis=1) + rng.integers(among, size=(rows, 1))) % among)


def _with_nulls(values: Floats) -> pl.Series:
    return as_lists(values).list.eval(pl.element().fill_nan(None))
