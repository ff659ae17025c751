import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.estimators.models.examples import Examples, gather_examples
from nbreplay.estimators.models.mixed_effects import MixedEffectsModel
from tests.helpers import one, random_log


def test_it_predicts_about_as_well_as_the_true_variances_would():
    rng, n, users, spread = np.random.default_rng(0), 12_000, 600, np.diag([1.0, 0.0, 0.25])
    weights, user = rng.normal(size=(users, 3)) @ spread**0.5, rng.integers(users, size=n)
    x = np.concatenate([np.ones((n, 2, 1)), rng.normal(size=(n, 2, 2))], axis=2)
    means, action = np.einsum("nkd,nd->nk", x, weights[user]), rng.integers(2, size=n)
    reward = means[np.arange(n), action] + rng.normal(size=n)
    columns = {"user": user, "arm_features": x[..., 1:], "action": action, "reward": reward}
    log = Log(pl.DataFrame(columns), LogOptions(logging="uniform"))
    examples = Examples.outside(gather_examples(log), 0, 0)
    predicted = MixedEffectsModel(log, examples).predict(next(log.batches(features=True, size=n)))
    rows, best = examples.training.row, np.zeros((users, 3))
    for each in range(users):
        own = rows[user[rows] == each]
        played = x[own, action[own]]
        both = played @ spread @ played.T + np.eye(len(own))
        best[each] = spread @ played.T @ np.linalg.solve(both, reward[own])
    least = np.mean((np.einsum("nkd,nd->nk", x, best[user]) - means) ** 2)
    assert np.mean((predicted - means) ** 2) < 1.1 * least < 0.3 * means.var()


@pytest.mark.parametrize(("users", "cause"), [(0, "needs users"), (5, "Use low-rank")])
def test_it_needs_users_and_arm_features(users, cause):
    with pytest.raises(nbreplay.InputError, match=cause):
        one(random_log(users=users), "uniform", reward_model="mixed-effects")
