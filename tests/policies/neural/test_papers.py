"""Each neural policy against its plain version, and what only some of them can do."""

from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn

import nbreplay
from nbreplay.kernels.random import Stream
from nbreplay.policies.neural.networks.mlp import ReluNetwork, as_inputs
from nbreplay.testing import check_policy
from tests.helpers import Bench, cli, one, random_log, refusal, warned
from tests.policies.neural import plain_neural as plain

CASES = {
    "neural-epsilon-greedy": plain.Plain,
    "neuralucb,gamma=0.3": plain.NeuralUCB,
    "neuralucb,gamma=0.3,covariance=full": plain.NeuralUCB,
    "neuralts,nu=0.3": plain.NeuralTS,
    "eenet,projections=5": plain.EENet,
    "eenet,projections=5,decision=network": plain.EENet,
    "neural-linucb,alpha=0.3": plain.NeuralLinUCB,
    "neural-linucb,alpha=0.3,rebuild=true": plain.NeuralLinUCB,
    "npr,nu=0.3": plain.NPR,
    "neusquarecb,gamma=3": plain.NeuSquareCB,
    "neusquarecb,gamma=3,perturbations=3,radius=0.2": plain.NeuSquareCB,
    "neufastcb,gamma=3": plain.NeuFastCB,
    "neufastcb,gamma=3,perturbations=3": plain.NeuFastCB,
    "mufasa,gamma=0.3": plain.MuFasa,
    "gnn-ucb,gamma=0.3": plain.GNNUCB,
}


@pytest.mark.slow
@pytest.mark.parametrize("spec", CASES)
def test_scores_and_updates_equal_the_plain_versions(simulated, spec):
    log = random_log(16)
    if spec.startswith("mufasa"):
        log = pl.read_parquet(simulated("facets", rows=16, actions=2, dim=4, seen_facets=1))
        log = log.with_columns(pl.col("context").list.slice(1))
    elif spec.startswith("gnn"):
        log = simulated("graph-search", rows=16, actions=3, dim=3, graphs=6, rewards="normal")
    bench = Bench(log, f"{spec},{plain.SETTINGS}")
    reference, spreads = CASES[spec](bench), []
    for i in range(16):
        found = astuple(bench.choose(i, i + 1))
        for ours, theirs in zip(found, reference.scores(i), strict=False):
            np.testing.assert_allclose(np.squeeze(ours), theirs, atol=1e-3, err_msg=f"round {i}")
        bench.runner.teach(bench.rows, np.array([i]))
        reference.learn(i)
        spreads.append(np.ptp(found[0]))
    assert np.median(spreads) > 0.003


class Own(nn.Sequential):
    def __init__(self, inputs):
        super().__init__(nn.Linear(inputs, 12), nn.Tanh(), nn.Dropout(), nn.Linear(12, 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["neuralts", "eenet", "neural-linucb", "neufastcb", "mufasa"])
def test_a_users_module_learns(name):
    policy = nbreplay.make_policy(name, network=Own, update_every=40, learning_rate=0.03)
    result = one(random_log(2500), policy)
    assert result.policy.startswith(f"{name},network=Own")
    assert result.headline.low > 0.3


def test_a_users_module_passes_the_checks_and_is_left_as_it_was():
    module = nn.Sequential(nn.Linear(20, 4), nn.ReLU(), nn.Linear(4, 1))
    before = nn.utils.parameters_to_vector(module.parameters()).clone()
    check_policy(nbreplay.make_policy("neuralucb", network=module, steps=1, update_every=20))
    assert torch.equal(before, nn.utils.parameters_to_vector(module.parameters()))
    with pytest.raises(nbreplay.InputError, match="one number for each"):
        one(random_log(), nbreplay.make_policy("npr", network=nn.LazyLinear(2)))


def test_a_full_z_that_cannot_fit_is_refused_with_its_size(save):
    log = save(random_log(actions=10, dim=99))
    assert "80.2 GB" in refusal("evaluate", log, "-p", "neuralucb,covariance=full")


def test_a_missing_device_is_refused(save):
    assert "--device" in refusal("evaluate", save(random_log()), "-p", "npr", "--device", "cuda:99")


@pytest.mark.parametrize("layers", [1, 2])
def test_the_kernel_is_that_of_a_very_wide_network(layers):
    x = np.random.default_rng(0).normal(size=(4, 3))
    net = ReluNetwork(0, 1, 3, 0, 40_000 if layers == 1 else 1500, layers)
    weights = net.filled(0.0)
    weights.flat.copy_(torch.tensor(Stream(0, "wide").normal(0, net.size) * (2 / net.width) ** 0.5))
    weights.output.div_(2**0.5)
    units = torch.tensor(x / np.linalg.norm(x, axis=1, keepdims=True)).float()
    gradients = net.gradients(weights, as_inputs(units[:, None], constant=False))[:, 0]
    kernel = nbreplay.neural_tangent_kernel(x, layers=layers)
    np.testing.assert_allclose(kernel.matrix, gradients @ gradients.T, rtol=0.15, atol=0.03)


def test_the_effective_dimension_counts_directions():
    alike = nbreplay.neural_tangent_kernel(np.ones((50, 3)))
    assert alike.effective_dimension == pytest.approx(np.log(1 + 75) / np.log(51), rel=1e-5)
    narrow, wide = (nbreplay.inspect(random_log(dim=d)).effective_dimension for d in (2, 20))
    assert 2 < narrow < wide / 2
    assert nbreplay.neural_tangent_kernel(random_log(dim=20)).effective_dimension == wide


@pytest.mark.slow
def test_eenet_reports_which_way_it_explored(simulated, tmp_path):
    log = simulated("nonlinear", rows=1500, actions=3, dim=4)
    found = one(log, "eenet,steps=2", out=tmp_path / "run").diagnostics
    sql = "SELECT row, action, estimate FROM trace WHERE accepted"
    rows, actions, estimates = nbreplay.query(tmp_path / "run", sql).to_numpy().T
    truth = Bench(log, "uniform").rows.expected_rewards[rows.astype(int), actions.astype(int)]
    assert found["upward_exploration"] == pytest.approx(np.mean(truth > estimates))
    assert found["upward_exploration"] + found["downward_exploration"] == pytest.approx(1)
    assert "upward exploration" in cli("evaluate", log, "-p", "eenet,steps=1").stdout
    assert set(one(random_log(), "eenet,steps=1").diagnostics) == {"upward_bonus", "downward_bonus"}


def test_a_row_of_facets_is_accepted_when_all_match():
    log = pl.DataFrame({"action": [[10, 1], [2, 1], [10, 2], [2, 2]], "reward": [1, 0, 0, 0]})
    result = one(log, "constant,action=10+1", logging="uniform")
    assert (result.accepted, result.estimates["ips"].value) == (1, 1)
    ids = Bench(log, "uniform", logging="uniform").log.actions.ids
    assert ids.to_list() == ["2+1", "2+2", "10+1", "10+2"]
    with pytest.raises(nbreplay.InputError, match=r"does not list 2 arms.*row 4"):
        one(
            pl.concat([log, pl.DataFrame({"action": [[2]], "reward": [1]})]),
            "uniform",
            logging="uniform",
        )


@pytest.mark.slow
def test_mufasa_reads_each_facets_arm_features():
    rng, n = np.random.default_rng(0), 6000
    arms, action = rng.normal(size=(n, 5, 2)), rng.integers([2, 3], size=(n, 2))
    own = np.column_stack([arms[range(n), action[:, 0], 0], arms[range(n), 2 + action[:, 1], 1]])
    log = pl.DataFrame({"arm_features": arms, "action": action, "reward": own.sum(axis=1)})
    check_policy("mufasa,steps=1", log.with_columns(facet_rewards=own), logging="uniform")
    # The best of two and of three standard normals average 0.56 and 0.85.
    assert one(log, "mufasa,steps=3", logging="uniform").headline.low > 1.1


@pytest.mark.slow
def test_a_beam_is_named_and_finds_what_the_full_search_does(simulated):
    log = simulated("facets", rows=400, actions=5, dim=3)
    whole, beam = (Bench(log, f"mufasa,steps=2,combinations={n}") for n in (25, 9))
    for bench in (whole, beam):
        bench.teach(300)
    best = [(c.estimate + c.bonus).argmax(axis=1) for c in (b.choose(300) for b in (whole, beam))]
    assert np.mean(best[0] == best[1]) > 0.9
    assert warned(one(log, "mufasa,steps=1,combinations=9"), "each facet's 3 best arms")
    check_policy("mufasa,steps=1,combinations=4", log)


def test_ucb_n_is_its_formula(simulated):
    bench = Bench(simulated("feedback-graph", rows=60, actions=4, dim=2), "ucb-n,alpha=1")
    bench.teach(59)
    seen = bench.rows.side_rewards[:59].copy()
    seen[range(59), bench.rows.logged[:59]] = bench.rows.reward[:59]
    choice, times = bench.choose(59), np.isfinite(seen).sum(axis=0)
    np.testing.assert_allclose(choice.estimate[0], np.nanmean(seen, axis=0))
    np.testing.assert_allclose(choice.bonus[0], np.sqrt(2 * np.log(59) / times))


@pytest.mark.parametrize("name", ["ucb-n", "linucb", "neuralucb,steps=1", "neural-linucb,steps=1"])
def test_without_edges_side_rewards_change_nothing(simulated, name):
    log = simulated("feedback-graph", rows=400, actions=3, dim=3, density=0.0)
    runs = [Bench(log, f"{name},side_rewards={on}").play().chosen for on in ("true", "false")]
    np.testing.assert_array_equal(*runs)


def test_a_complete_graph_shows_everything_but_only_on_accepted_rows(simulated):
    bench = Bench(simulated("feedback-graph", rows=400, actions=3, dim=3, density=1.0), "ucb-n")
    accepted = bench.play().accepted.sum()
    assert bench.policy.state["times"].tolist() == [accepted] * 3
    with pytest.raises(nbreplay.InputError, match="no side rewards"):
        one(random_log(), "linucb,side_rewards=true")


def test_relabelling_a_graphs_nodes_changes_no_score(simulated):
    log = simulated("graph-search", rows=200, actions=3, dim=3, graphs=8)
    first = Bench(log, "gnn-ucb,steps=2")
    items = first.log.layout.items
    turned = [[[len(n) - 1 - end for end in e] for e in edges] for _, n, edges in items.rows()]
    turned = items.with_columns(pl.col("nodes").list.reverse(), edges=pl.Series(turned))
    second = Bench(log, "gnn-ucb,steps=2", items=turned)
    for bench in (first, second):
        bench.teach(30)
    for ours, theirs in zip(astuple(first.choose()), astuple(second.choose()), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    with pytest.raises(nbreplay.InputError, match="does not join two nodes"):
        one(log, "gnn-ucb", items=items.with_columns(edges=pl.Series([[[0, 99]]] * 8)))
    with pytest.raises(nbreplay.InputError, match="actions that are graphs"):
        one(random_log(), "gnn-ucb")
