"""Hierarchical UCB and Thompson sampling."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from nbreplay.policies.hierarchical.base import USERS_SHARE, MixedEffects
from nbreplay.policies.hierarchical.variances import fit_variances
from nbreplay.policies.parameters import NonNegative, Positive
from nbreplay.policies.protocol import Setup
from nbreplay.policies.sampling.sampler import GAUSSIAN


@dataclass(kw_only=True)
class HierarchicalUCB(MixedEffects):
    """Learns shared weights and each user's own together. A new user starts from the shared ones.

    The model is r = x·θᵤ + N(0, σ²), with θᵤ ~ N(μ, Σ) and μ ~ N(0, I/λ), on standardised rewards.
    An arm scores the posterior mean of x·θᵤ plus α standard deviations. Σ and σ² take a step of EM
    whenever the rewards have grown by a tenth. With variances=fixed it is the hybrid LinUCB of Li
    et al. (2010), with users in place of arms. The model is that of Hong, Kveton, Zaheer and
    Ghavamzadeh (2022), arXiv:2111.06929. Memory: 8·d² bytes a user. A row costs d³ + K·d².

    Departures: the paper samples, and knows its variances. EM looks at the 1,024 most active
    users, or fewer with blocks or past 45 features. A reward is weighed for μ by the variances of
    its own time. Under the block encoding each action has its own μ and θᵤ, and all have one Σ.
    """

    variances: Annotated[
        Literal["learned", "fixed"], "Whether EM learns Σ and σ², or they keep their first values."
    ] = "learned"
    spread: Annotated[
        Positive | None,
        f"Σ starts as this times I, for standardised rewards. Unset: {USERS_SHARE:g} over the mean "
        "of |x|².",
    ] = None
    noise: Annotated[Positive, "σ² at first, for standardised rewards."] = 1.0

    def _build(self, setup: Setup) -> None:
        self._prepare(setup, tastes=None)
        self._refit()

    def _refit(self) -> None:
        first = USERS_SHARE / self._mean_power() if self.spread is None else self.spread
        spread, noise = first * np.eye(self._width), self.noise
        if self.variances == "learned" and self._rewards.moments[2] > 0:
            spread, noise = fit_variances(self._model, first, self.noise)
        self._set_variances(np.asarray(np.linalg.inv(spread)), noise)


@dataclass(kw_only=True)
class HierarchicalTS(HierarchicalUCB):
    """As `hierarchical-ucb`, but it plays the best arm under weights drawn from the posterior.

    Hong, Kveton, Zaheer and Ghavamzadeh (2022), Hierarchical Bayesian Bandits, arXiv:2111.06929.

    Departures: those of `hierarchical-ucb`, and the draw's deviation is multiplied by α. The
    paper's algorithm has alpha=1 and variances=fixed.
    """

    alpha: Annotated[NonNegative, "What the posterior's deviation is multiplied by."] = 0.5

    _kind = GAUSSIAN
