"""The offline learners by name, and their training toward one target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.features.sparse_rounds import SparseRounds
from nbreplay.errors import require, require_choice
from nbreplay.learning import objectives
from nbreplay.learning.ascent import Ascent, Fit, Schedule
from nbreplay.learning.examples import Target
from nbreplay.learning.gradients import first_weights
from nbreplay.learning.sparse import BITS, SparseRows
from nbreplay.learning.store import RowStore
from nbreplay.learning.tree import TreeGrower
from nbreplay.learning.tree_features import TreeFeatures
from nbreplay.policies.learned.policies import (
    LearnedPolicy,
    LearnedScores,
    LearnedSparse,
    LearnedTree,
)
from nbreplay.policies.learned.towers import Weights

GREEDY, TREE, SPARSE = "greedy", "tree", "sparse"
_OBJECTIVES = {
    GREEDY: objectives.likelihood,
    "dr": objectives.doubly_robust,
    "ips": objectives.ips,
    "smoothing": objectives.smoothing,
}
_FORMS = ("linear", "network")
LEARNERS = (*(f"{name}-{form}" for name in _OBJECTIVES for form in _FORMS), TREE, SPARSE)
_OF_MODELS = {
    "linear": Schedule(rate=0.02, decay=0.01, warm_up=1000, patience=400, most_checks=60),
    "network": Schedule(rate=0.005, decay=0.1, warm_up=500, patience=600, most_checks=60),
}
_OF_POLICIES = {
    "linear": Schedule(rate=0.02, decay=0.01, warm_up=200, patience=200, most_checks=20),
    "network": Schedule(rate=0.002, decay=0.1, warm_up=100, patience=200, most_checks=20),
}


def parse_learners(names: str | Sequence[str] | None) -> list[str]:
    """An objective's name stands for both of its forms."""
    asked = [names] if isinstance(names, str) else LEARNERS if names is None else names
    wanted = [str(name).strip().lower() for name in asked]
    require(bool(wanted), "name at least one --learner, or leave that out.")
    for name in wanted:
        require_choice("learner", name, [*_OBJECTIVES, *LEARNERS])
    return [name for name in LEARNERS if name in wanted or name.partition("-")[0] in wanted]


@dataclass(frozen=True)
class Trained:
    """A learner's policy. A tree comes with the number of `rows` that end at each node.

    A policy that reads `sparse` features comes with those of the validation rows.
    """

    learner: str
    policy: LearnedPolicy
    rows: Floats | None = None
    sparse: SparseRounds | None = None


@dataclass
class Trainer:
    """The learners' training toward one target.

    A gradient learner starts from the reward model of its form, which spares it the local optima
    in which a softmax ignores some actions.
    """

    store: RowStore
    sparse: SparseRows
    target: Target
    features: TreeFeatures
    slots: int
    depth: int
    seed: int
    _fits: dict[str, Fit] = field(default_factory=dict)

    def train(self, learner: str, on_all_rows: bool = False) -> Trained:
        """Without the validation rows, or else again with them, for as many passes."""
        policy: LearnedPolicy
        if learner == SPARSE:
            policy = LearnedSparse(BITS)
            policy.adopt(self.sparse.fit(self.target, on_all_rows), self.store.items)
            return Trained(learner, policy, sparse=None if on_all_rows else self.sparse.validation)
        if learner == TREE:
            grower = TreeGrower(self.store, self.target, self.features, on_all_rows)
            policy, (state, rows) = LearnedTree(), grower.grow(self.depth)
        else:
            weights = self._on_all_rows(learner) if on_all_rows else self.fit(learner).weights
            policy, state, rows = LearnedScores(), self._state(learner, weights), None
        policy.adopt(state, self.store.items)
        return Trained(learner, policy, rows)

    def fit(self, learner: str) -> Fit:
        if learner not in self._fits:
            name, _, form = learner.partition("-")
            start = self._blank(form) if name == GREEDY else self.fit(f"{GREEDY}-{form}").weights
            self._fits[learner] = self._ascent(learner).until_best(start)
        return self._fits[learner]

    def _on_all_rows(self, learner: str) -> Weights:
        name, _, form = learner.partition("-")
        start = self._blank(form) if name == GREEDY else self._on_all_rows(f"{GREEDY}-{form}")
        # With no step at all, a model would know no action from another.
        return self._ascent(learner).on_all_rows(
            start, max(self.fit(learner).steps, name == GREEDY)
        )

    def _ascent(self, learner: str) -> Ascent:
        name, _, form = learner.partition("-")
        schedule = (_OF_MODELS if name == GREEDY else _OF_POLICIES)[form]
        objective = _OBJECTIVES[name]
        if name == GREEDY and self.store.is_complete:
            objective = objectives.likelihood_of_all
        return Ascent(self.store, self.target, objective, schedule, self.seed)

    def _blank(self, form: str) -> Weights:
        """A model that predicts the mean reward."""
        rows, (actions, items) = self.store.validation, self.store.items.shape
        widths = {"context": rows["context"].shape[1], "items": items}
        widths["arms"] = rows["arm_lists"].shape[2]
        w = first_weights(widths, actions, form == "network", np.random.default_rng(self.seed))
        mean = (self.target.mean * self.store.rows + 0.5) / (self.store.rows + 1)
        w["items.out"][-1, -1], w["slots"] = math.log(mean / (1 - mean)), np.zeros(self.slots)
        return {name: values.astype(np.float32) for name, values in w.items()}

    def _state(self, learner: str, weights: Weights) -> Weights:
        state, target = weights | {"played": self.store.played}, self.target
        # The slots' effects explain rewards in training. The scores are those of the top slot.
        state["items.out"] = state["items.out"].copy()
        state["items.out"][-1, -1] += state.pop("slots")[0]
        if learner.startswith(GREEDY):
            state["range"] = np.array([target.low, target.high])
            state["costs"] = target.costs * (target.high - target.low)
        return state
