"""A mixture of regressions over users, fitted by EM: θᵤ ~ N(μ, τ·I), with one μ for each taste."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.policies.hierarchical.sample import Sample
from nbreplay.policies.hierarchical.user_sums import UserSums, covariances

_MOST_STEPS = 30
_LEAST_GAIN = 0.02
"""EM stops when a step adds less than this to the log-likelihood."""


class Fit(NamedTuple):
    """A fitted mixture.

    Attributes:
        score: its log-likelihood, less the penalty of the Bayesian information criterion.
        weights: [tastes, blocks, d] μ.
        member: [users, tastes] the posterior of each user of the sample.
    """

    score: float
    shares: Floats
    weights: Floats
    member: Floats


@dataclass(frozen=True)
class Likelihood:
    """That of a sample's rewards, with the users' own weights integrated out.

    For each model its logarithm is pull·μ − μᵀ·curvature·μ/2, and `constant` sums the rest.

    Attributes:
        spread: τ.
        own: [n, d, d] C.
    """

    sample: Sample
    blocks: int
    spread: float
    own: Floats
    pull: Floats
    curvature: Floats
    constant: float

    @classmethod
    def of(cls, users: UserSums, sample: Sample, spread: float, noise: float) -> Self:
        eye = np.eye(sample.moment.shape[1])
        own, logarithms = covariances(users, sample.model, eye / spread, noise)
        alone = (own @ sample.moment[..., None])[..., 0] / noise
        constant = np.vdot(alone, sample.moment) / noise + logarithms.sum()
        constant -= alone.size * math.log(spread)
        curvature = ((eye - own / spread) / spread).reshape(len(own), -1)
        return cls(
            sample, users.models.shape[1], spread, own, alone / spread, curvature, constant / 2
        )

    def evidence(self, weights: Floats) -> Floats:
        """[users, tastes] the log-likelihoods, but for the constant."""
        found = np.zeros((len(self.sample.users), len(weights)))
        for block, rows in self.sample.by_block:
            own = weights[:, block]
            squares = (own[:, :, None] * own[:, None]).reshape(len(own), -1)
            found[self.sample.place[rows]] += (
                self.pull[rows] @ own.T - self.curvature[rows] @ squares.T / 2
            )
        return found

    def pooled(self, member: Floats) -> tuple[Floats, Floats]:
        """[tastes, blocks, d, d] and [tastes, blocks, d]: the sums of each taste's regression."""
        shape = member.shape[1], self.blocks, self.pull.shape[1]
        gram, sums = np.zeros((*shape, shape[-1])), np.zeros(shape)
        for block, rows in self.sample.by_block:
            odds = member[self.sample.place[rows]].T
            gram[:, block] = (odds @ self.curvature[rows]).reshape(gram[:, block].shape)
            sums[:, block] = odds @ self.pull[rows]
        return gram, sums

    def fit(self, member: Floats, ridge: float) -> Fit:
        """EM from these memberships."""
        prior, before = ridge * np.eye(self.pull.shape[1]), -math.inf
        for _ in range(_MOST_STEPS):
            gram, sums = self.pooled(member)
            weights: Floats = np.linalg.solve(gram + prior, sums[..., None])[..., 0].astype(float)
            shares = (member.sum(axis=0) + 1) / (len(member) + member.shape[1])
            member, total = memberships(self.evidence(weights), shares)
            if total - before < _LEAST_GAIN or len(shares) == 1:
                break
            before = total
        penalty = (weights.size + len(shares)) * math.log(len(member) + 1) / 2
        return Fit(total + self.constant - penalty, shares, weights, member)

    def noise(self, fit: Fit) -> float:
        """The step of EM for σ², with each user's μ at its posterior mean."""
        sample = self.sample
        shared = np.einsum("nt,tnd->nd", fit.member[sample.place], fit.weights[:, sample.block])
        mean = self.pull * self.spread + (self.own @ shared[..., None])[..., 0] / self.spread
        return sample.noise(mean, self.own, 1.0)


def memberships(evidence: Floats, shares: Floats) -> tuple[Floats, float]:
    """[users, tastes] the posterior probabilities, and the log-likelihood of all users."""
    logarithms = evidence + np.log(shares)
    top = logarithms.max(axis=1, keepdims=True)
    odds = np.exp(logarithms - top)
    totals = odds.sum(axis=1, keepdims=True)
    return odds / totals, float((top + np.log(totals)).sum())
