"""A model of the logging policy: multinomial logistic regression over each row's candidates."""

import math
from collections.abc import Callable

import numpy as np

from nbreplay.arrays import Floats, Ints, Mask, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.base import FOLDS, Folds, one_thread
from nbreplay.estimators.models.linear import Coefficients, LinearScores, linear_scores
from nbreplay.kernels.algebra import add_scaled
from nbreplay.kernels.jit import cached_kernel

_MOST_WORK = 1 << 25
"""Rows times candidates times features; a larger sample is thinned."""
_MOST_ROWS = 50_000
_PENALTIES = (1e6, 1e3, 1e2, 10.0, 1.0, 0.1)
_OFFSET_PENALTY = 0.1


class LoggerModel:
    """A model of the logger: per action, slot offsets and context slopes; one set for the arms.

    The slopes' penalty is lowered for as long as that helps on held-out rows. Like a reward
    model it is fitted in folds, and no row is predicted by a fit that saw it.
    """

    def __init__(self, log: Log) -> None:
        sample = _Sample(log)
        with one_thread():
            penalty, start = sample.best_penalty()
            fits = [sample.fit(sample.fold != fold, penalty, start) for fold in range(FOLDS)]
        self._scores = LinearScores(log, [sample.coefficients(fit) for fit in fits], Folds(log))

    def predict(self, batch: Batch) -> Floats:
        """[n, K] probabilities."""
        return _softmax(self._scores(batch), batch.offered)


def _softmax(logits: Floats, offered: Mask) -> Floats:
    logits = np.where(offered, logits, -np.inf)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


class _Sample:
    def __init__(self, log: Log) -> None:
        (for_context, for_arms), folds = log.scalings, Folds(log)
        own, actions = log.own_arm_width, len(log.actions)
        self._shapes = (log.statistics.slots, actions), (actions, log.context_width), (own,)
        self._item_width = log.items.shape[1]
        work = log.shape.most_candidates * (log.context_width + own)
        capacity = min(max(_MOST_WORK // work, 1000), _MOST_ROWS)
        sample = list(log.sample())
        share, chunks = capacity / sum(map(len, sample)), []
        for batch in sample:
            rows = batch.evenly(share)
            arms = (rows.arm_lists - for_arms.center[:own]) / for_arms.scale[:own]
            shown = for_context(rows.context), arms, rows.candidates, rows.slot
            chunks.append((*shown, rows.logged, rows.weight, folds(rows)))
        *self._columns, self.fold = map(np.concatenate, zip(*chunks, strict=True))
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes])

    def _split(self, flat: Floats) -> list[Floats]:
        parts = np.split(flat, self._ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def coefficients(self, flat: Floats) -> Coefficients:
        offset, slope, arms = self._split(flat)
        return Coefficients(offset, slope, np.pad(arms, (0, self._item_width)))

    def _loss(self, rows: Mask) -> Callable[[Floats], tuple[float, Floats]]:
        """These rows' negative log-likelihood, with its gradient."""
        context, arms, candidates, slot, logged, weight = (
            read_only(c[rows]) for c in self._columns
        )
        shown = context, arms, candidates, slot
        at, offered = (np.arange(len(logged)), logged), candidates >= 0
        weight, one_fold = weight / self._columns[-1].mean(), read_only(np.zeros_like(logged))

        def loss(flat: Floats) -> tuple[float, Floats]:
            logits, gradient = np.zeros(offered.shape), np.zeros_like(flat)
            offset, slope, shared = self._split(flat)
            linear_scores(*shown, one_fold, offset[None], slope[None], shared[None], logits)
            errors = _softmax(logits, offered)
            misfit = -float(weight @ np.log(errors[at] + 1e-300))
            errors[at] -= 1
            _add_gradient(*shown, errors * weight[:, None], *self._split(gradient))
            return misfit, gradient

        return loss

    def fit(self, rows: Mask, penalty: float, start: Floats) -> Floats:
        from scipy.optimize import minimize

        loss, penalties = self._loss(rows), np.full(len(start), penalty)
        penalties[: self._ends[0]] = _OFFSET_PENALTY
        # Steps are taken in units of each coefficient's rough standard error.
        unit = 1 / np.sqrt(penalties + rows.sum() / self._shapes[1][0])

        def objective(scaled: Floats) -> tuple[float, Floats]:
            flat = scaled * unit
            misfit, gradient = loss(flat)
            return misfit + penalties @ flat**2 / 2, (gradient + penalties * flat) * unit

        found = minimize(
            objective,
            start / unit,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": 100, "ftol": 1e-6},
        )
        return np.asarray(found.x * unit)

    def best_penalty(self) -> tuple[float, Floats]:
        held_out = self._loss(self.fold == 0)
        best = (math.inf, _PENALTIES[0], np.zeros(self._ends[-1]))
        for penalty in _PENALTIES:
            flat = self.fit(self.fold != 0, penalty, best[2])
            if (misfit := held_out(flat)[0]) >= best[0]:
                break
            best = misfit, penalty, flat
        return best[1:]


@cached_kernel
def _add_gradient(
    context: Floats,
    arm_lists: Floats,
    candidates: Ints,
    slot: Ints,
    errors: Floats,
    offset: Floats,
    slope: Floats,
    arms: Floats,
) -> None:
    for i in range(len(errors)):
        for b in range(errors.shape[1]):
            action = candidates[i, b]
            if action >= 0:
                offset[slot[i], action] += errors[i, b]
                add_scaled(slope[action], errors[i, b], context[i], context.shape[1])
                add_scaled(arms, errors[i, b], arm_lists[i, b], len(arms))
