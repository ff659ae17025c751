import json

import numpy as np
import polars as pl
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import nbreplay
from nbreplay.kernels.matrices import padded_zeros
from nbreplay.policies.hierarchical.sample import Sample
from nbreplay.policies.hierarchical.taste_fit import Likelihood
from nbreplay.policies.hierarchical.user_sums import UserSums, covariances
from tests.helpers import Bench, cli, one, random_log, refusal
from tests.policies.hierarchical import plain_hierarchical as plain

pytestmark = pytest.mark.slow
ALL = ["hierarchical-ucb", "hierarchical-ts", "mixture-ucb"]
TASTES = {"users": 12, "clusters": 2, "actions": 3, "dim": 3, "opposite": True}


def taught(simulated, spec, encoding, rows):
    """A log of two tastes. Under the block encoding they differ in which action pays."""
    if encoding == "arm":
        return Bench(simulated("clusters", rows=rows, **TASTES), spec)
    liked = pl.col("action") == pl.col("user") % 2
    log = random_log(rows, actions=2, dim=2, users=8)
    return Bench(log.with_columns(reward=pl.col("reward") / 3 + 2 * liked), spec)


def follow(bench, reference, rows):
    for i in range(rows):
        choice, (means, both) = bench.choose(i, i + 1), reference.scores(i)
        if isinstance(choice, nbreplay.Greedy):
            ours, found, both = choice.estimate[0], choice.bonus[0] ** 2, np.diag(both)
        else:
            shared = choice.loadings[0] @ choice.loadings[0].T
            ours, found = choice.mean[0], np.diag(choice.sd[0] ** 2) + shared
        np.testing.assert_allclose(ours, means, atol=1e-8, err_msg=f"round {i}")
        np.testing.assert_allclose(found, both, atol=1e-8, err_msg=f"round {i}")
        bench.runner.teach(bench.rows, np.array([i]))
        reference.learn(i)


@pytest.mark.parametrize("encoding", ["arm", "block"])
@pytest.mark.parametrize("name", ALL[:2])
@pytest.mark.parametrize("stated", ["", ",variances=fixed,spread=0.02,noise=0.7,ridge=2,alpha=1"])
def test_scores_equal_the_plain_versions(simulated, name, stated, encoding):
    bench = taught(simulated, name + stated, encoding, 60)
    follow(bench, plain.Hierarchical(bench), 60)


@pytest.mark.parametrize("encoding", ["arm", "block"])
def test_the_mixtures_scores_equal_the_plain_versions(simulated, encoding):
    bench = taught(simulated, "mixture-ucb,most_tastes=4", encoding, 250)
    follow(bench, plain.Mixture(bench), 250)
    assert np.count_nonzero(bench.policy.state["shares"]) > 1


@pytest.mark.parametrize("encoding", ["arm", "block"])
def test_the_mixtures_fit_is_that_of_the_rewards_normal_densities(simulated, encoding):
    bench = taught(simulated, "mixture-ucb", encoding, 200)
    bench.teach(200)
    history, model, spread, noise = plain.History(bench), bench.policy._model, 0.05, 0.4
    for i in range(200):
        history.take(i)
    users = np.arange(len(bench.log.users))
    likelihood = Likelihood.of(model.users, Sample.of(model, users), spread, noise)
    fit = likelihood.fit(np.eye(2)[users % 2], ridge=3.0)
    gram, sums = np.zeros(fit.weights.shape + fit.weights.shape[-1:]), np.zeros(fit.weights.shape)
    logarithms = np.tile(np.log(fit.shares), (len(users), 1))
    for user, block in history.owners():
        x, r = history.data(user, block)
        both = spread * x @ x.T + noise * np.eye(len(r))
        for taste, weights in enumerate(fit.weights[:, block]):
            logarithms[user, taste] += multivariate_normal.logpdf(r, x @ weights, both)
            gram[taste, block] += fit.member[user, taste] * x.T @ np.linalg.solve(both, x)
            sums[taste, block] += fit.member[user, taste] * x.T @ np.linalg.solve(both, r)
    totals = logsumexp(logarithms, axis=1, keepdims=True)
    np.testing.assert_allclose(fit.member, np.exp(logarithms - totals), atol=1e-9)
    np.testing.assert_allclose(likelihood.pooled(fit.member)[0], gram, atol=1e-8)
    best = np.linalg.solve(gram + 3 * history.eye, sums[..., None])[..., 0]
    np.testing.assert_allclose(fit.weights, best, atol=0.01)
    of_pure_noise = -200 / 2 * (np.log(2 * np.pi * noise) + 1 / noise)
    penalty = (fit.weights.size + 2) * np.log(len(users) + 1) / 2
    assert fit.score + penalty + of_pure_noise == pytest.approx(totals.sum())


@pytest.mark.parametrize("width", [1, 7, 8, 9, 21])
def test_covariances_equal_numpys_inverse(width):
    x, users = np.random.default_rng(0).normal(size=(30, width)), UserSums.empty(1, 1, 1, width)
    users.gram[1] = x.T @ x
    (found,), (logarithm,) = covariances(users, np.array([1]), 2 * np.eye(width), 0.5)
    expected = np.linalg.inv(2 * np.eye(width) + 2 * x.T @ x)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert logarithm == pytest.approx(np.linalg.slogdet(expected)[1])
    assert padded_zeros(width).size % 8 == 0


@pytest.mark.parametrize("name", ALL)
def test_a_small_cache_changes_no_digit(simulated, name, monkeypatch):
    usual = taught(simulated, name, "arm", 300).play(learn_from_all=True)
    monkeypatch.setattr("nbreplay.policies.hierarchical.model._CACHED_VALUES", 1)
    small = taught(simulated, name, "arm", 300).play(learn_from_all=True)
    np.testing.assert_array_equal(small.distribution, usual.distribution)


def test_em_finds_how_far_users_differ_from_a_sample_of_them():
    rng, n, users = np.random.default_rng(0), 60_000, 3000
    weights, user = [0.5, 0] + rng.normal(size=(users, 2)) * [0.1, 0.8], rng.integers(users, size=n)
    arms = rng.normal(size=(n, 2, 2))
    reward = (arms[:, 0] * weights[user]).sum(axis=1) + rng.normal(size=n) / 2
    log = pl.DataFrame({"user": user, "arm_features": arms, "action": 0, "reward": reward})
    log = log.with_columns(candidates=[0, 1], propensity=0.5)
    bench = Bench(log, "hierarchical-ucb")
    bench.teach(n)
    state, unit = bench.policy.state, reward.var()
    deviations = np.sqrt(np.diag(np.linalg.inv(state["precision"])) * unit)
    np.testing.assert_allclose(deviations, [0, 0.1, 0.8], atol=0.12)
    assert np.sqrt(state["noise"][0] * unit) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("name", ALL)
def test_a_new_user_starts_from_the_population(simulated, name, tmp_path):
    rows = pl.read_parquet(simulated("clusters", rows=3000, **TASTES | {"clusters": 1}))
    saved = tmp_path / "policy"
    one(rows.head(2000), name, learn_from="all", save_policy=saved)
    new = rows.tail(1000).with_columns(user=pl.int_range(1000) + 100)
    (found,) = nbreplay.evaluate(new, load_policy=saved, frozen=True, estimators="snips").results
    assert found.headline.value > 0.97 * new["expected_rewards"].list.max().mean() - 0.02


def test_a_saved_mixture_keeps_its_tastes_when_an_action_is_added(tmp_path):
    log, saved = random_log(900, actions=2, dim=2, users=8), tmp_path / "policy"
    log = log.with_columns(
        reward=pl.col("reward") / 3 + 2 * (pl.col("action") == pl.col("user") % 2)
    )
    assert one(log, "mixture-ucb", learn_from="all", save_policy=saved).diagnostics["clusters"] > 1
    later = random_log(100, actions=3, dim=2, users=8, seed=1)
    nbreplay.evaluate(later, load_policy=saved, frozen=True, estimators="ips", out=tmp_path / "run")
    sql = "SELECT row, arg_max(action, estimate) AS best FROM scores GROUP BY row ORDER BY row"
    assert nbreplay.query(tmp_path / "run", sql)["best"].to_list() == (later["user"] % 2).to_list()


@pytest.mark.parametrize(("tastes", "users"), [(1, 40), (2, 1500), (4, 40)])
def test_the_mixture_finds_the_tastes_and_reports_them(simulated, tmp_path, tastes, users):
    world = TASTES | {"clusters": tastes, "users": users}
    log = simulated("clusters", rows=max(20 * users, 4000), **world)
    found = one(log, "mixture-ucb", learn_from="all", out=tmp_path / "run").diagnostics
    assert (found["clusters"], found["f1"]) == (tastes, pytest.approx(1, abs=0.01))
    sql = "SELECT users FROM cluster_sizes WHERE period = 10"
    assert len(nbreplay.query(tmp_path / "run", sql)) == tastes
    report = json.loads(cli("report", tmp_path / "run", "--format", "json").stdout)
    assert any("F1 of 1.00" in note for note in report["notes"])


@pytest.mark.parametrize("name", ALL)
def test_logs_that_it_cannot_take_are_refused(save, name):
    assert "--map user=" in refusal("evaluate", save(random_log()), "-p", name)
    log = random_log(users=99)
    assert "raise memory_gb" in refusal("evaluate", save(log), "-p", f"{name},memory_gb=1e-5")
    alike = log.with_columns(context=pl.concat_list([pl.col("user") * 1e12 + 1e12] * 2))
    assert "too large and too alike" in refusal(
        "evaluate", save(alike), "-p", f"{name},spread=1" if name != ALL[2] else name
    )


def test_the_mixture_refuses_more_weights_than_it_can_refit(save):
    log = save(random_log(actions=50, dim=40, users=5))
    assert "or use hierarchical-ucb" in refusal("evaluate", log, "-p", "mixture-ucb")
