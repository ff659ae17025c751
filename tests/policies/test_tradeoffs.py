"""The private, the federated and the fair policy, against their formulas and their limits."""

import math

import numpy as np
import polars as pl
import pytest
from scipy.integrate import quad
from scipy.special import softmax
from scipy.stats import norm

import nbreplay
from nbreplay.policies.linear.privacy import gaussian_deviation
from tests.helpers import Bench, one, random_log, refusal, warned

SHAPES = [{}, {"arm_dim": 2}]


@pytest.mark.parametrize(("epsilon", "delta"), [(0.05, 1e-3), (1, 1e-6), (20, 1e-9)])
def test_the_noise_is_the_least_that_gives_the_guarantee(epsilon, delta):
    """δ is the mass by which one normal density exceeds e^ε times its neighbour's."""
    sigma = gaussian_deviation(3.0, epsilon, delta)

    def excess(x):
        return norm.pdf(x, 3.0, sigma) - math.exp(epsilon) * norm.pdf(x, 0, sigma)

    crossing = 1.5 + epsilon * sigma**2 / 3
    found = quad(excess, crossing, crossing + 12 * sigma, epsabs=0)[0]
    assert found == pytest.approx(delta, rel=1e-6)


def noise_after(bench, start, end):
    """[arms, d + 1, d] what the released sums hold beyond the true ones and the shift."""
    bench.player.teach(bench.rows, np.arange(start, end))
    rows, state, d = bench.rows, bench.policy.state, bench.rows.context.shape[1]
    x = rows.context[:end] / np.maximum(np.linalg.norm(rows.context[:end], axis=1), 1)[:, None]
    v = np.column_stack([x, rows.reward[:end].clip(-1, 1)])
    lower, found = np.tril_indices(d), []
    for arm in range(len(bench.log.actions)):
        mine, released = rows.action[:end] == arm, np.zeros((d + 1, d))
        gram = state["released.gram"][arm + 1] - state["released.gram"][0]
        released[lower] = released[lower[::-1]] = gram[: len(lower[0])]
        released[d] = state["released.sums"][arm + 1, 0]
        found.append(released - v[mine].T @ x[mine])
    return np.array(found)


def test_a_release_has_the_noise_of_its_nodes_on_every_arm():
    bench = Bench(random_log(4000, actions=300, dim=6), "private-linucb,horizon=100,alpha=1")
    sigma = gaussian_deviation(math.sqrt(2 * 8) * (1 + 1), 1.0, 1e-6)
    eye = np.eye(7, 6, dtype=bool)
    at_16, at_17, at_31, at_32 = (
        noise_after(bench, *e) for e in ((0, 16), (16, 17), (17, 31), (31, 32))
    )
    # 17 adds one node to 16's, 31 is five nodes, and 32 shares none with 31.
    for noise, nodes in ((at_16, 1), (at_17 - at_16, 1), (at_31, 5), (at_32 - at_31, 6)):
        assert noise[:, eye].var() == pytest.approx(nodes * sigma**2, rel=0.1)
        assert noise[:, ~eye].var() == pytest.approx(nodes * sigma**2 / 2, rel=0.06)


def test_one_round_moves_the_release_by_no_more_than_the_bounds_allow():
    log = random_log(50)
    wild = log.with_columns(
        context=pl.Series(np.vstack([[1e6] * 4, log["context"].to_numpy()[1:]])),
        reward=log["reward"].scatter(0, -1e9),
    )
    states = []
    for each in (random_log(50), wild):
        (bench := Bench(each, "private-linucb,alpha=1,feature_bound=2,reward_bound=3")).teach(50)
        states.append(bench.policy.state)
    moved = [
        np.linalg.norm(states[0][k] - states[1][k]) for k in ("released.gram", "released.sums")
    ]
    assert 0 < math.hypot(moved[0], math.sqrt(2) * moved[1]) <= math.sqrt(2) * (2**2 + 3**2)
    assert np.linalg.norm(states[1]["released.sums"] - states[0]["released.sums"]) > 3


@pytest.mark.parametrize("shape", SHAPES)
def test_the_private_policy_becomes_linucb_as_epsilon_grows(shape):
    log, gaps = random_log(600, **shape), []
    (plain := Bench(log, "linucb,alpha=1")).teach(300)
    for epsilon in (1e2, 1e14, 1e30, 1e60):
        spec = f"private-linucb,alpha=1,feature_bound=30,reward_bound=30,epsilon={epsilon}"
        (bench := Bench(log, spec)).teach(300)
        ours, theirs = bench.choose(300), plain.choose(300)
        gaps.append(np.abs(ours.estimate + ours.bonus - theirs.estimate - theirs.bonus).max())
    assert gaps == sorted(gaps, reverse=True) and gaps[0] > 1 and gaps[-1] < 1e-8
    np.testing.assert_array_equal(bench.play(300).chosen, plain.play(300).chosen)


def test_it_stops_at_its_horizon_and_says_what_it_cut():
    log = random_log().with_columns(pl.col("reward") * 100)
    result = one(log, "private-linucb,horizon=150", learn_from="all")
    assert warned(result, "learned nothing from 250 later") and warned(result, "were cut")
    assert result.diagnostics["clipped_rewards"] == (log["reward"][:150].abs() > 1).mean()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("federated", "plain"),
    [
        ("threshold=0", "linucb"),
        ("threshold=0,alpha=0.3", "linucb,alpha=0.3"),
        ("threshold=inf,alpha=0.3", "linucb,model=per-user,alpha=0.3"),
    ],
)
def test_always_synchronising_is_one_linucb_and_never_is_one_per_client(shape, federated, plain):
    log = random_log(2000, users=6, **shape)
    ours, theirs = Bench(log, f"federated-linucb,{federated}"), Bench(log, plain)
    np.testing.assert_array_equal(ours.play().distribution, theirs.play().distribution)
    np.testing.assert_allclose(ours.choose().bonus, theirs.choose().bonus, rtol=1e-9)


def test_clients_synchronise_and_score_by_the_papers_rule():
    log = random_log(300, users=4).rename({"user": "phone"})
    spec = "federated-linucb,client=phone,alpha=1,threshold=6"
    shared, unsent = np.column_stack([np.eye(12), np.zeros(12)]), np.zeros((4, 12, 13))
    rounds, synchronisations, sums = np.zeros(4), 0, 0
    for client, context, action, reward in log["phone", "context", "action", "reward"].rows():
        x = np.kron(np.eye(3)[action], context)
        unsent[client] += np.outer(x, [*x, reward])
        rounds[client] += 1
        now, last = (
            np.linalg.slogdet(each[:, :12])[1] for each in (shared + unsent[client], shared)
        )
        if rounds[client] * (now - last) > 6:
            touched = unsent.reshape(4, 3, -1).any(axis=2)
            sums += touched.sum() + 4 * touched.any(axis=0).sum()
            shared, unsent, rounds = shared + unsent.sum(axis=0), unsent * 0, rounds * 0
            synchronisations += 1
    counted = one(log, spec, learn_from="all").diagnostics
    assert counted == {"synchronisations": synchronisations, "bytes": sums * 8 * (10 + 4)}
    assert 10 < synchronisations < 100 and unsent.any()
    (bench := Bench(log.with_columns(user="phone"), spec)).teach(300)
    estimates = bench.choose().estimate
    for row, (client, context) in enumerate(log["phone", "context"].head(20).rows()):
        own = shared + unsent[client]
        theta = np.linalg.solve(own[:, :12], own[:, 12]).reshape(3, 4)
        np.testing.assert_allclose(estimates[row], theta @ context, atol=1e-9)


def test_clients_must_be_a_column_that_is_known_beforehand(save):
    command = "evaluate", save(random_log()), "--policy"
    assert "client=COLUMN" in refusal(*command, "federated-linucb")
    assert "no column 'region'" in refusal(*command, "federated-linucb,client=region")
    assert "'action'" in refusal(*command, "federated-linucb,client=action")


@pytest.mark.parametrize("shape", SHAPES)
def test_merit_runs_from_uniform_to_lints(shape):
    log = random_log(40, **shape)
    log = pl.concat([log, *[log.tail(1)] * 4000])

    def shares(spec):
        (bench := Bench(log, spec)).teach(30)
        return bench.play(40, frozen=True).distribution.mean(axis=0), bench

    np.testing.assert_allclose(shares("fairx-lints,c=0")[0], 1 / 3)
    lints, bench = shares("lints,v=3")
    np.testing.assert_allclose(shares("fairx-lints,v=3,c=1e6")[0], lints, atol=0.03)
    merits = softmax(2 * bench.choose(40, 41).mean[0])
    np.testing.assert_allclose(shares("fairx-lints,v=0,c=2")[0], merits)
    assert lints.max() < 0.95


def test_exposure_is_more_even_than_that_of_lints_and_fairness_regret_flattens(simulated, tmp_path):
    log = simulated("linear", rows=30_000, actions=5, dim=3)
    nbreplay.evaluate(log, ["fairx-lints,c=3", "lints"], out=tmp_path / "run")
    gini = dict(
        nbreplay.query(tmp_path / "run", "SELECT policy, gini FROM exposure_summary").rows()
    )
    assert gini["fairx-lints,c=3"] < gini["lints"] / 2
    found = nbreplay.sweep(
        log, "fairx-lints", {"c": [3]}, judge=0, versus="gini", plot=tmp_path / "a.svg"
    )
    figures = found.ranking[0].diagnostics
    assert figures["gini"] == pytest.approx(gini["fairx-lints,c=3"])
    assert "Gini index of exposure" in (tmp_path / "a.svg").read_text()
    early = one(pl.read_parquet(log).head(3000), "fairx-lints,c=3").diagnostics["fairness_regret"]
    assert early < figures["fairness_regret"] < 5 * early
