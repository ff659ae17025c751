"""What a policy is shown, what it answers, and what it learns from.

n is a number of rounds and K the most candidates that a round can have. Rounds with fewer are
padded, and whatever a policy says about the padding is ignored.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from nbreplay.arrays import Array, Floats, Ints, Mask, constant, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.codebook import Codebook
from nbreplay.data.features.sparse_rounds import SparseRounds
from nbreplay.kernels.random import Stream


@dataclass(frozen=True)
class Setup:
    """The log's dimensions, which a learner's `start` is given before the first round.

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
    _device: str
    _codebook: Codebook = field(repr=False)

    @classmethod
    def _of(cls, codebook: Codebook, seed: int, rows: int, device: str) -> "Setup":
        return cls(
            actions=codebook.actions.ids.to_list(),
            users=codebook.user_count,
            context_width=codebook.features.context.width,
            arm_width=codebook.features.own_arm_width + codebook.items.shape[1],
            _seed=seed,
            _rows=rows,
            _device=device,
            _codebook=codebook,
        )

    def stream(self, name: str) -> Stream:
        """Noise for the policy's own use, such as initial weights."""
        return Stream(self._seed, f"policy/{name}")


@dataclass(frozen=True)
class Rounds:
    """The n rounds that a learner's `choose` is given. The arrays are read-only.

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
    _sparse: SparseRounds | None = None

    @classmethod
    def _of(cls, batch: Batch, sparse: SparseRounds | None = None) -> "Rounds":
        arrays = batch.row, batch.context, batch.candidates, batch.user, batch.count
        return cls(*arrays, batch.arm_lists, batch.items, sparse)

    def _take(self, rows: slice | Ints) -> "Rounds":
        arrays = self.row, self.context, self.candidates, self.user, self._count, self._arm_lists
        sparse = self._sparse and self._sparse.take(rows)
        return Rounds(*(read_only(array[rows]) for array in arrays), self._items, sparse)  # type: ignore[call-arg, arg-type]

    def _of_width(self, width: int | None) -> "Rounds":
        """Padded to so many candidates, or cut there."""
        if width is None or width == self.candidates.shape[1]:
            return self
        more = max(width - self.candidates.shape[1], 0)
        candidates = np.pad(self.candidates[:, :width], ((0, 0), (0, more)), constant_values=-1)
        arms = np.pad(self._arm_lists[:, :width], ((0, 0), (0, more), (0, 0)))
        count = read_only(np.minimum(self._count, width))
        return replace(
            self, candidates=read_only(candidates), _count=count, _arm_lists=read_only(arms)
        )

    def _tile(self, index: int, size: int, width: int | None = None) -> tuple["Rounds", int, int]:
        """The tile that holds a round, the index at which it starts, and its end among these.

        Matrix products round differently at different shapes, so a tile always has the same
        shape and starts at a multiple of its size. Where the rounds end first, one is repeated.
        A round with more than `width` candidates is a tile of its own.
        """
        if width and self._count[index] > width:
            alone = self._take(slice(index, index + 1))
            return alone._of_width(int(self._count[index])), index, index + 1
        first, n = index - int(self.row[index]) % size, len(self)
        whole, end = first >= 0 and first + size <= n, min(first + size, n)
        rows = slice(first, end) if whole else np.arange(first, first + size).clip(0, n - 1)
        if width and (is_wide := self._count[index:end] > width).any():
            end = index + int(is_wide.argmax())
        return self._take(rows)._of_width(width), first, end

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
        return read_only(np.concatenate([self._arm_lists, self._items[self.candidates]], axis=2))


@dataclass(frozen=True)
class Feedback:
    """The rewards that a learner's `learn` is given: n records, each one reward for one action.

    A round that plays several actions, or shows the rewards of others, is several records with
    the same `rounds.row`.

    Attributes:
        rounds: what the policy was shown.
        played: [n] the action's place among the round's candidates.
        reward: [n].
        facet_rewards: [n, facets] NaN where unseen; None unless the policy reads them.
    """

    rounds: Rounds
    played: Ints
    reward: Floats
    facet_rewards: Floats | None = None

    def __len__(self) -> int:
        return len(self.played)

    @property
    def action(self) -> Ints:
        """[n] indices into `Setup.actions`."""
        return self.rounds.candidates[np.arange(len(self)), self.played]


class Outcomes(NamedTuple):
    """What n rows can teach: their rewards, and `Batch.side_rewards` and `facet_rewards`.

    Attributes:
        drawn: [n, K] under completed replay, a reward for each candidate. A learner is then taught
            that of its own choice. Otherwise K is 0, and it is taught the logged action's `reward`.
        logged: [n] the logged action's place, to which `facets` belong.
    """

    reward: Floats
    side: Floats
    facets: Floats
    drawn: Floats
    logged: Ints

    @classmethod
    def of(cls, batch: Batch, wanted: Collection[str], drawn: Floats | None = None) -> "Outcomes":
        nothing = read_only(np.zeros((len(batch), 0)))
        return cls(
            reward=batch.reward,
            side=batch.side_rewards if "side_rewards" in wanted else nothing,
            facets=batch.facet_rewards if "facet_rewards" in wanted else nothing,
            drawn=nothing if drawn is None else drawn,
            logged=batch.logged,
        )

    @classmethod
    def plain(cls, reward: Floats) -> "Outcomes":
        nothing, places = read_only(np.zeros((len(reward), 0))), constant(0, len(reward))
        return cls(read_only(reward), side=nothing, facets=nothing, drawn=nothing, logged=places)

    def played(self, logged: Ints, chosen: Ints) -> Ints:
        """Which of the two a learner is taught about."""
        return chosen if self.drawn.shape[1] else logged

    def of_played(self, played: Ints, rows: Ints) -> tuple[Floats, Floats]:
        """The reward and the facets' rewards of these rows' actions."""
        if not self.drawn.shape[1]:
            return self.reward[rows], self.facets[rows]
        is_logged = (played[rows] == self.logged[rows])[:, None]
        return self.drawn[rows, played[rows]], np.where(is_logged, self.facets[rows], np.nan)

    @property
    def records(self) -> Ints:
        """[n] how many rewards each row shows."""
        return np.asarray(1 + np.count_nonzero(~np.isnan(self.side), axis=1))

    def feedback(self, rounds: Rounds, played: Ints, rows: Ints) -> Feedback:
        """Each row's own reward, and then its side rewards."""
        (reward, facets), played = self.of_played(played, rows), played[rows]
        if self.side.shape[1]:
            seen = np.column_stack([reward, self.side[rows]])
            at, column = np.nonzero(~np.isnan(seen))
            rows, reward, facets = rows[at], seen[at, column], facets[at]
            played = np.where(column == 0, played[at], column - 1)
        by_facet = read_only(facets) if facets.shape[1] else None
        return Feedback(rounds._take(rows), read_only(played), read_only(reward), by_facet)


@dataclass(frozen=True)
class Greedy:
    """The choice of the greatest `estimate + bonus`, or with probability `epsilon` of any.

    Both are [n, K]. Ties share the probability equally.
    """

    estimate: ArrayLike
    bonus: ArrayLike = 0.0
    epsilon: float = 0.0


@dataclass(frozen=True)
class Gaussian:
    """The choice of the greatest of the random scores `mean + sd·z + loadings @ z′`.

    `mean` and `sd` are [n, K], and z has an independent standard normal per candidate.
    `loadings`, [n, K, D], correlates the scores through D standard normals z′ that they share.
    """

    mean: ArrayLike
    sd: ArrayLike
    loadings: ArrayLike | None = None


@dataclass(frozen=True)
class Probabilities:
    """The choice of each candidate with the probability in `values`, [n, K]."""

    values: ArrayLike


@dataclass(frozen=True)
class BetaScores:
    """The choice of the greatest of independent Beta scores, with these means and deviations."""

    mean: ArrayLike
    sd: ArrayLike


Choice = Greedy | Gaussian | Probabilities | BetaScores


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


@runtime_checkable
class Actor(Protocol):
    """A fixed policy for continuous actions."""

    columns: Any
    """The names of the log's columns that it needs."""

    def act(self, frame: pl.DataFrame) -> ArrayLike:
        """A number for each row of `frame`, which is a round."""


@runtime_checkable
class ListRanker(Protocol):
    """A fixed policy that lists actions in order."""

    columns: Any
    """The names of the log's columns that it needs."""

    def rank(self, frame: pl.DataFrame) -> Any:
        """A list of action ids, the best first, for each row of `frame`, which is a round.

        The actions on offer are in the column `candidates`. A list may leave some out.
        """


State = dict[str, Array]
