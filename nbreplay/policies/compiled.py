"""The compiled path: one loop replays any policy whose `score` and `update` are kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nbreplay.data.arrays import Floats, Ints, frozen
from nbreplay.errors import InputError
from nbreplay.jit import template
from nbreplay.policies.protocol import Choice, Feedback, Gaussian, Greedy, Rounds, Setup
from nbreplay.policies.sampler import GAUSSIAN, Decisions, Plan, Scores, decide


class Seen(NamedTuple):
    """`Rounds` as kernels take them."""

    context: Floats
    arms: Floats
    candidates: Ints
    offered: Ints
    user: Ints


@template
def replay_rows(
    score: Callable[..., None],
    update: Callable[..., bool],
    model: Any,
    seen: Seen,
    reward: Floats,
    plan: Plan,
    scores: Scores,
    out: Decisions,
) -> int:
    """Score, draw and learn, row by row. Returns the row whose arithmetic broke down, or -1.

    The rows from `waiting` to the current one are the queue of rewards that are not yet due.
    `scores` holds one row that is reused, or else a row for each.
    """
    waiting = 0
    for i in range(len(reward)):
        if plan.scored[i]:
            at = min(i, len(scores.first) - 1)
            score(model, seen, i, scores.first[at], scores.second[at], scores.loadings[at])
            if not decide(scores, at, plan, out, i):
                return i
        while waiting <= i and plan.due[waiting] <= i:
            teaches = out.accepted[waiting] or plan.taught[waiting]
            if teaches and not update(model, seen, waiting, plan.logged[waiting], reward[waiting]):
                return waiting
            waiting += 1
    return -1


class Breakdown(InputError):
    """A policy cannot go on at this index of the rows that it was given."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


class CompiledPolicy(ABC):
    """A learner that can also take a whole batch in one call."""

    @abstractmethod
    def start(self, setup: Setup) -> None: ...

    @abstractmethod
    def _scores(self, rounds: int, width: int) -> Scores:
        """Empty scores of the policy's kind."""

    @abstractmethod
    def _run(
        self, rounds: Rounds, reward: Floats, plan: Plan, scores: Scores, out: Decisions
    ) -> None:
        """Call the policy's cached copy of `replay_rows`."""

    def replay(self, rounds: Rounds, reward: Floats, plan: Plan, out: Decisions) -> None:
        self._run(rounds, reward, plan, self._scores(1, rounds.candidates.shape[1]), out)

    def choose(self, rounds: Rounds) -> Choice:
        n, scores = len(rounds), self._scores(*rounds.candidates.shape)
        plan = _plan(rounds, np.zeros(n, dtype=np.int64), learn=False)
        self._run(rounds, frozen(np.zeros(n)), plan, scores, Decisions.empty(n, 0))
        if scores.kind == GAUSSIAN:
            return Gaussian(scores.first, scores.second, scores.loadings)
        return Greedy(scores.first, scores.second, scores.epsilon)

    def learn(self, feedback: Feedback) -> None:
        plan = _plan(feedback.rounds, feedback.played, learn=True)
        self.replay(
            feedback.rounds, frozen(feedback.reward), plan, Decisions.empty(len(feedback), 0)
        )


def _plan(rounds: Rounds, played: Ints, learn: bool) -> Plan:
    """A plan that accepts nothing, and either scores every row or learns from every row."""
    n = len(rounds)
    arrays = (
        *(np.full(n, not learn), np.ones(n), np.full(n, learn), np.arange(n)),
        *(rounds.row, np.zeros(n, dtype=np.int64), rounds._count, played),
    )
    return Plan(0, False, False, *map(frozen, arrays))
