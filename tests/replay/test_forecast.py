import json
import shutil
from types import SimpleNamespace

import pytest

import nbreplay
from nbreplay.policies.saved import read_policies
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import Options
from nbreplay.replay.progress import progress_bar
from tests.helpers import cli, random_log, refusal


@pytest.mark.slow
def test_a_forecast_is_near_the_run_and_writes_nothing(simulated, tmp_path):
    log = simulated("clusters", rows=90_000, users=3000, dim=6, logging="softmax")
    policies, run = ["linucb,model=per-user", "uniform"], tmp_path / "run"
    forecast = nbreplay.dry_run(log, policies, out=run)
    assert not list(tmp_path.iterdir())
    result = nbreplay.evaluate(log, policies, out=run, save_policy=tmp_path / "saved")
    for expected, found in zip(forecast.policies, result.results, strict=True):
        assert found.accepted == pytest.approx(expected.accepted, abs=4 * expected.accepted**0.5)
    state = sum(each.nbytes for each in read_policies(tmp_path / "saved")[0].state.values())
    assert forecast.policies[0].memory_bytes == pytest.approx(state, rel=0.25)
    written = sum(file.stat().st_size for file in run.rglob("*.parquet"))
    assert forecast.disk_bytes == pytest.approx(written, rel=0.35)


def test_the_memory_of_several_repeats_is_that_of_their_states():
    log, options = random_log(3000, users=200), Options.of(repeats=3, estimators="replay")
    forecast = nbreplay.dry_run(log, "linucb,model=per-user", repeats=3, estimators="replay")
    evaluation = Evaluation(log, "linucb,model=per-user", options)
    with progress_bar(shown=False) as begin:
        evaluation.run(begin)
    states = [runner.policy.state for runner in evaluation.engine.runners]
    held = sum(values.nbytes for state in states for values in state.values())
    assert forecast.policies[0].memory_bytes == pytest.approx(held, rel=0.25)


def test_a_tiny_log_will_do(save):
    command = "evaluate", save(random_log(5)), "-p", "neuralts", "--dry-run", "--format", "json"
    forecast = json.loads(cli(*command).stdout)
    # Four arrays of float32 for each of over 1,500 weights.
    assert forecast["policies"][0]["memory_bytes"] > 4 * 4 * 1500
    assert forecast["disk_bytes"] == 0


@pytest.mark.slow
def test_a_run_that_cannot_fit_is_refused_before_it_starts(save, tmp_path, monkeypatch):
    command = "evaluate", save(random_log()), "-p", "uniform", "-p", "neuralts,width=4000,layers=2"
    said = refusal(*command, "--repeats", 1000, "--memory-limit", "8GB")
    assert "--memory-limit allows 8.0 GB" in said and "'neuralts,width=4000,layers=2'" in said
    assert "is not a size" in refusal(*command, "--memory-limit", "plenty")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2000))
    assert "the disk has 2.0 kB free" in refusal(*command[:4], "--out", tmp_path / "run")


@pytest.mark.parametrize("flags", [("-p", "neuralts"), ("-p", "uniform", "--reward-model", "mlp")])
def test_a_missing_device_is_named(save, flags):
    said = refusal("evaluate", save(random_log()), *flags, "--device", "cuda:99")
    assert "--device cuda:99 cannot be used" in said
