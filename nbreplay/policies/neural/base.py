"""What the neural policies share: their parameters, and the schedule of their updates."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from nbreplay.policies.parameters import Count, Positive
from nbreplay.policies.protocol import Choice, Feedback, Rounds, Setup, State

_GROWTH = 50
"""By default an update comes when the rewards have grown by one part in this many."""
_LONGEST_WAIT = 4096
_MOST_BLOCKS = 128
_TILE_VALUES = 1 << 18


@dataclass(kw_only=True)
class NeuralPolicy(ABC):
    encoding: Annotated[
        Literal["auto", "block", "concat"],
        "block gives each action its own first layer; concat joins the context with the arm's "
        "features, or its one-hot id. auto is block without arm features, up to 128 actions.",
    ] = "auto"
    width: Annotated[int, Meta(ge=2, le=8192, multiple_of=2), "Units per hidden layer, m."] = 100
    layers: Annotated[int, Meta(ge=1, le=16), "Hidden layers."] = 1
    ridge: Annotated[Positive, "λ: the pull toward the initial weights, and the start of Z."] = 1.0
    learning_rate: Annotated[Positive, "Adam's, falling as 1/√t after 250 rewards."] = 0.003
    minibatch: Annotated[int, Meta(ge=1, le=65536), "Records per step."] = 128
    steps: Annotated[
        int, Meta(ge=1, le=10000), "Steps per update, plus one per minibatch of new rewards."
    ] = 10
    update_every: Annotated[
        Annotated[int, Meta(ge=1, le=1 << 20)] | None,
        "Rewards between updates; 1 is the papers'. Unset: 2% of those so far, from 1 to 4,096.",
    ] = None
    history: Annotated[Count, "How many recent rewards it trains on, within 128 MB."] = 100_000

    @abstractmethod
    def choose(self, rounds: Rounds) -> Choice: ...

    @abstractmethod
    def _update(self, newest: int, steps: int) -> None:
        """Take in the newest records of the history."""

    def start(self, setup: Setup) -> None:
        from nbreplay.policies.neural.model import OnlineNetwork

        if self.encoding == "auto":
            few = len(setup.actions) <= _MOST_BLOCKS
            self.encoding = "block" if few and not setup.arm_width else "concat"
        self._model = OnlineNetwork(self, setup)
        self._updated_at = np.zeros((), dtype=np.int64)
        arms = len(setup.actions) if self.encoding == "block" else setup._most_candidates
        self._tile = int(np.clip(_TILE_VALUES // (arms * self.width), 2, 256))

    def _patience(self) -> int:
        """How many more rewards it takes before its choices can change."""
        last, history = int(self._updated_at), self._model.history
        wait = self.update_every or max(min(last // _GROWTH, _LONGEST_WAIT, history.capacity), 1)
        return last + wait - history.total

    def learn(self, feedback: Feedback) -> None:
        done, history = 0, self._model.history
        while done < len(feedback):
            records = slice(done, done + self._patience())
            self._model.remember(feedback, records)
            done = records.stop
            if self._patience() == 0:
                newest = history.total - int(self._updated_at)
                with self._model.threads():
                    self._update(newest, self.steps + newest // self.minibatch)
                self._updated_at[...] = history.total

    @property
    def state(self) -> State:
        return self._model.arrays() | {"updated_at": self._updated_at}

    @state.setter
    def state(self, state: State) -> None:
        for name, values in self.state.items():
            values[...] = state[name]
