"""The feedback rule by which a learner picks pairs, and is told only which of the two won."""

import time
from dataclasses import replace

import numpy as np
from scipy.special import expit

from nbreplay.arrays import Ints, matrix
from nbreplay.data.batch import Batch
from nbreplay.data.rewards.pairs import as_pairs
from nbreplay.data.simulators.preferences import STRENGTHS
from nbreplay.errors import InputError
from nbreplay.experiments.online import OnlinePlay
from nbreplay.experiments.worlds import WrittenWorld
from nbreplay.kernels.random import Stream
from nbreplay.policies.base import LearningPolicy
from nbreplay.policies.blocks import BlockPolicy
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.policies.sampling.served import ServingRule, serve
from nbreplay.policies.specs import policy_errors
from nbreplay.replay.engine.feedback import Acceptance
from nbreplay.replay.engine.runner import PolicyRunner


class Duels(OnlinePlay):
    """A pair is the slate of two that the learner would be served with. It earns the win rate of
    its best guess, so its pairs count only by what it learns from them."""

    reads = ("expected_rewards", STRENGTHS)
    estimator = "snips"

    def __init__(self, acceptance: Acceptance, world: WrittenWorld) -> None:
        super().__init__(acceptance, world)
        self.acceptance = replace(acceptance, needs_probabilities=True)
        scores, actions = (Stream(world.seed, name).key for name in ("shares", "served"))
        self._serving = ServingRule(scores, actions, False, 0.0, np.zeros(0))

    def play(
        self, runner: PolicyRunner, batch: Batch, plan: ReplayPlan, explained: bool, ranked: bool
    ) -> Decisions:
        if (learner := runner.learner) is None:
            raise InputError(
                f"policy {runner.label!r} learns nothing from pairs. For random ones, play "
                "dueling-ts,pairs=random."
            )
        out, done = Decisions.empty(*batch.candidates.shape), 0
        while done < len(batch):
            waits = learner.rewards_until_update() // 2 if isinstance(learner, BlockPolicy) else 1
            rows = slice(done, done := done + max(waits, 1))
            out.chosen[rows] = self._duel(runner, learner, batch.filter(rows))
        out.distribution[np.arange(len(batch)), out.chosen] = 1.0
        self._note(batch.expected_rewards, out.chosen)
        return out

    def _duel(self, runner: PolicyRunner, learner: LearningPolicy, batch: Batch) -> Ints:
        """Gives its best guesses, from before it is taught."""
        began, rows = time.perf_counter(), np.arange(len(batch))
        with policy_errors(runner.label, batch):
            rounds = runner.rounds(batch)
            guesses = learner.estimates(rounds).argmax(axis=1)
            pairs = serve(learner.scores(rounds), batch.count, batch.row, 2, self._serving).chosen
        strengths = matrix(batch.frame[STRENGTHS], batch.candidates.shape[1])[0]
        first, second = pairs.T
        won = self._rng.random(len(batch)) < expit(strengths[rows, first] - strengths[rows, second])
        runner.teach(as_pairs(batch, first, second, won.astype(np.float64)), rows)
        # The first round may compile kernels.
        self.seconds += time.perf_counter() - began if batch.row[0] else 0.0
        return np.asarray(guesses)
