"""Worlds: a reward model for each fold, fitted and chosen without that fold's rewards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from nbreplay.arrays import Floats
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.errors import InputError
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import RewardModel
from nbreplay.estimators.models.examples import WORLD_FOLDS, Examples, gather_examples, row_folds

Fit = Callable[[Log, Examples], RewardModel]
FLEXIBLE = ("trees", "network", "low-rank", "mixed-effects")
_FEWEST_ROWS, _FEWEST_REWARDS = 300, 20
"""With fewer training rows, or fewer unusual rewards among them, only linear models are tried."""
_RESIDUALS = 4096
_NEAR = 0.9
"""A world is about as good as another if it explains this share of what the other does."""


class NoWorldError(InputError):
    """The error of a log that is too short, or whose rewards vary too little, to fit a world."""


@dataclass(frozen=True)
class World:
    """A fitted model from which rewards can be drawn.

    Attributes:
        errors: on the validation rows.
        loss, explained: its mean squared error there, and how far that is under the variance.
        residuals: errors to add to a prediction. There are none where a coin decides.
    """

    name: str
    model: RewardModel
    rewards: Range
    errors: Floats
    loss: float
    explained: float
    residuals: Floats

    @classmethod
    def fit(cls, name: str, fit: Fit, log: Log, examples: Examples) -> "World":
        model, rows = fit(log, examples), examples.validation
        errors, shares = (
            rows.gross_reward - model.predict(rows)[:, 0],
            rows.weight / rows.weight.sum(),
        )
        loss = float(shares @ errors**2)
        variance = float(shares @ (rows.gross_reward - shares @ rows.gross_reward) ** 2)
        residuals = np.zeros(0)
        if not examples.two_valued:
            order, points = np.argsort(errors), (np.arange(_RESIDUALS) + 0.5) / _RESIDUALS
            residuals = errors[order][
                shares[order].cumsum().searchsorted(points).clip(max=len(order) - 1)
            ]
            residuals = residuals - residuals.mean()
        return cls(name, model, examples.rewards, errors, loss, variance - loss, residuals)

    def draw(self, predicted: Floats, uniform: Floats) -> Floats:
        """Rewards before any cost, from numbers between 0 and 1 that broadcast to `predicted`."""
        if len(self.residuals):
            return predicted + self.residuals[(uniform * len(self.residuals)).astype(np.int64)]
        low, high = self.rewards
        return np.where(low + (high - low) * uniform < predicted, high, low)

    def is_poorer_than(self, other: "World") -> bool:
        """Whether it explains clearly less of the same validation rows, beyond chance."""
        gaps = self.errors**2 - other.errors**2
        beyond_chance = gaps.mean() > 2 * gaps.std() / np.sqrt(len(gaps))
        return bool(beyond_chance and self.explained < _NEAR * other.explained)


class Worlds(RewardModel):
    """A world for each fold. As a reward model, it predicts each row by that row's fold's.

    Args:
        kinds: the models among which each fold takes the best by its validation rows.
        rivals: further ones, which are fitted once to check the chosen.
        repeats: each after the first gets worlds that are fitted again, on another share of rows.

    Attributes:
        by_repeat: [repeats][folds].
        losses: each model's mean squared error on rows that it was not fitted on.
        rival: for the first fold, the best world of another kind, unless it is clearly poorer.
    """

    def __init__(
        self,
        log: Log,
        kinds: Mapping[str, Fit],
        rivals: Mapping[str, Fit] | None = None,
        repeats: int = 1,
        reads: Sequence[str] = (),
    ) -> None:
        self.reads, rows = tuple(reads), gather_examples(log, reads)
        losses: dict[str, list[float]] = {}
        chosen, self.rival = list[World](), None
        for fold in range(WORLD_FOLDS):
            examples = _examples(log, rows, fold, 0)
            fitted = _fit_all(kinds, log, examples)
            chosen.append(min(fitted, key=lambda world: world.loss))
            if fold == 0 and rivals is not None:
                fitted += _fit_all(
                    {k: v for k, v in rivals.items() if k not in kinds}, log, examples
                )
                others = [
                    w for w in fitted if w is not chosen[0] and not w.is_poorer_than(chosen[0])
                ]
                self.rival = min(others, key=lambda world: world.loss, default=None)
            for world in fitted if fold == 0 or len(kinds) > 1 else ():
                losses.setdefault(world.name, []).append(world.loss)
        most = max(map(len, losses.values()))
        self.losses = {name: fmean(each) for name, each in losses.items() if len(each) == most}
        self.by_repeat = [chosen]
        for repeat in range(1, repeats):
            self.by_repeat.append(
                [
                    World.fit(each.name, kinds[each.name], log, _examples(log, rows, fold, repeat))
                    for fold, each in enumerate(chosen)
                ]
            )

    @property
    def name(self) -> str:
        """Folds may choose different models."""
        return " and ".join(dict.fromkeys(world.name for world in self.by_repeat[0]))

    def predict(self, batch: Batch) -> Floats:
        out, folds = np.zeros(batch.candidates.shape), row_folds(batch)
        for fold, world in enumerate(self.by_repeat[0]):
            if (own := folds == fold).any():
                out[own] = world.model.predict(batch.filter(own))
        return out


def _unusual(rows: Batch) -> int:
    """How many rewards differ from the commonest."""
    return len(rows) - int(np.unique(rows.gross_reward, return_counts=True)[1].max(initial=0))


def _examples(log: Log, rows: Batch, fold: int, seed: int) -> Examples:
    if (row_folds(rows) != fold).any():
        examples = Examples.outside(rows, fold, seed)
        if len(examples.validation) >= 5 and _unusual(examples.training):
            return examples
    raise NoWorldError(
        f"{log.name} has too few rows, or too few whose rewards differ, to fit a model on two "
        "thirds of them and check it on some of those. Use a longer log."
    )


def _fit_all(kinds: Mapping[str, Fit], log: Log, examples: Examples) -> list[World]:
    rows = examples.training
    is_small = len(kinds) > 1 and (len(rows) < _FEWEST_ROWS or _unusual(rows) < _FEWEST_REWARDS)
    tried = [name for name in kinds if not (is_small and name in FLEXIBLE)]
    return [World.fit(name, kinds[name], log, examples) for name in tried]
