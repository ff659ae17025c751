"""The logging policy of a simulated log, and the rewards that it is paid."""

import numpy as np
import polars as pl

from nbreplay.arrays import Floats
from nbreplay.data.simulators.worlds import NOISE, SimulatedRows, as_lists


def _softmax(appeal: Floats) -> Floats:
    """Favours the more appealing actions, by at most e³ to 1, so that all keep some support."""
    centred = appeal - appeal.mean(axis=1, keepdims=True)
    odds = np.exp(1.5 * np.tanh(centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def paid(means: Floats, rewards: str, rng: np.random.Generator) -> Floats:
    """Rewards with these means: "clicks", "normal", "money", or the means themselves as "exact"."""
    if rewards == "clicks":
        return (rng.random(means.shape) < means).astype(np.float64)
    if rewards == "normal":
        return means + NOISE * rng.standard_normal(means.shape)
    if rewards == "money":
        # One row in five is a purchase, of a log-normal amount.
        return 5 * means * (rng.random(means.shape) < 0.2) * rng.lognormal(-0.125, 0.5, means.shape)
    return means


def logged(
    chunk: SimulatedRows, ids: pl.Series, logging: str, rewards: str, rng: np.random.Generator
) -> pl.DataFrame:
    n, actions = chunk.means.shape
    odds = _softmax(chunk.appeal) if logging == "softmax" else np.full((n, actions), 1 / actions)
    place = np.arange(n), (rng.random((n, 1)) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    reward = paid(chunk.means[place], rewards, rng)
    logger = {"logging_probs": as_lists(odds)} if logging == "softmax" else {}
    return chunk.frame.with_columns(
        action=ids.gather(place[1] if chunk.candidates is None else chunk.candidates[place]),
        reward=pl.Series(reward),
        propensity=pl.Series(odds[place]),
        **logger,
        expected_rewards=as_lists(chunk.means),
    )
