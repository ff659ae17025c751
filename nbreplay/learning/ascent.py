"""Training by shuffled minibatches: Adam with weight decay, a running average, early stopping."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from nbreplay.arrays import Array
from nbreplay.kernels.jit import cached_kernel
from nbreplay.learning.examples import Examples, Target
from nbreplay.learning.gradients import Backward, forward
from nbreplay.learning.objectives import Constants, Objective, likelihood
from nbreplay.learning.store import RowStore
from nbreplay.policies.learned.towers import Weights

_AVERAGING = 0.02
"""How far each step moves the running average of the weights, which is what is kept."""
_CHUNK_VALUES = 1 << 16
_STEPS_PER_CHECK = 50, 400


@dataclass(frozen=True)
class Schedule:
    """How a model is trained.

    Attributes:
        warm_up: the steps over which the rate rises to its full size. Where the rows say little,
            the best weights are thus among the early, small ones.
        patience: after so many steps without a better check on the validation rows, it stops.
    """

    rate: float
    decay: float
    warm_up: int
    patience: int
    most_checks: int


@dataclass(frozen=True)
class Fit:
    """Trained weights, with the steps that they took and their objective on the validation rows."""

    weights: Weights
    steps: int
    value: float


class Ascent:
    """The training of one model on one objective."""

    def __init__(
        self, store: RowStore, target: Target, objective: Objective, schedule: Schedule, seed: int
    ) -> None:
        self._store, self._target, self._objective = store, target, objective
        self._schedule, self._seed = schedule, seed
        self._size = int(np.clip(store.rows // 200, 128, 1024))
        validation = store.validation
        step = max(_CHUNK_VALUES // validation["candidates"].shape[1], 1)
        self._validation = [
            Examples(validation[start : start + step], store.items, target)
            for start in range(0, len(validation), step)
        ]
        self._constants = Constants(target.net_mean, store.rows)

    def until_best(self, start: Weights) -> Fit:
        """Train without the validation rows, and keep the weights that did best on them."""
        interval = int(np.clip(self._store.rows // self._size // 2, *_STEPS_PER_CHECK))
        best, steps = Fit(start, 0, self._value(start)), self._steps(start, with_validation=False)
        for check in range(1, self._schedule.most_checks + 1):
            weights = next(islice(steps, interval - 1, None))
            if (value := self._value(weights)) > best.value:
                best = Fit({name: w.copy() for name, w in weights.items()}, check * interval, value)
            if check * interval - best.steps >= max(self._schedule.patience, 3 * interval):
                break
        return best

    def on_all_rows(self, start: Weights, steps: int) -> Weights:
        """Train for as many passes as `steps` were without the validation rows."""
        more = self._store.rows / (self._store.rows - len(self._store.validation))
        averages = self._steps(start, with_validation=True)
        return next(islice(averages, round(steps * more) - 1, None)) if steps else start

    def _slopes(self, w: Weights, rows: Examples) -> tuple[Array, Array, Backward]:
        inputs = rows.played_inputs if self._objective is likelihood else rows.inputs
        scores, backward = forward(w, inputs)
        if self._objective is likelihood:
            scores += w["slots"][rows.slot, None]
        return *self._objective(scores, rows, self._constants), backward

    def _value(self, w: Weights) -> float:
        total = sum(float(self._slopes(w, rows)[0] @ rows.weight) for rows in self._validation)
        return total / len(self._store.validation)

    def _steps(self, start: Weights, with_validation: bool) -> Iterator[Weights]:
        """Gives the running average after each step. Its arrays are changed in place."""
        flat = np.concatenate([each.ravel() for each in start.values()], dtype=np.float32)
        vectors = np.zeros((5, len(flat)), np.float32)
        vectors[:2] = flat
        weights, average, slopes = (_views(each, start) for each in vectors[:3])
        rng, schedule = np.random.default_rng(self._seed), self._schedule
        minibatches = self._store.minibatches(with_validation, self._size, rng)
        for step, records in enumerate(minibatches, 1):
            rows = Examples(records, self._store.items, self._target)
            _, in_scores, backward = self._slopes(weights, rows)
            in_scores = in_scores * (rows.weight / len(rows))[:, None]
            backward(in_scores, slopes)
            if self._objective is likelihood:
                slopes["slots"][:] = np.bincount(rows.slot, in_scores[:, 0], len(start["slots"]))
            pace = schedule.rate * min(step / schedule.warm_up, 1)
            rate = pace * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            kept = 1 - pace * schedule.decay
            _adam(vectors, *np.array([rate, kept, max(_AVERAGING, 1 / step)], np.float32))
            yield average


def _views(flat: Array, like: Weights) -> Weights:
    ends = np.cumsum([each.size for each in like.values()])[:-1]
    parts = zip(like.items(), np.split(flat, ends), strict=True)
    return {name: part.reshape(each.shape) for (name, each), part in parts}


@cached_kernel
def _adam(vectors: Array, rate: float, kept: float, averaging: float) -> None:
    """One step uphill, after Kingma and Ba (2015) and Loshchilov and Hutter (2019)."""
    weights, average, slopes = vectors[0], vectors[1], vectors[2]
    first, second = vectors[3], vectors[4]
    for j in range(len(weights)):
        # The tiny term keeps the moments from numbers so small that they are slow.
        slope = min(max(slopes[j], np.float32(-1e12)), np.float32(1e12)) + np.float32(1e-15)
        first[j] += np.float32(0.1) * (slope - first[j])
        second[j] += np.float32(0.001) * (slope * slope - second[j])
        weights[j] = kept * weights[j] + rate * first[j] / (np.sqrt(second[j]) + np.float32(1e-8))
        average[j] += averaging * (weights[j] - average[j])
