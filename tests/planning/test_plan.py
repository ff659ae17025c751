import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import nbreplay
from benchmarks.planning import World
from nbreplay.estimators.design.power import detectable, rows_to_detect
from nbreplay.policies.saved import read_policy_file
from tests.environment import ROOT
from tests.helpers import as_clicks, cli, one, random_log, refusal, text_of, warned

pytestmark = pytest.mark.slow


def design(plan, name):
    (found,) = (each for each in plan.designs if each.name == name)
    return found


def test_without_padding_the_rows_are_the_textbooks():
    assert rows_to_detect(0.1, 4.0, 0.0) == pytest.approx(2.8**2 * 4 / 0.01, abs=1)
    assert detectable(rows_to_detect(0.01, 4.0, 50.0), 4.0, 50.0) == pytest.approx(0.01, rel=1e-4)
    assert rows_to_detect(0.0, 4.0, 1.0) is None


def coins(rows=100_000):
    """Two actions that both pay 0.3, under a logger that plays action 1 one time in five."""
    rng = np.random.default_rng(0)
    action = 1 * (rng.random(rows) < 0.2)
    columns = {"action": action, "reward": rng.random(rows) < 0.3}
    return pl.DataFrame(columns | {"propensity": np.where(action, 0.2, 0.8)})


@pytest.mark.parametrize("logs_all", [True, False])
def test_each_designs_rows_follow_the_formula(logs_all):
    log = coins().with_columns(logging_probs=[0.8, 0.2]) if logs_all else coins()
    found = nbreplay.plan(log, "constant,action=1", against="constant,action=0", budget=0.1)
    assert found.effect == pytest.approx(0.015, rel=0.02)
    for name, share in (("today's logger", 0.2), ("ε-greedy, ε = 0.1", 0.05), ("mixture", 0.5)):
        inverse = 1 / share + 1 / (1 - share)
        expected = rows_to_detect(0.015, 0.21 * inverse, inverse / 2)
        assert design(found, name).rows == pytest.approx(expected, rel=0.1)
    assert design(found, "A/B test").rows == pytest.approx(2.8**2 * 0.84 / 0.015**2, rel=0.08)
    assert warned(found, "Only the logged actions'") != logs_all


def test_the_planned_rows_have_their_power():
    world = World(0.3, lift=0.1, seed=1)
    chosen = design(world.plan(60_000), "today's logger")
    found = [world.detected(chosen, chosen.rows, seed)["target 1"] for seed in range(80)]
    assert 0.68 < np.mean(found) < 0.93


def test_the_mixture_needs_a_tenth_of_the_rows_of_epsilon_greedy():
    found = World(0.05, targets=3, seed=1).plan(150_000)
    alike = min(found.designs[1:-2], key=lambda each: abs(each.worst_cost - 0.03))
    assert alike.worst_cost == pytest.approx(0.03, rel=0.05)
    assert 10 * design(found, "mixture").rows < alike.rows


@pytest.mark.parametrize("budget", [0.02, 0.1])
def test_a_costly_policy_gets_what_the_budget_allows(budget):
    log = coins().with_columns(
        pl.col("reward") & ((pl.col("action") == 0) | (pl.int_range(pl.len()) % 2 == 0))
    )
    found = nbreplay.plan(log, "constant,action=1", against="constant,action=0", budget=budget)
    best = design(found, "mixture")
    assert sum(best.shares.values()) == pytest.approx(1)
    assert best.shares["uniform"] >= 0.01 - 1e-9
    assert best.cost < best.worst_cost <= budget + 1e-9
    assert best.cost == pytest.approx(budget, rel=0.15)
    assert best.reward_given_up == pytest.approx(best.rows * best.cost * found.baseline_value)


def test_no_rows_suffice_where_the_logger_never_plays_a_policys_action():
    log = coins(20_000).with_columns(candidates=[0, 1, 2], logging_probs=[0.8, 0.2, 0])
    found = nbreplay.plan(log, "constant,action=2", budget=0.05)
    assert design(found, "today's logger").rows is None
    assert design(found, "ε-greedy, ε = 0.1").rows > design(found, "A/B test").rows
    assert design(found, "mixture").cost is None
    assert "never" in text_of(found)


def test_users_who_return_take_more_rows():
    world = World(0.25, visits=40, seed=1)
    log = world.log(100_000, {}, 0)
    rows = [
        nbreplay.plan(e, world.policies, against="base").designs[0].rows
        for e in (log, log.drop("user"))
    ]
    assert rows[0] > 1.2 * rows[1]


def test_days_come_from_the_logs_times_or_from_a_flag(save):
    times = [datetime(2025, 1, 1) + timedelta(days=at / 5000) for at in range(20_000)]
    log = save(coins(20_000).with_columns(timestamp=pl.Series(times)))
    for flags, daily in (([], 5000), (["--rows-per-day", 100], 100)):
        found = json.loads(cli("plan", log, "-p", "uniform", *flags, "--format", "json").stdout)
        assert found["designs"][0]["days"] == pytest.approx(
            found["designs"][0]["rows"] / daily, 0.01
        )
    assert "give --rows-per-day" in text_of(nbreplay.plan(coins(2000), "uniform"))
    assert "today's logger,uniform," in cli("plan", log, "-p", "uniform", "--format", "csv").stdout


def test_a_count_that_rests_on_few_rewards_is_called_rough():
    assert warned(nbreplay.plan(coins(), "uniform", lift=2), "That count of rows is rough")


@pytest.fixture
def mixed(tmp_path):
    """The baseline's file, the target's, and the plan that mixes them with a constant action."""
    files = [tmp_path / name for name in ("old", "new", "mixture")]
    one(as_clicks(random_log(40, seed=1)), "linucb", learn_from="all", save_policy=files[0])
    nbreplay.learn(as_clicks(random_log(900, seed=2)), files[1], learners="greedy-linear")
    options = {"load_policy": files[:2], "against": files[0], "budget": 0.05, "output": files[2]}
    return files, nbreplay.plan(as_clicks(random_log(5000)), "constant,action=1", **options)


def test_the_mixture_is_served_with_its_own_probabilities(mixed):
    (old, new, file), found = mixed
    shares, context = design(found, "mixture").shares, [0.2, -1.0, 0.5, 0.0]
    for offer in ([0, 1, 2], [2, 0]):
        expected = np.array([b == 1 for b in offer]) * shares["constant,action=1"]
        for part, label in ((old, "linucb"), (new, "greedy-linear")):
            own = nbreplay.load_policy(part).act(context, candidates=offer).probabilities
            expected += shares[label] * np.array(list(own.values()))
        expected += (1 - expected.sum()) / len(offer)
        served = nbreplay.load_policy(file, seed=0).act_many([context] * 4000, candidates=offer)
        assert list(served[0].probabilities.values()) == pytest.approx(expected)
        seen = [np.mean([each.action == b for each in served]) for b in offer]
        assert seen == pytest.approx(expected, abs=0.03)
    policy = nbreplay.load_policy(file)
    assert len({policy.act(context, request_id=5).action for _ in range(20)}) == 1
    assert nbreplay.load_policy(file, "linucb").act(context).propensity == 1


def test_the_mixtures_log_is_monitored_with_the_same_file_and_the_planned_bound(mixed, tmp_path):
    (_, _, file), found = mixed
    contexts = np.random.default_rng(5).normal(size=(4000, 4))
    with nbreplay.LogWriter(tmp_path / "log") as writer:
        for x, each in zip(
            contexts, nbreplay.load_policy(file, seed=0).act_many(contexts), strict=True
        ):
            writer.write(each, x, reward=x[each.action] > 0)
    options = {"against": "linucb", "max_weight": design(found, "mixture").max_weight}
    watched = nbreplay.monitor(
        tmp_path / "log", load_policy=file, state=tmp_path / "state", **options
    )
    assert {each.policy: each.verdict for each in watched.verdicts}["constant,action=1"] == "fail"
    assert watched.health == []


def test_learners_are_trained_on_the_rest_of_a_holdout(tmp_path):
    options = {"against": "uniform", "holdout": 0.5, "budget": 0.05, "output": tmp_path / "file"}
    nbreplay.plan(as_clicks(random_log(4000)), "linucb", **options)
    assert nbreplay.load_policy(tmp_path / "file").act([0, 3, 0, 0]).probabilities[1] > 0.4


def test_a_mixture_of_format_2_is_still_served():
    file = ROOT / "tests/data/stored/mixture-format-2.safetensors"
    served = nbreplay.load_policy(file).act([0.2, -1.0, 0.5, 0.0]).probabilities
    assert list(served.values()) == pytest.approx(json.loads(file.with_suffix(".json").read_text()))
    assert len(read_policy_file(file)[0]) == 3


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-p", "linucb"], "--load-policy"),
        ([], "name at least one --policy"),
        (["-p", "uniform", "--lift", 0], "0.05"),
        (["-p", "uniform", "--budget", 3], "0.03"),
        (["-p", "uniform", "-o", "file"], "--budget"),
        (["-p", "uniform", "--budget", 0.1, "-o", "file"], "'logged' cannot be served"),
        (["-p", "constant,action=1", "--against", "constant,action=0", "--budget", 0], "too small"),
    ],
)
def test_what_cannot_be_planned_is_refused(save, flags, words):
    assert words in refusal("plan", save(as_clicks(random_log())), *flags)


def test_a_short_log_and_a_policy_like_the_baseline_bring_warnings():
    assert warned(nbreplay.plan(coins(60), "uniform"), "all counts are rough")
    assert not warned(nbreplay.plan(coins(), "uniform"), "all counts are rough")
    same = nbreplay.plan(as_clicks(random_log()), "uniform", budget=0.1)
    assert warned(same, "no lift to detect")
    assert {each.rows for each in same.designs} == {None}
