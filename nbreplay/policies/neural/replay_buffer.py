"""The most recent rewards with their inputs, both standardised, and minibatches of them."""

import math
from collections.abc import Mapping

import numpy as np

from nbreplay.arrays import Array, Floats, Ints, Singles, read_only
from nbreplay.policies.neural.networks.base import Inputs
from nbreplay.policies.neural.networks.device import Tensor, floats, tensor
from nbreplay.policies.neural.networks.kernels import standardise
from nbreplay.policies.protocol import Feedback, Rounds, Setup, State

_LARGEST_INPUT = 10.0
"""Standardised inputs are cut here, so that one outlier cannot undo the training."""
_MOST_VALUES = 1 << 25
_CHUNK = 256


class ReplayBuffer:
    """The recent records, in a ring: record t lies at t modulo the capacity.

    Args:
        notes: the widths of further columns that a policy keeps with each record.

    Attributes:
        columns: `context`, `arms`, `actions`, `user`, `rewards` and the notes.
        context_width, arm_width: of the inputs. The context has gained a constant.
    """

    def __init__(self, setup: Setup, most: int, fewest: int, notes: Mapping[str, int]) -> None:
        self.context_width, self.arm_width = setup.context_width + 1, setup.arm_width
        self._scalings, self._draws = setup._codebook.scalings(), setup.stream("minibatches")
        self._shrink = 1 / math.sqrt(1 + sum(scaling.power for scaling in self._scalings))
        width = self.context_width + self.arm_width + sum(notes.values())
        self.capacity = size = max(min(most, _MOST_VALUES // width), fewest)
        self.columns: dict[str, Array] = {
            "context": np.zeros((size, self.context_width), np.float32),
            "arms": np.zeros((size, 1, self.arm_width), np.float32),
            "actions": np.zeros((size, 1), np.int64),
            "user": np.zeros(size, np.int64),
            "rewards": np.zeros(size),
        }
        self.columns |= {name: np.zeros((size, n), np.float32) for name, n in notes.items()}
        self._total, self._moments = np.zeros((), np.int64), np.array([0.0, 1.0])

    def __len__(self) -> int:
        return min(self.total, self.capacity)

    @property
    def total(self) -> int:
        """How many records there have ever been."""
        return int(self._total)

    @property
    def rewards(self) -> Floats:
        return self.columns["rewards"][: self.total]

    @property
    def center(self) -> float:
        return float(self._moments[0])

    @property
    def scale(self) -> float:
        return float(self._moments[1])

    def expected_bytes(self, training_rows: float) -> float:
        filled = min(training_rows / self.capacity, 1)
        return sum(each.nbytes for each in self.columns.values()) * filled

    def rescale(self) -> bool:
        """Take the rewards' mean and deviation anew. False while they are all alike."""
        rewards = self.rewards
        varied = bool(rewards.min() < rewards.max())
        center = rewards.mean() if varied else rewards[0]
        self._moments[:] = center, rewards.std() if varied else max(abs(center), 1.0)
        return varied

    def in_reward_units(self, output: Tensor) -> Floats:
        return self.center + self.scale * floats(output)

    def _scaled(self, context: Floats, arms: Floats) -> tuple[Singles, Singles]:
        """With a constant added, and a squared length that averages 1, as the papers assume."""
        with_constant = np.full((len(context), self.context_width), self._shrink, np.float32)
        scaled = with_constant, np.empty(arms.shape, np.float32)
        for values, by, out in zip((context, arms), self._scalings, scaled, strict=True):
            if values.size:
                rows = values.size // values.shape[-1]
                given = map(read_only, (values.reshape(rows, -1), by.center, by.scale))
                standardise(*given, _LARGEST_INPUT, self._shrink, out.reshape(rows, -1))  # type: ignore[call-arg, arg-type]
        return scaled

    def shown(self, rounds: Rounds, blocks: int = 1) -> Inputs:
        context, arms = map(tensor, self._scaled(rounds.context, rounds.arm_features))
        candidates = rounds.candidates
        if blocks == candidates.shape[1] > 1 and (candidates == np.arange(blocks)).all():
            return Inputs(context, arms, None)
        return Inputs(context, arms, tensor(np.maximum(candidates, 0)))

    def add(self, feedback: Feedback, records: slice, **notes: Array) -> None:
        rounds, rows = feedback.rounds, np.arange(len(feedback))[records][-self.capacity :]
        arms = rounds.arm_features[rows, feedback.played[rows], None]
        new: dict[str, Array] = dict(
            zip(("context", "arms"), self._scaled(rounds.context[rows], arms), strict=True)
        )
        given: dict[str, Array] = {
            "actions": feedback.action[:, None],
            "rewards": feedback.reward,
        } | notes
        new |= {name: values[rows] for name, values in (given | {"user": rounds.user}).items()}
        self._total += len(feedback.reward[records])
        places = np.arange(self.total - len(rows), self.total) % self.capacity
        for name, values in new.items():
            self.columns[name][places] = values

    def newest(self, count: int) -> list[Ints]:
        """The last records' places, in chunks that are small enough to work on."""
        places = np.arange(self.total - min(count, self.capacity), self.total) % self.capacity
        return np.array_split(places, -(-len(places) // _CHUNK))

    def minibatches(self, steps: int, size: int) -> Ints:
        return (self._draws.uniform(self.total, steps, size) * len(self)).astype(np.int64)

    def column(self, name: str, places: Ints) -> Tensor:
        return tensor(self.columns[name].take(places, axis=0))

    def inputs(self, places: Ints) -> Inputs:
        return Inputs(*(self.column(name, places) for name in ("context", "arms", "actions")))

    def targets(self, places: Ints) -> Tensor:
        return tensor((self.columns["rewards"][places] - self.center) / self.scale)

    def parts(self, whole: bool) -> State:
        used = {name: v[: None if whole else self.total] for name, v in self.columns.items()}
        return used | {"total": self._total, "moments": self._moments}
