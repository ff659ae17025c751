"""`simulate`: a logging policy plays in a world, and its log is written a piece at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from nbreplay.data.arrays import Floats
from nbreplay.data.catalog import MAX_CANDIDATES, MAX_FEATURES
from nbreplay.data.outputs import refuse_overwrite
from nbreplay.data.schema import Layout
from nbreplay.data.simulators.classification import LabelledExamples
from nbreplay.data.simulators.worlds import Situations, as_lists, synthetic
from nbreplay.data.source import PathLike
from nbreplay.data.stored import Written, write_log
from nbreplay.errors import InputError, require, require_choice

_PIECE_VALUES = 1 << 21
_MAX_USER_VALUES = 1 << 28


def simulate(
    kind: str,
    output: PathLike,
    *,
    source: Any = None,
    label: str = "label",
    text: Sequence[str] = (),
    rows: int | None = None,
    actions: int = 10,
    dim: int = 20,
    users: int = 0,
    logging: str = "uniform",
    rewards: str = "clicks",
    mean_reward: float = 0.5,
    seed: int = 0,
) -> Written:
    """Write a log with ground truth. The options are those of `nbreplay simulate`.

    Args:
        kind: "linear", "nonlinear", or "classification" with a `source` that has a `label`.
    """
    require_choice("simulation", kind, ("linear", "nonlinear", "classification"))
    require_choice("logging", logging, ("uniform", "softmax"))
    require_choice("rewards", rewards, ("clicks", "money"))
    require(rows is None or rows >= 1, "--rows must be at least 1.")
    require(seed >= 0, "--seed must not be negative.")
    if (source is None) == (kind == "classification"):
        raise InputError("`classification` needs a source table, and the other kinds take none.")
    if kind == "classification":
        refuse_overwrite(output, [source])
        examples = LabelledExamples(source, label, text)
        ids, features = examples.classes, tuple(examples.features.columns)
        sizes = _sizes(rows or len(examples) * len(ids), len(features) + 2 * len(ids))
        pieces, layout = (
            examples.situations(sizes, seed),
            Layout(features=features, actions=ids.to_list()),
        )
    else:
        require(2 <= actions <= MAX_CANDIDATES, f"--actions must be from 2 to {MAX_CANDIDATES:,}.")
        require(2 <= dim <= MAX_FEATURES, f"--dim must be from 2 to {MAX_FEATURES:,}.")
        most = _MAX_USER_VALUES // dim
        require(0 <= users <= most, f"--users must be from 0 to {most:,} at this --dim.")
        highest = 0.5 if rewards == "clicks" else 1e12
        require(
            0 < mean_reward <= highest, f"--mean-reward must be in (0, {highest:g}] for {rewards}."
        )
        ids, sizes = pl.Series(range(actions)), _sizes(rows or 100_000, dim + 2 * actions)
        pieces = synthetic(kind, sizes, actions, dim, users, mean_reward, seed)
        layout = Layout(actions=ids.to_list())
    rng = np.random.default_rng([seed, 2])
    frames = (_logged(piece, ids, logging, rewards, rng) for piece in pieces)
    return Written(str(output), write_log(output, frames, layout), len(ids), [])


def _sizes(rows: int, width: int) -> list[int]:
    size = min(max(_PIECE_VALUES // width, 1), 1 << 15)
    return [min(size, rows - start) for start in range(0, rows, size)]


def _softmax(appeal: Floats) -> Floats:
    """Favours the more appealing actions, by at most e³ to 1, so that all keep some support."""
    centred = appeal - appeal.mean(axis=1, keepdims=True)
    odds = np.exp(1.5 * np.tanh(centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _logged(
    piece: Situations, ids: pl.Series, logging: str, rewards: str, rng: np.random.Generator
) -> pl.DataFrame:
    n, actions = piece.means.shape
    odds = _softmax(piece.appeal) if logging == "softmax" else np.full((n, actions), 1 / actions)
    action = (rng.random((n, 1)) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    mean = piece.means[np.arange(n), action]
    if rewards == "clicks":
        reward = (rng.random(n) < mean).astype(np.float64)
    else:
        # One row in five is a purchase, of a log-normal amount.
        reward = 5 * mean * (rng.random(n) < 0.2) * rng.lognormal(-0.125, 0.5, n)
    logger = {"logging_probs": as_lists(odds)} if logging == "softmax" else {}
    return piece.frame.with_columns(
        action=ids.gather(action),
        reward=pl.Series(reward),
        propensity=pl.Series(odds[np.arange(n), action]),
        **logger,
        expected_rewards=as_lists(piece.means),
    )
