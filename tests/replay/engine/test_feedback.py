"""How often a row is accepted, given its propensity, its weight and the policy."""

import numpy as np
import polars as pl

from nbreplay.replay.engine.feedback import Acceptance, AcceptedRows
from tests.helpers import Bench

ROWS = 60_000


def test_a_row_is_thinned_by_its_weight_even_where_its_propensity_is_under_the_constant():
    kind = np.arange(ROWS) % 4
    propensity, size = np.array([[0.05, 0.05, 0.8, 0.8], [1, 4, 1, 4]])[:, kind]
    log = pl.DataFrame({"action": kind, "reward": 1, "propensity": propensity, "weight": size})
    rows = Bench(log, "uniform", map={"weight": "weight"}).rows
    plan = AcceptedRows(Acceptance(0.2, 4)).plan(rows, seed=0)
    shares = np.bincount(kind, plan.accept_threshold < 1) / (ROWS / 4)
    np.testing.assert_allclose(shares, [1 / 4, 1, 1 / 16, 1 / 4], atol=0.012)


def test_the_coin_is_independent_of_the_policys_draw():
    odds = np.array([0.2, 0.3, 0.5])
    action = np.random.default_rng(0).choice(3, ROWS, p=odds)
    log = pl.DataFrame({"action": action, "reward": 1, "propensity": odds[action]})
    accepted = Bench(log, "uniform").play().accepted
    np.testing.assert_allclose(np.bincount(action, accepted) / ROWS, 0.2 / 3, atol=0.004)
