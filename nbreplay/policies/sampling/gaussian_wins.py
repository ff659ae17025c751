"""How often each candidate has the best of many draws of Gaussian scores.

All draws are worked on together, in vector instructions, which numba gives only to inlined kernels.
They are the draws of `add_noise`, unless a table of normals is given. Each normal's draws are then
a run of that table from a random start of its own, so that those within one draw are independent.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtri

from nbreplay.arrays import Floats
from nbreplay.kernels.algebra import add_scaled, dot
from nbreplay.kernels.jit import inlined
from nbreplay.kernels.random import NORMAL_TAIL, Stream, central_quantile, normal_quantile, uniform
from nbreplay.policies.sampling.draws import NOISE

WORK_ROWS = 5
"""The rows of scratch space, beside one for each shared normal."""
_TABLE = 1 << 16
_REACH = 8.3
"""No normal that the random numbers give is further from 0."""


@cache
def normal_table(draws: int) -> Floats:
    """Evenly spaced quantiles in a fixed random order. Its end repeats its start, for one run."""
    order = Stream(0, "normal table").uniform(np.arange(_TABLE)).argsort()
    return np.resize(ndtri((order + 0.5) / _TABLE), _TABLE + draws)


@inlined
def _normals(
    table: Floats, key: int, first_row: int, index: int, points: Floats, out: Floats
) -> None:
    if len(table):
        run = table[int(uniform(key, first_row, index) * _TABLE) :]
        for draw in range(len(out)):
            out[draw] = run[draw]
        return
    for draw in range(len(out)):
        points[draw] = uniform(key, first_row + draw, index)
    for draw in range(len(out)):
        out[draw] = central_quantile(points[draw])
    for draw in range(len(out)):
        if min(points[draw], 1 - points[draw]) <= NORMAL_TAIL:
            out[draw] = normal_quantile(points[draw])


@inlined
def _take_leads(candidate: float, score: Floats, best: Floats, winner: Floats) -> int:
    """Gives the number of ties."""
    ties = 0
    for draw in range(len(score)):
        own, leading = score[draw], best[draw]
        ties += own == leading
        winner[draw] += (candidate - winner[draw]) * (own > leading)
        best[draw] = own if own > leading else leading
    return ties


@inlined
def add_wins(
    mean: Floats,
    sd: Floats,
    loadings: Floats,
    ask: tuple[int, int, int, float, Floats],
    work: Floats,
    out: Floats,
) -> bool:
    """Add `times` each candidate's share of wins to `out`, unless some draw ends in a tie."""
    count, key, first_row, times, table = ask
    shared, draws = loadings.shape[1], work.shape[1]
    points, noise, score, best, winner = work[0], work[1], work[2], work[3], work[4]
    for j in range(shared):
        _normals(table, key, first_row, NOISE + j, points, work[WORK_ROWS + j])
    assured, ties = -math.inf, 0
    for b in range(0 if shared else count):
        assured = max(assured, mean[b] - _REACH * sd[b])
    for draw in range(draws):
        best[draw], winner[draw] = -math.inf, 0.0
    for b in range(count):
        if mean[b] + _REACH * sd[b] < assured:
            continue
        for draw in range(draws):
            score[draw] = mean[b]
        for j in range(shared if dot(loadings[b], loadings[b], shared) else 0):
            add_scaled(score, loadings[b, j], work[WORK_ROWS + j], draws)
        if sd[b] > 0:
            _normals(table, key, first_row, NOISE + shared + b, points, noise)
            add_scaled(score, sd[b], noise, draws)
        ties += _take_leads(float(b), score, best, winner)
    for draw in range(0 if ties else draws):
        out[int(winner[draw])] += times / draws
    return ties == 0
