"""The reports' figures, against numpy and against what was planted."""

import json
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from scipy import stats

import nbreplay
from benchmarks import flags
from nbreplay import Greedy
from nbreplay.reports.database import opened
from tests.helpers import cli, random_log, refusal

ROWS, ACTIONS = 3000, 4
MODEL, MIXED = "column,name=model", "column,name=odds"


@pytest.fixture(scope="module")
def world():
    """Ground truth, candidates that come and go, weights, and two policies in columns."""
    rng = np.random.default_rng(0)
    offers = [rng.permutation(ACTIONS)[:k] for k in rng.integers(1, ACTIONS + 1, ROWS)]
    means = [rng.random(len(offer)) for offer in offers]
    user = rng.integers(60, size=ROWS)
    return pl.DataFrame(
        {
            "user": user,
            "cluster": user % 3,
            "age": rng.uniform(18, 80, ROWS),
            "timestamp": np.arange(ROWS).astype("datetime64[ms]"),
            "context": rng.normal(size=(ROWS, 2)),
            "candidates": [offer.tolist() for offer in offers],
            "action": [offer[0] for offer in offers],
            "reward": [int(rng.random() < mean[0]) for mean in means],
            "propensity": [1 / len(offer) for offer in offers],
            "size": rng.choice([1.0, 5.0], ROWS),
            "expected_rewards": [mean.tolist() for mean in means],
            "model": [offer[-1] for offer in offers],
            "odds": [rng.dirichlet(np.ones(len(offer))).tolist() for offer in offers],
        }
    )


@pytest.fixture(scope="module")
def exact(world, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "exact"
    nbreplay.evaluate(world, [MODEL, MIXED, "linucb"], out=run, repeats=2)
    return run


def regrets(world, policy):
    pairs = zip(world["expected_rewards"].to_list(), world["odds"].to_list(), strict=True)
    earned = {MODEL: lambda mean, odds: mean[-1], MIXED: np.dot, "logged": lambda m, _: np.mean(m)}
    return np.array([max(mean) - earned[policy](mean, odds) for mean, odds in pairs])


def run_of(log, policies, folder, **options):
    nbreplay.evaluate(log, policies, out=folder / "run", force=True, **options)
    return folder / "run"


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
def test_exact_regret_equals_numpy_and_the_groups_add_up(world, weighted, tmp_path):
    run = run_of(world, [MODEL, MIXED], tmp_path, map={"weight": "size"} if weighted else {})
    size = world["size"].to_numpy() if weighted else np.ones(ROWS)
    for by in ("user", "cluster"):
        for row in nbreplay.query(run, f"FROM {by}_regret").iter_rows(named=True):
            own = (world[by].cast(str) == str(row[by])).to_numpy()
            mean = np.average(regrets(world, row["policy"])[own], weights=size[own])
            assert (row["rows"], row["regret"]) == (own.sum(), pytest.approx(mean, abs=1e-12))
            assert 0 <= row["low"] < mean < row["high"]
            assert row["against"] == "the best action"
    for by in ("user", "cluster", "time", "cold-start", "age", "action"):
        groups = nbreplay.report(run, by).groups
        for policy in (MODEL, MIXED)[: 1 if by == "action" else 2]:
            own = groups.filter(policy=policy)
            assert own["rows"].sum() == ROWS
            assert own["total"].sum() == pytest.approx(size @ regrets(world, policy))


@pytest.mark.slow
def test_a_learners_cumulative_regret_is_that_of_its_accepted_rounds(world, exact):
    trace = nbreplay.query(exact, "FROM trace WHERE policy = 'linucb' AND accepted")
    gaps = np.array([max(mean) - mean[0] for mean in world["expected_rewards"].to_list()])
    last = nbreplay.query(exact, "FROM regret_curve WHERE policy = 'linucb' AND period = 40")
    assert last["rounds"].item() == trace.height / 2
    assert last["cumulative"].item() == pytest.approx(gaps[trace["row"]].sum() / 2)


@pytest.mark.parametrize("versus", [MIXED, "logged"])
def test_a_loss_is_the_paired_difference(world, exact, versus):
    found = nbreplay.report(exact, against=versus)
    difference = regrets(world, MODEL) - regrets(world, versus)
    for row in found.groups.filter(policy=MODEL).iter_rows(named=True):
        own = world["cluster"].to_numpy() == int(row["cluster"])
        assert row["loss"] == pytest.approx(difference[own].mean())
        assert row["against"] == versus
    assert versus not in found.groups["policy"]
    as_regret = nbreplay.report(exact, comparator=versus).groups
    assert as_regret["regret"].sort().to_list() == pytest.approx(
        found.groups["loss"].sort().to_list()
    )


def test_a_groups_interval_is_the_one_that_evaluate_gives_a_difference(tmp_path):
    log = flags.make_log(flags.Case(20_000, 300, 0.2, 0), False, 0)
    result = nbreplay.evaluate(log, MODEL, against="uniform", out=tmp_path / "run")
    (total,), (gain,) = (
        nbreplay.report(tmp_path / "run", against="uniform").summary.to_dicts(),
        result.comparisons,
    )
    assert total["loss"] == pytest.approx(-gain.difference)
    assert total["high"] - total["low"] == pytest.approx(gain.high - gain.low, rel=0.01)


def test_in_a_slate_each_slot_is_measured_against_the_action_of_its_rank(tmp_path):
    class Ranker:
        columns = ()

        def score(self, frame):
            return frame["candidate"].replace_strict({0: 3, 1: 1, 2: 2})

    log = pl.DataFrame({"position": [1, 2] * 3, "action": [0, 1, 1, 2, 2, 0], "reward": 0})
    log = log.with_columns(propensity=1 / 3, expected_rewards=pl.lit([0.5, 0.4, 0.1]))
    groups = nbreplay.report(run_of(log, Ranker, tmp_path), "position").groups.sort("position")
    assert groups["regret"].to_list() == pytest.approx([0, 0.3])


@pytest.mark.slow
def test_a_planted_cluster_is_found_and_none_is_made_up(tmp_path):
    found = flags.study(flags.CASES["20% clicks, 160 users"], 8, tmp_path)
    assert found["planted: first and flagged"] == 1
    assert found["none planted: a cluster flagged"] <= 1 / 8
    assert found["a user flagged"] == 0
    assert found["intervals that cover"] > 0.85


def test_harm_to_everyone_shows_only_against_a_policy(tmp_path):
    log = flags.make_log(flags.Case(20_000, 2000, 0.2, 0), False, 1)
    run = run_of(log, ["uniform", MODEL], tmp_path)
    assert not nbreplay.report(run).groups["flagged"].any()
    assert nbreplay.report(run, against=MODEL).groups["flagged"].all()
    assert not nbreplay.report(run, against="uniform").groups["flagged"].any()


def test_regret_per_action_is_that_of_the_drawn_action(tmp_path):
    rng = np.random.default_rng(0)
    action, means = rng.integers(3, size=30_000), np.array([0.8, 0.5, 0.1])
    log = pl.DataFrame({"action": action, "reward": rng.random(30_000) < means[action]})
    run = run_of(log, ["uniform", "logged"], tmp_path, logging="uniform")
    found = nbreplay.report(run, "action")
    assert found.groups["action"].to_list() == [2, 1, 0]
    assert found.groups["regret"].to_list() == pytest.approx([0.7, 0.3, 0], abs=0.03)
    assert found.groups["reward"].to_list() == pytest.approx([0.1, 0.5, 0.8], abs=0.03)
    assert any("cannot be split by action for logged" in note for note in found.notes)


def test_grouping_by_what_the_logger_chose_is_refused_or_marked(tmp_path):
    log = random_log(rows=5000).with_columns(genre=pl.col("action") == 0)
    run = run_of(log, "constant,action=0", tmp_path)
    assert "known only after the choice" in refusal("report", run, "--by", "reward")
    found = nbreplay.report(run, "genre")
    assert found.groups["weights_off"].all()
    assert not found.groups["flagged"].any()
    assert "biased" in repr(found)


@pytest.mark.slow
def test_a_group_without_support_gets_no_figure(tmp_path):
    log = flags.make_log(flags.Case(4000, 100, 0.2, 0), False, 0)
    log = log.with_columns(pl.when(cluster="c1").then(99).otherwise("model").alias("model"))
    run = run_of(log, MODEL, tmp_path)
    for by in ("cluster", "user"):
        groups = nbreplay.report(run, by).groups
        assert (groups["regret"].is_null() == (groups["cluster"] == "c1")).all()
        assert (groups["high"].is_null() == (groups["cluster"] == "c1")).all()
    assert "no support" in cli("report", run).stdout


def shrinking_log(spread, rows_each, seed=0):
    rng, users = np.random.default_rng(seed), 400
    truth = 0.3 + 0.2 * (np.arange(users) % 2) + spread * rng.standard_normal(users)
    user = np.repeat(np.arange(users), rng.integers(1, 2 * rows_each, users))
    regret = truth[user] + 0.1 * rng.uniform(-1.7, 1.7, len(user))
    means = np.column_stack([np.zeros(len(user)), regret.clip(0)])
    columns = {"user": user, "cluster": user % 2, "action": np.arange(len(user)) % 2}
    return pl.DataFrame(columns | {"reward": 0, "expected_rewards": means}), truth


def test_shrinking_brings_users_closer_to_their_true_regret(tmp_path):
    log, truth = shrinking_log(0.05, 5)
    found = nbreplay.report(run_of(log, "constant,action=0", tmp_path, logging="uniform"), "user")
    users = found.groups.sort("user")
    raw, shrunk = (
        np.square(users[name].to_numpy() - truth).mean() for name in ("regret", "shrunk")
    )
    assert shrunk < 0.6 * raw
    assert found.groups.filter(~pl.col("flagged"))["shrunk"].is_sorted(descending=True)
    assert not any("too thin" in note for note in found.notes)


def test_users_who_differ_only_by_noise_are_not_ranked(tmp_path):
    run = run_of(shrinking_log(0, 5)[0], "constant,action=0", tmp_path, logging="uniform")
    assert "too thin to rank" in cli("report", run, "--by", "user").stdout


def test_the_statistics_in_sql_match_scipy(exact):
    z = np.random.default_rng(0).normal(size=300) + np.repeat([0, 3], [260, 40])
    with opened(exact, None, None) as (connection, _):
        for value in (0.5, 1.96, 3, 6):
            p = 2 * NormalDist().cdf(-value)
            found = connection.sql(f"SELECT p_value({value}), z_value({p})").fetchall()[0]
            assert found == pytest.approx((p, value), rel=0.006)
        for count in (4, 10, 1000):
            (stretch,) = connection.sql(f"SELECT stretch({count})").fetchall()[0]
            assert 1.96 * stretch**0.5 == pytest.approx(stats.t.ppf(0.975, count - 1), rel=0.02)
        connection.register("zs", pl.DataFrame({"policy": "p", "z": z}).to_arrow())
        (bar,) = connection.sql("SELECT bar FROM benjamini_hochberg('zs')").fetchall()[0]
    passed = stats.false_discovery_control(2 * stats.norm.sf(abs(z))) <= 0.05
    assert ((abs(z) >= bar) == passed).all()


def test_cold_start_is_a_users_first_impression_even_after_a_warm_start(tmp_path):
    log = random_log(rows=6).with_columns(
        user=pl.Series(list("aababc")), impression=pl.Series([0, 0, 1, 2, 3, 4])
    )
    visits = "SELECT visit FROM trace ORDER BY row"
    assert nbreplay.query(run_of(log, "linucb", tmp_path), visits)["visit"].to_list() == [
        0,
        0,
        0,
        1,
        1,
        0,
    ]
    run = run_of(log, "linucb", tmp_path, warm_start=log.tail(1))
    assert nbreplay.report(run, "cold-start").groups["rows"].to_list() == [3, 3]


@pytest.mark.slow
def test_exposure_counts_every_action(tmp_path):
    log = random_log(actions=4).with_columns(model=pl.Series([0, 0, 0, 1] * 100))
    run = run_of(log, [MODEL, "logged"], tmp_path)
    shares = nbreplay.query(run, f"FROM exposure WHERE policy = '{MODEL}' ORDER BY action")
    assert shares["share"].to_list() == [0.75, 0.25, 0, 0]
    assert shares["logged_share"].to_list() == pytest.approx(np.bincount(log["action"]) / 400)
    model, logged = nbreplay.query(run, "FROM exposure_summary ORDER BY policy").to_dicts()
    assert (model["coverage"], model["gini"]) == (0.5, pytest.approx(0.625))
    assert logged["gini"] == pytest.approx(model["logged_gini"])


@pytest.mark.slow
def test_the_gap_between_clusters_holds_zero_unless_there_is_one(tmp_path):
    for planted in (False, True):
        log = flags.make_log(flags.Case(20_000, 2000, 0.2, 0), planted, 2)
        gap = nbreplay.query(run_of(log, MODEL, tmp_path), "FROM cluster_gap").row(0, named=True)
        assert gap["low"] <= 0.6 * 1.33 * 0.2 * planted < gap["high"]
        assert (gap["low"] > 0 and gap["worst"] == flags.PLANTED) == planted


@pytest.mark.slow
def test_k_means_finds_the_kinds_of_user_and_says_what_they_are(tmp_path):
    rng = np.random.default_rng(0)
    user = rng.integers(90, size=ROWS)
    log = random_log(ROWS).with_columns(
        user=user,
        age=np.where(user < 50, 20, 60) + 15 * rng.normal(size=ROWS),
        plan=np.where(user < 80, "free", "paid"),
    )
    run = run_of(log, "uniform", tmp_path, features=["age", "plan"], clusters=3)
    users = nbreplay.query(run, "FROM user_regret ORDER BY user")
    assert users["cluster"].to_list() == ["k1"] * 50 + ["k2"] * 30 + ["k3"] * 10
    traits = json.loads((run / "manifest.json").read_text())["clusters"]["traits"]
    assert (traits["k1"], "plan = paid" in traits["k3"]) == ("low age", True)
    bare = run_of(log.drop("context", "user"), "uniform", tmp_path)
    assert nbreplay.report(bare).groups["cluster"].to_list() == ["all"]
    assert "--user-key" in refusal("report", bare, "--by", "user")


@pytest.mark.slow
def test_a_table_of_users_gives_clusters_and_columns(world, exact, tmp_path):
    (table := tmp_path / "users.csv").write_text(
        "User;Cluster;plan\n" + "".join(f"{u};{'ab'[u < 10]};p{u % 2}\n" for u in range(50))
    )
    groups = nbreplay.report(exact, users=table).groups.filter(policy=MODEL)
    expected = {"b": (0, 9), "a": (10, 49), None: (50, 59)}
    for row in groups.iter_rows(named=True):
        own = world["user"].is_between(*expected.pop(row["cluster"])).to_numpy()
        assert row["regret"] == pytest.approx(regrets(world, MODEL)[own].mean())
    assert not expected
    assert set(nbreplay.report(exact, "PLAN", users=table).groups["plan"]) == {"p0", "p1", None}
    assert nbreplay.query(exact, "SELECT count(*) FROM users", users=table).item() == 50
    table.write_text("user,cluster\n1,a\n1,b\n")
    assert "repeats an id" in refusal("report", exact, "--users", table)
    table.write_text("user,cluster\nnobody,a\n")
    assert "none of the users" in refusal("report", exact, "--users", table)


@pytest.mark.slow
def test_a_policys_own_cluster_is_the_one_it_held_before_the_row(tmp_path):
    class Counting:
        def start(self, setup):
            self.state = {"seen": np.zeros(setup.users, dtype=np.int64)}

        def choose(self, rounds):
            return Greedy(0.0)

        def learn(self, feedback):
            np.add.at(self.state["seen"], feedback.rounds.user, 1)

        def cluster(self, rounds):
            return self.state["seen"][rounds.user]

    run = run_of(random_log(users=5), Counting, tmp_path, repeats=2)
    trace = nbreplay.query(run, "FROM trace WHERE repeat = 0 ORDER BY row")
    before = (pl.col("accepted").cum_sum() - pl.col("accepted")).over("user").cast(pl.String)
    assert trace["cluster"].equals(trace.select(before).to_series())
    assert nbreplay.report(run).groups["rows"].sum() == 400
    last = trace.group_by("user").agg(pl.col("cluster").last()).sort("user")
    assert nbreplay.query(run, "SELECT user, cluster FROM user_regret ORDER BY user").equals(last)


@pytest.mark.slow
def test_every_format_of_every_report(exact):
    for by in ("cluster", "user", "action", "time", "cold-start", "age", "log.user", "timestamp"):
        table = json.loads(cli("report", exact, "--by", by, "--format", "json").stdout)
        assert {"policy", "rows", "regret", "low", "high", "against"} <= table["groups"][0].keys()
        assert "the best action" in cli("report", exact, "--by", by).stdout
    assert cli("report", exact, "--format", "csv").stdout.startswith("policy,cluster,rows,regret")
    assert "| --: |" in cli("report", exact, "--format", "markdown", "--against", "logged").stdout
    assert nbreplay.report(exact, "age", bins=4).groups["rows"].to_list() == [750] * 12
    assert nbreplay.report(exact, "user", top=2).groups.height == 6
    assert "Did you mean 'age'" in refusal("report", exact, "--by", "agee")
    assert "Did you mean 'linucb'" in refusal("report", exact, "--against", "linucd")
