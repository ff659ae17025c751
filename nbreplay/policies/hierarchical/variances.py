"""One step of EM for the variances of a hierarchical model with one population."""

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.policies.hierarchical.model import Model
from nbreplay.policies.hierarchical.sample import PRIOR_COUNT, Sample, sample_size
from nbreplay.policies.hierarchical.user_sums import covariances
from nbreplay.policies.linear.reward_scale import deviation


def fit_variances(m: Model, first: float, first_noise: float) -> tuple[Floats, float]:
    """The next Σ and σ², from the most active users.

    They started as `first`·I and `first_noise`.
    """
    width, ridges, noise = len(m.x), m.tastes.ridges, float(m.noise[0])
    sample = Sample.of(m, m.users.most_active(sample_size(width)))
    precision, eye = m.precision[:, :width], np.eye(width)
    own = covariances(m.users, sample.model, precision, noise)[0]
    pull, mean = own @ precision, (own @ sample.moment[..., None])[..., 0] / noise
    scatter = own.sum(axis=0)
    for block, rows in sample.by_block:
        model = ridges.models[block]
        theta, doubt = ridges.theta[model], ridges.inverse(model)
        shared = (theta[0] - m.rewards.moments[1] * theta[1]) / deviation(m.rewards)
        mean[rows] += pull[rows] @ shared
        # With L = CΣ⁻¹, the doubt P of μ adds LPLᵀ to that of θ, and (L − I)P(L − I)ᵀ to θ − μ.
        passed = pull[rows] @ doubt
        through, both = passed @ pull[rows].mT, passed.sum(axis=0)
        apart = mean[rows] - shared
        scatter += apart.T @ apart + through.sum(axis=0) - both - both.T + len(apart) * doubt
        own[rows] += through
    spread = ((scatter + scatter.T) / 2 + PRIOR_COUNT * first * eye) / (len(own) + PRIOR_COUNT)
    return spread, sample.noise(mean, own, first_noise)
