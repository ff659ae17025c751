"""GNN-UCB, for actions that are graphs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.side_tables.item_graphs import ItemGraphs, graph_columns, item_graphs
from nbreplay.errors import require
from nbreplay.kernels.random import Stream
from nbreplay.policies.base import Traits
from nbreplay.policies.neural.networks.base import Inputs, NetworkBase, Weights
from nbreplay.policies.neural.networks.device import Tensor, tensor, torch
from nbreplay.policies.neural.networks.mlp import ReluNetwork, as_inputs
from nbreplay.policies.neural.neuralucb import GAMMA, NeuralUCB
from nbreplay.policies.protocol import Greedy, Rounds, Setup

_GRADIENT_VALUES = 1 << 22


@dataclass(kw_only=True)
class GNNUCB(NeuralUCB):
    """Searches among graphs, such as molecules, by the upper bound of a graph network.

    Each node's features are summed with its neighbours' and normalised. A network reads each
    such vector, and f is its mean over the nodes. The bonus is NeuralUCB's, on the gradient of f.
    Kassraie, Krause and Bogunovic (2022), arXiv:2207.06456.

    Departures: those of `neuralucb`. A node's vector gains a constant. The bonus uses the
    gradient at the current weights, and no arm is ever eliminated, unlike in the paper's GNN-PE.
    """

    traits = Traits(needs_features=False)

    def _build(self, setup: Setup) -> None:
        table = setup._codebook.item_table
        require(
            table is not None and bool(graph_columns(table.schema)),
            "it needs actions that are graphs. Give --items a Parquet table with their `nodes` "
            "and `edges`, as docs/logs.md describes.",
        )
        assert table is not None
        graphs = item_graphs(table)
        per_node = ReluNetwork(1, 1, graphs.sums.shape[2], 0, self.width, self.layers)
        self._f = self._trainer("f", GraphNet(self._net(per_node, setup), graphs), setup)
        self._z = self._confidence("z", self._f.net)
        self.traits = replace(self.traits, fixed_actions=None)
        self.tile_rows, self._actions = 256, len(setup.actions)
        self._at_once = max(_GRADIENT_VALUES // (self._f.net.size * graphs.sums.shape[1]), 1)
        self._table: tuple[int, Floats] = -1, np.zeros(0)
        if setup._codebook.features.has_context or setup.arm_width:
            self.remarks = ("It sees only the items' graphs, and no other feature.",)

    def _choose(self, rounds: Rounds) -> Greedy:
        """No score depends on the round, so all are worked out once after each update."""
        if self._table[0] != self._updated_at:
            chunks = (
                self._mean_and_width(Inputs(torch.zeros(0), torch.zeros(0), actions[:, None]))
                for actions in torch.split(torch.arange(self._actions), self._at_once)
            )
            self._table = int(self._updated_at), np.vstack([np.hstack(each) for each in chunks])
        mean, width = self._table[1].T[:, rounds.candidates]
        return Greedy(mean, self._in_units(self.gamma, GAMMA) * width)


class GraphNet(NetworkBase):
    """The mean of another network over an action's nodes."""

    def __init__(self, per_node: NetworkBase, graphs: ItemGraphs) -> None:
        self._inner, self.width, self.size = per_node, per_node.width, per_node.size
        self._nodes = torch.nn.functional.normalize(tensor(graphs.sums), dim=-1)
        self._shares = tensor(graphs.present / graphs.present.sum(axis=1, keepdims=True))

    def filled(self, value: float) -> Weights:
        return self._inner.filled(value)

    def initial(self, stream: Stream) -> Weights:
        return self._inner.initial(stream)

    def _spread(self, inputs: Inputs) -> tuple[Inputs, Tensor]:
        """A row for each node, and the [n, K, N] shares of the mean."""
        actions = inputs.indices()
        nodes = as_inputs(self._nodes[actions].flatten(0, 2)[:, None] / math.sqrt(2))
        return nodes._replace(context=nodes.context / math.sqrt(2)), self._shares[actions]

    def run(self, weights: Weights, inputs: Inputs) -> tuple[Tensor, list[Tensor]]:
        nodes, shares = self._spread(inputs)
        output, activations = self._inner.run(weights, nodes)
        return (output.view_as(shares) * shares).sum(dim=-1), activations

    def gradients(self, weights: Weights, inputs: Inputs) -> Tensor:
        nodes, shares = self._spread(inputs)
        each = self._inner.gradients(weights, nodes).view(*shares.shape, -1)
        return (shares[:, :, None] @ each)[:, :, 0]

    def add_squared_gradients(self, out: Weights, weights: Weights, inputs: Inputs) -> None:
        actions, plays = torch.unique(inputs.indices(), return_counts=True)
        distinct = inputs._replace(actions=actions[:, None])
        out.flat.add_(plays.float() @ self.gradients(weights, distinct)[:, 0].square_())

    def backpropagate(
        self, out: Weights, weights: Weights, inputs: Inputs, activations: list[Tensor], by: Tensor
    ) -> None:
        nodes, shares = self._spread(inputs)
        by_node = (by[:, None] * shares[:, 0]).flatten()
        self._inner.backpropagate(out, weights, nodes, activations, by_node)
