"""From the training rows to one policy, ready to be stored."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.codebook import Codebook
from nbreplay.data.log import Log
from nbreplay.data.overlap import sketch
from nbreplay.data.sparse import gains_from_sparse
from nbreplay.errors import require
from nbreplay.estimators.models.base import one_thread
from nbreplay.estimators.models.propensities import estimate_propensities
from nbreplay.estimators.models.registry import parse_reward_model
from nbreplay.inspection.labels import require_random_labels
from nbreplay.learning.examples import Target
from nbreplay.learning.learners import LEARNERS, SPARSE, TREE, Trained, Trainer
from nbreplay.learning.outcomes import TrainingOutcomes
from nbreplay.learning.selection import GuardrailSearch, best_learner
from nbreplay.learning.sparse import SparseRows
from nbreplay.learning.store import RowStore, require_room
from nbreplay.learning.tree import MOST_ACTIONS
from nbreplay.learning.tree_features import Rule, TreeFeatures
from nbreplay.policies.registry import built_in_name
from nbreplay.policies.saved import PolicyRecord, StoredPolicy
from nbreplay.policies.specs import settings
from nbreplay.replay.engine.seen import seen_in_training
from nbreplay.replay.options import Options
from nbreplay.replay.progress import Begin

_SAMPLE_ROWS = 20_000
_ACTIONS_OF_A_RULE = 3


@dataclass(frozen=True)
class Training:
    """The chosen policy, the learners that were `tried`, and its rules if it is a tree."""

    stored: StoredPolicy
    tried: list[str]
    rules: list[Rule]


def usable_learners(log: Log, learners: list[str]) -> list[str]:
    """Of all learners, those that suit the log. It refuses a log that none can learn from."""
    require(
        not log.layout.continuous,
        f"{log.name}: learn needs actions from a list, and these are continuous. Judge policies "
        "of your own with `evaluate`.",
    )
    require(
        not log.layout.has_pairs,
        f"{log.name}: learn needs the rewards of single actions, and these rows are pairs. Use "
        "`evaluate --policy dueling-ts --holdout 0.3 --greedy --save-policy FILE`.",
    )
    log.require_actions("learn")
    if learners == list(LEARNERS) and not gains_from_sparse(log):
        learners = [name for name in learners if name != SPARSE]
    elif learners == list(LEARNERS) and not log.layout.has_dense_features:
        learners = [SPARSE]
    log.require_features("learn", reads_sparse=learners == [SPARSE])
    require(
        log.layout.has_slot_propensities,
        f"{log.name}: learn needs each action's probability in its own slot, and the log has only "
        "those of slates. Name that column with --map propensity=COLUMN.",
    )
    require(
        not log.has_too_many_pairs,
        f"{log.name}: learn scores every action for every row, and there are too many. Give each "
        "row a column of candidates, or use fewer rows with --where.",
    )
    usable = [name for name in learners if name != TREE or len(log.actions) <= MOST_ACTIONS]
    if log.layout.is_full_information and len(usable) > 1:
        # These two see only one drawn action of each row, so they can add nothing to dr.
        usable = [name for name in usable if not name.startswith(("ips", "smoothing"))] or usable
    require(
        bool(usable),
        f"{log.name}: a tree takes at most {MOST_ACTIONS} actions, and the log has "
        f"{len(log.actions):,}. Use another --learner.",
    )
    return usable


def train(
    log: Log, learners: list[str], depth: int, options: Options, folder: Path, begin: Begin
) -> Training:
    """`log` has the training rows alone, and `folder` is scratch space."""
    estimation, learning = options.estimation, options.learning
    require_room(log, 1 + len(estimation.guardrails or ()), folder)
    if log.layout.needs_logger_model:
        estimate_propensities(log)
    require_random_labels(log)
    model = parse_reward_model(estimation.reward_model, learning.device).suited_to(log)
    outcomes = TrainingOutcomes(log, model, estimation.reward_range, estimation.guardrails or {})
    rows, seed = log.statistics.rows, learning.seed % 2**63
    advance = begin(rows * (len(learners) + 2))
    store = RowStore(log, outcomes, folder, seed, advance)
    sample = next(store.chunks(with_validation=True, size=_SAMPLE_ROWS))["context"]
    features = TreeFeatures(log.context_encoder, log.scalings[0], sample)
    targets, sparse = _Targets(log, outcomes, store), SparseRows(log, outcomes, store)

    def trainer_for(weights: Floats) -> Trainer:
        target, slots = targets.mixed(weights), log.statistics.slots
        return Trainer(store, sparse, target, features, slots, depth, seed)

    with one_thread():
        trainer = trainer_for(np.zeros(len(outcomes) - 1))
        learner = best_learner(trainer, learners, learning.floor, lambda: advance(rows))
        if slacks := targets.slacks():
            trainer = GuardrailSearch(trainer_for, slacks, learning.floor).within(trainer, learner)
        trained = trainer.train(learner, on_all_rows=True)
    return Training(_stored(log, trained, seed), learners, _rules(log, trained, features))


class _Targets:
    """The maker of the targets that a log's outcomes allow."""

    def __init__(self, log: Log, outcomes: TrainingOutcomes, store: RowStore) -> None:
        self._outcomes, sums = outcomes, np.zeros((2, len(outcomes)))
        for records in store.chunks(with_validation=True):
            seen = records["seen"].astype(np.float64)
            sums += records["weight"] @ np.stack([seen, seen**2]) / store.rows
        self._means, self._deviations = sums[0], np.sqrt(np.maximum(sums[1] - sums[0] ** 2, 1e-12))
        self._costs = np.append(log.costs, log.options.priced_action_cost.get("*", 0.0))
        self._mean_cost = log.statistics.mean_reward - log.mean_reward

    def mixed(self, weights: Floats) -> Target:
        """The reward plus each slack, times its weight in standard deviations."""
        times = np.append(1.0, weights) * self._deviations[0] / self._deviations
        low, span = self._outcomes.low[0], self._outcomes.span[0] * times.sum()
        shares = times / times.sum()
        mean = float(np.clip(shares @ self._means, 0, 1))
        net_mean = float(mean + (self._costs.max() - self._mean_cost) / span)
        return Target(shares, self._costs / span, mean, net_mean, low, low + span)

    def slacks(self) -> list[Target]:
        outcomes, means = self._outcomes, self._means
        return [
            Target(shares, 0 * self._costs, mean, mean, low, low + span)
            for shares, mean, low, span in zip(
                np.eye(len(means)), means, outcomes.low, outcomes.span, strict=True
            )
        ][1:]


def _stored(log: Log, trained: Trained, seed: int) -> StoredPolicy:
    """It does not tell users apart, so their ids stay out of its file."""
    codebook = replace(Codebook.of(log), users=None, user_graph=None)
    record = PolicyRecord(
        label=trained.learner,
        name=built_in_name(trained.policy),
        class_name=type(trained.policy).__name__,
        parameters=settings(trained.policy),
        seed=seed,
        rows=log.statistics.rows,
        features=codebook.features,
    )
    rows, seen = sketch(log, lambda batch: batch, ()), seen_in_training(codebook, None, [log])
    return StoredPolicy(record, codebook, trained.policy.state, rows, seen)


def _rules(log: Log, trained: Trained, features: TreeFeatures) -> list[Rule]:
    if trained.rows is None:
        return []
    shown = max(log.statistics.slots, _ACTIONS_OF_A_RULE if log.layout.get("candidates") else 1)
    return features.rules(trained.policy.state, trained.rows, log.actions.ids.to_list(), shown)
