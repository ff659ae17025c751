"""Policies that play their greatest learned score, dense or sparse, or follow a tree."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Array, Floats
from nbreplay.data.features.encoding import Scaling
from nbreplay.policies.base import LearningPolicy, Traits
from nbreplay.policies.learned.towers import (
    Inputs,
    activations,
    arm_products,
    products,
    vectors,
)
from nbreplay.policies.protocol import Feedback, Greedy, Outcomes, Rounds, Setup, State
from nbreplay.policies.sampling.choices import sample_all
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.policies.sparse.regression import SparseRegression

_CHUNK_VALUES = 1 << 21


class Standardiser:
    """What standardises a log's features, as it did for the training rows."""

    def __init__(self, scalings: tuple[Scaling, Scaling], items: Floats) -> None:
        self._context, arms = scalings
        own = len(arms.center) - items.shape[1]
        self._center, self._scale = arms.center[:own], arms.scale[:own]
        self.items = (items - arms.center[own:]) / arms.scale[own:]

    def __call__(self, context: Floats, candidates: Array, arm_lists: Floats) -> Inputs:
        arms = (arm_lists - self._center) / self._scale if arm_lists.size else arm_lists
        return Inputs(self._context(context), candidates, arms, self.items)


class LearnedPolicy(LearningPolicy):
    """A policy whose `state` was fitted offline. It plays the greatest of its scores."""

    traits = Traits(is_frozen=True)

    def start(self, setup: Setup) -> None:
        self._standardise = Standardiser(setup._codebook.scalings(), setup._codebook.items)

    def load_state(self, state: State, growth: set[tuple[int, int]]) -> None:
        self.adopt(state, self._standardise.items)

    @abstractmethod
    def adopt(self, state: State, items: Array) -> None:
        """Take a state, for as many actions as the standardised item table has rows."""

    @abstractmethod
    def values(self, inputs: Inputs) -> Floats:
        """[n, K] its scores."""

    def choose(self, rounds: Rounds) -> Greedy:
        inputs = self._standardise(rounds.context, rounds.candidates, rounds._arm_lists)
        return Greedy(self.values(inputs._replace(sparse=rounds._sparse)))

    def learn(self, feedback: Feedback) -> None:
        """It is frozen."""

    def replay(self, rounds: Rounds, outcomes: Outcomes, plan: ReplayPlan, out: Decisions) -> None:
        sample_all(self.choose(rounds), rounds.candidates.shape[1], plan, out)


def _padded(values: Array, actions: int, fill: float) -> Array:
    """With a row for each new action too."""
    out = np.full((actions, *values.shape[1:]), fill, np.float64)
    out[: len(values)] = values
    return out


@dataclass
class LearnedScores(LearnedPolicy):
    """Scores of the form in `towers.py`.

    Its state has the weights, and `played`: whether training showed each action. Without features
    of the actions, one that it did not show comes last. A reward model also has `range`, which
    turns its log-odds into rewards, and `costs`, of which the last is that of a new action.
    """

    def adopt(self, state: State, items: Array) -> None:
        self.state = state
        self._weights = w = {name: values.astype(np.float64) for name, values in state.items()}
        own = _padded(w["actions"], len(items), 0.0)
        self._actions = own + vectors(activations(w, "items", items)) @ w["items.out"]
        unknown = _padded(w["played"], len(items), 0.0) == 0
        self._unknown = unknown if unknown.any() and not (items.size or "arms.out" in w) else None
        if "range" in w:
            self._costs = _padded(w["costs"][:-1], len(items), w["costs"][-1])

    def values(self, inputs: Inputs) -> Floats:
        rows, width = inputs.candidates.shape
        step = max(_CHUNK_VALUES // (width * self._actions.shape[1]), 1)
        if rows <= step:
            return self._values(*inputs[:3])
        parts = (slice(start, start + step) for start in range(0, rows, step))
        return np.concatenate([self._values(*(e[part] for e in inputs[:3])) for part in parts])

    def _values(self, context: Array, candidates: Array, arm_lists: Array) -> Floats:
        w = self._weights
        rounds = vectors(activations(w, "context", context))
        scores = products(rounds, self._actions, candidates)
        if "arms.out" in w:
            scores += arm_products(w, rounds, vectors(activations(w, "arms", arm_lists)))
        if "range" in w:
            low, high = w["range"]
            chance = np.exp(-np.logaddexp(0, -scores))
            scores = low + (high - low) * chance - self._costs[candidates]
        if self._unknown is not None:
            scores = np.where(self._unknown[candidates], -np.inf, scores)
        return scores


@dataclass
class LearnedSparse(LearnedPolicy):
    """The estimates of a sparse regression, less the actions' costs.

    Its state is the regression's, with `range` and `costs` as in `LearnedScores`, and `played`. If
    the actions have no features, `played` says which of them training showed, and the others come
    last. Otherwise it is empty.
    """

    bits: int

    traits = Traits(is_frozen=True, reads_sparse=True)

    def adopt(self, state: State, items: Array) -> None:
        self.state, self._regression = state, SparseRegression.empty(self.bits)
        self._regression.load(state)
        self._costs = _padded(state["costs"][:-1], len(items), state["costs"][-1])
        if len(state["played"]):
            self._costs[_padded(state["played"], len(items), 0.0) == 0] = np.inf

    def values(self, inputs: Inputs) -> Floats:
        assert inputs.sparse is not None
        (low, high), shares = self.state["range"], np.zeros(inputs.candidates.shape)
        self._regression.predict(inputs.sparse, np.arange(len(shares)), shares)
        return np.asarray(low + (high - low) * shares - self._costs[inputs.candidates])


@dataclass
class LearnedTree(LearnedPolicy):
    """A tree on the context. Each leaf ranks the actions.

    Node i has the children 2i + 1, for values of its `feature` up to its `threshold`, and 2i + 2.
    A leaf has the feature −1, and a row of `values`.
    """

    def adopt(self, state: State, items: Array) -> None:
        self.state = state
        self._values = _padded(state["values"].T, len(items), -np.inf).T

    def values(self, inputs: Inputs) -> Floats:
        node = leaves(self.state["feature"], self.state["threshold"], inputs.context)
        return np.asarray(self._values[node[:, None], inputs.candidates])


def leaves(feature: Array, threshold: Array, context: Array) -> Array:
    """[n] the node at which each row ends."""
    node, rows = np.zeros(len(context), np.int64), np.arange(len(context))
    for _ in range(len(feature).bit_length() - 1):
        asked = feature[node]
        node += (asked >= 0) * (node + 1 + (context[rows, asked] > threshold[node]))
    return node
