"""Reward models that multiply a vector for the round with a vector for the action.

They are trained by torch and predict in numpy. Each tower is written once, for both.
"""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from nbreplay.arrays import Array, Floats
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.base import RewardModel, one_thread
from nbreplay.estimators.models.examples import Examples
from nbreplay.policies.neural.networks.device import array, tensor, torch, working

_MINIBATCH, _STEPS_PER_CHECK, _MOST_CHECKS, _PATIENCE = 256, 100, 40, 4
_AVERAGING = 0.02
"""How far each step moves the running average of the weights, which is what predicts."""
_LARGEST_INPUT = 10.0
_CHUNK_VALUES = 1 << 22
_MOST_USERS = 20_000

Weights = dict[str, Any]


class _Inputs(NamedTuple):
    context: Any
    user: Any
    arms: Any
    action: Any
    target: Any
    weight: Any


class _TwoTower(RewardModel):
    """It starts from the mean reward, and keeps the weights that did best on the validation rows.

    The loss is logistic where rewards have two values, and else squared.
    """

    _width: int
    _rate: float

    def __init__(self, log: Log, examples: Examples, device: str = "cpu") -> None:
        rows, self._rewards = examples.training, examples.rewards
        self._scalings, self._slots = log.scalings, np.eye(log.statistics.slots)
        self._two_valued = examples.two_valued
        mean = float(np.average(rows.gross_reward, weights=rows.weight))
        self._origin, self._scale, start = mean, float(rows.gross_reward.std()), 0.0
        if self._two_valued:
            self._origin, self._scale = self._rewards.low, self._rewards.high - self._rewards.low
            start = math.log((mean - self._origin) / (self._rewards.high - mean))
        rng = np.random.default_rng(examples.seed)
        inputs = log.context_width + log.statistics.slots
        weights = self._first_weights(log, rows, inputs, rng) | {
            "actions": np.zeros((len(log.actions), self._width)),
            "shared": np.zeros(self._width),
            "offsets": np.zeros(len(log.actions)),
            "offset": np.array(start),
        }
        with working(device, 0):
            self._weights = self._train(weights, examples, rng)

    @abstractmethod
    def _first_weights(
        self, log: Log, rows: Batch, inputs: int, rng: np.random.Generator
    ) -> Weights: ...

    @abstractmethod
    def _of_round(self, w: Weights, context: Any, user: Any) -> Any: ...

    @abstractmethod
    def _of_arms(self, w: Weights, arms: Any) -> Any: ...

    def _user(self, batch: Batch) -> Array:
        return batch.user

    def _of_action(self, w: Weights, arms: Any, action: Any) -> Any:
        vectors = w["actions"][action] + w["shared"]
        return vectors + self._of_arms(w, arms) if arms.shape[-1] else vectors

    def _scores(self, w: Weights, rounds: Any, arms: Any, action: Any) -> Any:
        products = (rounds * self._of_action(w, arms, action)).sum(-1)
        return products + w["offsets"][action] + w["offset"]

    def _context(self, batch: Batch) -> Array:
        return _bounded(np.hstack([self._scalings[0](batch.context), self._slots[batch.slot]]))

    def _inputs(self, rows: Batch) -> _Inputs:
        return _Inputs(
            context=tensor(self._context(rows)),
            user=tensor(self._user(rows)),
            arms=tensor(_bounded(self._scalings[1](rows.logged_arm_features))),
            action=tensor(rows.action),
            target=tensor((rows.gross_reward - self._origin) / self._scale),
            weight=tensor(rows.weight / rows.weight.mean()),
        )

    def _loss(self, w: Weights, rows: _Inputs) -> Any:
        scores = self._scores(w, self._of_round(w, rows.context, rows.user), rows.arms, rows.action)
        if self._two_valued:
            logistic = torch.nn.functional.binary_cross_entropy_with_logits
            return logistic(scores, rows.target, rows.weight)
        return (rows.weight * (scores - rows.target).square()).mean()

    def _train(self, first: Weights, examples: Examples, rng: np.random.Generator) -> Weights:
        training, validation = self._inputs(examples.training), self._inputs(examples.validation)
        weights = {name: tensor(values).requires_grad_() for name, values in first.items()}
        average = {name: values.detach().clone() for name, values in weights.items()}
        adam = torch.optim.AdamW(weights.values(), self._rate, weight_decay=0.05, fused=True)
        least, stale, best = math.inf, 0, {}
        for _ in range(_MOST_CHECKS):
            stale += 1
            if (error := self._loss(average, validation).item()) < least:
                least, stale = error, 0
                best = {name: array(values).copy() for name, values in average.items()}
            if stale == _PATIENCE:
                break
            for rows in tensor(
                rng.integers(len(training.target), size=(_STEPS_PER_CHECK, _MINIBATCH))
            ):
                adam.zero_grad()
                self._loss(weights, _Inputs(*(each[rows] for each in training))).backward()
                adam.step()
                for name, values in weights.items():
                    average[name].lerp_(values.detach(), _AVERAGING)
        return best

    def predict(self, batch: Batch) -> Floats:
        w, (rows, width) = self._weights, batch.candidates.shape
        with one_thread():
            rounds = self._of_round(w, self._context(batch), self._user(batch))
            if not batch.arm_lists.shape[2] and len(batch.items) <= 4 * width:
                # Each action has one vector, so one product scores them all.
                every = np.arange(len(batch.items))
                vectors = self._of_action(w, _bounded(self._scalings[1](batch.items)), every)
                by_action = rounds @ vectors.T + w["offsets"] + w["offset"]
                scores = np.take_along_axis(by_action, batch.candidates, axis=1)
            else:
                step = max(_CHUNK_VALUES // (width * (self._width + batch.items.shape[1])), 1)
                parts = (slice(start, start + step) for start in range(0, rows, step))
                scores = np.concatenate([self._of_part(batch, rounds, part) for part in parts])
        scores = scores.astype(np.float64)
        values = self._origin + self._scale * (expit(scores) if self._two_valued else scores)
        return np.asarray(values.clip(*self._rewards))

    def _of_part(self, batch: Batch, rounds: Array, part: slice) -> Any:
        action = batch.candidates[part]
        arms = np.concatenate([batch.arm_lists[part], batch.items[action]], axis=2)
        arms = _bounded(self._scalings[1](arms))
        return self._scores(self._weights, rounds[part, None], arms, action)


class NetworkModel(_TwoTower):
    """Two hidden layers on the context, and an output for each action. A layer of their own turns
    the arm features into a part of that output's weights."""

    _width, _rate = 96, 0.004

    def _first_weights(
        self, log: Log, rows: Batch, inputs: int, rng: np.random.Generator
    ) -> Weights:
        sizes = {"first": inputs, "second": self._width, "arms": log.arm_width}
        weights = {name: _random(rng, size, self._width) for name, size in sizes.items()}
        biases = {f"{name} bias": np.zeros(self._width) for name in sizes}
        return weights | biases | {"arms out": np.zeros((self._width, self._width))}

    def _of_round(self, w: Weights, context: Any, user: Any) -> Any:
        return _layer(w, "second", _layer(w, "first", context))

    def _of_arms(self, w: Weights, arms: Any) -> Any:
        return _layer(w, "arms", arms) @ w["arms out"]


class LowRankModel(_TwoTower):
    """A vector of 16 numbers for each user and each action. The context and the arm features add
    to them linearly. Beyond the 20,000 users with the most rows, all share one vector."""

    _width, _rate = 16, 0.01

    def _first_weights(
        self, log: Log, rows: Batch, inputs: int, rng: np.random.Generator
    ) -> Weights:
        counts = np.bincount(rows.user, minlength=len(log.users or [0]))
        known = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_USERS)]
        self._places = np.full(len(counts), len(known))
        self._places[known] = np.arange(len(known))
        users = 0.1 * rng.standard_normal((len(known), self._width))
        return {
            "users": np.vstack([users, np.zeros(self._width)]),
            "context": 0.1 * _random(rng, inputs, self._width),
            "arms": np.zeros((log.arm_width, self._width)),
        }

    def _user(self, batch: Batch) -> Array:
        return self._places[batch.user]

    def _of_round(self, w: Weights, context: Any, user: Any) -> Any:
        return w["users"][user] + context @ w["context"]

    def _of_arms(self, w: Weights, arms: Any) -> Any:
        return arms @ w["arms"]


def _layer(w: Weights, name: str, inputs: Any) -> Any:
    return (inputs @ w[name] + w[f"{name} bias"]).clip(0)


def _random(rng: np.random.Generator, inputs: int, outputs: int) -> Floats:
    return rng.standard_normal((inputs, outputs)) / math.sqrt(max(inputs, 1))


def _bounded(values: Floats) -> Array:
    return values.clip(-_LARGEST_INPUT, _LARGEST_INPUT).astype(np.float32)
