"""The single draws that the sampler is made of: of random scores, and of an action for a slot."""

import math

from nbreplay.arrays import Floats
from nbreplay.kernels.algebra import LONG, dot, greatest
from nbreplay.kernels.beta import DRAW_INDICES, beta_shape, log_odds_draw
from nbreplay.kernels.jit import inlined, kernel
from nbreplay.kernels.random import NORMAL_TAIL, central_quantile, normal_quantile, uniform

# Each use of a row's draws has its own range of indices.
PICK, EXPLORE, OFFSET, NOISE = (use << 48 for use in range(4))


@inlined
def draw_greedy(scores: Floats, count: int, slot: int, epsilon: float, key: int, row: int) -> int:
    """Fill the slots down to `slot`. A placed action's score is overwritten with NaN."""
    chosen = 0
    for filled in range(slot + 1):
        best, options = -math.inf, count - filled
        if not (epsilon > 0 and uniform(key, row, EXPLORE + filled) < epsilon):
            best, options, chosen = greatest(scores, count), 0, 0
            for b in range(count):
                options += scores[b] == best
                # It counts only if there is one option. A branch would be guessed wrong each row.
                chosen += b * (scores[b] == best)
            if options == 1:
                scores[chosen] = math.nan
                continue
        skip = int(uniform(key, row, PICK + filled) * options) if options > 1 else 0
        for b in range(count):
            if scores[b] >= best:
                chosen = b
                if skip == 0:
                    break
                skip -= 1
        scores[chosen] = math.nan
    return chosen


@inlined
def pick(odds: Floats, count: int, point: float) -> int:
    """The candidate under a point, when those with positive odds are laid end to end."""
    chosen = 0
    for b in range(count):
        chosen += (b - chosen) * ((odds[b] > 0) & (point >= 0))
        point -= odds[b] if odds[b] > 0 else 0.0
    return chosen


@inlined
def draw_weighted(odds: Floats, count: int, slot: int, key: int, row: int) -> int:
    """Draw without replacement. Once the odds are used up, the rest are equally likely."""
    chosen = 0
    for filled in range(slot + 1):
        total = 0.0
        for b in range(count):
            total += odds[b] if odds[b] > 0 else 0.0
        if total == 0:
            return draw_greedy(odds, count, slot - filled, 0.0, key, row + (1 << 62))
        chosen = pick(odds, count, uniform(key, row, PICK + filled) * total)
        odds[chosen] = math.nan
    return chosen


@inlined
def _add_much_noise(
    mean: Floats, sd: Floats, count: int, draws: tuple[int, int, int], out: Floats, points: Floats
) -> None:
    """The same numbers, by loops that take SIMD. The few in the tails are mended after them."""
    key, row, start = draws
    for b in range(count):
        points[b] = uniform(key, row, start + b)
    for b in range(count):
        out[b] = mean[b] + sd[b] * central_quantile(points[b])
    for b in range(count):
        if min(points[b], 1 - points[b]) <= NORMAL_TAIL:
            out[b] = mean[b] + sd[b] * normal_quantile(points[b])


@kernel
def add_noise(
    mean: Floats,
    sd: Floats,
    loadings: Floats,
    count: int,
    key: int,
    row: int,
    draw: int,
    work: Floats,
) -> None:
    """Write one draw of the Gaussian scores to work[0]."""
    shared, start = loadings.shape[1], NOISE + (draw << 32)
    if count >= LONG and not shared:
        _add_much_noise(mean, sd, count, (key, row, start), work[0], work[1])
        return
    for j in range(shared):
        work[1, j] = normal_quantile(uniform(key, row, start + j))
    for b in range(count):
        work[0, b] = mean[b] + dot(loadings[b], work[1], shared)
        if sd[b] > 0:
            work[0, b] += sd[b] * normal_quantile(uniform(key, row, start + shared + b))


@kernel
def draw_betas(
    mean: Floats, sd: Floats, count: int, key: int, row: int, draw: int, out: Floats
) -> None:
    """Write one draw of Beta scores with these means and deviations, as log-odds."""
    for b in range(count):
        alpha, beta = beta_shape(mean[b], sd[b])
        out[b] = log_odds_draw(alpha, beta, key, row, NOISE + (draw << 32) + b * DRAW_INDICES)
