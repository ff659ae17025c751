"""The reward model of the earlier rows: an online ridge regression that the state keeps."""

from dataclasses import replace

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.policies.naming import pick_saved
from nbreplay.policies.protocol import Greedy
from nbreplay.policies.registry import built_in_name
from nbreplay.policies.saved import PolicyRecord, StoredPolicy
from nbreplay.policies.specs import parse_spec, settings
from nbreplay.policies.state import state_of
from nbreplay.replay.engine.runner import PolicyRunner

_LABEL = "the reward model"
_MOST_VALUES = 5_000_000
_PENALTY = 5.0
"""Times a row's squared length. Where features say nothing, the fit then adds about 5% at most."""


def can_be_modelled(log: Log) -> bool:
    """Otherwise the prediction for every action is the mean so far."""
    size = len(log.actions) * (log.context_width + log.arm_width) ** 2
    return log.layout.has_dense_features and not log.is_large and size <= _MOST_VALUES


def features_of(log: Log) -> str:
    """A model starts anew when this changes."""
    items = [] if log.layout.items is None else log.layout.items.columns
    return repr((sorted(log.layout.feature_columns), sorted(log.shape.widths.items()), items))


class EarlierModel:
    """One outcome's model. One copy predicts the new rows, and another learns from them."""

    def __init__(self, log: Log, earlier: StoredPolicy | None) -> None:
        if earlier:
            spec = pick_saved(_LABEL, [earlier], None)
        else:
            rows = next(log.sample(logged_only=True))
            squares = np.square(np.hstack([rows.context, rows.logged_arm_features])).sum(axis=1)
            # Only linucb takes a smaller model where context and arm features are both wide.
            name = "linucb" if log.arm_width else "epsilon-greedy"
            spec = parse_spec(f"{name},ridge={_PENALTY * max(squares.mean(), 1e-6)}", _LABEL)
        self._pupil = PolicyRunner(spec, log, 0)
        self._predictor = PolicyRunner(spec, log, 0) if earlier else None
        # A policy makes room for its regressions by the rows that it can have met.
        self._rows = log.statistics.rows + (earlier.record.rows if earlier else 0)
        self.reads = self._pupil.reads

    def predict(self, batch: Batch) -> Floats | None:
        """[n, K], or None before there are any earlier rows."""
        if self._predictor is None or self._predictor.learner is None:
            return None
        choice = self._predictor.learner.choose(self._predictor.rounds(batch))
        assert isinstance(choice, Greedy)
        return np.asarray(choice.estimate)

    def learn(self, batch: Batch, values: Floats) -> None:
        self._pupil.teach(replace(batch, reward=values), np.arange(len(batch)))

    def stored(self) -> StoredPolicy:
        policy, codebook = self._pupil.policy, self._pupil.codebook
        assert codebook is not None
        codebook = replace(codebook, users=None, user_graph=None)
        names = _LABEL, built_in_name(policy), type(policy).__name__
        record = PolicyRecord(*names, settings(policy), 0, self._rows, codebook.features)
        return StoredPolicy(record, codebook, state_of(policy), {})
