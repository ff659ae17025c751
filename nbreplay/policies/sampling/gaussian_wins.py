"""How often each candidate has the best of many draws of Gaussian scores.

The draws are those of `add_noise`. All of them are worked on together, which is far faster.
"""

import math

from nbreplay.arrays import Floats
from nbreplay.kernels.algebra import add_scaled, dot
from nbreplay.kernels.jit import kernel
from nbreplay.kernels.random import NORMAL_TAIL, central_quantile, normal_quantile, uniform
from nbreplay.policies.sampling.draws import NOISE

WORK_ROWS = 5
"""The rows of scratch space, beside one for each shared normal."""
_REACH = 8.3
"""No normal that the random numbers give is further from 0."""


@kernel
def _normals(key: int, first_row: int, index: int, points: Floats, out: Floats) -> None:
    for draw in range(len(out)):
        points[draw] = uniform(key, first_row + draw, index)
    for draw in range(len(out)):
        out[draw] = central_quantile(points[draw])
    for draw in range(len(out)):
        if min(points[draw], 1 - points[draw]) <= NORMAL_TAIL:
            out[draw] = normal_quantile(points[draw])


@kernel
def add_wins(
    mean: Floats,
    sd: Floats,
    loadings: Floats,
    ask: tuple[int, int, int, float],
    work: Floats,
    out: Floats,
) -> bool:
    """Add `times` each candidate's share of wins to `out`, unless some draw ends in a tie."""
    count, key, first_row, times = ask
    shared, draws = loadings.shape[1], work.shape[1]
    points, noise, score, best, winner = work[0], work[1], work[2], work[3], work[4]
    for j in range(shared):
        _normals(key, first_row, NOISE + j, points, work[WORK_ROWS + j])
    assured, ties = -math.inf, 0
    for b in range(0 if shared else count):
        assured = max(assured, mean[b] - _REACH * sd[b])
    for draw in range(draws):
        best[draw] = -math.inf
    for b in range(count):
        if mean[b] + _REACH * sd[b] < assured:
            continue
        for draw in range(draws):
            score[draw] = mean[b]
        for j in range(shared if dot(loadings[b], loadings[b], shared) else 0):
            add_scaled(score, loadings[b, j], work[WORK_ROWS + j], draws)
        if sd[b] > 0:
            _normals(key, first_row, NOISE + shared + b, points, noise)
            add_scaled(score, sd[b], noise, draws)
        for draw in range(draws):
            ties += score[draw] == best[draw]
            winner[draw] = b if score[draw] > best[draw] else winner[draw]
            best[draw] = score[draw] if score[draw] > best[draw] else best[draw]
    for draw in range(0 if ties else draws):
        out[int(winner[draw])] += times / draws
    return ties == 0
