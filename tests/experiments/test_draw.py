"""Bandit logs that are drawn from a table with every outcome."""

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import TABLE, cli, one, random_log, random_table, refusal


def test_the_log_has_the_loggers_draws_and_only_their_rewards(tmp_path):
    table, file = random_table(5000), tmp_path / "log.parquet"
    nbreplay.draw(table, file, "constant,action=large", floor=0.2, **TABLE)
    log = pl.read_parquet(file)
    is_small = (log["action"] == "small").to_numpy()
    assert is_small.mean() == pytest.approx(0.1, abs=0.015)
    np.testing.assert_allclose(log["propensity"], np.where(is_small, 0.1, 0.9))
    own = table["rewards"].to_numpy()[np.arange(5000), is_small.astype(int)]
    np.testing.assert_array_equal(log["reward"], own)
    found, truth = one(file, "constant,action=small"), one(table, "constant,action=small", **TABLE)
    assert found.estimator == "dr"
    assert found.headline.low < truth.headline.value < found.headline.high


@pytest.mark.parametrize("policy", [None, "lints", "softmax", "bernoulli-ts", "saved"])
def test_any_loggers_propensities_pass_inspection(policy, tmp_path):
    given = {"policy": policy}
    if policy == "saved":
        nbreplay.learn(random_table(seed=1), tmp_path / "policy", learners="tree", **TABLE)
        given = {"load_policy": tmp_path / "policy"}
    nbreplay.draw(random_table(4000), file := tmp_path / "log.parquet", floor=0.2, **given, **TABLE)
    assert "propensities" not in [each.check for each in nbreplay.inspect(file).findings]
    assert not one(file, "uniform").warnings


def test_a_seed_gives_its_own_log_and_no_name_is_taken_twice(tmp_path):
    long = pl.DataFrame({"id": np.arange(400) // 2, "action": [1, 2] * 200, "reward": range(400)})
    nbreplay.import_table(long, table := tmp_path / "table.parquet", full_information="id")
    logs = []
    for seed in (1, 1, 2):
        assert cli("draw", table, "-o", tmp_path / "log.parquet", "--seed", seed).exit_code == 0
        logs.append(one(tmp_path / "log.parquet", "logged").headline)
    assert logs[0] == logs[1] != logs[2]


def test_it_refuses_a_bandit_log_and_its_own_input(tmp_path):
    random_log().write_parquet(log := tmp_path / "log.parquet")
    assert "needs every outcome" in refusal("draw", log, "-o", tmp_path / "new.parquet")
    assert str(log) in refusal("draw", log, "-o", log)
