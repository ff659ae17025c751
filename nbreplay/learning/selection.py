"""Choosing one policy by the validation rows, within the guardrails."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from nbreplay.arrays import Array, Floats
from nbreplay.learning.examples import Examples, Target
from nbreplay.learning.learners import GREEDY, Trained, Trainer

_CLEAR_LEAD = 1.5
"""The standard errors by which another learner must beat the best reward model."""
_SAFE_SLACK = 2.0
"""The standard errors by which a guardrail must hold, for the held-out rows to show it too."""
_FIRST_WEIGHT, _DOUBLINGS, _HALVINGS = 0.25, 7, 3


class Judge:
    """Doubly robust values on the validation rows, under one trainer's target."""

    def __init__(self, trainer: Trainer, floor: float, model: Trained | None = None) -> None:
        store, target = trainer.store, trainer.target
        self._rows, self._floor = Examples(store.validation, store.items, target), floor
        predicted = None
        if model is not None and not store.is_complete:
            net = (model.policy.values(self._rows.inputs) - target.low) / (target.high - target.low)
            predicted = np.maximum(net + target.costs.max(), 0)
        self._scores = self._rows.dr_scores(predicted)

    def by_row(self, trained: Trained, scores: Array | None = None) -> Floats:
        """[n] the DR score of the action that the policy puts in each row's slot."""
        rows, scores = self._rows, self._scores if scores is None else scores
        inputs = rows.inputs._replace(sparse=trained.sparse)
        values = np.where(rows.offered, trained.policy.values(inputs), np.nan)
        own = -np.sort(-values, axis=1)[np.arange(len(rows)), rows.slot]
        tied = values == own[:, None]
        shares = (1 - self._floor) * tied / tied.sum(axis=1, keepdims=True)
        shares += self._floor * rows.offered / rows.offered.sum(axis=1, keepdims=True)
        return np.asarray((shares * scores).sum(axis=1))

    def errors_over_zero(self, values: Floats) -> float:
        """By how many standard errors the mean of the rows' values is over 0."""
        weight = self._rows.weight
        mean = float(np.average(values, weights=weight))
        error = math.sqrt(np.sum((weight * (values - mean)) ** 2)) / float(weight.sum())
        return mean / max(error, 1e-12)

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self._rows.weight))


def best_learner(
    trainer: Trainer, learners: Sequence[str], floor: float, step: Callable[[], None]
) -> str:
    """A policy's value is far noisier than a model's loss. So the reward model with the least loss
    is taken, unless other learners are clearly better. Then it is the best of those."""
    trained = {}
    for learner in learners:
        trained[learner] = trainer.train(learner)
        step()
    models = [name for name in learners if name.startswith(GREEDY)]
    usual = max(models, key=lambda name: trainer.fit(name).value, default=None)
    judge = Judge(trainer, floor, trained[usual] if usual else None)
    values = {name: judge.by_row(each) for name, each in trained.items()}
    if usual is not None:
        leads = {name: judge.errors_over_zero(own - values[usual]) for name, own in values.items()}
        learners = [name for name in learners if leads[name] > _CLEAR_LEAD] or [usual]
    return max(learners, key=lambda name: judge.mean(values[name]))


class GuardrailSearch:
    """The least weights on the guardrails' slacks, beside the reward, at which all of them hold.

    Args:
        trainer_for: takes a weight for each guardrail, in the reward's standard deviations for
            one of the slack's.
        targets: each slack alone.
    """

    def __init__(
        self, trainer_for: Callable[[Floats], Trainer], targets: Sequence[Target], floor: float
    ) -> None:
        self._trainer_for, self._targets, self._floor = trainer_for, targets, floor

    def _safety(self, trainer: Trainer, learner: str) -> Floats:
        """[guardrails] the standard errors by which each holds."""
        judge, trained, found = Judge(trainer, self._floor), trainer.train(learner), []
        for target in self._targets:
            scores = Examples(trainer.store.validation, trainer.store.items, target).dr_scores()
            slack = target.low + (target.high - target.low) * judge.by_row(trained, scores)
            found.append(judge.errors_over_zero(slack))
        return np.array(found)

    def within(self, first: Trainer, learner: str) -> Trainer:
        """Where no weights are safe, it is the least at which the guardrails seem to hold. Where
        they never do, it is the policy that comes nearest."""
        weights = too_low = np.zeros(len(self._targets))
        tried = [(first, safety := self._safety(first, learner))]
        while (unsafe := safety < _SAFE_SLACK).any() and len(tried) <= _DOUBLINGS:
            too_low, weights = (
                weights,
                np.where(unsafe, np.maximum(2 * weights, _FIRST_WEIGHT), weights),
            )
            trainer = self._trainer_for(weights)
            tried.append((trainer, safety := self._safety(trainer, learner)))
        if unsafe.any():
            return max(tried, key=lambda each: min(each[1].min(), 0.0))[0]
        best = tried[-1][0]
        for _ in range(_HALVINGS if weights.any() else 0):
            trainer = self._trainer_for(middle := (too_low + weights) / 2)
            if (self._safety(trainer, learner) >= _SAFE_SLACK).all():
                best, weights = trainer, middle
            else:
                too_low = middle
        return best
