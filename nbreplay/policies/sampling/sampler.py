"""The one sampler: it turns a policy's description of its choice into an action and probabilities.

All policies read the same draws at the same row, so comparisons between them are paired.
"""

import math
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints, Mask, read_only
from nbreplay.kernels.algebra import dot
from nbreplay.kernels.jit import cached_kernel, inlined, kernel
from nbreplay.kernels.random import uniform
from nbreplay.kernels.simd import F64_WIDTH, load, scaled, store
from nbreplay.policies.sampling.draws import (
    PICK,
    add_noise,
    draw_betas,
    draw_greedy,
    pick,
)
from nbreplay.policies.sampling.random_choices import (
    INVALID,
    sample_beta,
    sample_gaussian,
    sample_weighted,
    with_floor,
)
from nbreplay.policies.sampling.slots import add_greedy_shares

GREEDY, GAUSSIAN, PROBABILITIES, CORRELATED, BETA = range(5)
BY_ODDS = -1.0


class ReplayPlan(NamedTuple):
    """What the replay asks of a policy on a batch. Arrays have an entry per row.

    Attributes:
        key: the stream of the actions' draws.
        needs_probabilities: false where all that is wanted is which rows are accepted.
        by_probability: accept when the threshold is under π(a), whatever action is drawn.
        exploit: play the greatest estimate, without bonus, noise or ε.
        scored: rows on which the policy chooses.
        accept_threshold: u·p/c. A row is accepted when the policy matches it and this is under 1.
        taught: rows that the policy learns from even if they are rejected.
        due: the index of the row after which this row's reward is known.
        draw_row: the row whose draws this row uses: the first of its impression.
        floor: the share of uniform exploration that is mixed into each slot's choice.
    """

    key: int
    needs_probabilities: bool
    by_probability: bool
    exploit: bool
    scored: Mask
    accept_threshold: Floats
    taught: Mask
    due: Ints
    draw_row: Ints
    slot: Ints
    count: Ints  # type: ignore[assignment]
    logged: Ints
    floor: float = 0.0

    @classmethod
    def plain(cls, row: Ints, count: Ints, played: Ints, learn: bool) -> "ReplayPlan":
        """It accepts nothing, and either scores every row or learns from every row."""
        n = len(row)
        return cls(
            key=0,
            needs_probabilities=False,
            by_probability=False,
            exploit=False,
            scored=read_only(np.full(n, not learn)),
            accept_threshold=read_only(np.ones(n)),
            taught=read_only(np.full(n, learn)),
            due=read_only(np.arange(n)),
            draw_row=read_only(row),
            slot=read_only(np.zeros(n, dtype=np.int64)),
            count=read_only(count),
            logged=read_only(played),
        )


ROW, END, WAITING, AWAITED = range(4)


class Cursor:
    """How far a kernel has come through a batch. It stops at END, or when nothing is AWAITED.

    ROW is the next row to decide. The rows from WAITING up to it are the queue of rewards that
    are not yet due. AWAITED counts down the rewards until the policy must be updated.
    """

    def __init__(self, awaited: int = 1 << 62) -> None:
        self.values = np.array([0, 0, 0, awaited])

    @classmethod
    def of(cls, values: Ints) -> "Cursor":
        """The cursor that a kernel is given as these values."""
        cursor = cls()
        cursor.values = values
        return cursor

    @property
    def row(self) -> int:
        return int(self.values[ROW])

    @property
    def waiting(self) -> int:
        return int(self.values[WAITING])

    @property
    def awaited(self) -> int:
        return int(self.values[AWAITED])

    @awaited.setter
    def awaited(self, rewards: int) -> None:
        self.values[AWAITED] = rewards

    def until(self, end: int) -> Ints:
        self.values[END] = end
        return self.values

    def owes(self, plan: ReplayPlan) -> bool:
        """Whether a reward is due before the next row may be decided."""
        return self.waiting < self.row and bool(plan.due[self.waiting] < self.row)

    def finished(self, plan: ReplayPlan) -> bool:
        return self.row == len(plan.due) and not self.owes(plan)


class Decisions(NamedTuple):
    """What a policy did on a batch.

    Attributes:
        chosen: [n] the drawn action's place among the candidates; -1 where there is none.
        probability: [n] π of the logged action, or an unbiased estimate of it.
        distribution: [n, K] π, or an unbiased estimate of it such as the drawn action alone.
            A row sums to less than 1 where the policy wants an action that is not on offer.
        cluster: [n] the user's cluster as the policy saw it before the row; -1 for none.
        form: [n] the kind of choice, if it is to be explained.
        estimates, bonuses: [n, K] the scores' two parts, with K = 0 unless they are to be
            explained. A random score's bonus is its standard deviation.
        ranking: [n, K] what the row's slate is filled from, with K = 0 unless it is asked for.
            These are scores, or one draw of random scores, or odds to draw by.
        epsilon: [n] how often a slot is filled at random instead; `BY_ODDS` for odds.
    """

    chosen: Ints
    accepted: Mask
    probability: Floats
    distribution: Floats
    cluster: Ints
    form: Ints
    estimates: Floats
    bonuses: Floats
    ranking: Floats
    epsilon: Floats

    @classmethod
    def empty(cls, rows: int, width: int, explained: int = 0, ranked: int = 0) -> "Decisions":
        chosen, cluster = np.full((2, rows), -1)
        accepted, form = np.zeros(rows, dtype=np.bool_), np.zeros(rows, dtype=np.int64)
        estimates, bonuses = np.zeros((2, rows, explained))
        shares = np.zeros(rows), np.zeros((rows, width))
        slates = np.zeros((rows, ranked)), np.zeros(rows)
        return cls(chosen, accepted, *shares, cluster, form, estimates, bonuses, *slates)


class Scores(NamedTuple):
    """A choice in the sampler's form, for m rounds.

    Attributes:
        value: [m, K] estimates, means or probabilities.
        spread: [m, K] bonuses or standard deviations. With the means, those fix a Beta score.
        loadings: [m, K, D].
        work: [3, max(K + 3, D)] scratch space.
        forms: for Gaussian scores, Beta scores and probabilities, True if it is that, else None.
            numba compiles for these types apart, and so leaves out the other kinds' code.
    """

    kind: int
    epsilon: float
    value: Floats
    spread: Floats
    loadings: Floats
    work: Floats
    forms: tuple[bool | None, ...]

    @classmethod
    def empty(cls, kind: int, epsilon: float, rounds: int, width: int, shared: int) -> "Scores":
        first, second = np.zeros((2, rounds, width))
        work = np.zeros((3, max(width + 3, shared)))
        loadings = np.zeros((rounds, width, shared))
        forms = tuple(kind == each or None for each in (GAUSSIAN, BETA, PROBABILITIES))
        return cls(kind, float(epsilon), first, second, loadings, work, forms)


@kernel
def _explain(
    first: Floats, second: Floats, loadings: Floats, count: int, estimates: Floats, bonuses: Floats
) -> None:
    shared = loadings.shape[1]
    for b in range(count):
        estimates[b], bonuses[b] = first[b], second[b]
        if shared:
            bonuses[b] = math.sqrt(second[b] ** 2 + dot(loadings[b], loadings[b], shared))


@inlined
def _draw_scores(
    gaussian: bool | None,
    beta: bool | None,
    scores: Scores,
    at: int,
    count: int,
    key: int,
    row: int,
) -> None:
    first, second = scores.value[at], scores.spread[at]
    if gaussian is not None:
        add_noise(first, second, scores.loadings[at], count, key, row, 0, scores.work)
    if beta is not None:
        draw_betas(first, second, count, key, row, 0, scores.work[0])


@inlined
def _sample_at_random(
    gaussian: bool | None,
    beta: bool | None,
    weighted: bool | None,
    scores: Scores,
    at: int,
    ask: tuple[int, int, int, int, int],
    floor: float,
    shares: Floats,
) -> tuple[int, float]:
    """It takes the `forms` one by one, since numba drops a branch only on an argument."""
    first, second, work = scores.value[at], scores.spread[at], scores.work
    if gaussian is not None:
        return sample_gaussian(first, second, scores.loadings[at], ask, floor, shares, work)
    if beta is not None:
        return sample_beta(first, second, ask, floor, shares, work)
    if weighted is not None:
        return sample_weighted(first, ask, floor, shares, work)
    return INVALID, 0.0


@kernel
def write_ranking(
    scores: Scores, at: int, exploit: bool, floor: float, count: int, key: int, row: int
) -> None:
    """Write to work[0] what a slate is filled from, as in `Decisions.ranking`."""
    first, second, work = scores.value[at], scores.spread[at], scores.work
    kind = GREEDY if exploit else scores.kind
    if (kind == GAUSSIAN) | (kind == BETA):
        _draw_scores(scores.forms[0], scores.forms[1], scores, at, count, key, row)
    elif kind == PROBABILITIES:
        for b in range(count):
            work[0, b] = with_floor(first[b], floor, count)
    else:
        for b in range(count):
            work[0, b] = first[b] + (0.0 if exploit else second[b])


@inlined
def _accept(plan: ReplayPlan, out: Decisions, i: int, share: float, matches: bool) -> None:
    out.accepted[i] = plan.accept_threshold[i] < (share if plan.by_probability else 1.0 * matches)


@inlined
def decide(scores: Scores, at: int, plan: ReplayPlan, out: Decisions, i: int) -> bool:
    """Decide row i of the batch from row `at` of the scores. False if they are invalid."""
    count, slot, logged, row = plan.count[i], plan.slot[i], plan.logged[i], plan.draw_row[i]
    first, second, work = scores.value[at], scores.spread[at], scores.work
    ask, shares = (count, slot, logged, plan.key, row), out.distribution[i]
    if out.estimates.shape[1]:
        out.form[i] = CORRELATED if scores.loadings.shape[2] else scores.kind
        _explain(first, second, scores.loadings[at], count, out.estimates[i], out.bonuses[i])
    kind, epsilon = (GREEDY, 0.0) if plan.exploit else (scores.kind, scores.epsilon)
    floor = plan.floor
    epsilon += floor * (1 - epsilon)
    if out.ranking.shape[1]:
        out.epsilon[i] = BY_ODDS if kind == PROBABILITIES else epsilon
        write_ranking(scores, at, plan.exploit, floor, count, plan.key, row)
        for b in range(count):
            out.ranking[i, b] = work[0, b]
    if kind != GREEDY:
        gaussian, beta, weighted = scores.forms
        chosen, share = _sample_at_random(gaussian, beta, weighted, scores, at, ask, floor, shares)
    else:
        summed, invalid = work[0], 0
        for b in range(count):
            summed[b] = first[b] + (0.0 if plan.exploit else second[b])
            invalid += math.isnan(summed[b])
        if invalid:
            return False
        share = 0.0
        if plan.needs_probabilities:
            add_greedy_shares(work[0], count, slot, epsilon, 1.0, shares, work[2])
            share = shares[logged]
        chosen = draw_greedy(work[0], count, slot, epsilon, plan.key, row)
    out.chosen[i], out.probability[i] = chosen, share
    _accept(plan, out, i, share, chosen == logged)
    return chosen != INVALID


@cached_kernel
def decide_block(
    scores: Scores, shift: int, plan: ReplayPlan, out: Decisions, records: Ints, cursor: Ints
) -> bool:
    """Move a `Cursor` on. Row i has row i + shift of the scores, and shows records[i] rewards.

    False if the scores of the row at which it stops are invalid.
    """
    while True:
        i, waiting = cursor[ROW], cursor[WAITING]
        while waiting < i and plan.due[waiting] < i:
            if out.accepted[waiting] or plan.taught[waiting]:
                cursor[AWAITED] -= records[waiting]
            waiting += 1
        cursor[WAITING] = waiting
        if i == cursor[END] or cursor[AWAITED] <= 0:
            return True
        if plan.scored[i] and not decide(scores, i + shift, plan, out, i):
            return False
        cursor[ROW] += 1


@cached_kernel
def decide_odds(odds: Floats, plan: ReplayPlan, out: Decisions) -> None:
    """Decide a batch from checked probabilities, each row for its own slot and by its own draw."""
    for i in range(len(odds)):
        count, logged, total = plan.count[i], plan.logged[i], 0.0
        for b in range(count):
            total += odds[i, b]
        point = uniform(plan.key, plan.draw_row[i], PICK) * total
        times = plan.needs_probabilities / total
        out.chosen[i] = chosen = pick(odds[i], count, point)
        for b in range(0, count * plan.needs_probabilities, F64_WIDTH):
            store(out.distribution[i], b, count - b, scaled(times, load(odds[i], b, count - b)))
        out.probability[i] = share = times * odds[i, logged]
        _accept(plan, out, i, share, chosen == logged)
