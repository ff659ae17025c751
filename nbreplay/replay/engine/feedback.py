"""Rejection sampling: which rows a policy may keep, and which it learns from.

A row is accepted when the policy draws the logged action and a coin u is under c/p. Every action
is then accepted with probability c·π(a), whatever the logger preferred, so the accepted rows are
distributed as the policy's own traffic would be. A down-sampled log is first thinned by s / max s.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbreplay.arrays import Floats, Ints, Mask, constant, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.schema.roles import Layout
from nbreplay.estimators.nonstationary import NonStationaryDR
from nbreplay.kernels.random import Stream
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.replay.engine.runner import PolicyRunner

BY_COMPLETED_REPLAY = "by completed replay"


@dataclass(frozen=True)
class Acceptance:
    """The constants of rejection sampling, which all rules share.

    Attributes:
        constant: c. It is exact when no propensity is smaller.
        needs_probabilities: whether every row must be scored, for the weighted estimators.
        rows_before: where the count of rows goes on from, after a saved policy's.
    """

    constant: float
    largest_weight: float
    needs_probabilities: bool = True
    rows_before: int = 0


class FeedbackRule(ABC):
    """A rule for which rows are accepted, and which of them or of the others a learner is taught.

    Attributes:
        by_probability: accept when u < c·π(a)/p, whichever action the policy draws.
        completes: whether a learner is taught about its own choice, with the help of worlds.
        accepts_rows: whether a policy's decisions say which logged rows it matched.
        reads, needs_all_candidates: as for an observer.
    """

    teaches_rejected_rows = False
    completes = False
    by_probability = False
    accepts_rows = True
    reads: tuple[str, ...] = ()
    needs_all_candidates = False

    def __init__(self, acceptance: Acceptance) -> None:
        self.acceptance = acceptance

    @abstractmethod
    def question(self, accepted: float, history: str) -> str:
        """What a learner's value means under this rule. `history` is a clause on its training."""

    def periods(self, batch: Batch) -> Iterator[Mask]:
        """The parts of a batch that each need their own plan, in order."""
        yield constant(True, len(batch))

    def plan(self, batch: Batch, seed: int) -> ReplayPlan:
        shared, n = self.acceptance, len(batch)
        coin = _thinning_coin(batch, seed, "acceptance", shared.largest_weight, shared.rows_before)
        threshold = self._threshold(batch.propensity)
        threshold *= coin
        return ReplayPlan(
            key=Stream(seed, "actions").key,
            needs_probabilities=shared.needs_probabilities,
            by_probability=self.by_probability,
            exploit=False,
            scored=constant(True, n) if shared.needs_probabilities else read_only(threshold < 1),
            accept_threshold=read_only(threshold),
            taught=read_only(coin < 1) if self.teaches_rejected_rows else constant(False, n),
            due=read_only(batch.last_row - batch.row[0]),
            draw_row=read_only(batch.first_row + shared.rows_before),
            slot=batch.slot,
            count=batch.count,
            logged=batch.logged,
        )

    def play(
        self, runner: PolicyRunner, batch: Batch, plan: ReplayPlan, explained: bool, ranked: bool
    ) -> Decisions:
        """Take a policy through a batch. A rule that knows other rewards hands them over here."""
        return runner.play(batch, plan, explained, ranked=ranked)

    def _threshold(self, propensity: Floats) -> Floats:
        """p/c, as a new array. No row can be accepted more often than always."""
        threshold = propensity / self.acceptance.constant
        return np.maximum(threshold, 1) if threshold.min(initial=1) < 1 else threshold


class AcceptedRows(FeedbackRule):
    """The rule that teaches only the accepted rows, as the learner would have met them online."""

    def question(self, accepted: float, history: str) -> str:
        if not accepted:
            cause = "since replay accepted no row to learn from"
            return f"the mean reward at the start{history}, {cause}"
        return f"the mean reward over the first rounds online, as many as were accepted{history}"


class AllRows(FeedbackRule):
    """The rule that teaches every row, each after it was scored."""

    teaches_rejected_rows = True

    def question(self, accepted: float, history: str) -> str:
        return (
            "the mean reward of a model that is retrained on the logger's traffic as it "
            f"arrives{history}; its own exploration earns it nothing"
        )


class CompletedRows(FeedbackRule):
    """The rule that teaches every row, about the action that was chosen: see `completion.py`."""

    teaches_rejected_rows = True
    completes = True

    def question(self, accepted: float, history: str) -> str:
        return (
            f"the mean reward over all of the log's rounds online{history}, {BY_COMPLETED_REPLAY}"
        )


class EveryRow(FeedbackRule):
    """A rule under which a policy is scored and taught on every row, and none has to be matched."""

    teaches_rejected_rows = True
    accepts_rows = False

    def question(self, accepted: float, history: str) -> str:
        return f"the mean reward over all rounds online{history}"

    def plan(self, batch: Batch, seed: int) -> ReplayPlan:
        every, never = constant(True, len(batch)), constant(1.0, len(batch))
        return super().plan(batch, seed)._replace(scored=every, accept_threshold=never)


class OwnChoices(EveryRow):
    """The rule of a table with every outcome: a learner is taught what its own choice paid."""

    def play(
        self, runner: PolicyRunner, batch: Batch, plan: ReplayPlan, explained: bool, ranked: bool
    ) -> Decisions:
        out = runner.play(batch, plan, explained, drawn=batch.all_rewards)
        return out._replace(accepted=constant(True, len(batch)))


class LoggedPairs(EveryRow):
    """The rule of a log of pairs, each of which is taught after the learner has been scored."""

    def question(self, accepted: float, history: str) -> str:
        return f"the win rate of its first choice, as it learns from the logged pairs{history}"

    def play(
        self, runner: PolicyRunner, batch: Batch, plan: ReplayPlan, explained: bool, ranked: bool
    ) -> Decisions:
        """A row counts as accepted where the policy chose one of the pair."""
        out = runner.play(batch, plan, explained)
        return out._replace(
            accepted=(out.chosen == batch.logged) | (out.chosen == batch.rival[:, 0])
        )


class RunningQuantile(FeedbackRule):
    """The rule of `dr-replay`, whose c follows a quantile of the weights that it has seen."""

    by_probability = True

    def __init__(self, usual: FeedbackRule, estimator: NonStationaryDR) -> None:
        super().__init__(usual.acceptance)
        self.teaches_rejected_rows, self._estimator = usual.teaches_rejected_rows, estimator

    def question(self, accepted: float, history: str) -> str:
        return (
            "the mean over that many rounds. They lean a little toward the logger; quantile=0 "
            "leans least"
        )

    def periods(self, batch: Batch) -> Iterator[Mask]:
        return self._estimator.periods(batch.first_row)

    def _threshold(self, propensity: Floats) -> Floats:
        return propensity / self._estimator.constant


LEARN_FROM: dict[str, Callable[[Acceptance], FeedbackRule]] = {
    "accepted": AcceptedRows,
    "all": AllRows,
    "completed": CompletedRows,
}
ESTIMATOR_RULES: dict[str, Callable[[FeedbackRule, Any], FeedbackRule]] = {
    "running-quantile": RunningQuantile
}
"""The rules that an estimator may name. Each is made from the evaluation's rule and from it."""


def rule_for(layout: Layout, learn_from: str) -> Callable[[Acceptance], FeedbackRule]:
    if layout.has_logger:
        return LEARN_FROM[learn_from]
    return LoggedPairs if layout.has_pairs else OwnChoices


def warm_up(runner: PolicyRunner, batch: Batch, largest_weight: float) -> None:
    """Train a learner on earlier rows. On a table with every outcome it makes its own choices."""
    if batch.all_rewards.size:
        rule = OwnChoices(Acceptance(1.0, largest_weight, needs_probabilities=False))
        runner.practise(batch, rule.plan(batch, runner.seed))
    else:
        runner.teach(batch, warm_rows(batch, runner.seed, largest_weight))


def warm_rows(batch: Batch, seed: int, largest_weight: float) -> Ints:
    """All rows, but for the thinning that undoes down-sampling."""
    return np.flatnonzero(_thinning_coin(batch, seed, "warm-start", largest_weight) < 1)


def _thinning_coin(
    batch: Batch, seed: int, stream: str, largest_weight: float, rows_before: int = 0
) -> Floats:
    return Stream(seed, stream).uniform(batch.row + rows_before) * (largest_weight / batch.weight)
