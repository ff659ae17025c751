"""The reward model of a log of pairs."""

import numpy as np
from scipy.special import expit

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.rewards.pairs import rival_actions
from nbreplay.errors import require
from nbreplay.estimators.models.base import FOLDS, Folds, RewardModel, one_thread
from nbreplay.policies.dueling.strengths import LinearStrengths

_PRIOR_DEVIATION = 2.0
_MOST_CANDIDATES, _MOST_STEPS, _CHUNK_VALUES = 1000, 300, 1 << 22


class BradleyTerryModel(RewardModel):
    """A logistic regression of the winner on the difference of the two actions' strengths.

    Bradley and Terry (1952), Rank Analysis of Incomplete Block Designs. It predicts how often each
    candidate beats another that is picked at random.

    Departures: a strength depends on the context and the action's features, as `LinearStrengths`
    says, under a normal prior. A tie counts as half a win.
    """

    def __init__(self, log: Log) -> None:
        require(
            log.shape.most_candidates <= _MOST_CANDIDATES,
            f"{log.name}: the Bradley-Terry model sets each of a row's candidates against every "
            f"other, and takes at most {_MOST_CANDIDATES:,}. Use --estimator snips.",
        )
        self._form, self._folds = LinearStrengths(log.scalings, len(log.actions)), Folds(log)
        parts = zip(*map(self._comparisons, log.sample()), strict=True)
        *rows, fold = map(np.concatenate, parts)
        with one_thread():
            self._weights = [self._fit(*(e[fold != at] for e in rows)) for at in range(FOLDS)]

    def _comparisons(self, batch: Batch) -> tuple[Floats, Floats, Floats, Floats, Ints]:
        rival, own = rival_actions(batch), batch.at_rival(batch.arm_lists)
        first = self._form.arms(batch.action, batch.logged_arm_features)
        second = self._form.arms(rival, np.hstack([own, batch.items[rival]]))
        context = self._form.context(batch.context)
        return context, first - second, batch.reward, batch.weight, self._folds(batch)

    def _fit(self, context: Floats, apart: Floats, won: Floats, weight: Floats) -> Floats:
        from scipy.optimize import minimize

        def loss(flat: Floats) -> tuple[float, Floats]:
            logit = np.einsum("ne,ne->n", context @ flat.reshape(self._form.shape), apart)
            slopes = context.T @ (apart * (weight * (expit(logit) - won))[:, None])
            pull = flat / _PRIOR_DEVIATION**2
            value = weight @ (np.logaddexp(0, logit) - won * logit) + flat @ pull / 2
            return float(value), slopes.ravel() + pull

        start, limits = np.zeros(self._form.shape).ravel(), {"maxiter": _MOST_STEPS}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=limits)  # type: ignore[call-overload]
        return np.asarray(found.x.reshape(self._form.shape))

    def _strengths(self, batch: Batch) -> Floats:
        context, fold = self._form.context(batch.context), self._folds(batch)
        by_column = np.zeros((len(batch), self._form.shape[1], 1))
        for at, weights in enumerate(self._weights):
            by_column[fold == at, :, 0] = np.einsum("nd,de->ne", context[fold == at], weights)
        features = np.concatenate([batch.arm_lists, batch.items[batch.candidates]], axis=2)
        return self._form.of(by_column, batch.candidates, features)[:, :, 0]

    def predict(self, batch: Batch) -> Floats:
        strengths, offered = self._strengths(batch), batch.offered
        wins, step = np.zeros(strengths.shape), max(_CHUNK_VALUES // strengths.shape[1] ** 2, 1)
        for rows in (slice(start, start + step) for start in range(0, len(batch), step)):
            chances = expit(strengths[rows, :, None] - strengths[rows, None, :])
            wins[rows] = (chances * offered[rows, None, :]).sum(axis=2)
        return np.asarray(((wins - 0.5) / (batch.count[:, None] - 1)).clip(0, 1))

    def of_logged(self, batch: Batch, predicted: Floats) -> Floats:
        strengths = self._strengths(batch)
        return np.asarray(expit(batch.at_logged(strengths) - batch.at_rival(strengths)))
