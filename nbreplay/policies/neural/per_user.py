"""A small network for each user, held in one tensor, and what policies on those share."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Ints
from nbreplay.errors import require
from nbreplay.policies.base import Traits
from nbreplay.policies.neighbours import require_users, sample_users
from nbreplay.policies.neural.base import ScheduledPolicy, Width
from nbreplay.policies.neural.networks.device import Tensor, add_rows, tensor, torch
from nbreplay.policies.neural.networks.mlp import ReluNetwork
from nbreplay.policies.neural.networks.trainer import FLOOR, MEMORY, MOMENTUM
from nbreplay.policies.neural.shared_start import SharedStart
from nbreplay.policies.parameters import Memory, Positive
from nbreplay.policies.protocol import Rounds, Setup

_MOST_SHARED_INPUTS = 1024

Pace = tuple[int, float]
"""How many records a minibatch stands for, and the learning rate."""


class UserWeights:
    """A row of weights per user: a first layer [d, m], then an output layer [m].

    Adam, and the pull toward the initial weights, touch only the rows that a step uses.
    """

    def __init__(self, rows: int, initial: Tensor, width: int, ridge: float) -> None:
        self.initial, self._width, self._ridge = initial, width, ridge
        self.values = initial.repeat(rows, 1)
        self._mean, self._square = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self._steps = torch.zeros(rows, 1)

    def layers(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """[..., d, m] and [..., m], from [..., P] rows."""
        return torch.unflatten(rows[..., : -self._width], -1, (-1, self._width)), rows[
            ..., -self._width :
        ]

    def descend(self, users: Tensor, gradient: Tensor, pace: Pace) -> None:
        """A step for distinct users, given the mean loss's gradient in their rows."""
        values, (records, rate) = self.values[users], pace
        gradient.add_(values - self.initial, alpha=self._width * self._ridge / records)
        self._steps[users] = steps = self._steps[users] + 1
        self._mean[users] = mean = self._mean[users].lerp_(gradient, 1 - MOMENTUM)
        self._square[users] = square = self._square[users].lerp_(gradient.square_(), 1 - MEMORY)
        rates = rate * (1 - MEMORY**steps).sqrt() / (1 - MOMENTUM**steps)
        self.values[users] = values.addcdiv_(mean.mul_(rates), square.sqrt_().add_(FLOOR), value=-1)

    def run(self, who: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For [n, S] users and [n, 1 or S, K, d] vectors: f, activations and output layers."""
        first, output = self.layers(self.values[who])
        hidden = (x @ first).relu_()
        return (hidden @ output[..., None])[..., 0] * math.sqrt(self._width), hidden, output

    def fit(self, user: Tensor, x: Tensor, targets: Tensor, count: int, pace: Pace) -> None:
        """A step on pairs of a user and a vector, whose squared errors are summed over `count`."""
        users, place = torch.unique(user, return_inverse=True)
        outputs, hidden, output = self.run(user[:, None], x[:, None, None])
        errors = (outputs[:, 0] - targets[:, None]) * (math.sqrt(self._width) / count)
        hidden, signal = hidden[:, 0, 0], hidden[:, 0, 0].sign() * output[:, 0] * errors
        each = torch.cat([(x[:, :, None] * signal[:, None]).flatten(1), hidden * errors], dim=1)
        slopes = add_rows(each.new_zeros(len(users), each.shape[1]), place, each)
        self.descend(users, slopes, pace)

    def parts(self) -> dict[str, Tensor]:
        return {
            "values": self.values,
            "mean": self._mean,
            "square": self._square,
            "steps": self._steps,
        }


@dataclass(kw_only=True)
class PerUser(ScheduledPolicy):
    """A policy with a network per user. An arm's x is the context, then its features or its id."""

    width: Width = 32
    minibatch: Annotated[int, Meta(ge=1, le=65536), "Records per step."] = 64
    neighbours: Annotated[
        int, Meta(ge=1, le=4096), "The fixed random sample of users that it looks to."
    ] = 16
    ridge: Annotated[Positive, "λ: the pull toward the initial weights."] = 1.0
    shared: Annotated[
        bool | None,
        "Whether the networks learn only what one linear model for all users leaves. false is the "
        f"paper's model. Unset: true, up to {_MOST_SHARED_INPUTS:,} inputs.",
    ] = None
    memory_gb: Memory = 8.0

    traits = Traits(needs_users=True)
    earlier_defaults = {"shared": False}

    def _prepare(self, setup: Setup, floats_per_user: int) -> None:
        require_users(setup)
        inputs = self._input.inputs
        self.shared = inputs <= _MOST_SHARED_INPUTS if self.shared is None else self.shared
        gigabytes = (4 * setup.users * floats_per_user + 16 * inputs**2 * self.shared) / 1e9
        require(
            gigabytes <= self.memory_gb,
            f"the networks of {setup.users:,} users would take {gigabytes:,.1f} GB. Use a smaller "
            f"width, fewer features or users, or raise memory_gb from {self.memory_gb:g}.",
        )
        sample, self.remarks = sample_users(setup, self.neighbours)
        self._sample = self._keep("sample", sample)
        self._shared = SharedStart(inputs * self.shared, self.ridge)
        self._keep("shared", self._shared)
        if not setup.arm_width:
            self.traits = replace(self.traits, fixed_actions="a one-hot vector")
        # Its rows are costly, and those of a tile are scored again after each update.
        features = setup._codebook.features
        self.tile_width, arms = features.usual_candidates, features.usual_width
        self._fit_tile(arms * (self.neighbours + 1) * self.width * 2)
        self.tile_rows = min(self.tile_rows, 32)

    def _layout(self, setup: Setup) -> ReluNetwork:
        one_hot = 0 if setup.arm_width else len(setup.actions)
        self._input = ReluNetwork(
            setup.context_width + 1, 1, setup.arm_width, one_hot, self.width, 1
        )
        return self._input

    def _table(self, name: str, setup: Setup, rows: int, inputs: int) -> UserWeights:
        initial = ReluNetwork(0, 1, inputs, 0, self.width, 1).initial(setup.stream(name)).flat
        return self._keep(name, UserWeights(rows, initial, self.width, self.ridge))  # type: ignore[no-any-return]

    def _who(self, user: Ints) -> tuple[Tensor, Tensor]:
        """[n, S] the served user and then the sample, and whether each place counts."""
        who = np.column_stack([user, np.tile(self._sample, (len(user), 1))])
        counts = (who >= 0) & ((who != user[:, None]) | (np.arange(who.shape[1]) == 0))
        return tensor(np.maximum(who, 0)), tensor(counts)

    def _shown(self, rounds: Rounds) -> Tensor:
        return self._input.vectors(self._buffer.shown(rounds))

    def _played(self, places: Ints) -> Tensor:
        """[n, 1, d]."""
        return self._input.vectors(self._buffer.inputs(places))

    @abstractmethod
    def _outputs(self, places: Ints, record: int) -> Tensor:
        """[n] what the networks make of the played arms of the records from this number on."""

    def _fit_shared(self, newest: int, varied: bool) -> None:
        """It comes before the networks have the newest rewards."""
        kept, chunks = self._buffer, self._buffer.newest(newest)
        if not self._shared.is_on:
            return
        record = kept.total - sum(map(len, chunks))
        for places in chunks:
            x = self._played(places)[:, 0]
            if varied:
                self._shared.judge(self._outputs(places, record), self._targets(places, x), record)
            self._shared.add(x, kept.columns["rewards"][places])
            record += len(places)
        self._shared.solve(kept.center, kept.scale)

    def _targets(self, places: Ints, x: Tensor) -> Tensor:
        """What the shared model leaves of the rewards of records with the [n, d] vectors x."""
        return self._buffer.targets(places) - self._shared(x)
