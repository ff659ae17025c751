"""One row of each kind of random choice: Gaussian scores, Beta scores, and probabilities.

Each function gives the drawn candidate and the logged one's probability. `ask` has the number of
candidates, the slot, the logged place, the stream's key and the row.
"""

import math

from nbreplay.arrays import Floats
from nbreplay.kernels.algebra import LONG, dot
from nbreplay.kernels.beta import beta_cdf, beta_shape
from nbreplay.kernels.jit import kernel
from nbreplay.kernels.random import uniform
from nbreplay.policies.sampling.draws import (
    OFFSET,
    add_noise,
    draw_betas,
    draw_greedy,
    draw_weighted,
)
from nbreplay.policies.sampling.slots import add_greedy_shares, race_share, top_share

INVALID = -2
_CORRELATED_DRAWS = 32
_BETA_DRAWS = 16
_TINY = 1e-100


@kernel
def sample_gaussian(
    mean: Floats,
    sd: Floats,
    loadings: Floats,
    ask: tuple[int, int, int, int, int],
    floor: float,
    out: Floats,
    work: Floats,
) -> tuple[int, float]:
    count, slot, logged, key, row = ask
    valid = same = certain = spread = 0
    for b in range(count):
        valid += (abs(mean[b] + sd[b]) < math.inf) & (sd[b] >= 0)
        same += (mean[b] == mean[0]) & (sd[b] == sd[0])
        certain += sd[b] == 0
        spread += sd[b] > _TINY
    for b in range(count if loadings.shape[1] else 0):
        valid -= not math.isfinite(dot(loadings[b], loadings[b], loadings.shape[1]))
    if valid < count:
        return INVALID, 0.0
    add_noise(mean, sd, loadings, count, key, row, 0, work)
    chosen = draw_greedy(work[0], count, slot, floor, key, row)
    if not len(out):
        return chosen, 0.0
    if loadings.shape[1] or (floor > 0 and slot > 0):
        for draw in range(_CORRELATED_DRAWS):
            add_noise(mean, sd, loadings, count, key, row, draw, work)
            add_greedy_shares(work[0], count, slot, floor, 1 / _CORRELATED_DRAWS, out, work[2])
    elif same == count or certain == count:
        add_greedy_shares(mean, count, slot, floor, 1.0, out, work[2])
    else:
        out[chosen], offset = 1.0, uniform(key, row, OFFSET)
        if spread == count >= LONG and slot == 0:
            share = top_share(mean, sd, count, logged, offset, work)
        else:
            share = race_share(True, mean, sd, count, slot, logged, offset, work[2])
        return chosen, with_floor(share, floor, count)
    return chosen, out[logged]


@kernel
def sample_beta(
    mean: Floats,
    sd: Floats,
    ask: tuple[int, int, int, int, int],
    floor: float,
    out: Floats,
    work: Floats,
) -> tuple[int, float]:
    """Given the others' scores, the logged action takes the slot if its own falls between two of
    them. That chance is exact, so only the others' luck is sampled."""
    count, slot, logged, key, row = ask
    scores, alike = work[0], True
    for b in range(count):
        alike &= mean[b] == mean[0] and sd[b] == sd[0]
    draw_betas(mean, sd, count, key, row, 0, scores)
    chosen = draw_greedy(scores, count, slot, floor, key, row)
    if not len(out):
        return chosen, 0.0
    if alike:
        add_greedy_shares(mean, count, slot, floor, 1.0, out, work[2])
        return chosen, out[logged]
    alpha, beta = beta_shape(mean[logged], sd[logged])
    share = 0.0
    for draw in range(_BETA_DRAWS):
        draw_betas(mean, sd, count, key, row, draw, scores)
        add_greedy_shares(scores, count, slot, floor, 1 / _BETA_DRAWS, out, work[2])
        above, below = _around_slot(scores, count, slot, logged)
        share += (beta_cdf(alpha, beta, above) - beta_cdf(alpha, beta, below)) / _BETA_DRAWS
    if floor > 0 and slot > 0:
        return chosen, out[logged]
    return chosen, with_floor(max(share, 0.0), floor, count)


@kernel
def _around_slot(scores: Floats, count: int, slot: int, own: int) -> tuple[float, float]:
    """The two scores of the others between which one more would have this rank."""
    above = below = math.inf
    for _ in range(slot + 1):
        above, below = below, -math.inf
        for b in range(count):
            if b != own and below < scores[b] < above:
                below = scores[b]
    return above, below


@kernel
def with_floor(share: float, floor: float, count: int) -> float:
    return (1 - floor) * share + floor / count


@kernel
def sample_weighted(
    odds: Floats, ask: tuple[int, int, int, int, int], floor: float, out: Floats, work: Floats
) -> tuple[int, float]:
    count, slot, logged, key, row = ask
    total, possible, mixed = 0.0, 0, work[1]
    for b in range(count):
        work[0, b] = mixed[b] = with_floor(odds[b], floor, count)
        total += mixed[b] if odds[b] >= 0 else math.nan
        possible += mixed[b] > 0
    if not abs(total - 1) < 1e-4:
        return INVALID, 0.0
    chosen = draw_weighted(work[0], count, slot, key, row)
    if not len(out):
        return chosen, 0.0
    if slot == 0:
        for b in range(count):
            out[b] = mixed[b] / total
        return chosen, out[logged]
    out[chosen] = 1.0
    if mixed[logged] == 0:
        return chosen, 1 / (count - possible) if slot >= possible else 0.0
    offset = uniform(key, row, OFFSET)
    return chosen, race_share(False, mixed, mixed, count, slot, logged, offset, work[2])
