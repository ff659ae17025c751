"""What the hierarchical policies share: their state, and the schedule on which it is refitted."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.kernels.algebra import aligned_zeros
from nbreplay.kernels.matrices import padded_zeros
from nbreplay.policies.clustering.base import Collaborative
from nbreplay.policies.compiled import KernelArgs, KernelRounds
from nbreplay.policies.hierarchical.model import Cache, Model, Tastes, replay_tastes
from nbreplay.policies.hierarchical.user_sums import UserSums
from nbreplay.policies.linear.ridge import RidgeBank
from nbreplay.policies.parameters import NonNegative, Positive
from nbreplay.policies.protocol import Setup, State
from nbreplay.policies.sampling.sampler import GAUSSIAN, GREEDY, Cursor, Scores

USERS_SHARE = 0.25
"""At first, the users' own weights are taken to explain this share of the rewards' variance."""
_GROWTH = 10
"""A refit comes when the rewards have grown by one part in this many."""


@dataclass(kw_only=True)
class MixedEffects(Collaborative):
    """A policy with weights for each user, which lie around those of a population."""

    alpha: Annotated[NonNegative, "The bonus, in standard deviations of the posterior."] = 0.5
    ridge: Annotated[Positive, "λ: the prior of the shared weights is N(0, I/λ)."] = 1.0

    _alpha_in_units = False
    _kind: ClassVar[int] = GREEDY

    @abstractmethod
    def _refit(self) -> None:
        """It is called when the rewards have grown, and they may all be equal still."""

    def _prepare(self, setup: Setup, tastes: int | None) -> None:
        """With None for `tastes` there is one population, and no user's evidence is kept."""
        owners, width, count = self._count * self._blocks, self._width, tastes or 1
        learners, shared = min(owners, setup._rows), count * self._blocks
        self._reserve(UserSums.bytes_for(owners, learners, width) + 8 * self._count * count)
        self._reserve(RidgeBank.bytes_for(shared, shared, width, 2))
        factored = self._kind == GAUSSIAN and self.encoding != "block"
        ridges = RidgeBank.prior(shared, shared, width, 2, self.ridge, factored)
        first, evidence = np.eye(1, count)[0], np.zeros((self._count, tastes or 0))
        g, h, work = padded_zeros(3, width)
        self._model = Model(
            users=UserSums.empty(self._count, self._blocks, learners, width),
            tastes=Tastes(ridges, first, evidence, first.copy()),
            cache=Cache.empty(width, factored),
            rewards=self._rewards,
            precision=padded_zeros(width, width),
            noise=np.ones(1),
            power=np.zeros(1),
            encoding=self._encoding,
            x=np.zeros(width),
            g=g,
            h=h,
            outer=aligned_zeros(ridges.matrix.shape[1]),
            work=work,
            targets=np.zeros(2),
        )
        self._due = np.ones(1, np.int64)

    def _mean_power(self) -> float:
        """The mean of |x|² so far."""
        rewards = self._rewards.moments[0]
        return float(self._model.power[0] / rewards) if self._model.power[0] else self._width

    def _set_variances(self, precision: Floats, noise: float) -> None:
        self._model.precision[:, : self._width], self._model.noise[0] = precision, noise
        self._model.cache.model[:] = -1

    def _scores(self, rounds: int, width: int) -> Scores:
        loadings = 2 * self._width * self._model.tastes.ridges.factored
        return Scores.empty(self._kind, 0.0, rounds, width, loadings)

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        cursor = Cursor.of(task.cursor)
        while not cursor.finished(task.plan):
            cursor.awaited = int(self._due[0] - self._rewards.moments[0])
            if (failed := replay_tastes(self._model, seen, task)) >= 0:
                return failed
            if cursor.awaited <= 0:
                rewards = int(self._rewards.moments[0])
                self._due[0] = rewards + -(-rewards // _GROWTH)
                try:
                    self._refit()
                except np.linalg.LinAlgError:
                    return cursor.waiting - 1
        return -1

    def _arrays(self, whole: bool) -> State:
        m = self._model
        own: State = {
            "rewards": m.rewards.moments,
            "precision": m.precision[:, : self._width],
            "noise": m.noise,
            "power": m.power,
            "due": self._due,
        }
        return own | m.users.arrays(whole) | m.tastes.ridges.arrays("shared", whole, self._blocks)

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._model.cache.model[:] = -1
