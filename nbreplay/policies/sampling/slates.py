"""What a policy's decisions say about whole slates, beyond each slot's own probability."""

import math
from functools import cached_property

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.impressions import Impressions
from nbreplay.kernels.jit import cached_kernel
from nbreplay.kernels.plackett_luce import rates_of, slot_probabilities
from nbreplay.policies.sampling.numbers import ChosenNumbers
from nbreplay.policies.sampling.sampler import BY_ODDS, Decisions
from nbreplay.policies.sampling.slots import greedy_share


class SlateChoice:
    """A policy's decisions on a batch. What is asked of them is worked out once.

    A policy with random scores counts as greedy on its one draw of them. That draw does not depend
    on what was logged, so each probability here is an unbiased estimate of its true one.

    Args:
        stated_prefix: [n] where the policy gives those probabilities itself.
        numbers: what it plays, where actions are continuous.
    """

    def __init__(
        self,
        batch: Batch,
        impressions: Impressions,
        decisions: Decisions,
        stated_prefix: Floats | None = None,
        numbers: ChosenNumbers | None = None,
    ) -> None:
        self.numbers = numbers
        self.decisions, self.batch, self.impressions = decisions, batch, impressions
        self._stated_prefix, self._ranks = stated_prefix, decisions.ranking.shape[1] > 0

    @cached_property
    def given_above(self) -> Floats:
        """[n, K] each candidate's probability, if the slots above hold what was logged there."""
        if not self._ranks:
            return self.decisions.distribution
        ranking, epsilon = self.decisions.ranking, self.decisions.epsilon
        return given_above(ranking, epsilon, self.batch, self.impressions)

    @cached_property
    def prefix(self) -> Floats:
        """[n] the probability of what was logged, from the top slot down to the row's."""
        if self._stated_prefix is not None:
            return self._stated_prefix
        own = self.batch.at_logged(self.given_above) if self._ranks else self.decisions.probability
        return self.impressions.down_to(own, multiply=True)

    def by_slot(self, slots: int) -> Floats:
        """[n, slots] the logged action's probability in each slot."""
        batch, out = self.batch, self.decisions
        found = np.zeros((len(batch), slots))
        if not self._ranks:
            rows = self.impressions.first, self.impressions.length, self.impressions.slot
            _from_other_rows(
                read_only(out.distribution), batch.candidates, batch.action, rows, found
            )
            return found
        ranking, work = read_only(out.ranking), np.zeros(slots + 3)
        _greedy_by_slot(ranking, read_only(out.epsilon), batch.count, batch.logged, work, found)
        if (drawn := out.epsilon == BY_ODDS).any():
            with np.errstate(divide="ignore"):
                rates = rates_of(np.log(ranking[drawn]), batch.count[drawn], 1.0, slots)
            asked = batch.count[drawn], batch.slot[drawn], batch.logged[drawn]
            found[drawn] = slot_probabilities(rates, *asked, slots)[1]
        return found


def given_above(ranking: Floats, epsilon: Floats, batch: Batch, impressions: Impressions) -> Floats:
    """[n, K] from `Decisions.ranking` and `Decisions.epsilon`."""
    out, shown_in = np.zeros(ranking.shape), np.full(int(batch.candidates.max()) + 1, -1)
    slate = impressions.first if impressions.is_ranking else read_only(np.arange(len(batch)))
    rows = impressions.order, slate, batch.count, batch.action
    _given_above(read_only(ranking), read_only(epsilon), batch.candidates, rows, shown_in, out)
    return out


@cached_kernel
def _given_above(
    ranking: Floats,
    epsilon: Floats,
    candidates: Ints,
    rows: tuple[Ints, Ints, Ints, Ints],
    shown_in: Ints,
    out: Floats,
) -> None:
    """shown_in[action] is the last slate that has shown the action."""
    order, slate, count, action = rows
    for i in order:
        left, best, odds = 0, -math.inf, 0.0
        for b in range(count[i]):
            is_left = shown_in[candidates[i, b]] != slate[i]
            out[i, b], left = is_left, left + is_left
            best = max(best, ranking[i, b] if is_left else -math.inf)
            odds += ranking[i, b] if is_left else 0.0
        if epsilon[i] == BY_ODDS and odds > 0:
            for b in range(count[i]):
                out[i, b] *= ranking[i, b] / odds
        elif left:
            at_random, ties = max(epsilon[i], 0.0), 0.0
            for b in range(count[i]):
                ties += out[i, b] * (ranking[i, b] == best)
            for b in range(count[i]):
                out[i, b] *= at_random / left + (1 - at_random) / ties * (ranking[i, b] == best)
        shown_in[action[i]] = slate[i]


@cached_kernel
def _greedy_by_slot(
    ranking: Floats, epsilon: Floats, count: Ints, logged: Ints, work: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        own, better, ties = ranking[i, logged[i]], 0, 0
        for b in range(count[i]):
            better, ties = better + (ranking[i, b] > own), ties + (ranking[i, b] == own)
        for slot in range(min(out.shape[1], count[i]) if epsilon[i] != BY_ODDS else 0):
            out[i, slot] = greedy_share(better, ties, count[i], slot, epsilon[i], work)


@cached_kernel
def _from_other_rows(
    distribution: Floats, candidates: Ints, action: Ints, rows: tuple[Ints, Ints, Ints], out: Floats
) -> None:
    first, length, slot = rows
    for i in range(len(out)):
        for other in range(first[i], first[i] + length[i]):
            for b in range(candidates.shape[1]):
                out[i, slot[other]] += distribution[other, b] * (candidates[other, b] == action[i])
