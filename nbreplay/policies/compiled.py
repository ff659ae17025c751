"""The compiled path: one loop replays any policy whose `score` and `update` are kernels."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.kernels.jit import generic_kernel, inlined
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.protocol import (
    BetaScores,
    Choice,
    Feedback,
    Gaussian,
    Greedy,
    Outcomes,
    Probabilities,
    Rounds,
)
from nbreplay.policies.sampling.sampler import (
    AWAITED,
    BETA,
    END,
    GAUSSIAN,
    PROBABILITIES,
    ROW,
    WAITING,
    Cursor,
    Decisions,
    ReplayPlan,
    Scores,
    decide,
)


class KernelRounds(NamedTuple):
    """`Rounds` as kernels take them."""

    context: Floats
    arms: Floats
    candidates: Ints
    offered: Ints
    user: Ints
    row: Ints

    @classmethod
    def of(cls, rounds: Rounds, context: Floats, arms: Floats) -> "KernelRounds":
        shown = read_only(context), read_only(arms)
        return cls(*shown, rounds.candidates, rounds._count, rounds.user, rounds.row)


class KernelArgs(NamedTuple):
    """All that `replay_rows` takes beside the policy. `scores` has one row, or one for each."""

    outcomes: Outcomes
    plan: ReplayPlan
    scores: Scores
    out: Decisions
    cursor: Ints


@inlined
def no_cluster(model: Any, seen: Any, i: int, chosen: int) -> int:
    return -1


@generic_kernel
def replay_rows(
    score: Callable[..., None],
    update: Callable[..., bool],
    cluster: Callable[..., int],
    model: Any,
    seen: Any,
    task: KernelArgs,
) -> int:
    """Learn, score and draw, row by row. Returns the row whose arithmetic broke down, or -1."""
    outcomes, plan, scores, out, cursor = task
    i, end, waiting, awaited = cursor[ROW], cursor[END], cursor[WAITING], cursor[AWAITED]
    while True:
        while awaited > 0 and waiting < i and plan.due[waiting] < i:
            if out.accepted[waiting] or plan.taught[waiting]:
                played, own = plan.logged[waiting], outcomes.reward[waiting]
                if outcomes.drawn.shape[1]:
                    played = out.chosen[waiting]
                    own = outcomes.drawn[waiting, played]
                for b in range(-1, outcomes.side.shape[1]):
                    reward = own if b < 0 else outcomes.side[waiting, b]
                    if math.isnan(reward):
                        continue
                    if not update(model, seen, waiting, played if b < 0 else b, reward):
                        return int(waiting)
                    awaited -= 1
            waiting += 1
        if i == end or awaited <= 0:
            break
        if plan.scored[i]:
            at = min(i, len(scores.value) - 1)
            score(model, seen, i, scores.value[at], scores.spread[at], scores.loadings[at])
            if not decide(scores, at, plan, out, i):
                return int(i)
            out.cluster[i] = cluster(model, seen, i, out.chosen[i])
        i += 1
    cursor[ROW], cursor[WAITING], cursor[AWAITED] = i, waiting, awaited
    return -1


class CompiledPolicy(LearningPolicy):
    """A learner whose `score` and `update` are kernels, and take a whole batch in one call."""

    seconds_a_round = 2e-6
    _scoring: KernelArgs | None = None

    @abstractmethod
    def _scores(self, rounds: int, width: int) -> Scores:
        """Empty scores of the policy's kind."""

    @abstractmethod
    def _run(self, rounds: Rounds, task: KernelArgs, cursor: Cursor) -> None:
        """Take the cursor through all rounds, with the policy's cached copy of `replay_rows`."""

    def replay(self, rounds: Rounds, outcomes: Outcomes, plan: ReplayPlan, out: Decisions) -> None:
        self._through(rounds, outcomes, plan, self._scores(1, rounds.candidates.shape[1]), out)

    def scores(self, rounds: Rounds) -> Scores:
        """The arguments of the last call are used again, since making them takes far longer than
        scoring one round."""
        if self._scoring is None or self._scoring.scores.value.shape != rounds.candidates.shape:
            self._scoring = self._task_of_scoring(rounds)
        outcomes, plan, scores, out, _ = self._scoring
        plan = plan._replace(count=rounds._count, draw_row=rounds.row)
        self._through(rounds, outcomes, plan, scores, out)
        return scores

    def _task_of_scoring(self, rounds: Rounds) -> KernelArgs:
        (n, width), scores = rounds.candidates.shape, self._scores(*rounds.candidates.shape)
        plan = ReplayPlan.plain(rounds.row, rounds._count, np.zeros(n, dtype=np.int64), learn=False)
        out = Decisions.empty(n, 0, explained=width)
        return KernelArgs(Outcomes.plain(np.zeros(n)), plan, scores, out, Cursor().values)

    def choose(self, rounds: Rounds) -> Choice:
        outcomes, plan, scores, out, _ = self._task_of_scoring(rounds)
        self._through(rounds, outcomes, plan, scores, out)
        if scores.kind == BETA:
            return BetaScores(scores.value, scores.spread)
        if scores.kind == GAUSSIAN:
            return Gaussian(scores.value, scores.spread, scores.loadings)
        if scores.kind == PROBABILITIES:
            return Probabilities(scores.value)
        return Greedy(scores.value, scores.spread, scores.epsilon)

    def learn(self, feedback: Feedback) -> None:
        rounds, outcomes = feedback.rounds, Outcomes.plain(feedback.reward)
        plan = ReplayPlan.plain(rounds.row, rounds._count, feedback.played, learn=True)
        self.replay(rounds, outcomes, plan, Decisions.empty(len(rounds), 0))

    def _through(
        self, rounds: Rounds, outcomes: Outcomes, plan: ReplayPlan, scores: Scores, out: Decisions
    ) -> None:
        cursor = Cursor()
        self._run(
            rounds, KernelArgs(outcomes, plan, scores, out, cursor.until(len(rounds))), cursor
        )
