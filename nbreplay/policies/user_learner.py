"""The adapter between a user's learner and the engine."""

from dataclasses import replace
from typing import Any

import numpy as np

from nbreplay.arrays import Ints
from nbreplay.policies.base import Traits
from nbreplay.policies.blocks import BlockPolicy
from nbreplay.policies.protocol import Choice, Feedback, Learner, Outcomes, Rounds, Setup, State
from nbreplay.policies.state import restore, state_of


class UserLearner(BlockPolicy):
    """A user's class with `start`, `choose` and `learn`, and perhaps `cluster`, as a policy."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    @property
    def owner(self) -> Any:
        return self._learner

    def start(self, setup: Setup) -> None:
        self._learner.start(setup)
        self.tile_width = setup._codebook.features.full_width
        self.traits = Traits(finds_clusters=callable(getattr(self.owner, "cluster", None)))
        self.network = getattr(self.owner, "network", None)

    def choose(self, rounds: Rounds) -> Choice:
        return self._learner.choose(rounds)

    def learn(self, feedback: Feedback) -> None:
        width = self.tile_width and max(self.tile_width, feedback.rounds.candidates.shape[1])
        self._learner.learn(replace(feedback, rounds=feedback.rounds._of_width(width)))

    def cluster(self, rounds: Rounds) -> Any:
        return self.owner.cluster(rounds)

    def teach(
        self, rounds: Rounds, outcomes: Outcomes, played: Ints, rows: Ints, impression: Ints
    ) -> None:
        """One impression at a time, as it would learn online."""
        starts = np.flatnonzero(np.diff(impression[rows])) + 1 if len(rows) > 1 else ()
        for some in np.split(rows, starts) if len(starts) else [rows]:
            super().teach(rounds, outcomes, played, some, impression)

    @property
    def state(self) -> State:
        return state_of(self._learner)

    @state.setter
    def state(self, state: State) -> None:
        self.owner.state = state

    def load_state(self, state: State, growth: set[tuple[int, int]]) -> None:
        """An array whose axes have grown with the actions or users keeps its fresh last entries."""
        fresh = self.state
        for name in state.keys() & fresh.keys():
            axes = set(zip(state[name].shape, fresh[name].shape, strict=False))
            if axes & growth and all(pair in growth or pair[0] == pair[1] for pair in axes):
                grown = {name: fresh[name].copy()}
                restore(grown, state)
                state |= grown
        self.state = state
