"""What a policy is shown, what it answers, and what it learns from.

n is a number of rounds and K the most candidates that a round can have. Rounds with fewer are
padded, and whatever a policy says about the padding is ignored.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from nbreplay.data.arrays import Array, Floats, Ints, Mask, frozen
from nbreplay.data.batch import Batch
from nbreplay.data.encoding import Scaling
from nbreplay.policies.draws import Stream


@dataclass(frozen=True)
class Setup:
    """The log's dimensions, given once before the first round.

    Attributes:
        actions: the ids, in the order of the indices that stand for them.
        users: how many there are; 0 in a log without users.
        context_width: d. A log without a context has the constant 1.
        arm_width: e; 0 in a log without arm features.
    """

    actions: list[Any]
    users: int
    context_width: int
    arm_width: int
    _seed: int
    _rows: int
    _most_candidates: int
    _item_width: int
    _has_context: bool
    _has_constant: bool
    _scalings: Callable[[], tuple[Scaling, Scaling]] = field(repr=False)

    def stream(self, name: str) -> Stream:
        """Noise for the policy's own use, such as initial weights."""
        return Stream(self._seed, f"policy/{name}")


@dataclass(frozen=True)
class Rounds:
    """Everything that a policy may see when it chooses. The arrays are read-only.

    Attributes:
        row: [n] each round's number in the log.
        context: [n, d].
        candidates: [n, K] indices into `Setup.actions`, then -1.
        user: [n] the user's index.
    """

    row: Ints
    context: Floats
    candidates: Ints
    user: Ints
    _count: Ints
    _arm_lists: Floats
    _items: Floats

    @classmethod
    def _of(cls, batch: Batch, rows: slice | Ints = slice(None)) -> "Rounds":
        arrays = (
            batch.row,
            batch.context,
            batch.candidates,
            batch.user,
            batch.count,
            batch.arm_lists,
        )
        return cls(*(frozen(array[rows]) for array in arrays), batch.items)  # type: ignore[call-arg, arg-type]

    def __len__(self) -> int:
        return len(self.row)

    @property
    def offered(self) -> Mask:
        """[n, K] false for the padding."""
        return self.candidates >= 0

    @cached_property
    def arm_features(self) -> Floats:
        """[n, K, e] each candidate's features from the log, then from the item table."""
        if not self._items.shape[1]:
            return self._arm_lists
        return frozen(np.concatenate([self._arm_lists, self._items[self.candidates]], axis=2))


@dataclass(frozen=True)
class Feedback:
    """n records, each one reward for one action.

    A round that plays several actions, or shows the rewards of others, is several records with
    the same `rounds.row`.

    Attributes:
        rounds: what the policy was shown.
        played: [n] the action's place among the round's candidates.
        reward: [n].
    """

    rounds: Rounds
    played: Ints
    reward: Floats

    def __len__(self) -> int:
        return len(self.played)

    @property
    def action(self) -> Ints:
        """[n] indices into `Setup.actions`."""
        return self.rounds.candidates[np.arange(len(self)), self.played]


@dataclass(frozen=True)
class Greedy:
    """Play the greatest `estimate + bonus`, or with probability `epsilon` any candidate.

    Both are [n, K]. Ties share the probability equally.
    """

    estimate: ArrayLike
    bonus: ArrayLike = 0.0
    epsilon: float = 0.0


@dataclass(frozen=True)
class Gaussian:
    """Play the greatest of the random scores `mean + sd·z + loadings @ z′`.

    `mean` and `sd` are [n, K], and z has an independent standard normal per candidate.
    `loadings`, [n, K, D], correlates the scores through D standard normals z′ that they share.
    """

    mean: ArrayLike
    sd: ArrayLike
    loadings: ArrayLike | None = None


@dataclass(frozen=True)
class Probabilities:
    """Play each candidate with the probability in `values`, [n, K]."""

    values: ArrayLike


Choice = Greedy | Gaussian | Probabilities


@runtime_checkable
class Learner(Protocol):
    """A policy that learns. It draws no random numbers, and only `learn` changes it.

    It keeps all that it has learned in an attribute `state`, a dict of arrays by name. One that
    groups its users may have a method `cluster(rounds)`, which gives a number for each round.
    """

    def start(self, setup: Setup) -> None: ...

    def choose(self, rounds: Rounds) -> Choice: ...

    def learn(self, feedback: Feedback) -> None: ...


@runtime_checkable
class Ranker(Protocol):
    """A fixed policy that scores raw columns."""

    columns: Any
    """The names of the columns that it needs, from the log or the item table."""

    def score(self, frame: pl.DataFrame) -> ArrayLike | Choice:
        """A score for each row of `frame`, which has a row per round and candidate.

        The candidate's id is in the column `candidate`.
        """


State = dict[str, Array]
