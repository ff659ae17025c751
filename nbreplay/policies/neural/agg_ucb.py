"""AGG-UCB."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Ints
from nbreplay.data.ids import Vocabulary, can_be_id
from nbreplay.data.schema.roles import find_column
from nbreplay.errors import listing, require
from nbreplay.policies.neural.base import Width
from nbreplay.policies.neural.networks.base import Inputs
from nbreplay.policies.neural.networks.device import add_rows, tensor, torch
from nbreplay.policies.neural.networks.mlp import ReluNetwork, as_inputs
from nbreplay.policies.neural.neuralucb import NeuralUCB
from nbreplay.policies.parameters import Positive
from nbreplay.policies.protocol import Rounds, Setup

_FOURIER = 128
_MOST_GROUPS = 64


@dataclass(kw_only=True)
class AGGUCB(NeuralUCB):
    """NeuralUCB on a graph network over groups of arms, such as genres. It needs no users.

    Groups c and c′ are tied by exp(−|Ψ_c − Ψ_c′|²/σ), where Ψ is the mean embedding of a group's
    vectors under an RBF kernel. With S = D^(−½)WD^(−½), an arm of group g is read as
    σ(Σ_c Sᵏ_gc·Θ_cᵀx). Qi, Ban and He (2022), arXiv:2206.03644. Memory: 28·groups·d·m bytes.

    Departures: those of `neuralucb`. Ψ is taken over the played arms, by 128 random Fourier
    features. The input is scaled by √groups, and there is no skip connection.
    """

    width: Width = 32
    groups: Annotated[
        str | None,
        "The item table's column of groups. Unset: `group`, or without it each action is one.",
    ] = None
    bandwidth: Annotated[Positive, "σ; the smaller, the less groups share."] = 0.05
    hops: Annotated[int, Meta(ge=1, le=8), "k."] = 1

    def start(self, setup: Setup) -> None:
        require(self.encoding != "block", "its groups are its blocks. Leave out encoding=block.")
        self.encoding = "concat"
        super().start(setup)

    def _find_groups(self, setup: Setup) -> Ints:
        """Numbered as they first appear, so that new items' groups come last."""
        table = setup._codebook.item_table
        names = [] if table is None else [c for c, t in table.schema.items() if can_be_id(t)][1:]
        column = find_column(self.groups or "group", names)
        require(
            column is not None or (self.groups is None and len(setup.actions) <= _MOST_GROUPS),
            "it needs groups of arms. Give --items a table with a column of them, and name that "
            f"with groups=COLUMN. It has {listing(names) or 'none'}.",
        )
        if table is None or column is None:
            self.remarks = ("The items have no column `group`, so each action is a group.",)
            return np.arange(len(setup.actions))
        values = table[column].cast(str)
        return Vocabulary(values.unique(maintain_order=True)).index(values)

    def _build(self, setup: Setup) -> None:
        group, kept = self._find_groups(setup), self._buffer
        self._group, count = tensor(group), int(group.max()) + 1
        require(
            count <= _MOST_GROUPS,
            f"it takes up to {_MOST_GROUPS} groups, not {count:,}. Merge some.",
        )
        self._input = super()._layout(len(setup.actions), kept.context_width, kept.arm_width)
        if self._input.one_hot:
            self.traits = replace(self.traits, fixed_actions="a one-hot vector")
        self._graph = self._keep("graph", torch.full((count, count), 1 / math.sqrt(count)))
        self._sums = self._keep("embeddings", torch.zeros(count, _FOURIER))
        self._plays = self._keep("plays", torch.zeros(count, 1))
        draws = setup.stream("fourier")
        self._waves = tensor(draws.normal(0, self._input.inputs, _FOURIER))
        self._phases = tensor(2 * math.pi * draws.uniform(1, _FOURIER))
        super()._build(setup)
        for weights in (self._f.weights, self._f.initial) if self.network is None else ():
            # As in the other networks, no action's id favours it before any reward.
            weights.arms.view(count, -1, self.width)[
                :, self._input.inputs - self._input.one_hot :
            ] = 0

    def _layout(self, actions: int, context: int, arms: int) -> ReluNetwork:
        return ReluNetwork(0, 1, len(self._graph) * self._input.inputs, 0, self.width, self.layers)

    def _lifted(self, inputs: Inputs) -> Inputs:
        rows = self._graph[self._group[inputs.indices()]]
        mixed = rows[..., None] * self._input.vectors(inputs)[..., None, :]
        return as_inputs(mixed.flatten(2), constant=False)

    def _shown(self, rounds: Rounds) -> Inputs:
        return self._lifted(super()._shown(rounds))

    def _played(self, places: Ints) -> Inputs:
        return self._lifted(super()._played(places))

    def _update(self, newest: int, steps: int) -> None:
        self._widen_z(newest)
        for places in self._buffer.newest(newest):
            inputs = self._buffer.inputs(places)
            waves = (self._input.vectors(inputs)[:, 0] @ self._waves + self._phases).cos()
            group = self._group[inputs.indices()[:, 0]]
            add_rows(self._sums, group, waves * math.sqrt(2 / _FOURIER))
            add_rows(self._plays, group, torch.ones(len(group), 1))
        means = self._sums / self._plays.clamp(min=1)
        links = (-(means[:, None] - means).square().sum(dim=-1) / self.bandwidth).exp()
        scale = links.sum(dim=1).rsqrt()
        self._graph.copy_((scale[:, None] * links * scale).matrix_power(self.hops))
        self._graph.mul_(math.sqrt(len(links)))
        self._train(steps)
