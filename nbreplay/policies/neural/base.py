"""What the neural policies share: their parameters, one trainer, and the schedule of updates."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta

from nbreplay.arrays import Array, Floats, Ints
from nbreplay.errors import require
from nbreplay.policies.blocks import BlockPolicy
from nbreplay.policies.neural.networks.base import Inputs, NetworkBase
from nbreplay.policies.neural.networks.covariance import Covariance, Diagonal, Full
from nbreplay.policies.neural.networks.device import array, floats, working
from nbreplay.policies.neural.networks.many_actions import ManyActionsNetwork
from nbreplay.policies.neural.networks.mlp import ReluNetwork
from nbreplay.policies.neural.networks.one_layer import OneLayerNetwork
from nbreplay.policies.neural.networks.trainer import Trainer
from nbreplay.policies.neural.replay_buffer import ReplayBuffer
from nbreplay.policies.parameters import Count, Memory, Positive, SideRewards
from nbreplay.policies.protocol import Choice, Feedback, Rounds, Setup, State
from nbreplay.policies.state import restore
from nbreplay.storage.array_file import prefixed

_GROWTH = 50
"""By default an update comes when the rewards have grown by one part in this many."""
_LONGEST_WAIT = 4096
_STEADY_AFTER = 250
"""The learning rate falls as 1/√t after this many rewards, so that noise is averaged out."""
_REWARDS_PER_PACE, _DOUBLING_WAIT, _FASTEST = 4, 40, 0.01
"""A default update stands for all those that it waited through. It starts at the learning rate
times a quarter of the wait, up to `_FASTEST`. Its steps grow to twice as many, and its minibatches
to twice the size, without which the noise of the long steps costs reward."""
_MOST_BLOCKS = 128
_MOST_WEIGHTS = 50_000_000
_TILE_VALUES = 1 << 18
_VALUES_OF_A_SCORE = 8
"""The room that an arm takes in a tile where only its score is written out."""

Width = Annotated[int, Meta(ge=2, le=8192, multiple_of=2), "Units per hidden layer, m."]


@dataclass(kw_only=True)
class ScheduledPolicy(BlockPolicy):
    """A policy that keeps its recent rewards, and trains on them now and then."""

    width: Width = 100
    learning_rate: Annotated[Positive, "Adam's, falling as 1/√t after 250 rewards."] = 0.003
    minibatch: Annotated[int, Meta(ge=1, le=65536), "Records per step."] = 128
    steps: Annotated[
        int, Meta(ge=1, le=10000), "Steps per update, plus one per minibatch of new rewards."
    ] = 10
    update_every: Annotated[
        Annotated[int, Meta(ge=1, le=1 << 20)] | None,
        "Rewards between updates; 1 is the papers'. Unset: 2% of those so far, from 1 to 4,096, "
        "and each update makes up for its wait by training harder.",
    ] = None
    history: Annotated[Count, "How many recent rewards it trains on, within 128 MB."] = 100_000

    @abstractmethod
    def _build(self, setup: Setup) -> None:
        """Make the networks with `_keep`, and set `tile_rows` with `_fit_tile`."""

    @abstractmethod
    def _choose(self, rounds: Rounds) -> Choice: ...

    @abstractmethod
    def _update(self, newest: int, steps: int) -> None:
        """Take in the newest records of the experience."""

    def _note_widths(self, setup: Setup) -> Mapping[str, int]:
        """What else the experience keeps for each record."""
        return {}

    def _notes(self, feedback: Feedback) -> dict[str, Array]:
        """Those of the notes that come with the feedback."""
        return {}

    def start(self, setup: Setup) -> None:
        self._device, self._largest, self._updated_at = setup._device, 0, np.zeros((), np.int64)
        self._kept: dict[str, Any] = {}
        self.tile_width = setup._codebook.features.full_width
        with self._working():
            sizes = self.history, self.update_every or 1
            self._buffer = ReplayBuffer(setup, *sizes, self._note_widths(setup))
            self._build(setup)

    def _keep(self, name: str, part: Any) -> Any:
        """An array, a tensor, or an object with `parts` becomes part of the state."""
        self._kept[name] = part
        return part

    def _fit_tile(self, values_per_row: int) -> None:
        self.tile_rows = int(np.clip(_TILE_VALUES // values_per_row, 2, 256))

    def _working(self) -> AbstractContextManager[None]:
        return working(self._device, self._largest)

    def choose(self, rounds: Rounds) -> Choice:
        with self._working():
            return self._choose(rounds)

    def rewards_until_update(self) -> int:
        last = int(self._updated_at)
        return last + self._wait(last) - self._buffer.total

    def _wait(self, last: int) -> int:
        longest = min(_LONGEST_WAIT, self._buffer.capacity)
        return self.update_every or max(min(last // _GROWTH, longest), 1)

    def _owed(self, last: int) -> int:
        """The wait that the update after so many rewards makes up for, as far as it keeps them."""
        return 0 if self.update_every else self._wait(min(last, self._buffer.capacity))

    def _grown(self, usual: int, last: int) -> int:
        return usual + usual * min(self._owed(last), _DOUBLING_WAIT) // _DOUBLING_WAIT

    def _steps(self, last: int) -> int:
        return self._grown(self.steps, last) + self._wait(last) // self.minibatch

    def _fastest_rate(self) -> float:
        """Adam moves every weight by about the rate, so a larger network can take less; and few
        steps leave no time to settle."""
        inputs = self._buffer.context_width + self._buffer.arm_width
        share = min(20 / inputs, 1) * min(100 / self.width, 1)
        return _FASTEST * math.sqrt(share) * min(self.steps / 10, 1)

    def training_steps(self, rewards: float) -> float:
        last = steps = 0
        while last < rewards and self._wait(last) < self._wait(1 << 60):
            last, steps = last + self._wait(last), steps + self._steps(last)
        return steps + (rewards - last) / self._wait(last) * self._steps(last)

    def learn(self, feedback: Feedback) -> None:
        done, notes = 0, self._notes(feedback)
        while done < len(feedback):
            records = slice(done, done + self.rewards_until_update())
            self._buffer.add(feedback, records, **notes)
            done = records.stop
            self._update_if_due()

    def _update_if_due(self) -> None:
        if self.rewards_until_update() <= 0:
            last = int(self._updated_at)
            with self._working():
                self._update(self._buffer.total - last, self._steps(last))
            self._updated_at[...] = self._buffer.total

    def _minibatches(self, steps: int) -> Iterator[tuple[Ints, tuple[int, float]]]:
        """Each step's records, and a trainer's `records` and `rate`. None until rewards vary."""
        kept, last = self._buffer, int(self._updated_at)
        if kept.rescale():
            rate = self.learning_rate * min(1.0, math.sqrt(_STEADY_AFTER / kept.total))
            hurried = rate * self._owed(last) / _REWARDS_PER_PACE
            first = max(min(hurried, self._fastest_rate()), rate)
            # Ending at the usual rate settles the noise of the long steps.
            rates = np.linspace(rate, first, steps)[::-1].tolist()
            minibatches = kept.minibatches(steps, self._grown(self.minibatch, last))
            for places, each in zip(minibatches, rates, strict=True):
                yield places, (len(kept), each)

    def _in_units(self, stated: float | None, deviations: float) -> float:
        """A parameter in the rewards' units, which unset counts their standard deviations."""
        return deviations * self._buffer.scale if stated is None else stated

    def _arrays(self, whole: bool) -> dict[str, Any]:
        arrays = {"updated_at": self._updated_at} | prefixed("history.", self._buffer.parts(whole))
        for name, part in self._kept.items():
            arrays |= prefixed(f"{name}.", part.parts()) if hasattr(part, "parts") else {name: part}
        return arrays

    @property
    def state(self) -> State:
        return {name: array(values) for name, values in self._arrays(whole=False).items()}

    @state.setter
    def state(self, state: State) -> None:
        restore(self._arrays(whole=True), state)


@dataclass(kw_only=True)
class NeuralPolicy(ScheduledPolicy):
    """A policy around a network f that learns the reward."""

    encoding: Annotated[
        Literal["auto", "block", "concat"],
        "block gives each action its own first layer; concat joins the context with the arm's "
        "features, or its one-hot id. auto is block without arm features, up to 128 actions.",
    ] = "auto"
    layers: Annotated[int, Meta(ge=1, le=16), "Hidden layers."] = 1
    ridge: Annotated[Positive, "λ: the pull toward the initial weights, and the start of Z."] = 1.0
    network: Annotated[
        str | None, "Your own torch.nn.Module as file.py:Class, which is given the input's length."
    ] = None
    side_rewards: SideRewards = False

    _reads_activations: ClassVar[bool] = True
    _has_narrow_tiles: ClassVar[bool] = True

    def start(self, setup: Setup) -> None:
        if self.encoding == "auto":
            few = max(setup._codebook.features.facets or [len(setup.actions)]) <= _MOST_BLOCKS
            self.encoding = "block" if few and not setup.arm_width else "concat"
        if self.side_rewards:
            self.traits = replace(self.traits, extra_rewards=("side_rewards",))
        if self.network:
            self.traits = replace(self.traits, fixed_actions="a network of your own")
        super().start(setup)

    def _build(self, setup: Setup) -> None:
        kept = self._buffer
        layout = self._layout(len(setup.actions), kept.context_width, kept.arm_width)
        self._blocks, self._f = layout.blocks, self._trainer("f", self._net(layout, setup), setup)
        features = setup._codebook.features
        if self._has_narrow_tiles:
            self.tile_width = features.usual_candidates
        arms = max(layout.blocks, self.tile_width or features.most_candidates)
        self._fit_tile(arms * self._values_per_arm(self._f.net))

    def _fastest_rate(self) -> float:
        """Nothing is known of what a user's module can take."""
        return 0.0 if self.network else super()._fastest_rate()

    def _values_per_arm(self, net: NetworkBase) -> int:
        if not (self._reads_activations or net.writes_activations):
            return _VALUES_OF_A_SCORE
        return net.size // 16 + 1 if net.explicit else net.width

    def _layout(self, actions: int, context: int, arms: int) -> ReluNetwork:
        block = self.encoding == "block"
        one_hot = 0 if block or arms else actions
        shallow = block and actions > 1 and not arms and self.layers == 1
        kind = OneLayerNetwork if shallow else ReluNetwork
        if one_hot > _MOST_BLOCKS and self.layers == 1:
            kind = ManyActionsNetwork
        return kind(context, actions if block else 1, arms, one_hot, self.width, self.layers)

    def _net(self, layout: ReluNetwork, setup: Setup) -> NetworkBase:
        if self.network is None:
            return layout
        from nbreplay.policies.neural.networks.user_module import ModuleNet

        return ModuleNet(self.network, layout, setup.stream("module"))

    def _trainer(self, name: str, net: NetworkBase, setup: Setup) -> Trainer:
        require(
            net.size <= _MOST_WEIGHTS,
            f"its network would have {net.size:,} weights, over the limit of {_MOST_WEIGHTS:,}. "
            "Use encoding=concat, fewer features or a smaller width.",
        )
        self._largest = max(self._largest, net.size)
        stream = setup.stream("weights" if name == "f" else f"weights of {name}")
        return self._keep(name, Trainer(net, net.initial(stream), self.ridge))  # type: ignore[no-any-return]

    def _shown(self, rounds: Rounds) -> Inputs:
        return self._buffer.shown(rounds, self._blocks)

    def _played(self, places: Ints) -> Inputs:
        return self._buffer.inputs(places)

    def _predict(self, rounds: Rounds) -> Floats:
        return self._buffer.in_reward_units(self._f.outputs(self._shown(rounds)))

    def _train(self, steps: int) -> None:
        for places, pace in self._minibatches(steps):
            self._f.step(self._played(places), self._buffer.targets(places), *pace)


@dataclass(kw_only=True)
class GradientPolicy(NeuralPolicy):
    """A policy that measures by the network's gradient how unfamiliar an arm is."""

    covariance: Annotated[
        Literal["diagonal", "full"], "Z. The full one takes 8 bytes for each pair of weights."
    ] = "diagonal"
    memory_gb: Memory = 8.0

    def _build(self, setup: Setup) -> None:
        super()._build(setup)
        self._z = self._confidence("z", self._f.net)

    def _values_per_arm(self, net: NetworkBase) -> int:
        return net.size // 16 + 1 if self.covariance == "full" else super()._values_per_arm(net)

    def _confidence(self, name: str, net: NetworkBase) -> Covariance:
        if self.covariance == "diagonal":
            return self._keep(name, Diagonal(net, self.ridge))  # type: ignore[no-any-return]
        self.traits = replace(self.traits, fixed_actions="a full Z")
        self._largest = max(self._largest, net.size**2)
        return self._keep(name, Full(net, self.ridge, self.memory_gb))  # type: ignore[no-any-return]

    def _mean_and_width(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """[n, K] predicted rewards, and √(gᵀZ⁻¹g/m)."""
        output, squares = self._z.outputs_and_squares(self._f.weights, inputs)
        return self._buffer.in_reward_units(output), np.sqrt(floats(squares))

    def _widen_z(self, newest: int) -> None:
        """Add the newest records' ggᵀ/m, at the current weights."""
        for places in self._buffer.newest(newest):
            self._z.add(self._f.weights, self._played(places))
