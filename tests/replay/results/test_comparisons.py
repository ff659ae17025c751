import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import OF_SINGLE_ACTIONS, cli, random_log, values, warned

ARMS = [f"constant,action={action}" for action in range(3)]


def clicks(rows=4000, **options):
    log = random_log(rows, **options)
    return log.with_columns(reward=pl.col("reward") + (pl.col("action") == 1) > 0)


def width(each):
    return each.high - each.low


def test_differences_are_those_of_dr_against_the_first():
    found = nbreplay.evaluate(clicks(), ARMS)
    assert [(c.policy, c.against, c.verdict) for c in found.comparisons] == [
        (ARMS[1], ARMS[0], "better"),
        (ARMS[2], ARMS[0], "unclear"),
    ]
    first, second = (values(result)["dr"] for result in found.results[:2])
    assert found.comparisons[0].difference == pytest.approx(second - first)


def test_the_interval_follows_its_formula_and_widens_with_the_number_compared():
    log = clicks().with_columns(q=[0.0, 0.0, 0.0])
    scores = (
        3 * log["reward"].to_numpy() * np.select([log["action"] == 1, log["action"] == 0], [1, -1])
    )
    for policies, z in ((ARMS[:2], 1.959964), (ARMS, 2.241403)):
        lean = z * z * 3 / 4000 / 2
        expected = 2 * (lean + np.hypot(z * scores.std() / 4000**0.5, lean))
        found = nbreplay.evaluate(log, policies, reward_model="column:q").comparisons[0]
        assert width(found) == pytest.approx(expected, rel=1e-5)


def test_against_names_a_policy_of_the_run_or_adds_one(save):
    assert nbreplay.evaluate(clicks(), ARMS, against=ARMS[1]).comparisons[0].verdict == "worse"
    printed = cli("evaluate", save(clicks()), "-p", ARMS[1], "--against", "logged").stdout
    assert "against logged" in printed
    assert "better" in printed


@pytest.mark.parametrize("policy", ["linucb", "lints", "uniform", "logged"])
def test_policies_that_agree_on_every_row_differ_by_exactly_zero(policy):
    (found,) = nbreplay.evaluate(clicks(500), [policy, policy], repeats=2).comparisons
    assert (found.difference, found.low, found.high, found.verdict) == (0, 0, 0, "same")


def test_pairing_is_tight_and_one_lucky_row_cannot_outweigh_few_differences():
    row = pl.int_range(pl.len())
    log = clicks().with_columns(mine=(row < 8).cast(int))
    found = nbreplay.evaluate(log, [ARMS[0], "column,name=mine"])
    assert width(found.comparisons[0]) < width(found.results[0].headline) / 4
    lucky = {"action": 1, "reward": True, "propensity": 1e-4}
    log = log.with_columns(
        pl.when(row == 0).then(v).otherwise(k).alias(k) for k, v in lucky.items()
    )
    (found,) = nbreplay.evaluate(log, [ARMS[0], "column,name=mine"]).comparisons
    assert found.high < 0.005
    assert found.verdict == "unclear"


def test_users_and_repeats_widen_the_difference():
    rng = np.random.default_rng(0)
    log = random_log(6000, actions=2, users=60)
    likes = rng.integers(2, size=60)[log["user"]]
    log = log.with_columns(reward=pl.col("action") == pl.Series(likes))
    grouped, naive = (
        nbreplay.evaluate(each, ARMS[:2]).comparisons[0] for each in (log, log.drop("user"))
    )
    assert width(grouped) > 4 * width(naive)
    policies, log = ["uniform", "epsilon-greedy"], clicks(300)
    single = [nbreplay.evaluate(log, policies, seed=seed).comparisons[0] for seed in range(4)]
    (repeated,) = nbreplay.evaluate(log, policies, repeats=4).comparisons
    assert repeated.difference == pytest.approx(np.mean([each.difference for each in single]))
    assert width(repeated) > np.sqrt(np.mean([width(each) ** 2 for each in single]))


def test_no_verdict_without_support_or_with_wrong_propensities():
    assert (
        nbreplay.evaluate(clicks(), [ARMS[0], "constant,action=9"]).comparisons[0].verdict
        == "unknown"
    )
    wrong = clicks().with_columns(propensity=0.2)
    assert nbreplay.evaluate(wrong, ARMS[:2]).comparisons[0].verdict == "unclear"


def mislabelled(propensity, rows=3000):
    """Action 1 always pays, and is played 80% of the time whatever the propensity claims."""
    action = (np.random.default_rng(3).random(rows) < 0.8).astype(int)
    return pl.DataFrame({"action": action, "reward": action, "propensity": propensity})


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({}, {}),
        ({"logging_probs": [0.2, 0.3, 0.5]}, {"on_invalid": "skip"}),
        ({}, {"logging": "estimate"}),
        ({"s": pl.int_range(900) % 5 + 1}, {"map": {"weight": "s"}}),
        ({}, {"action_cost": {1: 0.3}, "repeats": 2}),
        ({"position": pl.int_range(900) % 2 + 1, "impression": pl.int_range(900) // 2}, {}),
    ],
    ids=["uniform", "logging_probs", "estimate", "weights", "costs", "slots"],
)
def test_logged_is_the_logs_mean_by_every_estimator(columns, options):
    log = clicks(900).with_columns(**columns)
    if "logging_probs" in columns:
        log = log.with_columns(propensity=pl.col("logging_probs").list.get("action"))
    found = nbreplay.evaluate(log, ["logged", ARMS[1]], estimators=OF_SINGLE_ACTIONS, **options)
    logged, other = found.results
    assert set(values(logged).values()) == {found.log.mean_reward}
    assert (logged.lift, logged.headline.low) == (0, found.log.low)
    expected = values(other)["dr"] - found.log.mean_reward
    assert found.comparisons[0].difference == pytest.approx(expected)


@pytest.mark.parametrize("propensity", [0.5, 0.4999])
def test_a_policy_that_matches_wrong_propensities_is_not_the_logger(propensity):
    log = mislabelled(propensity)
    (found,) = nbreplay.evaluate(log, "uniform", against="logged").comparisons
    assert found.difference == pytest.approx(0.5 - log["reward"].mean(), abs=0.01)
    assert found.verdict == "worse"
    for policy, estimator in (("uniform", "ips"), ("column,name=propensity", "dr")):
        blind = nbreplay.evaluate(log, policy, against="logged", estimators=estimator)
        assert (blind.comparisons[0].verdict, blind.comparisons[0].difference) == ("unknown", None)
        assert warned(blind.results[0], "even if the propensities were wrong")


def test_a_copy_of_a_logger_that_never_explores_is_the_same():
    log = mislabelled(1.0).with_columns(mine="action")
    for estimator in ("dr", "ips"):
        found = nbreplay.evaluate(log, "column,name=mine", against="logged", estimators=estimator)
        assert found.comparisons[0].verdict == "same"
