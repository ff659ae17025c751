import json
from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import nbreplay
from nbreplay.data.simulators.rating_sets import read_rating_set
from nbreplay.data.simulators.ratings import RatedItems
from nbreplay.replay.engine.cluster_agreement import adjusted_rand, f1
from tests.helpers import Bench, cli, one, random_log, refusal, shared, warned
from tests.policies.clustering import plain_collaborative as plain
from tests.policies.neural.plain_neural import SETTINGS

SMALL = {"users": 12, "clusters": 3, "actions": 4, "dim": 3}
LINEAR = {
    "club,split=0.25": plain.CLUB,
    "sclub,split=0.3": plain.SCLUB,
    "sclub,split=0.4,frequency=0.1": plain.SCLUB,
    "dynucb,clusters=4": plain.DynUCB,
    "cab,gamma=0.3": plain.CAB,
    "cab,gamma=0.3,neighbours=5": plain.CAB,
    "locb,seeds=5,radius=0.4,gamma=1.8": plain.LOCB,
    "goblin": plain.GOBLin,
    "colin": plain.CoLin,
}
NEURAL = {
    "mcnb,neighbours=3,closeness=0.02,alpha=0.1,meta_steps=2": plain.MCNB,
    "gnb,neighbours=3,bandwidth=0.1,hops=2": plain.GNB,
    "agg-ucb,gamma=0.3,bandwidth=0.5,hops=2": plain.AGGUCB,
}
BLENDING = ("club", "sclub", "dynucb", "locb")
ALL = ["club", "sclub", "dynucb", "cab", "cofiba", "goblin", "colin", "locb", "mcnb", "gnb"]


def follow(bench, reference, rows, tolerance):
    for i in range(rows):
        for ours, theirs in zip(astuple(bench.choose(i, i + 1)), reference.scores(i), strict=False):
            if i:
                np.testing.assert_allclose(ours[0], theirs, atol=tolerance, err_msg=f"round {i}")
        bench.runner.teach(bench.rows, np.array([i]))
        reference.learn(i)


@pytest.mark.slow
@pytest.mark.parametrize("spec", LINEAR)
@pytest.mark.parametrize("encoding", ["arm", "block"])
def test_linear_scores_equal_the_plain_versions(simulated, spec, encoding):
    log, options = simulated("clusters", rows=200, **SMALL), {}
    if encoding == "block":
        options["user_graph"] = pl.DataFrame(
            {"a": [0, 1, 2], "b": [1, 2, 5], "weight": [1.0, 2.0, 0.5]}
        )
        log = random_log(200, actions=2, dim=2, users=8).with_columns(pl.col("reward") / 3)
    bench = Bench(log, f"{spec},alpha=0.2", **options)
    follow(bench, LINEAR[spec](bench), 200, 1e-9)
    if encoding == "arm" and bench.policy.memberships() is not None:
        assert 1 < len(set(map(tuple, bench.policy.memberships()))) < 60
        assert len(np.unique(bench.policy.memberships()[:, 0])) > 1


@pytest.mark.slow
@pytest.mark.parametrize("spec", [s for s in LINEAR if s.startswith(BLENDING)])
def test_blended_scores_equal_the_plain_versions(simulated, spec):
    bench = Bench(simulated("clusters", rows=150, **SMALL), f"{spec},alpha=0.2,blend=true")
    follow(bench, plain.Blended(LINEAR[spec](bench)), 150, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("tastes", [1, 4])
def test_the_defaults_do_no_harm_with_one_taste_or_opposite_ones(tastes):
    world = {"users": 120, "clusters": tastes, "opposite": True, "dim": 8, "actions": 5}
    plain_model = "linucb" if tastes == 1 else "linucb,model=per-user"
    found = nbreplay.bench(
        "clusters", [plain_model, *BLENDING], rounds=20_000, seeds=2, rewards="clicks", **world
    )
    reference, *others = (each.gain_share.value for each in found.results)
    assert min(others) > reference - 0.05


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mcnb", "gnb"])
def test_networks_start_from_the_linear_model_of_all_users(simulated, name):
    log = simulated("clusters", rows=400, **SMALL | {"clusters": 1, "users": 100})
    errors = {}
    for shared_start in ("false", "true"):
        bench = Bench(log, f"{name},neighbours=2,steps=1,update_every=50,shared={shared_start}")
        bench.teach(300)
        errors[shared_start] = np.std(
            bench.choose(300).estimate - bench.rows.expected_rewards[300:]
        )
    assert errors["true"] < min(0.03, errors["false"])
    state, kept = bench.policy.state, bench.policy._buffer
    x = bench.policy._played(np.arange(300))[:, 0].double().numpy()
    targets = (bench.rows.reward[:300] - kept.center) / kept.scale
    ridge = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ targets)
    np.testing.assert_allclose(state["shared.weights"], ridge, atol=1e-5)


@pytest.mark.slow
def test_cofiba_equals_its_plain_version():
    rng, n = np.random.default_rng(0), 400
    items, tastes = rng.normal(size=(7, 2)), rng.normal(size=(2, 2))
    user, action = rng.integers(10, size=n), rng.integers(7, size=n)
    reward = (items[action] * tastes[user % 2]).sum(axis=1) + rng.normal(size=n) / 10
    log = pl.DataFrame({"user": user, "action": action, "reward": reward})
    table = pl.DataFrame({"action": range(7), "vector": items})
    bench = Bench(log, "cofiba,alpha=0.2,split=1,item_clusters=4", items=table, logging="uniform")
    follow(bench, plain.COFIBA(bench), n, 1e-9)
    assert bench.policy.state["copies"] == 4 < bench.policy.state["clusters.used"]


@pytest.mark.slow
@pytest.mark.parametrize("spec", NEURAL)
def test_neural_scores_equal_the_plain_versions(simulated, spec):
    log = simulated("clusters", rows=14, users=5, clusters=2, actions=3, dim=3)
    bench = Bench(log, f"{spec},{SETTINGS}" + ",shared=false" * ("neighbours" in spec))
    follow(bench, NEURAL[spec](bench), 14, 1e-3)


@pytest.mark.parametrize(
    ("spec", "model"),
    [
        ("club,split=1e9", "shared"),
        ("sclub,split=1e9", "shared"),
        ("dynucb,clusters=1", "shared"),
        ("club,graph=none", "per-user"),
        ("goblin", "per-user"),
        ("colin", "per-user"),
    ],
)
def test_limiting_cases_are_one_linucb_or_one_each(simulated, spec, model):
    log, loops = simulated("clusters", rows=300, **SMALL), pl.DataFrame({"a": [0], "b": [0]})
    pair = [Bench(log, f"{p},alpha=1", user_graph=loops) for p in (spec, f"linucb,model={model}")]
    for bench in pair:
        bench.teach(250)
    ours, theirs = (bench.choose(250) for bench in pair)
    np.testing.assert_allclose(ours.estimate, theirs.estimate, atol=1e-10)
    factor = 1 if spec in ("goblin", "colin") else np.log(251) ** 0.5
    np.testing.assert_allclose(ours.bonus, factor * theirs.bonus, atol=1e-10)


@pytest.mark.parametrize("name", ALL)
def test_a_log_without_users_or_with_too_many_is_refused(save, name):
    assert "--map user=" in refusal("evaluate", save(random_log()), "-p", name)
    log = save(random_log(users=99))
    graph = save(pl.DataFrame({"a": [0], "b": [1]}), "graph.parquet")
    message = refusal("evaluate", log, "-p", f"{name},memory_gb=1e-5", "--user-graph", graph)
    assert "users" in message and "GB" in message and "raise memory_gb" in message


def test_the_remedies_for_many_users_are_named(simulated):
    log = simulated("clusters", rows=1500, users=60, clusters=3, dim=3, actions=3)
    assert warned(one(log, "cab,neighbours=7"), "a sample of 7 of the 60 users")
    assert warned(one(log, "goblin,user_groups=3"), "3 groups of the graph")
    groups = Bench(log, "colin,user_groups=3").policy.state["node"]
    assert adjusted_rand_score(groups, np.arange(60) % 3) > 0.9
    with pytest.raises(nbreplay.InputError, match="neighbours=100"):
        one(random_log(9000, actions=30, dim=99, users=2000), "cab,memory_gb=99")


def test_a_user_graph_is_read_as_users_save_it(save, tmp_path):
    log = random_log(users=3).with_columns(pl.format("00{}", "user").alias("user"))
    (file := tmp_path / "friends.csv").write_text("User;Friend\r\n000;001\r\n001;000\r\n002;7\r\n")
    found = one(log, "goblin", user_graph=file)
    same = one(log, "goblin", user_graph=pl.DataFrame({"a": ["000"], "b": ["001"]}))
    assert found.estimates == same.estimates
    assert warned(found, "left out 1 edges")
    file.write_text("user,friend,\n0.0,1.0,\n")
    assert one(random_log(users=3), "goblin", user_graph=file).estimates == same.estimates
    for text, cause in (
        ("0,1\n1,2\n", "Add a header"),
        ("a,b\n8,9\n", "Check its ids"),
        ("a,b,weight\n000,001,0\n", "not positive"),
    ):
        file.write_text(text)
        assert cause in refusal("evaluate", save(log), "-p", "colin", "--user-graph", file)
    assert "--user-graph" in refusal("evaluate", save(log), "-p", "goblin")


def test_found_clusters_reach_the_report(simulated, tmp_path):
    log = simulated("clusters", rows=20_000, users=30, clusters=3, actions=3, dim=4)
    result = one(log, "dynucb,clusters=3", out=tmp_path / "run")
    assert result.diagnostics == {"clusters": 3, "f1": 1, "adjusted_rand_index": 1}
    report = json.loads(cli("report", tmp_path / "run", "--format", "json").stdout)
    assert len(report["groups"]) == 3
    assert any("F1 of 1.00" in note for note in report["notes"])
    sizes = nbreplay.query(tmp_path / "run", "SELECT users FROM cluster_sizes WHERE period = 10")
    assert sizes["users"].to_list() == [10, 10, 10]


def test_f1_and_the_adjusted_rand_index():
    found, true = np.random.default_rng(0).integers(4, size=(2, 50))
    users = pl.DataFrame({"found": found, "true": true})
    assert adjusted_rand(users) == pytest.approx(adjusted_rand_score(true, found))
    members = pl.DataFrame({"found": [0, 0, 0, 1, 1], "user": [0, 1, 2, 2, 3]})
    assert f1(members, pl.DataFrame({"user": range(4), "true": [7, 7, 8, 8]})) == (0.8 + 1) / 2


@pytest.mark.parametrize("name", ["movielens", "lastfm"])
def test_no_rewarded_rating_is_among_those_that_made_the_features(name):
    ratings = read_rating_set(shared(f"data/{name}"))
    rated = RatedItems(ratings, groups=0, seed=0)
    (piece,) = rated.situations([2000], 10)
    offers = piece.frame.explode("candidates", empty_as_null=False).rename({"candidates": "item"})
    offers = offers.with_columns(paid=piece.means.ravel() == 1)
    users = ratings.likes.filter(pl.col("item").is_in(rated.ids.implode()))["user"].unique().sort()
    known = pl.DataFrame({"user": users[rated.known[:, 0]], "item": rated.ids[rated.known[:, 1]]})
    assert offers.join(known, on=["user", "item"]).is_empty()
    assert offers.join(ratings.likes, on=["user", "item"])["paid"].to_list() == [True] * 2000
    assert (piece.frame["candidates"].list.n_unique() == 10).all()
