"""Saving, loading, freezing, holding out, late rewards, and serving."""

import json

import numpy as np
import polars as pl
import pytest

import nbreplay
from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.policies.saved import read_policies
from nbreplay.policies.specs import parse_specs
from nbreplay.replay.engine.feedback import Acceptance, AcceptedRows
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.options import LearningOptions
from nbreplay.replay.setup.training import split
from tests.environment import ROOT
from tests.helpers import EVERY_LEARNER, Bench, cli, one, random_log, refusal, rich_log, warned

UCB1 = f"{ROOT}/examples/ucb1.py:UCB1"


def run(log, spec, mode, size=10**6, **options):
    log = Log(log, LogOptions(**options))
    runner = PolicyRunner(parse_specs(spec)[0], log, 0, None, mode)
    rule = AcceptedRows(Acceptance(log.statistics.smallest_propensity, 1.0))
    batches = log.batches(features=True, columns=runner.reads, size=size)
    return np.concatenate([runner.play(b, rule.plan(b, 0)).chosen for b in batches])


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*EVERY_LEARNER, UCB1])
def test_saving_and_loading_midway_changes_nothing(tmp_path, spec):
    """The second half is the first with other rewards, so that features scale alike in all."""
    half, tables = rich_log(64, spec=spec)
    rest, files = (
        half.with_columns(reward=1 - pl.col("reward") / 2),
        [tmp_path / name for name in "abc"],
    )
    options = tables | {"estimators": "replay"}
    whole = one(pl.concat([half, rest]), spec, save_policy=files[0], **options)
    first = one(half, spec, save_policy=files[1], **options)
    second = one(rest, spec, load_policy=files[1], save_policy=files[2], **options)
    assert whole.accepted == first.accepted + second.accepted
    (unbroken,), (resumed,) = read_policies(files[0]), read_policies(files[2])
    assert unbroken.record == resumed.record
    for name, values in unbroken.state.items():
        np.testing.assert_allclose(resumed.state[name], values, atol=1e-5, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*EVERY_LEARNER, UCB1])
def test_a_frozen_policy_stays_as_it_is_and_takes_new_users(tmp_path, spec):
    (log, tables), files = rich_log(60, spec=spec), [tmp_path / name for name in "ab"]
    one(log, spec, save_policy=files[0], learn_from="all", estimators="ips", **tables)
    other = rich_log(60, seed=1, spec=spec)[0]
    options = {"load_policy": files[0], "frozen": True, "estimators": "ips"} | tables
    result = one(other, spec, save_policy=files[1], **options)
    assert "frozen policy, after it learned from 60 earlier rows" in result.question
    before, after = (read_policies(file)[0].state for file in files)
    assert all(np.array_equal(before[name], after[name], equal_nan=True) for name in before)
    strangers = other.with_columns(pl.col("user") + 3)
    assert one(strangers, spec, **options | {"frozen": False}).accepted > 0
    served = nbreplay.load_policy(files[0], spec, seed=0).act([0.1] * 4, user="nobody")
    assert sum(served.probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize("spec", ["linucb", "lints,model=per-user", "neuralucb,steps=3", UCB1])
def test_a_saved_policy_keeps_its_own_encoding_and_ids(tmp_path, spec):
    """The other log lacks a category and an action, has new ones, and spells a column anew."""

    def make(kinds, actions, seed):
        rng = np.random.default_rng(seed)
        kind, action = rng.choice(kinds, 900), rng.choice(actions, 900)
        best = np.where(kind == "y", "m", "z") if spec != UCB1 else "m"
        columns = {"kind": kind, "action": action, "reward": 1.0 * (action == best)}
        return pl.DataFrame(columns | {"user": rng.integers(2, size=900), "noise": rng.random(900)})

    options, file = {"logging": "uniform", "estimators": "snips"}, tmp_path / "policy"
    train = make(["x", "y"], ["k", "m", "z"], 0)
    one(train, spec, features=["kind", "noise"], learn_from="all", save_policy=file, **options)
    test = make(["y"], ["a", "m", "z"], 1).rename({"kind": "KIND"})
    assert (
        one(test, spec, load_policy=file, frozen=True, greedy=True, **options).headline.value == 1
    )
    with pytest.raises(nbreplay.InputError, match="no column 'noise'"):
        one(test.drop("noise"), spec, load_policy=file, **options)


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log,
        lambda log: log.sample(fraction=0.3, shuffle=True, seed=0),
        lambda log: pl.concat([random_log(5000, seed=9), log.tail(100)]),
    ],
)
def test_its_own_training_rows_are_refused(save, tmp_path, change):
    log, file = random_log(2000), tmp_path / "policy"
    assert cli("evaluate", save(log), "-p", "linucb", "--save-policy", file).exit_code == 0
    other = save(change(log), "other.parquet")
    assert "trained on" in refusal("evaluate", other, "--load-policy", file, "--frozen")
    assert "already seen" in refusal("evaluate", other, "-p", "linucb", "--warm-start", save(log))


def test_rows_that_are_alike_by_chance_are_not_refused(save, tmp_path):
    def coarse(seed):
        coins = np.random.default_rng(seed).integers(2, size=(3, 5000))
        return pl.DataFrame(
            dict(zip(("x", "action", "reward"), coins, strict=True))
        ).with_row_index()

    options, file = {"features": ["x"], "logging": "uniform"}, tmp_path / "policy"
    one(coarse(0), "linucb", save_policy=file, where="index % 2 = 0", **options)
    assert one(coarse(1), (), load_policy=file, frozen=True, **options).accepted
    assert one(coarse(0), (), load_policy=file, where="index % 2 = 1", **options).accepted
    with pytest.raises(nbreplay.InputError, match="trained on"):
        one(coarse(0), (), load_policy=file, where="index % 3 = 0", **options)


def test_a_file_never_runs_code_and_bad_files_are_refused(save, tmp_path):
    file, log = tmp_path / "policy", save(random_log(seed=1))
    one(random_log(), UCB1, save_policy=file)
    assert "code of your own" in refusal("evaluate", log, "--load-policy", file)
    file.write_bytes(file.read_bytes()[:-9])
    assert "damaged" in refusal("evaluate", log, "--load-policy", file)
    assert "not a saved policy" in refusal("evaluate", log, "--load-policy", log)
    assert "also an input" in refusal("evaluate", log, "-p", "linucb", "--save-policy", log)
    assert "before it has learned" in refusal("evaluate", log, "-p", "linucb", "--frozen")
    assert "--greedy needs" in refusal("evaluate", log, "-p", "linucb", "--greedy")


@pytest.mark.parametrize("by", ["user", "row", "time"])
def test_a_holdout_splits_the_log_and_keeps_what_belongs_together(by):
    frame = random_log(3000, users=300).with_columns(impression=pl.int_range(3000) // 3)
    frame = frame.with_columns(pl.col("user").first().over("impression"))
    sides = [
        pl.concat(batch.frame for batch in side.batches(features=False))
        for side in split(Log(frame, LogOptions()), 0.3, by)
    ]
    assert sides[0].height + sides[1].height == 3000
    assert sides[0].height == pytest.approx(900, abs=200)
    key = "user" if by == "user" else "impression"
    assert not set(sides[0][key]) & set(sides[1][key])
    assert (sides[0]["impression"].min() > sides[1]["impression"].max()) == (by == "time")


def test_a_holdout_is_training_on_the_rest_and_freezing(save):
    log = random_log(2000)
    arguments = ["-p", "uniform", "-p", "epsilon-greedy,epsilon=0.5", "--format", "json"]
    arguments += ["--holdout", 0.25, "--holdout-by", "time"]
    plain, greedy = (
        json.loads(cli("evaluate", save(log), *arguments, *more).stdout)
        for more in ([], ["--greedy"])
    )
    by_hand = one(
        log.tail(500), "epsilon-greedy,epsilon=0.5", warm_start=log.head(1500), frozen=True
    )
    assert plain["log"]["rows"] == 500
    assert plain["results"][1]["estimates"]["dr"]["value"] == by_hand.headline.value
    assert greedy["comparisons"][0]["difference"] == pytest.approx(
        2 * plain["comparisons"][0]["difference"]
    )
    shuffled = save(log.with_columns(timestamp=-pl.int_range(2000)), "shuffled.parquet")
    assert "--sort" in refusal("evaluate", shuffled, *arguments)


LATE = ["linucb", "neuralts,steps=1", "neural-linucb,steps=1", UCB1]


@pytest.mark.parametrize("spec", LATE)
def test_a_late_reward_changes_no_choice_before_it_arrives(spec):
    log = random_log(400)
    before = run(log, spec, LearningOptions(delay=100))
    row = int(np.flatnonzero(before == log["action"].to_numpy())[3])
    changed = log.with_columns(log["reward"].clone().scatter(row, -500.0))
    first = np.flatnonzero(run(changed, spec, LearningOptions(delay=100)) != before)[0]
    assert row + 100 < first < row + 130


@pytest.mark.slow
@pytest.mark.parametrize("spec", [*LATE, "neural-linucb,steps=1,side_rewards=true"])
@pytest.mark.parametrize("delay", [1, 70])
def test_late_rewards_do_not_depend_on_the_batches(spec, delay):
    row = pl.int_range(pl.len())
    log = rich_log(300)[0].with_columns(impression=row // 3, position=row % 3)
    np.testing.assert_array_equal(
        *(run(log, spec, LearningOptions(delay=delay), size) for size in (999, 20))
    )


def test_rewards_still_on_their_way_are_in_a_saved_policy(tmp_path):
    result = one(random_log(), "linucb", delay=10**6, save_policy=tmp_path / "policy")
    assert read_policies(tmp_path / "policy")[0].state["rewards"][0] == result.accepted


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec", ["lints,v=9", "epsilon-greedy,epsilon=0.4", "neusquarecb,gamma=0.3"]
)
def test_a_served_action_is_drawn_with_the_propensity_that_it_comes_with(tmp_path, spec):
    log = random_log(200)
    one(log, spec, learn_from="all", save_policy=tmp_path / "policy")
    policy, context = nbreplay.load_policy(tmp_path / "policy", seed=0), log["context"][0].to_list()
    decisions = [policy.act(context) for _ in range(600)]
    assert all(d.propensity == d.probabilities[d.action] > 0 for d in decisions)
    for action in policy.actions:
        stated = np.mean([d.probabilities[action] for d in decisions])
        assert np.mean([d.action == action for d in decisions]) == pytest.approx(stated, abs=0.06)
    bench = Bench(log, spec)
    bench.teach(200)
    assert decisions[0].probabilities[bench.rows.logged[0]] == pytest.approx(
        bench.play(0, 1).probability[0], abs=0.07
    )
    assert set(policy.act(context, candidates=[2, 0]).probabilities) == {0, 2}
    for wrong in ({"context": [1.0]}, {"context": context, "candidates": [7]}, {}):
        with pytest.raises(nbreplay.InputError):
            policy.act(**wrong)


def test_a_policy_file_of_format_1_opens_whole():
    file = ROOT / "tests/data/stored/policy-format-1.safetensors"
    expected = json.loads(file.with_suffix(".json").read_text())
    assert [each.record.label for each in read_policies(file)] == list(expected)
    for label, probabilities in expected.items():
        decision = nbreplay.load_policy(file, label, seed=0).act({"x": 0.5, "kind": "b"}, user=1)
        assert list(decision.probabilities.values()) == pytest.approx(probabilities, abs=0.01)


class Cheapest:
    columns = ()

    def score(self, frame):
        return -frame["candidate"].to_numpy()


class Forgetful:
    """A learner without a `state`. No pass may reach it."""

    def start(self, setup):
        pass

    def choose(self, rounds):
        raise AssertionError("the pass has begun")

    def learn(self, feedback):
        pass


@pytest.mark.parametrize(
    ("policy", "options", "words"),
    [
        (Cheapest, {}, "'Cheapest' cannot be saved"),
        (Cheapest, {"against": "logged"}, "'Cheapest' cannot be saved"),
        ([], {"decisions": {"event_id": [0], "action": [0]}}, "'decisions' cannot be saved"),
        (Forgetful, {}, "keep what it learns in `state`"),
        ({"caf\udce9": "linucb"}, {}, "name cannot be stored"),
    ],
)
def test_what_cannot_be_saved_is_refused_and_the_file_is_kept(tmp_path, policy, options, words):
    (file := tmp_path / "policy").write_text("trained")
    with pytest.raises(nbreplay.InputError, match=words):
        one(random_log(), policy, save_policy=file, **options)
    assert file.read_text() == "trained"


def test_beside_a_learner_a_ranker_is_left_out_with_a_warning(tmp_path):
    found = nbreplay.evaluate(random_log(), ["linucb", Cheapest], save_policy=tmp_path / "policy")
    assert [warned(each, "left it out") for each in found.results] == [False, True]
    assert [each.record.label for each in read_policies(tmp_path / "policy")] == ["linucb"]


@pytest.mark.parametrize(
    ("log", "by", "words"),
    [
        (random_log(users=1), "user", "too few users to split (1). Split by row"),
        (random_log().head(1), "row", "too few rows to split (1)"),
        (random_log().head(2), "time", "too few rows to split (2)"),
        (random_log().with_columns(impression=5), "row", "too few impressions to split (1)"),
    ],
)
def test_a_holdout_that_cannot_split_names_the_cause(save, log, by, words):
    message = refusal("evaluate", save(log), "-p", "linucb", "--holdout", 0.2, "--holdout-by", by)
    assert words in message
    assert "--where" not in message


def test_a_result_says_what_a_loaded_policy_never_saw(tmp_path):
    policies, file = ["linucb", "linucb,model=per-user", "uniform"], tmp_path / "policy"
    trained = nbreplay.evaluate(random_log(users=4), policies, save_policy=file)
    assert [each.diagnostics for each in trained.results] == [{}] * 3
    later = random_log(users=4, seed=1).with_columns(pl.col("user") + 3, pl.col("action") + 1)
    shared, personal, fixed = nbreplay.evaluate(later, load_policy=file).results
    expected = {"unseen_actions": 1 / 3, "unseen_users": 3 / 4}
    assert [each.diagnostics for each in (shared, personal, fixed)] == [expected, expected, {}]
    assert not warned(shared, "never saw")
    assert warned(personal, "never saw 3 of this log's 4 users")
    renamed = later.with_columns(action=pl.format("item-{}", "action"))
    assert warned(one(renamed, [], load_policy=file), "never saw 3 of this log's 3 actions")


def test_only_rows_that_taught_a_policy_count_as_seen(tmp_path):
    log, policy, file = random_log(900, users=40), "linucb,model=per-user", tmp_path / "policy"
    held_out = one(log, policy, holdout=0.7, save_policy=file)
    assert held_out.diagnostics == {"unseen_actions": 0, "unseen_users": 1}
    assert not warned(held_out, "never saw")
    judged_users = len(split(Log(log, LogOptions()), 0.7, "user")[0].users)
    later = one(random_log(900, users=40, seed=1), [], load_policy=file)
    assert later.diagnostics["unseen_users"] == judged_users / 40
    earlier = random_log(users=40, seed=2).filter(action=0)
    assert warned(one(log, policy, warm_start=earlier), "2 of this log's 3 actions")
    newcomers = log.with_columns(user=pl.int_range(900) // 30)
    assert warned(one(newcomers, policy, holdout=0.3, holdout_by="time"), "9 of this log's 9 users")


def test_a_sweep_that_cannot_split_names_the_cause(save):
    message = refusal("sweep", save(random_log().head(1)), "-p", "linucb", "--grid", "alpha=1,2")
    assert "too few rows to split (1)" in message
    assert "--where" not in message
