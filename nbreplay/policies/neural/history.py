"""The most recent rewards, with the network's inputs for them."""

import numpy as np
import torch

from nbreplay.data.arrays import Floats, Ints, Singles
from nbreplay.policies.neural.network import Inputs
from nbreplay.policies.protocol import State


class History:
    """A ring. Record t lies at t modulo the capacity."""

    def __init__(self, capacity: int, context_width: int, arm_width: int) -> None:
        self.capacity = capacity
        self._context = np.zeros((capacity, context_width), dtype=np.float32)
        self._arms = np.zeros((capacity, 1, arm_width), dtype=np.float32)
        self._actions = np.zeros((capacity, 1), dtype=np.int64)
        self._rewards = np.zeros(capacity)
        self._total = np.zeros((), dtype=np.int64)

    @property
    def total(self) -> int:
        """How many records there have ever been."""
        return int(self._total)

    @property
    def rewards(self) -> Floats:
        return self._rewards[: self.total]

    def add(self, context: Singles, arms: Singles, actions: Ints, rewards: Floats) -> None:
        places = np.arange(self.total, self.total + len(rewards)) % self.capacity
        self._context[places], self._arms[places] = context, arms
        self._actions[places], self._rewards[places] = actions, rewards
        self._total += len(rewards)

    def inputs(self, places: Ints) -> Inputs:
        arrays = (self._context, self._arms, self._actions)
        return Inputs(*(torch.from_numpy(values[places]) for values in arrays))

    def arrays(self) -> State:
        names = ("context", "arms", "actions", "rewards", "total")
        return {f"history.{name}": getattr(self, f"_{name}") for name in names}
