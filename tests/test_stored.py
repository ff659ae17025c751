"""Baselines, checkpoints and saved policies of format 1. The stored log and run are opened beside
their own tests. None of these files is ever written again."""

import json
import shutil
from functools import partial
from unittest.mock import patch

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import nbreplay
from nbreplay.estimators.models.registry import ModelSpec
from nbreplay.policies.specs import with_parameters
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.execution.checkpoint import Checkpoint
from nbreplay.testing import assert_no_regression
from tests.environment import ROOT
from tests.helpers import Stopped, random_log, resumed_to_the_end, stopping_at_checkpoints

STORED = ROOT / "tests/data/stored"


@pytest.fixture
def every_learner(tmp_path, monkeypatch):
    """The current folder, with a checkpoint and a saved policy of all 28 learners in it."""
    shutil.unpack_archive(STORED / "every-learner-format-1.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def with_earlier_defaults(specs, stored):
    return [with_parameters(spec, spec.make().earlier_defaults) for spec in specs]


def numbers(estimate):
    return {name: value for name, value in vars(estimate).items() if value is not None}


def test_a_baseline_of_format_1_still_judges(tmp_path):
    folder = shutil.copytree(STORED / "baseline-format-1", tmp_path / "gate")
    same, worse = nbreplay.check(folder / "nbreplay.toml").checks
    assert (same.verdict, same.changed) == ("pass", 0)
    assert (worse.verdict, worse.baseline_value) == ("fail", pytest.approx(same.value, rel=1e-5))


@pytest.mark.parametrize(
    "changed",
    [
        {"delay": 5},
        {"learn_from": "all"},
        {"estimators": "ips"},
        {"action_cost": {"*": 0.1}},
        {"reward_range": (-9, 9)},
    ],
    ids=lambda changed: next(iter(changed)),
)
def test_a_setting_that_a_baseline_lacks_counts_as_its_default(changed, tmp_path):
    check = random_log(), "uniform", tmp_path / "baseline"
    assert_no_regression(*check, update=True)
    file, (name,) = tmp_path / "baseline/baseline.json", changed
    about = json.loads(file.read_text())
    del about["settings"][name]
    file.write_text(json.dumps(about))
    assert_no_regression(*check)
    with pytest.raises(nbreplay.InputError, match=f"was recorded with {name} = "):
        assert_no_regression(*check, **changed)


@pytest.mark.slow
def test_a_checkpoint_of_format_1_is_resumed(tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / "checkpoint-format-1.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    call, played, own = json.loads((tmp_path / "call.json").read_text()), [], Engine.play
    with monkeypatch.context() as patched:
        patched.setattr("nbreplay.replay.evaluation.specs_to_resume", with_earlier_defaults)
        whole = nbreplay.evaluate(**call)
    monkeypatch.setattr(Engine, "play", lambda e, s, w: played.extend(s.batch.row) or own(e, s, w))
    resumed = nbreplay.evaluate(**call, out="run", resume=True)
    assert played == list(range(192, 300))
    assert nbreplay.query("run", "SELECT count(*) FROM trace").item() == 300 * len(call["policies"])
    assert_same_results(resumed, whole)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["learners", "warm-start", "two-workers", "shards", "sweep"])
def test_every_kind_of_checkpoint_of_format_1_is_resumed(name, every_learner, monkeypatch):
    call = json.loads((every_learner / "calls.json").read_text())[name]
    start = nbreplay.sweep if name == "sweep" else nbreplay.evaluate
    with monkeypatch.context() as patched:
        patched.setattr("nbreplay.replay.evaluation.specs_to_resume", with_earlier_defaults)
        whole, opened, own = start(**call), [], Checkpoint.open

    def open_and_note(checkpoint, resume):
        opened.append(own(checkpoint, resume))
        return opened[-1]

    monkeypatch.setattr(Checkpoint, "open", open_and_note)
    resumed = start(**call, checkpoint=name, resume=True)
    assert any(opened[0].snapshots)
    if name == "sweep":
        resumed, whole = resumed.choosing, whole.choosing
    assert_same_results(resumed, whole)


def test_every_saved_learner_of_format_1_scores_as_it_did(every_learner):
    options = {"items": "items.parquet", "user_graph": "friends.csv", "estimators": "snips"}
    loaded = {"load_policy": "learners.safetensors", "frozen": True}
    nbreplay.evaluate("later.parquet", "ucb1.py:UCB1", **options, **loaded, out="run")
    sql = "SELECT policy, row, action, estimate, bonus FROM scores ORDER BY ALL"
    expected = pl.read_parquet("scores.parquet")
    assert expected["policy"].n_unique() == 33
    assert_frame_equal(nbreplay.query("run", sql), expected, rel_tol=1e-3, abs_tol=1e-4)


def assert_same_results(resumed, whole):
    for found, expected in zip(resumed.results, whole.results, strict=True):
        assert found.accepted == pytest.approx(expected.accepted, abs=5)
        if "steps=" not in found.policy:  # Another CPU's rounding may change a network's path.
            for name, estimate in expected.estimates.items():
                assert numbers(found.estimates[name]) == pytest.approx(numbers(estimate), rel=1e-6)
            assert found.diagnostics == pytest.approx(expected.diagnostics)


@pytest.mark.slow
def test_files_whose_users_keys_follow_the_given_order_keep_their_users(tmp_path, monkeypatch):
    shutil.unpack_archive(STORED / "user-key-format-1.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    expected = json.loads((tmp_path / "values.json").read_text())
    options = {"user_key": ["region", "os"], "estimators": "snips"}
    loaded = {"load_policy": "policy.safetensors", "frozen": True}
    (found,) = nbreplay.evaluate("later.parquet", **options, **loaded).results
    assert found.headline.value == pytest.approx(expected["loaded"])
    assert found.diagnostics["unseen_users"] == 0
    resuming = {"holdout": 0.5, "checkpoint": "checkpoint", "resume": True}
    (found,) = nbreplay.evaluate("log.parquet", "dynucb", **options, **resuming).results
    assert found.headline.value == pytest.approx(expected["resumed"])
    # The gate is there to notice a policy's new default, and the old one is a parameter away.
    config = tmp_path / "nbreplay.toml"
    assert nbreplay.check(config).checks[0].changed
    config.write_text(config.read_text().replace('"dynucb"', '"dynucb,blend=false"'))
    (outcome,) = nbreplay.check(config).checks
    assert (outcome.verdict, outcome.changed) == ("pass", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "file", "grid"),
    [("evaluate", "manifest.json", {}), ("sweep", "identity.json", {"grid": {"clusters": [2]}})],
)
def test_what_was_finished_before_a_parameter_came_is_still_resumed(start, file, grid, tmp_path):
    call = partial(getattr(nbreplay, start), random_log(users=4), "dynucb", out=tmp_path, **grid)
    with patch("nbreplay.replay.evaluation.specs_to_resume", with_earlier_defaults):
        first = call()
    stored = json.loads((tmp_path / file).read_text())
    identity = stored.get("identity", stored)
    assert identity.pop(next(key for key in identity if key.startswith("the blend"))) == "false"
    (tmp_path / file).write_text(json.dumps(stored))
    assert call(resume=True).to_dict() == first.to_dict()


@pytest.mark.slow
def test_a_checkpoint_from_before_mixed_effects_keeps_its_worlds(simulated, tmp_path):
    log = simulated("clusters", rows=900, users=10, actions=3, dim=2)
    call = partial(nbreplay.evaluate, log, "linucb", learn_from="completed", reward_model="auto")
    with patch.object(ModelSpec, "offers_mixed", return_value=False):
        whole = call()
        with stopping_at_checkpoints(), pytest.raises(Stopped):
            call(checkpoint=tmp_path, checkpoint_every=0)
    assert call(checkpoint=tmp_path, resume=True).to_dict() == whole.to_dict()
    assert call().results[0].completed.world == "mixed-effects"


@pytest.mark.slow
@pytest.mark.usefixtures("small_shards")
def test_a_policy_keeps_its_earlier_default_however_often_it_is_resumed(tmp_path):
    call = random_log(users=4), "dynucb"
    with patch("nbreplay.replay.evaluation.specs_to_resume", with_earlier_defaults):
        whole = nbreplay.evaluate(*call, learn_from="all")
        with stopping_at_checkpoints(), pytest.raises(Stopped):
            nbreplay.evaluate(*call, learn_from="all", checkpoint=tmp_path, checkpoint_every=0)
    resumed, stops = resumed_to_the_end(*call, learn_from="all", checkpoint=tmp_path)
    assert stops > 1
    assert resumed.to_dict() == whole.to_dict()


@pytest.fixture
def second_release(tmp_path, monkeypatch):
    """Puts each kind of file that 0.2.0 added in the current folder, and gives their calls."""
    shutil.unpack_archive(STORED / "release-0.2.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "calls.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["learners", "learned", "sparse", "pairs", "table", "served"])
def test_the_logs_and_policies_of_the_second_release_have_their_values(name, second_release):
    stored = second_release["values"][name]
    found = {p.policy: p.headline.value for p in nbreplay.evaluate(**stored["call"]).results}
    assert found == pytest.approx(stored["expected"], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["learners", "completed", "sparse", "pairs", "slates"])
def test_the_checkpoints_of_the_second_release_are_resumed(name, second_release, monkeypatch):
    call, played, own = second_release["checkpoints"][name], [], Engine.play
    whole = nbreplay.evaluate(**call)
    monkeypatch.setattr(Engine, "play", lambda e, s, w: played.extend(s.batch.row) or own(e, s, w))
    resumed = nbreplay.evaluate(**call, checkpoint=f"checkpoints/{name}", resume=True)
    assert min(played) > 0
    for found, expected in zip(resumed.results, whole.results, strict=True):
        assert found.headline.value == pytest.approx(expected.headline.value, abs=0.02)


def test_a_run_and_a_baseline_with_guardrails_are_still_read(second_release):
    report = nbreplay.report("run", "time", bins=2, metric="revenue")
    assert report.groups["regret"].to_list() == pytest.approx(second_release["regrets"])
    (outcome,) = nbreplay.check("nbreplay.toml").checks
    assert (outcome.verdict, outcome.changed) == ("pass", 0)
