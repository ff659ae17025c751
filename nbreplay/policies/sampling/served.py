"""The sampler for live choices: it forms exact probabilities, and draws from those very ones.

A policy with random scores is served as an even mixture of `DRAWS` draws of them, so that its
probabilities are exact too.
"""

import math
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import InputError
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.kernels.plackett_luce import rates_of, slot_probabilities
from nbreplay.kernels.random import uniform
from nbreplay.policies.sampling.choices import FAULTS
from nbreplay.policies.sampling.draws import PICK, pick
from nbreplay.policies.sampling.gaussian_wins import WORK_ROWS, add_wins
from nbreplay.policies.sampling.sampler import BETA, GAUSSIAN, PROBABILITIES, Scores, write_ranking
from nbreplay.policies.sampling.slots import add_greedy_shares

DRAWS = 512


class ServingRule(NamedTuple):
    """How rounds are served.

    Attributes:
        scores_key, actions_key: the streams of the random scores, and of the actions.
        exploit, floor: as in `ReplayPlan`.
        normals: the table of `add_wins`, or an empty one.
    """

    scores_key: int
    actions_key: int
    exploit: bool
    floor: float
    normals: Floats


class Served(NamedTuple):
    """The choices for n rounds of S slots.

    Attributes:
        chosen: [n, S] places among the candidates.
        shares: [n, S, K] each candidate's probability of being in each slot.
        prefix: [n, S] the probability of the chosen ones, from the top slot down to each.
    """

    chosen: Ints
    shares: Floats
    prefix: Floats


def serve(scores: Scores, count: Ints, rows: Ints, slots: int, rule: ServingRule) -> Served:
    n, width = scores.value.shape
    out = Served(np.zeros((n, slots), np.int64), np.zeros((n, slots, width)), np.ones((n, slots)))
    draws = DRAWS if scores.kind in (GAUSSIAN, BETA) and not rule.exploit else 1
    # A draw's ranking is kept only to fill lower slots, and is followed by its weight.
    rankings = np.empty((draws if slots > 1 else 1, width + 1))
    noise = np.empty((WORK_ROWS + scores.loadings.shape[2], draws))
    if not _serve_rows(scores, count, rows, rule, rankings, noise, out):
        raise InputError(FAULTS[scores.kind])
    if slots > 1 and scores.kind == PROBABILITIES and not rule.exploit:
        out.shares[:, 1:] = _shares_by_odds(out.shares[:, 0], count, slots)[:, 1:]
    return out


def _shares_by_odds(odds: Floats, count: Ints, slots: int) -> Floats:
    with np.errstate(divide="ignore"):
        rates = rates_of(np.log(odds), count, 1.0, slots).repeat(slots, axis=0)
    slot = np.tile(np.arange(slots), len(odds))
    shares = slot_probabilities(rates, count.repeat(slots), slot, slot * 0, slots)[0]
    return shares.reshape(len(odds), slots, -1).clip(max=1)


@kernel
def _is_valid(scores: Scores, i: int, count: int) -> bool:
    total, lowest = 0.0, 0.0
    for b in range(count):
        value, spread = scores.value[i, b], scores.spread[i, b]
        for loading in scores.loadings[i, b]:
            total += loading
        if math.isnan(value + spread):
            return False
        total += value + spread
        lowest = min(lowest, value if scores.kind == PROBABILITIES else spread)
    if scores.kind == PROBABILITIES:
        return lowest >= 0 and abs(total - 1) < 1e-4
    return scores.kind != GAUSSIAN or (lowest >= 0 and math.isfinite(total))


@kernel
def _next_slot(ranking: Floats, count: int, epsilon: float, by_odds: bool, out: Floats) -> None:
    """Each candidate's probability in the next slot. Those that are placed are NaN."""
    left, ties, best, odds = 0, 0, -math.inf, 0.0
    for b in range(count):
        if not math.isnan(ranking[b]):
            left, best, odds = left + 1, max(best, ranking[b]), odds + ranking[b]
    for b in range(count):
        ties += ranking[b] == best
    for b in range(count):
        if math.isnan(ranking[b]):
            out[b] = 0.0
        elif by_odds:
            out[b] = ranking[b] / odds if odds > 0 else 1 / left
        else:
            out[b] = epsilon / left + (1 - epsilon) * (ranking[b] == best) / ties


@kernel
def _draw(odds: Floats, count: int, point: float) -> int:
    total = 0.0
    for b in range(count):
        total += odds[b]
    return pick(odds, count, point * total)


@inlined
def _fill_lower_slots(
    rankings: Floats, ask: tuple[int, int, int, int, float, bool], work: Floats, out: Served
) -> None:
    """A draw's weight is its probability of the slots above."""
    i, count, key, row, epsilon, by_odds = ask
    for draw in range(len(rankings)):
        rankings[draw, count] = 1 / len(rankings)
    for slot in range(1, min(out.chosen.shape[1], count)):
        above, joint = out.chosen[i, slot - 1], work[1]
        for b in range(count):
            joint[b] = 0.0
        for ranking in rankings:
            _next_slot(ranking, count, epsilon, by_odds, work[0])
            ranking[count] *= work[0, above]
            ranking[above] = math.nan
            _next_slot(ranking, count, epsilon, by_odds, work[0])
            for b in range(count):
                joint[b] += ranking[count] * work[0, b]
        out.chosen[i, slot] = chosen = _draw(joint, count, uniform(key, row, PICK + slot))
        out.prefix[i, slot] = joint[chosen]


@cached_kernel
def _serve_rows(
    scores: Scores,
    counts: Ints,
    rows: Ints,
    rule: ServingRule,
    rankings: Floats,
    noise: Floats,
    out: Served,
) -> bool:
    work, by_odds = scores.work, scores.kind == PROBABILITIES and not rule.exploit
    epsilon = 0.0 if rule.exploit else scores.epsilon
    epsilon += rule.floor * (1 - epsilon)
    for i in range(len(rows)):
        count, slots, top = counts[i], min(out.chosen.shape[1], counts[i]), out.shares[i, 0]
        if not _is_valid(scores, i, count):
            return False
        first_row, draws = rows[i] * DRAWS, noise.shape[1]
        if scores.kind == GAUSSIAN and draws > 1 and slots == 1:
            gaussian = count, rule.scores_key, first_row, 1 - epsilon, rule.normals
            if add_wins(
                scores.value[i], scores.spread[i], scores.loadings[i], gaussian, noise, top
            ):
                draws = 0
                for b in range(count):
                    top[b] += epsilon / count
        for draw in range(draws):
            write_ranking(
                scores, i, rule.exploit, rule.floor, count, rule.scores_key, first_row + draw
            )
            for b in range(count if slots > 1 else 0):
                rankings[draw, b] = work[0, b]
            if by_odds:
                _next_slot(work[0], count, 0.0, True, top)
            for slot in range(0 if by_odds else slots):
                shares = out.shares[i, slot]
                add_greedy_shares(work[0], count, slot, epsilon, 1 / draws, shares, work[2])
        for slot in range(slots):
            for b in range(count):
                out.shares[i, slot, b] = min(out.shares[i, slot, b], 1.0)  # Sums can round up.
        out.chosen[i, 0] = _draw(top, count, uniform(rule.actions_key, rows[i], PICK))
        out.prefix[i, 0] = top[out.chosen[i, 0]]
        if slots > 1:
            ask = i, count, rule.actions_key, rows[i], epsilon, by_odds
            _fill_lower_slots(rankings, ask, work, out)
    return True
