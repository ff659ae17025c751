import numpy as np
import polars as pl
import pytest
import torch

import nbreplay
from nbreplay.kernels.random import Stream
from nbreplay.policies.neural.networks.base import Inputs
from nbreplay.policies.neural.networks.many_actions import ManyActionsNetwork
from nbreplay.policies.neural.networks.mlp import ReluNetwork
from nbreplay.policies.neural.networks.one_layer import OneLayerNetwork
from nbreplay.policies.neural.networks.trainer import Trainer
from tests.helpers import Bench, random_log, shared, values

NETWORKS = [
    OneLayerNetwork(context=4, blocks=3, arms=0, one_hot=0, width=6, layers=1),
    ReluNetwork(context=4, blocks=3, arms=0, one_hot=0, width=8, layers=1),
    ReluNetwork(context=4, blocks=3, arms=2, one_hot=0, width=8, layers=3),
    ReluNetwork(context=4, blocks=1, arms=2, one_hot=0, width=8, layers=1),
    ReluNetwork(context=4, blocks=1, arms=0, one_hot=3, width=8, layers=2),
    ManyActionsNetwork(context=4, blocks=1, arms=0, one_hot=3, width=22, layers=1),
]


def plain_output(net, flat, context, arm, action):
    """f on the explicit input vector, for autograd."""
    m, sizes = net.width, [net.context * net.blocks, net.arms, net.one_hot]
    first, arms, ids, *hidden, output = flat.split(
        [s * m for s in sizes] + [m * m] * (net.layers - 1) + [m]
    )
    own = torch.eye(3)[action]
    x = torch.cat(
        [
            torch.outer(context, own).flatten() if net.blocks > 1 else context,
            arm,
            own[: net.one_hot],
        ]
    )
    h = torch.relu(x @ torch.cat([first, arms, ids]).view(-1, m))
    for layer in hidden:
        h = torch.relu(h @ layer.view(m, m))
    return m**0.5 * h @ output


def plain_gradient(net, flat, *inputs):
    flat = flat.clone().requires_grad_()
    return torch.autograd.grad(plain_output(net, flat, *inputs), flat)[0]


@pytest.fixture(params=["kernels", "as on a GPU"])
def either_path(request, monkeypatch):
    modules = "mlp", "one_layer", "many_actions", "trainer", "device"
    for module in modules if request.param != "kernels" else ():
        monkeypatch.setattr(
            f"nbreplay.policies.neural.networks.{module}.on_cpu", lambda values: False
        )


def example(net, k):
    torch.manual_seed(0)
    weights = net.filled(0.0)
    weights.flat.normal_(std=0.5)
    return weights, Inputs(torch.randn(6, 4), torch.randn(6, k, net.arms), torch.randint(3, (6, k)))


@pytest.mark.parametrize("net", NETWORKS)
@pytest.mark.parametrize("arms", [1, 2])
@pytest.mark.usefixtures("either_path")
def test_closed_forms_equal_autograd(net, arms):
    weights, inputs = example(net, arms)
    metric, z = net.filled(0.0), net.filled(0.0)
    metric.flat.uniform_()
    output, norms = net.outputs_and_norms(metric, weights, inputs)
    torch.testing.assert_close(net.outputs(weights, inputs), output)
    net.add_squared_gradients(
        z, weights, Inputs(inputs.context, inputs.arms[:, :1], inputs.actions[:, :1])
    )
    for i, b in np.ndindex(6, arms):
        one = inputs.context[i], inputs.arms[i, b], inputs.actions[i, b]
        squares = plain_gradient(net, weights.flat, *one) ** 2 / net.width
        torch.testing.assert_close(output[i, b], plain_output(net, weights.flat, *one))
        torch.testing.assert_close(norms[i, b], squares @ metric.flat, rtol=1e-5, atol=1e-5)
        z.flat.sub_(squares * (b == 0))
    assert z.flat.abs().max() < 1e-4


@pytest.mark.parametrize("net", NETWORKS)
@pytest.mark.usefixtures("either_path")
def test_training_is_adam_on_the_papers_loss(net):
    weights, inputs = example(net, 1)
    start, targets = weights.flat.clone(), torch.randn(6)
    flat, trainer = start.clone().requires_grad_(), Trainer(net, weights, ridge=2.0)
    adam = torch.optim.Adam([flat], lr=0.01)
    for _ in range(8):
        trainer.step(inputs, targets, records=6, rate=0.01)
        outputs = torch.stack(
            [plain_output(net, flat, c, z[0], a[0]) for c, z, a in zip(*inputs, strict=True)]
        )
        adam.zero_grad()
        (
            (outputs - targets).square().sum() / 2 + net.width * (flat - start).square().sum()
        ).backward()
        adam.step()
    torch.testing.assert_close(weights.flat, flat.detach(), atol=2e-4, rtol=0)


@pytest.mark.parametrize("rounds", [1, 16, 17, 32, 75])
def test_a_shallow_networks_scores_depend_on_no_other_round(rounds):
    net = NETWORKS[0]
    weights, metric = example(net, 3)[0], net.filled(0.0)
    metric.flat.uniform_()
    inputs = Inputs(torch.randn(80, 4), torch.zeros(80, 3, 0), None)
    whole = net.outputs_and_norms(metric, weights, inputs)
    torch.testing.assert_close(whole, ReluNetwork.outputs_and_norms(net, metric, weights, inputs))
    last = Inputs(inputs.context[-rounds:], inputs.arms[-rounds:], torch.tensor([[2, 0]] * rounds))
    for some, every in zip(net.outputs_and_norms(metric, weights, last), whole, strict=True):
        assert torch.equal(some, every[-rounds:, [2, 0]])


def test_a_shallow_network_does_not_hide_a_lost_weight():
    net = NETWORKS[0]
    (weights, inputs), gradient = example(net, 1), net.filled(0.0)
    weights.context[0] = torch.nan
    net.add_error_gradient(gradient, weights, inputs, torch.zeros(6))
    assert gradient.output.isnan().all()
    output, _ = net.outputs_and_norms(net.filled(1.0), weights, inputs._replace(actions=None))
    assert output.isnan().all()


@pytest.mark.parametrize("net", NETWORKS)
def test_an_untrained_network_predicts_zero(net):
    output, _ = net.run(net.initial(Stream(0, "weights")), example(net, 2)[1])
    assert output.abs().max() < 1e-5


@pytest.mark.parametrize(
    ("name", "after_training"), [("neuralucb,gamma", False), ("neuralts,nu", True)]
)
def test_z_gains_the_played_gradient_when_its_paper_says(name, after_training):
    bench = Bench(random_log(), f"{name}=0.3,width=8,ridge=2,update_every=1")
    bench.teach(10)
    model, own_z = bench.policy._f, bench.policy._z.z.flat
    net, before, z = model.net, model.weights.flat.clone(), own_z.clone()
    bench.runner.teach(bench.rows, np.array([10]))
    played = [values[0] for values in bench.policy._buffer.inputs(np.array([10]))]
    played = played[0], played[1][0], played[2][0]
    z += plain_gradient(net, model.weights.flat if after_training else before, *played) ** 2 / 8
    torch.testing.assert_close(own_z, z)
    width = (plain_gradient(net, model.weights.flat, *played) ** 2 / z).sum().div(8).sqrt().item()
    choice = bench.choose(10, 11)
    spread = choice.sd / 2**0.5 if after_training else choice.bonus
    assert spread[0, played[2]] == pytest.approx(0.3 * width, rel=1e-4)


def test_the_bonus_is_positive_and_shrinks_on_a_repeated_context():
    bench, bonuses = Bench(random_log(), "neuralucb,gamma=1"), []
    for _ in range(4):
        bonuses.append(bench.choose(0, 1).bonus[0, bench.rows.logged[0]])
        bench.runner.teach(bench.rows, np.zeros(20, dtype=int))
    assert bonuses[0] > bonuses[1] > bonuses[2] > bonuses[3] > 0


def last_update(spec, **log):
    """The minibatches' sizes and the rates, in the last update before 3,000 rewards."""
    bench, steps = Bench(random_log(3000, **log), spec), []
    bench.policy._f.step = lambda _, y, records, rate: steps.append((records, len(y), rate))
    bench.teach(3000)
    records, sizes, rates = np.transpose([each for each in steps if each[0] == steps[-1][0]])
    return sizes, rates, 0.003 * (250 / records[0]) ** 0.5


def test_the_default_schedule_makes_up_for_its_waits():
    sizes, rates, usual = last_update("neuralts")
    assert sizes.tolist() == [256] * 20
    np.testing.assert_allclose(rates, np.linspace(0.01, usual, 20))
    assert last_update("neuralts,width=400")[1][0] == pytest.approx(0.005)
    assert last_update("neuralts", dim=79)[1][0] == pytest.approx(0.005)


def test_a_stated_schedule_trains_as_it_is_told():
    sizes, rates, usual = last_update("neuralts,update_every=60")
    assert sizes.tolist() == [128] * 10
    np.testing.assert_allclose(rates, usual)


def test_a_short_history_forgets_and_keeps_working():
    flipped = random_log(4000, actions=2).with_columns(
        reward=(pl.col("action") == 0) == (pl.int_range(4000) < 2000)
    )
    bench = Bench(flipped, "neuralucb,history=300,steps=3")
    bench.teach(4000)
    np.testing.assert_allclose(bench.choose(0, 50).estimate.mean(axis=0), [0, 1], atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_networks_clearly_beat_linucb_on_a_nonlinear_problem(simulated, seed):
    log = simulated("nonlinear", rows=15_000, actions=5, dim=6, seed=seed)
    linear, *neural = nbreplay.evaluate(log, ["linucb", "neuralts", "neuralucb"], seed=seed).results
    for result in neural:
        assert result.headline.low > max(linear.headline.high, 0.5) + 0.08


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rows"), [("mushroom", 16_248), ("shuttle", 70_000)])
def test_networks_earn_nine_tenths_on_real_classification_sets(simulated, name, rows):
    log = simulated(
        "classification", source=shared(f"data/classification/{name}.csv.gz"), rows=rows
    )
    for result in nbreplay.evaluate(log, ["neuralts", "neuralucb"], estimators="replay").results:
        assert values(result)["replay"] > 0.95
