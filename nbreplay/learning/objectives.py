"""What a model's scores are trained for. Each objective gives a mean to maximise, and its slopes.

The gradient objectives are values of the policy that draws by the softmax of the scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nbreplay.arrays import Array
from nbreplay.learning.examples import Examples


class Constants(NamedTuple):
    """The logger's mean net reward, and the number of training rows."""

    mean_reward: float
    rows: int


Objective = Callable[[Array, Examples, Constants], tuple[Array, Array]]
"""From scores [n, K] to each row's value [n], and its slope in each score [n, K]."""


def likelihood(scores: Array, rows: Examples, constants: Constants) -> tuple[Array, Array]:
    """Logistic regression of the reward on the logged action's score alone. For rewards between
    0 and 1 it estimates the mean too (Papke and Wooldridge 1996)."""
    logit = scores[:, 0]
    return rows.gross * logit - np.logaddexp(0, logit), (rows.gross - expit(logit))[:, None]


def likelihood_of_all(scores: Array, rows: Examples, constants: Constants) -> tuple[Array, Array]:
    """The same regression on every candidate of a table that has all their rewards."""
    gross, share = rows.gross_by_candidate, rows.offered / rows.offered.sum(axis=1, keepdims=True)
    values = (share * (gross * scores - np.logaddexp(0, scores))).sum(axis=1)
    return values, (share * (gross - expit(scores))).astype(scores.dtype)


def ips(scores: Array, rows: Examples, constants: Constants) -> tuple[Array, Array]:
    """w·(r − r̄), after Swaminathan and Joachims (2015), arXiv:1502.02362.

    Departures: no clipping and no penalty on the variance. Subtracting the mean reward r̄ keeps
    the policy from merely copying the logged actions. An action without support earns the least.
    """
    gains = np.where(rows.supported, 0, -constants.mean_reward).astype(scores.dtype)
    gains[rows.at_logged] = (rows.reward - constants.mean_reward) / rows.propensity
    return _expected(_softmax(scores, rows), gains)


def doubly_robust(scores: Array, rows: Examples, constants: Constants) -> tuple[Array, Array]:
    """Σ π(b)·G(b) with the DR scores G, after Dudík, Langford and Li (2011), arXiv:1103.4601.

    Departures: gradient ascent on a softmax, in place of their classifiers. An action without
    support earns the least.
    """
    return _expected(_softmax(scores, rows), rows.dr_scores())


def smoothing(scores: Array, rows: Examples, constants: Constants) -> tuple[Array, Array]:
    """log(1 + λ·w·r)/λ with λ = 1/√n, the logarithmic smoothing of Sakhi, Aouali, Alquier and
    Chopin (2024), arXiv:2405.14335.

    Departure: one softmax policy with weight decay, in place of their PAC-Bayes posterior.
    """
    shares, smoothness = _softmax(scores, rows), constants.rows**-0.5
    smoothed = smoothness * shares[rows.at_logged] * rows.reward / rows.propensity
    gains = np.zeros_like(shares)
    gains[rows.at_logged] = rows.reward / rows.propensity / (1 + smoothed)
    return np.log1p(smoothed) / smoothness, _expected(shares, gains)[1]


def _softmax(scores: Array, rows: Examples) -> Array:
    """No odds are so small that float32 would slow down on them."""
    offered = np.where(rows.offered, scores, -np.inf)
    odds = np.exp(np.maximum(offered - offered.max(axis=1, keepdims=True), -30)) * rows.offered
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _expected(shares: Array, gains: Array) -> tuple[Array, Array]:
    values = np.einsum("nk,nk->n", shares, gains)
    return values, shares * (gains - values[:, None])
