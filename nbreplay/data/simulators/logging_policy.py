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


def logged(
    chunk: SimulatedRows, ids: pl.Series, logging: str, rewards: str, rng: np.random.Generator
) -> pl.DataFrame:
    n, actions = chunk.means.shape
    odds = _softmax(chunk.appeal) if logging == "softmax" else np.full((n, actions), 1 / actions)
    place = np.arange(n), (rng.random((n, 1)) >= odds.cumsum(axis=1)[:, :-1]).sum(axis=1)
    mean = chunk.means[place]
    if rewards == "clicks":
        reward = (rng.random(n) < mean).astype(np.float64)
    elif rewards == "normal":
        reward = mean + NOISE * rng.standard_normal(n)
    else:
        # One row in five is a purchase, of a log-normal amount.
        reward = 5 * mean * (rng.random(n) < 0.2) * rng.lognormal(-0.125, 0.5, n)
    logger = {"logging_probs": as_lists(odds)} if logging == "softmax" else {}
    return chunk.frame.with_columns(
        action=ids.gather(place[1] if chunk.candidates is None else chunk.candidates[place]),
        reward=pl.Series(reward),
        propensity=pl.Series(odds[place]),
        **logger,
        expected_rewards=as_lists(chunk.means),
    )
