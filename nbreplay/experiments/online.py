"""The feedback rules of online play, and of a search."""

import time
from dataclasses import replace

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.simulators.logging_policy import paid
from nbreplay.data.simulators.worlds import Unplayed
from nbreplay.errors import require
from nbreplay.experiments.worlds import WrittenWorld
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.policies.specs import policy_errors
from nbreplay.replay.engine.feedback import Acceptance, EveryRow
from nbreplay.replay.engine.runner import PolicyRunner

_MOST_RANDOM_STARTS = 10


class OnlinePlay(EveryRow):
    """The rule by which one policy plays every row, and is taught what its own choice pays.

    Attributes:
        means: for each batch, [3, n] the true mean reward of the choice, of the best candidate,
            and of a uniform choice.
        estimator: the cheapest that the engine can run beside it.
        seconds: what the policy took to choose and learn.
    """

    reads: tuple[str, ...] = ("expected_rewards",)
    estimator = "replay"
    needs_all_candidates = True

    def __init__(self, acceptance: Acceptance, world: WrittenWorld) -> None:
        super().__init__(replace(acceptance, needs_probabilities=False))
        self._world, self._rng = world, np.random.default_rng([world.seed, 4])
        self._unplayed = Unplayed(world.users or 1, world.actions) if world.offers else None
        self.means: list[Floats] = []
        self.seconds = 0.0

    def play(
        self, runner: PolicyRunner, batch: Batch, plan: ReplayPlan, explained: bool, ranked: bool
    ) -> Decisions:
        """Only a policy's choices and clusters are of use. No logged row is accepted."""
        if not self._unplayed:
            return self._play(runner, batch)
        # A pass serves each user once, so its offers depend only on the passes before it.
        passes = batch.row // (self._world.users or 1)
        parts = [self._from_pools(runner, batch.filter(passes == n)) for n in np.unique(passes)]
        return Decisions._make(map(np.concatenate, zip(*parts, strict=True)))

    def _offers(self, batch: Batch, unplayed: Unplayed) -> Ints:
        """[n, offers] places among the candidates."""
        assert self._world.offers
        return unplayed.first(batch.user, batch.candidates, self._world.offers)

    def _from_pools(self, runner: PolicyRunner, batch: Batch) -> Decisions:
        assert self._unplayed
        places = self._offers(batch, self._unplayed)
        candidates = np.take_along_axis(batch.candidates, places, axis=1)
        offers = replace(
            batch,
            candidates=candidates,
            count=np.full(len(batch), places.shape[1]),
            logged=np.zeros(len(batch), np.int64),
            action=candidates[:, 0],
            arm_lists=np.zeros((*places.shape, 0)),
            expected_rewards=np.take_along_axis(batch.expected_rewards, places, axis=1),
        )
        out = self._play(runner, offers)
        chosen = np.arange(len(batch)), out.chosen
        self._unplayed.play(batch.user, candidates[chosen])
        return out._replace(chosen=places[chosen])

    def _play(self, runner: PolicyRunner, batch: Batch) -> Decisions:
        means, plan = batch.expected_rewards, self.plan(batch, runner.seed)
        drawn = read_only(paid(means, self._world.rewards, self._rng))
        if runner.learner and not self.means:
            with policy_errors(runner.label, batch):  # Kernels compile before the clock starts.
                runner.learner.choose(runner.rounds(batch.filter(slice(1))))
        began = time.perf_counter()
        out = runner.play(batch, plan, drawn=drawn)
        self.seconds += time.perf_counter() - began
        require(
            bool((out.chosen >= 0).all()),
            f"policy {runner.label!r} does not choose one of the actions on offer in every round, "
            "so it cannot play online. Leave it out.",
        )
        self._note(means, out.chosen)
        return out

    def _note(self, means: Floats, chosen: Ints) -> None:
        earned = means[np.arange(len(means)), chosen]
        self.means.append(np.stack([earned, means.max(axis=1), means.mean(axis=1)]))


def random_starts(world: WrittenWorld) -> int:
    return min(max(world.rounds // 10, 1), _MOST_RANDOM_STARTS)


class Search(OnlinePlay):
    """The rule by which a policy evaluates one action after another, and none of them twice.

    The first few are drawn by the seed, and are the same for all policies. Without them, a policy
    that draws no random numbers would take one path under every seed.

    Attributes:
        tried: the actions, in that order.
    """

    def __init__(self, acceptance: Acceptance, world: WrittenWorld) -> None:
        super().__init__(acceptance, world)
        self.tried: list[int] = []
        self._first = self._rng.permutation(world.actions)[: random_starts(world)]

    def _offers(self, batch: Batch, unplayed: Unplayed) -> Ints:
        if len(self.tried) < len(self._first):
            return self._first[None, len(self.tried), None]
        return unplayed.first(batch.user, batch.candidates, self._world.actions - len(self.tried))

    def _from_pools(self, runner: PolicyRunner, batch: Batch) -> Decisions:
        """Regret is measured against all actions, also those that it has tried."""
        out = super()._from_pools(runner, batch)
        self.means.pop()
        self._note(batch.expected_rewards, out.chosen)
        self.tried.append(int(batch.candidates[0, out.chosen[0]]))
        return out
