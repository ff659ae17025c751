"""Networks with one-hot actions, whose scores come from kernels of their own."""

from dataclasses import astuple

import numpy as np
import pytest

import nbreplay
from nbreplay.policies.neural.networks.many_actions import ManyActionsNetwork
from tests.helpers import Bench, random_log

POLICIES = ["neuralts", "neuralucb", "neural-epsilon-greedy", "neusquarecb", "npr"]


@pytest.fixture
def log(save):
    return save(random_log(900, actions=140))


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("rounds", [5, 900])
def test_the_kernels_choose_as_torch_does(log, monkeypatch, name, rounds):
    bench = Bench(log, f"{name},steps=1,update_every=100")
    bench.play(learn_from_all=True)
    assert isinstance(bench.policy._f.net, ManyActionsNetwork)
    by_kernels = astuple(bench.choose(0, rounds))[:2]
    monkeypatch.setattr("nbreplay.policies.neural.networks.many_actions.on_cpu", lambda _: False)
    assert np.ptp(by_kernels[0]) > 0.01
    for found, expected in zip(by_kernels, astuple(bench.choose(0, rounds))[:2], strict=True):
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_the_size_of_a_batch_changes_no_choice(log):
    whole, parts = (Bench(log, "neuralts,steps=1,update_every=100") for _ in range(2))
    whole.play(learn_from_all=True)
    for start in range(0, 900, 77):
        parts.play(start, start + 77, learn_from_all=True)
    np.testing.assert_array_equal(astuple(whole.choose())[:2], astuple(parts.choose())[:2])


def test_a_saved_policy_serves_its_actions_and_no_other(log, tmp_path):
    nbreplay.evaluate(log, "neuralts,steps=1", learn_from="accepted", save_policy=tmp_path / "kept")
    policy = nbreplay.load_policy(tmp_path / "kept")
    chosen = {policy.act(np.ones(4), candidates=[3, 139]).action for _ in range(40)}
    assert chosen <= {3, 139}
    with pytest.raises(nbreplay.InputError, match="does not know the action 500"):
        policy.act(np.ones(4), candidates=[3, 500])
