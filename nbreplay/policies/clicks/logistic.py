"""UCB and Thompson sampling on a logistic regression."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nbreplay.arrays import constant
from nbreplay.policies.base import Traits
from nbreplay.policies.clicks.laplace import KEPT_ROWS, Laplace, replay_disjoint, replay_hybrid
from nbreplay.policies.compiled import KernelArgs, KernelRounds
from nbreplay.policies.linear.base import LinearPolicy
from nbreplay.policies.linear.hybrid import Hybrid
from nbreplay.policies.parameters import NonNegative, Positive, Rate
from nbreplay.policies.protocol import Setup, State
from nbreplay.policies.sampling.sampler import GAUSSIAN, GREEDY


@dataclass(kw_only=True)
class LogisticPolicy(LinearPolicy):
    """A policy on logistic regressions. Its scores are log-odds."""

    ridge: Annotated[Positive, "The prior's precision λ, for each weight of the log-odds."] = 3.0
    alpha: Annotated[NonNegative, "What the log-odds' standard deviation is multiplied by."] = 0.75
    base_rate: Annotated[
        Rate | None, "The click rate that the prior expects. Unset: that of the rewards so far."
    ] = None

    traits = Traits(needs_unit_rewards=True)

    def _exploration(self) -> tuple[bool, float, float]:
        return True, self.alpha, 0.0

    def start(self, setup: Setup) -> None:
        super().start(setup)
        linear, rate = self._model, self.base_rate or 0.5
        # These moments have the prior's log-odds as their mean, and a deviation of 1.
        linear.rewards.moments[:] = 1, math.log(rate / (1 - rate)), 1
        self._laplace = Laplace(
            linear=linear,
            unit=linear._replace(rewards=linear.rewards._replace(explore=1.0)),
            banks=(linear.ridges, linear.shared if isinstance(linear, Hybrid) else linear.ridges),
            adapts=self.base_rate is None,
            kept=self._room_for_rounds(KEPT_ROWS + 1),
            rewards=np.zeros(KEPT_ROWS + 1),
            logits=np.zeros(KEPT_ROWS + 1),
            totals=np.zeros(2),
            one=self._scores(1, 1),
        )

    def _room_for_rounds(self, rows: int) -> KernelRounds:
        context_width, arm_width = self._widths
        return KernelRounds(
            context=np.zeros((rows, context_width)),
            arms=np.zeros((rows, 1, arm_width)),
            candidates=np.zeros((rows, 1), np.int64),
            offered=constant(1, rows),
            user=np.zeros(rows, np.int64),
            row=constant(0, rows),
        )

    def _replay(self, seen: KernelRounds, task: KernelArgs) -> int:
        replay = replay_hybrid if isinstance(self._model, Hybrid) else replay_disjoint
        return replay(self._laplace, seen, task)

    def _arrays(self, whole: bool) -> State:
        m, count = self._laplace, int(self._laplace.totals[0])
        used = None if whole else count * (count < KEPT_ROWS)
        kept = {
            "context": m.kept.context,
            "arms": m.kept.arms,
            "actions": m.kept.candidates,
            "users": m.kept.user,
            "rewards": m.rewards,
            "logits": m.logits,
        }
        own = {f"kept.{name}": values[:used] for name, values in kept.items()}
        return super()._arrays(whole) | own | {"totals": m.totals}


@dataclass(kw_only=True)
class LogisticUCB(LogisticPolicy):
    """Plays the greatest upper confidence bound of a logistic regression. It is made for clicks.

    The score is xᵀθ + α·√(xᵀΣx), where N(θ, Σ) is the Laplace approximation of the posterior.
    Chapelle and Li (2011), An Empirical Evaluation of Thompson Sampling, section 4.

    Departures: Σ is a full matrix, and is updated after each reward. The prior is centred on the
    click rate. The first 16,384 rewards are fitted again whenever their number has doubled.
    """

    _kind = GREEDY


@dataclass(kw_only=True)
class LogisticTS(LogisticPolicy):
    """Plays the best arm under weights drawn from a logistic regression. It is made for clicks.

    The weights are N(θ, α²Σ), from the Laplace approximation of the posterior.
    Chapelle and Li (2011), An Empirical Evaluation of Thompson Sampling, algorithm 3.

    Departures: those of `logistic-ucb`.
    """

    alpha: Annotated[NonNegative, "What the posterior's standard deviation is multiplied by."] = 0.3

    _kind = GAUSSIAN
