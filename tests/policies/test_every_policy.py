"""What holds for every built-in policy, found from the registry so that new ones join in."""

from functools import partial

import numpy as np
import polars as pl
import pytest

from nbreplay.testing import check_policy
from tests import helpers
from tests.helpers import EVERY_LEARNER, as_clicks, needs_clicks

SPECIAL = ("ucb-n", "gnn-ucb")
"""They need columns that a plain log lacks."""
QUICK = [spec for spec in EVERY_LEARNER if spec.partition(",")[0] not in SPECIAL]
QUICK.append("ucb-n,side_rewards=false")
IN_UNITS = ("private-linucb", "fairx-lints")
"""A bound on rewards, and a merit, are in the rewards' units."""
FOR_CLICKS = list(filter(needs_clicks, QUICK))
SCALE_FREE = [spec for spec in QUICK if spec not in (*IN_UNITS, *FOR_CLICKS)]
VARIANTS = [
    *("uniform", "logged", "constant,action=2"),
    *("linucb,model=per-user", "lints,model=hybrid"),
    *("logistic-ts,model=hybrid", "logistic-ucb,model=per-user", "bernoulli-ts,side_rewards=true"),
    *("neuralts,update_every=7,layers=2,steps=2", "neuralucb,encoding=concat,history=20,steps=2"),
    *("club,graph=given", "locb,neighbours=2", "colin,user_groups=2", "sclub,frequency=0.2"),
    *("lints,side_rewards=true", "neuralts,side_rewards=true,steps=1,update_every=4"),
    *("neural-linucb,side_rewards=true,rebuild=true,steps=1", "eenet,decision=network,steps=1"),
    *("neuralucb,covariance=full,width=4,steps=1", "neufastcb,perturbations=3,steps=1"),
]

GRAPH = pl.DataFrame({"user": [0], "friend": [1]})
random_log = partial(helpers.random_log, users=3)
Bench, one = partial(helpers.Bench, user_graph=GRAPH), partial(helpers.one, user_graph=GRAPH)


def log_for(policy, *sizes, **options):
    log = random_log(*sizes, **options)
    return as_clicks(log) if needs_clicks(policy) else log


@pytest.mark.slow
@pytest.mark.parametrize("policy", EVERY_LEARNER + VARIANTS)
def test_check_policy(policy):
    check_policy(policy)


@pytest.mark.slow
@pytest.mark.parametrize("policy", [*QUICK, "neuralts,update_every=5,steps=2"])
def test_check_policy_on_slates_with_arm_features(policy):
    row = pl.int_range(pl.len())
    log = log_for(policy, 600, actions=4, arm_dim=2).with_columns(
        impression=row // 3, position=row % 3
    )
    items = pl.DataFrame({"action": range(4), "kind": list("abab")})
    check_policy(policy, log, items=items, user_graph=GRAPH)


@pytest.mark.parametrize("policy", [spec for spec in QUICK if spec != "fairx-lints"])
def test_an_untrained_policy_has_no_favourite(policy):
    """Those of fairx-lints are the probabilities given its draw, and even only on average."""
    out = Bench(log_for(policy, actions=4), policy).play(0, 1)
    np.testing.assert_allclose(out.distribution, 0.25)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "good", "bad"),
    [(policy, *pair) for policy in SCALE_FREE for pair in [(1, 0), (0, -1), (1001, 1000)]]
    + [(policy, 1, 0) for policy in FOR_CLICKS],
)
def test_higher_rewards_are_favoured(policy, good, bad):
    log = random_log(1000, actions=2).with_columns(
        reward=bad + (good - bad) * (pl.col("action") == 0)
    )
    assert np.mean(Bench(log, policy).play().chosen[500:] == 0) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("policy", SCALE_FREE)
def test_defaults_do_not_care_about_the_rewards_unit(policy):
    log = random_log()
    cents = log.with_columns(pl.col("reward") * 4096)
    runs = [Bench(each, policy) for each in (log, cents)]
    for bench in runs:
        bench.teach(2)
    np.testing.assert_array_equal(runs[0].play(2).chosen, runs[1].play(2).chosen)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["linucb", "lints", "neuralts", "neuralucb"])
@pytest.mark.parametrize(
    "world",
    [
        {"rows": 500_000, "mean_reward": 0.004},
        {"rows": 20_000, "mean_reward": 40, "rewards": "money"},
    ],
)
def test_defaults_learn_on_rare_clicks_and_on_dollars(simulated, policy, world):
    log, gains = simulated("linear", actions=4, dim=3, **world), []
    for seed in range(3):
        bench = helpers.Bench(log, policy, seed)
        means = bench.rows.expected_rewards
        earned = (bench.play().distribution * means).sum(axis=1).mean()
        gains.append((earned - means.mean()) / (means.max(axis=1).mean() - means.mean()))
    assert np.mean(gains) > 0.4


@pytest.mark.slow
@pytest.mark.parametrize("policy", [*QUICK, "uniform"])
def test_actions_come_and_go(policy):
    offers = [[0]] * 10 + [[1, 0]] * 490 + [[2, 0, 1]] * 500
    rng = np.random.default_rng(0)
    log = log_for(policy, 1000).with_columns(
        candidates=pl.Series(offers), action=pl.Series([rng.choice(offer) for offer in offers])
    )
    out = Bench(log.drop("propensity"), policy, logging="uniform").play()
    assert (out.probability[:10] == 1).all()
    assert not out.distribution[:500, 2].any()
    assert out.distribution[500:, 0].any() or policy == "popular"  # It does not explore.
    assert one(log.drop("propensity"), policy, logging="uniform").unsupported == 0
