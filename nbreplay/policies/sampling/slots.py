"""The probability that an action lands in a slot, for each way of choosing.

A slate is filled from the top with distinct actions; without positions there is only slot 0.
"""

import math

from nbreplay.arrays import Floats
from nbreplay.kernels.algebra import greatest
from nbreplay.kernels.jit import inlined, kernel, vectorised
from nbreplay.kernels.random import branchless_normal_cdf, normal_cdf, normal_quantile

# Bands of an action's own luck, as the chance of being luckier still. They narrow toward the
# lucky end, where an action with a small probability collects all of it.
_BANDS = (0.0, 2**-10, 2**-8, 2**-7, 2**-6, 2**-5, 2**-4, 0.125, 0.25, 0.375, 0.5, 0.75, 1.0)


@kernel
def _rank_share(rank: int, count: int, slot: int, epsilon: float, alive: Floats) -> float:
    """The chance that ε-greedy, slot after slot, puts the action of this rank into `slot`.

    alive[b] is the chance that the action is still unplaced with b better ones left.
    """
    if epsilon == 0:
        return 1.0 if rank == slot else 0.0
    for better in range(rank + 2):
        alive[better] = 1.0 if better == rank else 0.0
    for filled in range(slot):
        each = epsilon / (count - filled)
        for better in range(rank + 1):
            worse_goes = each * max(count - filled - better - 1, 0)
            better_goes = 1 - epsilon + each * (better + 1)
            alive[better] = alive[better] * worse_goes + alive[better + 1] * better_goes
    share: float = (1 - epsilon) * alive[0]
    for better in range(rank + 1):
        share += alive[better] * epsilon / (count - slot)
    return share


@kernel
def add_greedy_shares(
    scores: Floats, count: int, slot: int, epsilon: float, times: float, out: Floats, work: Floats
) -> None:
    """Add `times` the exact distribution of the slot's action to `out`."""
    ceiling, rank = math.inf, 0
    while rank <= slot:
        best, ties = -math.inf if rank else greatest(scores, count), 0
        for b in range(count if rank else 0):
            best = max(best, scores[b] if scores[b] < ceiling else -math.inf)
        for b in range(count):
            ties += scores[b] == best
        share = max(rank + ties - slot - 1, 0) * _rank_share(slot + 1, count, slot, epsilon, work)
        for tied in range(rank, min(rank + ties, slot + 1)):
            share += _rank_share(tied, count, slot, epsilon, work)
        share = times * share / ties
        for b in range(count):
            out[b] += share * (scores[b] == best)
        ceiling, rank = best, rank + ties
    if epsilon > 0:
        share = _rank_share(slot + 1, count, slot, epsilon, work)
        for b in range(count):
            if scores[b] < ceiling:
                out[b] += times * share


@kernel
def greedy_share(
    better: int, ties: int, count: int, slot: int, epsilon: float, work: Floats
) -> float:
    """The chance that ε-greedy puts into `slot` one of `ties` equal actions, which have so many
    better ones above them."""
    share = 0.0
    for rank in range(better, min(better + ties, slot + 1)):
        share += _rank_share(rank, count, slot, epsilon, work)
    lower = max(min(ties, better + ties - slot - 1), 0)
    share += lower * _rank_share(slot + 1, count, slot, epsilon, work)
    return share / ties


@inlined
def _band(band: int, offset: float) -> tuple[float, float]:
    """Its width, and the luck that is sampled in it."""
    width = _BANDS[band + 1] - _BANDS[band]
    return width, _BANDS[band] + width * (offset if band % 2 else 1 - offset)


@kernel
def race_share(
    gaussian: bool,
    first: Floats,
    sd: Floats,
    count: int,
    slot: int,
    action: int,
    offset: float,
    beaten: Floats,
) -> float:
    """An unbiased estimate of the chance that exactly `slot` others beat `action`.

    The scores are independent: Gaussian with means `first`, or else exponential clocks with
    rates `first`, which is drawing without replacement. Given the action's own luck the others
    are independent coins, so only that luck is sampled: once in each band, at `offset`.
    """
    share = 0.0
    for band in range(len(_BANDS) - 1):
        width, luckier = _band(band, offset)
        own = -normal_quantile(luckier) * sd[action] if gaussian else math.log1p(-luckier)
        for others in range(slot + 1):
            beaten[others] = 0.0 if others else 1.0
        for b in range(count):
            if b == action:
                continue
            if not gaussian:
                loses = math.exp(own * first[b] / first[action])
            elif sd[b] > 0:
                lead = (first[action] - first[b] + own) / sd[b]
                loses = normal_cdf(lead)
            else:
                lead = first[action] - first[b] + own
                loses = 1 - luckier if lead == 0 else 1.0 if lead > 0 else 0.0
            for others in range(slot, 0, -1):
                beaten[others] = beaten[others] * loses + beaten[others - 1] * (1 - loses)
            beaten[0] *= loses
            if slot == 0 and beaten[0] < 1e-30:
                return share  # The later bands are unluckier still.
        share += width * beaten[slot]
    return share


@vectorised
def _all_lose(leads: Floats, slopes: Floats, own: float, count: int) -> float:
    product = 1.0
    for b in range(count):
        product *= branchless_normal_cdf(leads[b] + own * slopes[b])
    return product


@kernel
def top_share(
    mean: Floats, sd: Floats, count: int, action: int, offset: float, work: Floats
) -> float:
    """`race_share` for the top slot among many Gaussian scores, whose deviations are all over 0."""
    leads, slopes, share = work[0], work[1], 0.0
    for b in range(count):
        slopes[b] = 1 / sd[b]
        leads[b] = (mean[action] - mean[b]) * slopes[b]
    leads[action], slopes[action] = math.inf, 0.0
    for band in range(len(_BANDS) - 1):
        width, luckier = _band(band, offset)
        wins = _all_lose(leads, slopes, -normal_quantile(luckier) * sd[action], count)
        if wins < max(1e-30, 1e-12 * share):
            break  # The later bands are unluckier still.
        share += width * wins
    return share
