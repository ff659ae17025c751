"""Draws from a Beta distribution, and its distribution function.

Both work on log-odds, since a draw with a small α can be too near 0 for a float.
"""

import math

from nbreplay.kernels.jit import kernel
from nbreplay.kernels.random import normal_quantile, uniform

_TRIES = 32
"""A Gamma draw is accepted at least 19 times in 20, so that these are never used up."""
DRAW_INDICES = 4 * _TRIES + 2
"""How many of a row's random numbers one draw may use."""
_MOST_TERMS, _TOLERANCE, _TINY = 10_000, 1e-10, 1e-300


@kernel
def beta_shape(mean: float, sd: float) -> tuple[float, float]:
    """The α and β of the Beta distribution with this mean and standard deviation."""
    strength = mean * (1 - mean) / (sd * sd) - 1
    return strength * mean, strength * (1 - mean)


@kernel
def _log_gamma_draw(shape: float, key: int, row: int, index: int) -> float:
    """By the method of Marsaglia and Tsang (2000)."""
    d = shape + (shape < 1) - 1 / 3
    cube = 1.0
    for attempt in range(_TRIES):
        z = normal_quantile(uniform(key, row, index + 2 * attempt))
        cube = (1 + z / math.sqrt(9 * d)) ** 3
        if cube > 0:
            u = uniform(key, row, index + 2 * attempt + 1)
            if u < 1 - 0.0331 * z**4 or math.log(u) < z * z / 2 + d * (1 - cube + math.log(cube)):
                break
    if shape < 1:
        return math.log(d * cube) + math.log(uniform(key, row, index + 2 * _TRIES)) / shape
    return math.log(d * cube)


@kernel
def log_odds_draw(alpha: float, beta: float, key: int, row: int, index: int) -> float:
    """log(x / (1 − x)) for an x that is drawn from Beta(α, β)."""
    second = index + DRAW_INDICES // 2
    return _log_gamma_draw(alpha, key, row, index) - _log_gamma_draw(beta, key, row, second)


@kernel
def _log_sigmoid(log_odds: float) -> float:
    return min(log_odds, 0.0) - math.log1p(math.exp(-abs(log_odds)))


@kernel
def _continued_fraction(a: float, b: float, x: float) -> float:
    """1 + d₁/(1 + d₂/(1 + …)) with the terms of DLMF 8.17.23, by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, _MOST_TERMS):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        d = top * x / ((a + term - 1) * (a + term))
        lower = 1 / (1 + d * lower + _TINY)
        upper = 1 + d / upper + _TINY
        value *= upper * lower
        if term % 2 and abs(upper * lower - 1) < _TOLERANCE:
            break
    return value


@kernel
def beta_cdf(alpha: float, beta: float, log_odds: float) -> float:
    """The chance that a draw from Beta(α, β) has lower log-odds than these."""
    if math.isinf(log_odds):
        return 1.0 if log_odds > 0 else 0.0
    log_x, log_rest = _log_sigmoid(log_odds), _log_sigmoid(-log_odds)
    norm = math.lgamma(alpha + beta) - math.lgamma(alpha) - math.lgamma(beta)
    front = math.exp(norm + alpha * log_x + beta * log_rest)
    if math.exp(log_x) < (alpha + 1) / (alpha + beta + 2):
        return front / (alpha * _continued_fraction(alpha, beta, math.exp(log_x)))
    return 1 - front / (beta * _continued_fraction(beta, alpha, math.exp(log_rest)))
