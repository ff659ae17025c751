import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from tests.helpers import Bench, one, random_log, shared


@pytest.mark.golden
def test_the_linucb_trajectory_is_the_golden_one(save):
    path = shared("golden/replay_uniform.parquet")
    golden = json.loads(shared("golden/expected.json").read_text())[path.name]["warm_start"]
    bench = Bench(path, "linucb,alpha=1")
    bench.teach(20)
    assert (20 + np.flatnonzero(bench.play(20).accepted)).tolist() == golden["accepted_rows"]
    state = bench.policy.state
    theta = state["ridges.theta"][state["ridges.models"][:, 0], 0]
    np.testing.assert_allclose(theta, golden["final_theta"], atol=1e-12)
    warm = save(pl.read_parquet(path).head(20))
    result = one(path, "linucb,alpha=1", warm_start=warm, where="row >= 20")
    assert result.accepted == golden["accepted"]
    assert result.estimates["replay"].value == pytest.approx(golden["value"], abs=1e-12)


def blocks(vectors, index, count):
    """[n, K, D] vectors, each put into its own of `count` blocks."""
    index = np.broadcast_to(index, vectors.shape[:2])
    return (np.eye(count)[index][..., None] * vectors[:, :, None]).reshape(*index.shape, -1)


def plain_vectors(rows, model):
    n, k = rows.candidates.shape
    c, z = np.repeat(rows.context[:, None], k, axis=1), rows.arm_lists
    c1, z1 = (np.dstack([part, np.ones((n, k))]) for part in (c, z))
    product = np.einsum("nki,nkj->nkij", c1, z1).reshape(n, k, -1)
    own = blocks(c, rows.candidates, k)
    return {
        "model=per-arm": blocks(np.dstack([c, z]), rows.candidates, k),
        "model=shared": product if z.size else own,
        "model=shared,encoding=arm": z,
        "model=shared,encoding=concat": np.dstack([c, z]),
        "model=per-user": blocks(product if z.size else own, rows.user[:, None], 3),
        "model=hybrid": np.dstack([product if z.size else c, own]),
        "model=hybrid,encoding=arm": np.dstack([z, own]),
    }[model]


MODELS = [(f"model={m}", e) for m in ("per-arm", "shared", "per-user", "hybrid") for e in (0, 2)]
MODELS += [
    (f"model={m}", 2)
    for m in ("shared,encoding=arm", "shared,encoding=concat", "hybrid,encoding=arm")
]


@pytest.mark.parametrize(("model", "arm_dim"), MODELS)
@pytest.mark.parametrize("policy", ["linucb,alpha=0.7", "lints,v=0.7", "linucb"])
def test_every_model_is_ridge_regression_on_its_vectors(policy, model, arm_dim):
    log, n = random_log(1250, arm_dim=arm_dim, users=3), 1200
    bench = Bench(
        log.with_columns(pl.col("reward") + 3), f"{policy},ridge=2,intercept=false,{model}"
    )
    bench.teach(n)
    vectors, reward = plain_vectors(bench.rows, model), bench.rows.reward[:n]
    center, scale = (reward.mean(), reward.std()) if policy == "linucb" else (0, 0.7)
    played, new = bench.rows.at_logged(vectors)[:n], vectors[n:]
    inverse = np.linalg.inv(2 * np.eye(played.shape[1]) + played.T @ played)
    mean = center + new @ inverse @ played.T @ (reward - center)
    covariance = scale**2 * new @ inverse @ new.transpose(0, 2, 1)
    choice = bench.choose(n)
    if isinstance(choice, nbreplay.Greedy):
        np.testing.assert_allclose(choice.estimate, mean, atol=1e-9)
        np.testing.assert_allclose(choice.bonus**2, covariance.diagonal(0, 1, 2), atol=1e-11)
    else:
        joint = choice.loadings @ choice.loadings.transpose(0, 2, 1) + choice.sd[
            ..., None
        ] ** 2 * np.eye(3)
        np.testing.assert_allclose(choice.mean, mean, atol=1e-9)
        np.testing.assert_allclose(joint, covariance, atol=1e-11)


@pytest.mark.parametrize("policy", ["linucb", "lints,model=hybrid", "epsilon-greedy"])
@pytest.mark.parametrize("learn_from_all", [False, True])
def test_the_compiled_path_equals_the_block_path(policy, learn_from_all):
    class Plain:
        def __init__(self):
            self.inner = Bench(log, policy).policy
            self.choose, self.learn = self.inner.choose, self.inner.learn

        def start(self, setup):
            pass

    row = pl.int_range(pl.len())
    log = random_log(600).with_columns(impression=row // 3, position=row % 3)
    compiled, plain = (
        Bench(log, each).play(learn_from_all=learn_from_all) for each in (policy, Plain)
    )
    np.testing.assert_array_equal(compiled.chosen, plain.chosen)
    np.testing.assert_allclose(compiled.probability, plain.probability, atol=1e-9)


def test_an_intercept_is_added_by_default_and_suggested_otherwise():
    log = random_log()
    with_ones = log.with_columns(context=np.c_[log["context"].to_numpy(), np.ones(400)])
    added, given = one(log, "linucb"), one(with_ones, "linucb")
    assert (added.parameters["intercept"], given.parameters["intercept"]) == (True, False)
    assert added.estimates["ips"] == given.estimates["ips"]
    assert "intercept=true" in one(log, "linucb,alpha=1").warnings[0]


def test_epsilon_greedy_spreads_epsilon_over_all_arms():
    bench = Bench(random_log(), "epsilon-greedy,epsilon=0.3")
    bench.teach(300)
    np.testing.assert_allclose(np.sort(bench.play(300).distribution), [[0.1, 0.1, 0.8]] * 100)


@pytest.mark.parametrize("policy", ["linucb,alpha=1", "lints,v=1,model=hybrid"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda c: np.c_[c, c[:, 0]],
        lambda c: np.c_[c, np.ones((len(c), 2))],
        lambda c: np.c_[c[:, :2], 1e8 * c[:, 2]],
        lambda c: np.c_[c[:, :2], 1e8 + c[:, 2]],
    ],
)
def test_awkward_features_give_the_right_scores(policy, spoil):
    log = random_log(3000, dim=3)
    bench = Bench(log.with_columns(context=spoil(log["context"].to_numpy())), policy)
    bench.teach(2900)
    vectors = plain_vectors(bench.rows, "model=hybrid" if "hybrid" in policy else "model=per-arm")
    played, d = bench.rows.at_logged(vectors)[:2900], vectors.shape[2]
    q, r = np.linalg.qr(np.vstack([played, np.eye(d)]))
    theta = np.linalg.solve(r, q[:2900].T @ bench.rows.reward[:2900])
    np.testing.assert_allclose(
        next(iter(vars(bench.choose(2900)).values())), vectors[2900:] @ theta, atol=1e-5
    )


def test_hopeless_features_and_no_ridge_get_a_clear_error():
    log = random_log()
    twice = np.repeat(1e8 + log["context"].to_numpy()[:, :1], 2, axis=1)
    with pytest.raises(nbreplay.InputError, match=r"row \d+.*too large and too alike"):
        one(log.with_columns(context=twice), "linucb")
    assert one(log.with_columns(context=twice), "linucb", features=["context"]).accepted > 100
    with pytest.raises(nbreplay.InputError, match="ridge=0 is invalid"):
        one(log, "linucb,ridge=0")


@pytest.mark.slow
def test_ten_million_updates_leave_the_inverse_right():
    bench = Bench(random_log(100_003, actions=1, dim=3), "linucb,alpha=1")
    for _ in range(100):
        bench.teach(100_003)
    x = bench.rows.context
    inverse, choice = np.linalg.inv(np.eye(3) + 100 * x.T @ x), bench.choose(0, 5)
    np.testing.assert_allclose(
        choice.bonus[:, 0] ** 2, ((x[:5] @ inverse) * x[:5]).sum(1), rtol=1e-9
    )
    np.testing.assert_allclose(
        choice.estimate[:, 0], x[:5] @ inverse @ x.T @ bench.rows.reward * 100, rtol=1e-9
    )


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("linucb,model=per-user", "needs users"),
        ("linucb,encoding=product", "needs arm features"),
        ("linucb,memory_gb=1e-9", "could take"),
    ],
)
def test_a_model_that_does_not_fit_the_log_is_refused(policy, cause):
    with pytest.raises(nbreplay.InputError, match=cause):
        one(random_log(), policy)


@pytest.mark.parametrize("dim", [1, 7, 8, 9, 16, 17, 33])
def test_rows_that_end_inside_a_vector_register_are_cut_there(dim):
    bench = Bench(random_log(210, dim=dim), "linucb,alpha=1")
    bench.teach(200)
    vectors = plain_vectors(bench.rows, "model=per-arm")
    played, new = bench.rows.at_logged(vectors)[:200], vectors[200:]
    gains = new @ np.linalg.inv(np.eye(3 * dim) + played.T @ played)
    choice = bench.choose(200)
    np.testing.assert_allclose(choice.estimate, gains @ played.T @ bench.rows.reward[:200])
    np.testing.assert_allclose(choice.bonus**2, (gains * new).sum(axis=2))
