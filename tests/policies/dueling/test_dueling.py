"""The two policies that learn from pairs."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import nbreplay
from nbreplay.policies.dueling.base import DuelingPolicy
from nbreplay.testing import check_policy
from tests.helpers import DUELING, PAIRS, Bench, one, random_pairs, resumed_to_the_end


@pytest.mark.parametrize("policy", DUELING)
def test_check_policy(policy):
    check_policy(policy, random_pairs(600), **PAIRS)


@pytest.mark.parametrize("pairs", [256, 400])
def test_the_linear_posterior_is_the_laplace_approximation(pairs):
    """It is fitted again at 256 pairs. At 400 it has taken in the rest one by one."""
    bench = Bench(random_pairs(pairs), "dueling-ts", **PAIRS)
    bench.teach(pairs)
    apart = np.eye(4)[bench.rows.action] - np.eye(4)[bench.rows.rival[:, 0]]
    theirs = LogisticRegression(C=4, fit_intercept=False, tol=1e-10).fit(apart, bench.rows.reward)
    variance = theirs.predict_proba(apart).prod(axis=1)
    covariance = np.linalg.inv(np.eye(4) / 4 + apart.T @ (apart * variance[:, None]))
    state, tolerance = bench.policy.state, 1e-3 if pairs == 256 else 0.02
    np.testing.assert_allclose(state["mean"], theirs.coef_[0], atol=tolerance)
    np.testing.assert_allclose(state["root"] @ state["root"].T, covariance, atol=tolerance / 5)


def test_a_served_pair_is_drawn_by_double_thompson_sampling(tmp_path):
    file = tmp_path / "policy"
    nbreplay.evaluate(random_pairs(6), "dueling-ts", save_policy=file, logging="uniform", **PAIRS)
    policy = nbreplay.load_policy(file, seed=0)
    best = policy._policy.state["models"].argmax(axis=0)
    first = np.random.default_rng(0).choice(best, 200_000)
    second = np.array([np.random.default_rng(1).choice(best[best != a], 200_000) for a in range(4)])
    expected = Counter(zip(first, second[first, np.arange(200_000)], strict=True))
    served = Counter(tuple(e.actions) for e in policy.act_many([None] * 20_000, slots=2))
    assert len(expected) > 4
    for pair in expected | served:
        assert served[pair] / 20_000 == pytest.approx(expected[pair] / 200_000, abs=0.012)


def test_where_all_models_agree_the_rival_is_the_nearest(tmp_path):
    file = tmp_path / "policy"
    nbreplay.evaluate(random_pairs(3000), "dueling-ts", save_policy=file, **PAIRS)
    slates = nbreplay.load_policy(file).act_many([None] * 50, slots=2)
    assert {tuple(each.actions) for each in slates} == {(3, 2)}


@pytest.mark.parametrize("policy", [*DUELING, "dueling-ts,pairs=random"])
def test_its_best_guess_is_judged_and_served(policy, tmp_path):
    file = tmp_path / "policy"
    found = one(random_pairs(), policy, holdout=0.3, greedy=True, save_policy=file, **PAIRS)
    best = one(random_pairs(), "constant,action=3", holdout=0.3, **PAIRS)
    assert found.headline == best.headline
    assert nbreplay.load_policy(file, greedy=True).act().probabilities[3] == 1


@pytest.mark.parametrize("policy", DUELING)
def test_the_context_decides_who_wins(policy):
    log = random_pairs(1500).with_columns(flipped=pl.int_range(1500) % 2 == 0)
    log = log.with_columns(pl.col("reward") ^ pl.col("flipped"))
    bench = Bench(log, policy, features=["flipped"], **PAIRS)
    bench.teach(1500)
    assert isinstance(bench.policy, DuelingPolicy)
    bench.policy.keep_to_estimates()
    flipped, usual = bench.choose(0, 2).estimate.argmax(axis=1)
    assert (usual, flipped < 2) == (3, True)


@pytest.mark.slow
@pytest.mark.parametrize("policy", DUELING)
def test_it_resumes_with_late_rewards(policy, tmp_path):
    log, options = random_pairs(34_000), {"delay": 5, "estimators": "snips", **PAIRS}
    resumed, stops = resumed_to_the_end(log, policy, checkpoint=tmp_path / "kept", **options)
    assert stops
    assert resumed.to_dict() == nbreplay.evaluate(log, policy, **options).to_dict()


@pytest.mark.slow
def test_its_own_pairs_teach_it_more_than_random_ones():
    policies = ["dueling-ts,pairs=random", "dueling-ts"]
    found = nbreplay.bench("preferences", policies, rounds=2000, seeds=8)
    at_random, own = (each.curve[-1].regret - each.curve[49].regret for each in found.results)
    assert own < 0.7 * at_random


def test_a_fixed_world_has_the_same_strengths_in_every_row(tmp_path):
    file = nbreplay.simulate("preferences", tmp_path / "log", world="fixed", rows=3000).path
    (truth,) = pl.read_parquet(file)["expected_rewards"].unique().to_list()
    found = one(file, "constant,action=0").headline
    assert found.low < truth[0] < found.high


def test_bench_refuses_what_cannot_duel():
    with pytest.raises(nbreplay.InputError, match="learns nothing from pairs"):
        nbreplay.bench("preferences", "uniform", rounds=10, seeds=1)
    with pytest.raises(nbreplay.InputError, match="it learns from pairs"):
        nbreplay.bench("linear", "dueling-ts", rounds=10, seeds=1)
    with pytest.raises(nbreplay.InputError, match="`delay` is not for"):
        nbreplay.bench("preferences", "dueling-ts", delay=1)
