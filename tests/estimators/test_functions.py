import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay import estimators
from tests.helpers import (
    OF_SINGLE_ACTIONS,
    Bench,
    cli,
    log_l,
    one,
    random_log,
    refusal,
    values,
    warned,
)

EVERY = OF_SINGLE_ACTIONS


def heavy(rng, n=500):
    """Log-normal weights, rewards of 0.3 on average, and a model that is a little off."""
    return rng.random(n) < 0.3, rng.lognormal(-2, 2, n), np.full(n, 0.32), np.full(n, 0.32)


def test_every_estimator_is_a_function():
    assert {name.replace("-", "_") for name in OF_SINGLE_ACTIONS} | {"Estimate"} == set(
        estimators.__all__
    )


@pytest.mark.parametrize("name", ["clipped_dr", "switch_dr", "dr_shrink", "subgaussian_dr"])
def test_chosen_thresholds_beat_dr_on_heavy_weights_and_keep_its_interval(name):
    rng, errors = np.random.default_rng(0), []
    for _ in range(60):
        rows = heavy(rng)
        plain, tamed = estimators.dr(*rows), getattr(estimators, name)(*rows)
        assert tamed.low <= plain.low + 1e-12 and tamed.high >= plain.high - 1e-12
        errors.append([plain.value - 0.3, tamed.value - 0.3])
    plain, tamed = np.square(errors).mean(axis=0)
    assert tamed < 0.8 * plain


def test_switch_keeps_the_correction_of_a_weight_at_its_threshold():
    rows = [1.0, 1.0], [2.0, 2.5], [0.5, 0.5], [0.25, 0.25]
    assert estimators.switch_dr(*rows, threshold=2).value == pytest.approx(0.25 + 2 * 0.5 / 2)


def test_a_threshold_leaves_light_weights_alone_and_is_reported():
    log = random_log(5000).with_columns(reward=pl.col("reward") > 0)
    result = one(log, "constant,action=0", estimators="ips,clipped-ips,switch-dr,lambda=2")
    assert values(result)["clipped-ips"] == pytest.approx(values(result)["ips"])
    assert result.thresholds == {"clipped-ips": None, "switch-dr,lambda=2": 2}


@pytest.mark.parametrize("policy", ["uniform", "lints"])
def test_all_of_them_stream(simulated, sizes, policy):
    log = simulated("linear", rows=3000, actions=4, dim=4, users=50, logging="softmax")
    whole = one(log, policy, estimators=EVERY)
    sizes(batch=211)
    assert one(log, policy, estimators=EVERY).estimates == whole.estimates


def test_all_of_them_follow_down_sampling_weights_and_any_range(simulated):
    full = pl.read_parquet(
        simulated("linear", rows=60_000, actions=3, dim=3, mean_reward=0.1, logging="softmax")
    )
    truth = np.mean(full["expected_rewards"].to_list())
    kept = full.filter((pl.col("reward") > 0) | (pl.int_range(pl.len()) % 5 == 0))
    log = kept.with_columns(size=5 - 4 * pl.col("reward"), reward=10 * pl.col("reward") - 3)
    for name, found in one(
        log, "uniform", estimators=EVERY, map={"weight": "size"}
    ).estimates.items():
        assert found.value == pytest.approx(
            10 * truth - 3, abs=0.2 if name == "replay" else 0.08
        ), name


def test_dr_replay_follows_its_formula():
    reward, weight, q, d = heavy(np.random.default_rng(0), 100)
    c = np.full(100, 1 / weight.max())
    for start in (16, 32, 64):
        c[start:] = min(1 / np.quantile(weight[:start], 0.9, method="inverted_cdf"), 1)
    expected = np.average(d + weight * (reward - q), weights=c)
    assert estimators.dr_replay(reward, weight, q, d, 0.1).value == pytest.approx(
        expected, abs=1e-3
    )


def test_dr_replay_teaches_a_learner_where_exact_replay_starves(simulated):
    log = pl.read_parquet(simulated("linear", rows=30_000, actions=4, dim=5))
    log = log.with_columns(
        propensity=pl.when(pl.int_range(pl.len()) == 29_999).then(1e-5).otherwise(0.25)
    )
    even, starved = one(log.head(29_999), "linucb"), one(log, "linucb", estimators="dm,dr-replay")
    assert starved.accepted < 5
    assert values(starved)["dr-replay"] == pytest.approx(values(even)["dr"], abs=0.04)
    assert values(starved)["dr-replay"] > values(starved)["dm"] + 0.08
    assert warned(starved, "its own copy")


def test_functions_respect_users():
    rng = np.random.default_rng(0)
    users, reward = np.repeat([f"u{i}" for i in range(100)], 20), np.repeat(rng.random(100), 20)
    for function in (estimators.snips, estimators.empirical_likelihood):
        weight = rng.uniform(0.5, 1.5, 2000)
        grouped, plain = function(reward, weight, users=users), function(reward, weight)
        assert grouped.high - grouped.low > 3 * (plain.high - plain.low)


@pytest.mark.parametrize(
    ("reward", "weight", "cause"),
    [
        ([], [], "empty"),
        ([1, 0], [1], "shape"),
        ([1, np.nan], [1, 1], "row 1"),
        ([1, 0], [1, -1], "not negative"),
    ],
)
def test_functions_refuse_bad_arrays(reward, weight, cause):
    with pytest.raises(nbreplay.InputError, match=cause):
        estimators.ips(reward, weight)


def test_functions_give_no_value_without_any_weight():
    assert estimators.ips([1, 0], [0, 0]) == estimators.Estimate()


@pytest.mark.parametrize(
    "log", [log_l(), log_l().head(1), log_l(reward=[5] * 4), log_l(reward=[0] * 4)]
)
@pytest.mark.parametrize("policy", ["logged", "uniform", "constant,action=0", "constant,action=7"])
def test_tiny_and_flat_logs_give_valid_json(save, log, policy):
    arguments = ("--estimator", ",".join(EVERY), "--against", "uniform", "--format", "json")
    assert cli("evaluate", save(log), "-p", policy, *arguments).exit_code == 0


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ips,lambda=2", "unknown option"),
        ("switch-dr,lambda=x", "a number"),
        ("subgaussian-ips,lambda=2", "from 0 to 1"),
    ],
)
def test_bad_estimator_options(save, name, cause):
    assert cause in refusal("evaluate", save(log_l()), "-p", "uniform", "--estimator", name)


def test_costs_come_off_every_reward(save):
    log = random_log(2000).with_columns(reward=pl.col("reward") > 0)
    policies, costs = ["constant,action=0", "constant,action=2", "linucb"], {0: 0.75, "*": 0.1}
    gross, net = (nbreplay.evaluate(log, policies, action_cost=each) for each in (None, costs))
    for place, cost in enumerate([0.75, 0.1]):
        for name in ("replay", "snips", "dm", "dr"):
            assert values(net.results[place])[name] == pytest.approx(
                values(gross.results[place])[name] - cost
            )
    paid = np.where(log["action"] == 0, 0.75, 0.1).mean()
    assert net.log.mean_reward == pytest.approx(gross.log.mean_reward - paid)
    assert net.log.reward_range == [-0.75, 0.9]
    assert Bench(log, "linucb", action_cost=costs).play().distribution[1000:, 0].mean() < 0.1
    flags = ("-p", "uniform", "--action-cost", "0.1", "--action-cost")
    assert "net of" in cli("evaluate", save(log), *flags, "0=0.75").stdout
    assert "no action '7'" in refusal("evaluate", save(log), *flags, "7=1")
