"""UCB over a mixture of tastes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Floats, Ints
from nbreplay.errors import require
from nbreplay.policies.base import Traits
from nbreplay.policies.hierarchical.base import USERS_SHARE, MixedEffects
from nbreplay.policies.hierarchical.sample import Sample, sample_size
from nbreplay.policies.hierarchical.taste_fit import Fit, Likelihood, memberships
from nbreplay.policies.linear.reward_scale import deviation
from nbreplay.policies.linear.ridge import reset_all
from nbreplay.policies.parameters import Positive
from nbreplay.policies.protocol import Setup, State

_LEAST_SHARE, _MOST_SHARE, _STEP = 0.01, 4.0, 2.0
"""The bounds of τ times the mean of |x|², and the factor by which a refit may change it."""
_MOST_VALUES = 1 << 16
_FIRST_FIT = 50


@dataclass(kw_only=True)
class MixtureUCB(MixedEffects):
    """Finds several tastes among the users, and gives each user a probability of having each.

    The model is r = x·θᵤ + N(0, σ²), with θᵤ ~ N(μ, τ·I) around the μ of the user's taste, on
    standardised rewards. An arm scores the posterior mean of x·θᵤ plus α standard deviations,
    which count the doubt about the taste too. A reward teaches each taste by its probability.
    Whenever the rewards have grown by a tenth, EM fits the mixture anew, and the Bayesian
    information criterion (Schwarz 1978) chooses τ and the number of tastes among values near the
    last. That search looks at the 1,024 most active users, and its last step at all. A user's
    cluster is its likeliest taste. Memory: 8·d² bytes a user. A row costs d³ + tastes·K·d².
    """

    ridge: Annotated[Positive, "λ: the prior of a taste's weights is N(0, I/λ)."] = 8.0
    most_tastes: Annotated[int, Meta(ge=1, le=256), "The most tastes that it may find."] = 16

    traits = Traits(needs_users=True, finds_clusters=True)

    def _build(self, setup: Setup) -> None:
        require(
            self._blocks * self._width**2 <= _MOST_VALUES,
            f"a taste would have {self._blocks:,} regressions on {self._width:,} features, and "
            f"their number times the features squared may be at most {_MOST_VALUES:,}. Use fewer "
            "features, give arm features, or use hierarchical-ucb.",
        )
        self._prepare(setup, self.most_tastes)
        self._share, self._draws = np.array([USERS_SHARE]), setup.stream("tastes")
        self._refit()

    def _arrays(self, whole: bool) -> State:
        tastes = self._model.tastes
        own: State = {"shares": tastes.shares, "evidence": tastes.evidence, "share": self._share}
        return super()._arrays(whole) | own

    def _posterior(self, users: Ints) -> tuple[Ints, Floats]:
        """The tastes in use, and [users, those] their probabilities."""
        tastes = self._model.tastes
        used = np.flatnonzero(tastes.shares)
        return used, memberships(tastes.evidence[users][:, used], tastes.shares[used])[0]

    def memberships(self) -> Ints:
        served = np.flatnonzero(self._model.users.rounds)
        used, member = self._posterior(served)
        return np.column_stack([used[member.argmax(axis=1)], served])

    def _refit(self) -> None:
        noise, (rewards, _, squares) = 1.0, self._rewards.moments
        if rewards >= _FIRST_FIT and squares > 0:
            sample = Sample.of(self._model, self._model.users.most_active(sample_size(self._width)))
            used, member = self._posterior(sample.users)
            self._share[0], likelihood, fit = max(
                self._fits(sample, member), key=lambda each: each[2].score
            )
            noise = likelihood.noise(fit)
            self._adopt(fit, self._names(used, member, fit.member), likelihood.spread, noise)
        self._set_variances(np.eye(self._width) * self._mean_power() / self._share[0], noise)

    def _fits(self, sample: Sample, member: Floats) -> Iterator[tuple[float, Likelihood, Fit]]:
        """More tastes leave less for each user's own weights, so those go with a smaller τ."""
        count, most = member.shape[1], min(self.most_tastes, len(member))
        fewer = [np.delete(member, member.sum(axis=0).argmin(), axis=1)] if count > 1 else []
        counts = sorted({min(each, most) for each in (count, count + 1, 2 * count)} - {1})
        draws = self._draws.uniform(int(self._rewards.moments[0]), len(counts), len(member))
        anew = [np.eye(n)[(each * n).astype(int)] for n, each in zip(counts, draws, strict=True)]
        tried = {_STEP: [member, *fewer], 1: [member, *fewer], 1 / _STEP: [member], 0: anew}
        for factor, starts in tried.items():
            share = float(np.clip(self._share[0] * factor, _LEAST_SHARE, _MOST_SHARE))
            spread, noise = share / self._mean_power(), float(self._model.noise[0])
            likelihood = Likelihood.of(self._model.users, sample, spread, noise)
            for start in starts:
                yield share, likelihood, likelihood.fit(start, self.ridge)

    def _names(self, used: Ints, before: Floats, after: Floats) -> Ints:
        """A number for each new taste: that of the old one with most of its users, if free."""
        from scipy.optimize import linear_sum_assignment

        overlap = np.zeros((after.shape[1], self.most_tastes))
        overlap[:, used] = after.T @ before
        return np.asarray(linear_sum_assignment(overlap, maximize=True)[1])

    def _adopt(self, fit: Fit, names: Ints, spread: float, noise: float) -> None:
        """One more step of EM, over all users, gives their evidence and the tastes' regressions."""
        m, size = self._model, sample_size(self._width)
        gram = np.tile(self.ridge * np.eye(self._width), (*fit.weights.shape[:2], 1, 1))
        sums, served = np.zeros(fit.weights.shape), np.flatnonzero(m.users.rounds)
        for users in np.array_split(served, min(-(-m.users.used[0] // size), len(served))):
            likelihood = Likelihood.of(m.users, Sample.of(m, users), spread, noise)
            m.tastes.evidence[users[:, None], names] = evidence = likelihood.evidence(fit.weights)
            more_gram, more_sums = likelihood.pooled(memberships(evidence, fit.shares)[0])
            gram, sums = gram + more_gram, sums + more_sums
        m.tastes.shares[:] = 0
        m.tastes.shares[names] = fit.shares
        ridges = m.tastes.ridges
        reset_all(ridges)
        for taste, block in np.ndindex(sums.shape[:2]):
            ridges.updates[0] += 1
            ridges.models[names[taste] * self._blocks + block] = model = ridges.updates[0]
            # The rewards are centred already, so the second target has nothing to take off.
            targets = np.outer([deviation(m.rewards), 0], sums[taste, block])
            ridges.fill(model, gram[taste, block], targets)
