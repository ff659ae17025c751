"""`device="cuda"` against the CPU, and against itself."""

from dataclasses import astuple

import numpy as np
import pytest
import torch
from torch import nn

import nbreplay
from nbreplay.policies.saved import read_policies
from nbreplay.replay.options import LearningOptions
from tests.helpers import EVERY_LEARNER, Bench, one, random_log, resumed_to_the_end, rich_log

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU")

NEURAL = [
    *(spec for spec in EVERY_LEARNER if "steps=" in spec),
    *("neuralts,layers=2,steps=2", "neuralucb,encoding=concat,steps=2"),
    *("neuralucb,covariance=full,width=8,steps=2", "eenet,decision=network,steps=2"),
    *("neural-linucb,rebuild=true,steps=2", "neufastcb,perturbations=3,steps=2"),
    f"neuralts,network={__file__}:Own,steps=2",
]


class Own(nn.Sequential):
    def __init__(self, inputs):
        super().__init__(nn.Linear(inputs, 12), nn.Tanh(), nn.Linear(12, 1))


def scores(bench):
    return np.concatenate([np.ravel(each) for each in astuple(bench.choose()) if each is not None])


def assert_alike(ours, theirs, within):
    assert np.ptp(theirs) > 0
    assert np.linalg.norm(ours - theirs) <= within * np.linalg.norm(theirs)


def both(spec):
    log, tables = rich_log(64)
    return [
        Bench(log, spec, learning=LearningOptions(device=device), **tables)
        for device in ("cuda", "cpu")
    ]


@pytest.mark.parametrize("spec", NEURAL)
def test_it_learns_what_the_cpu_learns(spec):
    gpu, cpu = both(spec)
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    gpu.teach(24)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before
    cpu.teach(24)
    assert_alike(scores(gpu), scores(cpu), 1e-2)


@pytest.mark.parametrize("spec", NEURAL)
def test_a_state_scores_alike_on_the_other_device(spec):
    for trained, other in both(spec), both(spec)[::-1]:
        trained.teach(24)
        other.policy.state = trained.policy.state
        assert_alike(scores(other), scores(trained), 1e-4)


@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize("spec", NEURAL)
def test_a_resumed_run_has_the_unbroken_ones_digits(spec, tmp_path):
    log, tables = rich_log(160)
    options, files = tables | {"estimators": "ips", "device": "cuda"}, [tmp_path / n for n in "ab"]
    whole = nbreplay.evaluate(log, spec, save_policy=files[0], **options)
    kept = {"checkpoint": tmp_path / "kept", "save_policy": files[1]}
    assert resumed_to_the_end(log, spec, **kept, **options)[0].to_dict() == whole.to_dict()
    np.testing.assert_equal(*(read_policies(file)[0].state for file in files))


def test_workers_give_the_same_digits(save):
    log, policies = save(random_log(600)), ["neuralts,steps=2", "npr,encoding=concat,steps=2"]
    options = {"device": "cuda", "reward_model": "mlp", "against": "logged"}
    alone, shared = (nbreplay.evaluate(log, policies, jobs=jobs, **options) for jobs in (1, 2))
    assert shared.to_dict() == alone.to_dict()


def test_the_reward_model_agrees_with_the_cpus():
    log, options = random_log(4000), {"reward_model": "mlp", "estimators": "dm"}
    better = log.with_columns(scores=log["context"].arr.to_list().list.head(3))
    gpu, cpu = (
        one(better, "column,name=scores,holds=scores", device=device, **options).headline.value
        for device in ("cuda", "cpu")
    )
    assert cpu > 0.5
    assert gpu == pytest.approx(cpu, abs=0.02)
