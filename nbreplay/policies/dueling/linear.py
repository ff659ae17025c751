"""Double Thompson sampling on a linear Bradley-Terry model."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import expit

from nbreplay.arrays import Floats
from nbreplay.errors import require
from nbreplay.policies.dueling.base import DuelingPolicy
from nbreplay.policies.dueling.strengths import LinearStrengths
from nbreplay.policies.parameters import NonNegative, Positive
from nbreplay.policies.protocol import Feedback, Rounds, Setup, State
from nbreplay.policies.state import restore

_MODELS = 100
_MOST_WEIGHTS = 2048
_KEPT_PAIRS, _NEWTON_STEPS, _HALVINGS = 4096, 3, 30
_GROWTH, _LONGEST_WAIT = 50, 1024
"""New models are drawn when the pairs have grown by one part in 50."""


@dataclass(kw_only=True)
class DuelingTS(DuelingPolicy):
    """Compares two actions that may each be the best, and learns a linear model from the winner.

    It draws weights and takes their best action, then draws again until another action is best.
    Dwaracherla, Asghari, Hao and Van Roy (2024), arXiv:2402.00396, double Thompson sampling.
    Serve it with slots=2 for a pair, and with greedy=True for its best guess.

    Departures: the paper's ensemble of networks is 100 draws from the Laplace approximation of a
    linear Bradley-Terry model. They are renewed whenever the pairs have grown by 2%. Where no draw
    has another best action, the paper takes any at random, and this takes a likely challenger. The
    first 4,096 pairs are fitted again as they double.
    """

    prior: Annotated[Positive, "The standard deviation of a strength, in log-odds, at first."] = 2.0
    alpha: Annotated[NonNegative, "What the posterior's standard deviation is multiplied by."] = 1.0

    def start(self, setup: Setup) -> None:
        self._form = LinearStrengths(setup._codebook.scalings(), len(setup.actions))
        size = math.prod(self._form.shape)
        require(
            size <= _MOST_WEIGHTS,
            f"it would have {size:,} weights, one for each feature of the context and each action "
            f"or arm feature, and takes {_MOST_WEIGHTS:,}. Use neural-dueling-ts instead.",
        )
        if self._form.by_id:
            self.traits = replace(self.traits, fixed_actions="a strength for each action")
        self._noise = setup.stream("models")
        self._mean, self._root = np.zeros(size), self.prior * np.eye(size)
        self._kept, self._won = np.zeros((_KEPT_PAIRS, size)), np.zeros(_KEPT_PAIRS)
        self._pairs, self._drawn_at = np.zeros((), np.int64), np.zeros((), np.int64)
        self._models = np.zeros((size, _MODELS))
        self._draw_models()

    def _draw_models(self) -> None:
        """Each draw comes with its mirror image, so that their mean is the posterior's."""
        noise = self._noise.normal(int(self._pairs), len(self._mean), _MODELS // 2)
        apart = self.alpha * self._root @ noise
        self._models[:] = self._mean[:, None] + np.hstack([apart, -apart])
        self._drawn_at[...] = self._pairs

    def _strengths(self, rounds: Rounds) -> Floats:
        context = self._form.context(rounds.context)
        by_column = context @ self._models.reshape(context.shape[1], -1)
        by_column = by_column.reshape(len(context), -1, _MODELS)
        return self._form.of(by_column, rounds.candidates, rounds.arm_features)

    def rewards_until_update(self) -> int:
        last = int(self._drawn_at)
        return 2 * (last + min(max(last // _GROWTH, 1), _LONGEST_WAIT) - int(self._pairs))

    def learn(self, feedback: Feedback) -> None:
        rounds, form = feedback.rounds, self._form
        features = rounds.arm_features[np.arange(len(feedback)), feedback.played]
        context, arms = form.context(rounds.context), form.arms(feedback.action, features)
        for first in range(0, len(feedback), 2):
            apart = np.outer(context[first], arms[first] - arms[first + 1]).ravel()
            self._take_in(apart, float(feedback.reward[first]))
            if self.rewards_until_update() <= 0:
                self._draw_models()

    def _take_in(self, apart: Floats, won: float) -> None:
        """A rank-one update of the mean and of the covariance's root, around the new log-odds."""
        count = int(self._pairs) + 1
        self._pairs[...], projected = count, apart @ self._root
        if variance := float(projected @ projected):
            chance = _chance_after(float(apart @ self._mean), variance, won)
            direction = self._root @ projected
            self._mean += direction * (won - chance)
            shrunk = 1 - 1 / math.sqrt(1 + chance * (1 - chance) * variance)
            self._root -= np.outer(direction * (shrunk / variance), projected)
        if count <= _KEPT_PAIRS:
            self._kept[count - 1], self._won[count - 1] = apart, won
            if count >= 16 and count & (count - 1) == 0:
                self._fit_again(self._kept[:count], self._won[:count])

    def _fit_again(self, apart: Floats, won: Floats) -> None:
        """Early pairs were taken in around a model that knew little."""
        prior = np.eye(len(self._mean)) / self.prior**2
        for _ in range(_NEWTON_STEPS):
            chance = expit(apart @ self._mean)
            precision = prior + apart.T @ (apart * (chance * (1 - chance))[:, None])
            self._mean += np.linalg.solve(precision, (won - chance) @ apart - prior @ self._mean)
        self._root[:] = np.linalg.inv(np.linalg.cholesky(precision)).T

    def _arrays(self, kept: int | None) -> State:
        posterior = {"mean": self._mean, "root": self._root, "models": self._models}
        counts = {"pairs": self._pairs, "drawn_at": self._drawn_at}
        return {**posterior, **counts, "kept": self._kept[:kept], "won": self._won[:kept]}

    @property
    def state(self) -> State:
        return self._arrays(int(self._pairs) if self._pairs < _KEPT_PAIRS else 0)

    @state.setter
    def state(self, state: State) -> None:
        restore(self._arrays(None), state)


def _chance_after(logit: float, variance: float, won: float) -> float:
    """The s with s = σ(logit + variance·(won − s)), by bisection."""
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_low = middle < (1 + math.tanh((logit + variance * (won - middle)) / 2)) / 2
        low, high = (middle, high) if is_low else (low, middle)
    return (low + high) / 2
