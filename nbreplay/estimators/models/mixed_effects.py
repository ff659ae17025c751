"""A reward model in which each user has weights of their own on the arm features."""

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.base import Fitting, RewardModel, one_thread
from nbreplay.estimators.models.examples import Examples
from nbreplay.estimators.models.ridge import RidgeModel

MOST_ARM_FEATURES = 64
_MOST_USERS, _USERS_FOR_EM, _EM_STEPS = 20_000, 2000, 40
_MOST_VALUES = 1 << 23
_LARGEST_INPUT = 10.0


class MixedEffectsModel(RewardModel):
    """`ridge`, plus x·δᵤ with δᵤ ~ N(0, Σ), where x is 1 and the standardised arm features.

    EM fits Σ and the noise on the most active users (Laird and Ware 1982), and each user's δ is
    its posterior mean. Beyond the 20,000 users with the most rows, δ is 0.
    """

    def __init__(self, log: Log, examples: Examples) -> None:
        rows, self._rewards, self._scaling = examples.training, examples.rewards, log.scalings[1]
        self._ridge = RidgeModel(log, examples.rewards, Fitting.once(log, rows))
        counts, width = np.bincount(rows.user, minlength=len(log.users or [0])), log.arm_width + 1
        most = min(int(np.count_nonzero(counts)), _MOST_USERS, _MOST_VALUES // width**2)
        self._places = np.full(len(counts), most)
        self._places[np.argsort(-counts, kind="stable")[:most]] = np.arange(most)
        left = rows.gross_reward - self._ridge.predict(rows)[:, 0]
        columns = np.column_stack(
            [np.ones(len(rows)), self._scaled(rows.logged_arm_features), left]
        )
        place = self._places[rows.user]
        sums = _products_by_user(columns, rows.weight / rows.weight.mean(), place, most)
        with one_thread():
            spread, noise = _fit_variances(
                sums[:_USERS_FOR_EM], int(np.count_nonzero(place < min(most, _USERS_FOR_EM)))
            )
            self._effects = np.vstack([_posterior(sums, spread, noise)[0], np.zeros(width)])

    def _scaled(self, arms: Floats) -> Floats:
        return self._scaling(arms).clip(-_LARGEST_INPUT, _LARGEST_INPUT)

    def predict(self, batch: Batch) -> Floats:
        effects = self._effects[self._places[batch.user]]
        arms = self._scaled(
            np.concatenate([batch.arm_lists, batch.items[batch.candidates]], axis=2)
        )
        own = effects[:, :1] + np.einsum("nkd,nd->nk", arms, effects[:, 1:])
        return np.asarray(np.clip(self._ridge.predict(batch) + own, *self._rewards))


def _products_by_user(columns: Floats, weight: Floats, place: Ints, users: int) -> Floats:
    """[users, c, c] the weighted sums of the columns' products. Later places are left out."""
    sums = np.zeros((users, columns.shape[1], columns.shape[1]))
    for i, j in zip(*np.tril_indices(columns.shape[1]), strict=True):
        products = weight * columns[:, i] * columns[:, j]
        sums[:, i, j] = sums[:, j, i] = np.bincount(place, products, users)[:users]
    return sums


def _posterior(sums: Floats, spread: Floats, noise: float) -> tuple[Floats, Floats]:
    """Each user's mean and covariance of δ. The last of the summed columns is the target."""
    covariance = np.asarray(np.linalg.inv(np.linalg.inv(spread) + sums[:, :-1, :-1] / noise))
    return (covariance @ sums[:, :-1, -1:])[..., 0] / noise, covariance


def _fit_variances(sums: Floats, rows: int) -> tuple[Floats, float]:
    """Σ and σ²."""
    gram, moment, squares = sums[:, :-1, :-1], sums[:, :-1, -1], sums[:, -1, -1].sum()
    noise = first = float(squares / rows) or 1.0
    spread = start = 0.25 * first / gram.shape[1] * np.eye(gram.shape[1])
    for _ in range(_EM_STEPS):
        mean, covariance = _posterior(sums, spread, noise)
        second = covariance + mean[:, :, None] * mean[:, None]
        # The first values count as one user and one row, which keeps both above 0.
        spread = (second.sum(axis=0) + start) / (len(sums) + 1)
        left = squares - 2 * np.vdot(mean, moment) + np.vdot(gram, second)
        noise = float(max(left, 0) + first) / (rows + 1)
    return spread, noise
