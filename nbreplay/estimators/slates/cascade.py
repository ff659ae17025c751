"""The model behind cascade-DR: what a slate earns from a slot down, given the items above."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.data.impressions import Impressions
from nbreplay.estimators.models.base import FOLDS, one_thread
from nbreplay.policies.sampling.slates import SlateChoice

_INPUTS = 5


@dataclass(frozen=True)
class CascadeRows:
    """The inputs of the model for n rows, which are known once the slots above are.

    Attributes:
        own: [n] the reward model's prediction for the logged item.
        expected: [n] its mean under the policy's choice, given the slots above.
        above: [n] the sum of its predictions for the items above.
        left: [n] the number of slots below.
    """

    impressions: Impressions
    own: Floats
    expected: Floats
    above: Floats
    left: Ints

    @classmethod
    def of(cls, predicted: Floats, choice: SlateChoice) -> "CascadeRows":
        impressions, own = choice.impressions, choice.batch.at_logged(predicted)
        expected = np.einsum("nk,nk->n", choice.given_above, predicted)
        above = impressions.above(impressions.down_to(own), 0.0)
        return cls(impressions, own, expected, above, impressions.length - impressions.slot - 1)

    def inputs(self, item: Floats) -> Floats:
        """[n, 5] for an item with this prediction. They are linear in it, so `expected` gives D."""
        columns = np.ones(len(item)), item, self.above, item * self.above, self.left * self.expected
        return np.stack(columns, axis=1)

    def values(self, coefficients: Floats, fold: Ints) -> tuple[Floats, Floats]:
        """[n] Q for the logged item, and D, by [folds, slots, 5] coefficients."""
        one, item, above, both, below = coefficients[fold, self.impressions.slot].T
        rest = one + above * self.above + below * self.left * self.expected
        slope = item + both * self.above
        return rest + slope * self.own, rest + slope * self.expected


@dataclass(frozen=True)
class CascadeExamples:
    """A batch of the log's sample, as one policy meets it."""

    rows: CascadeRows
    reward: Floats
    size: Floats
    fold: Ints


def fit_cascade(examples: Iterable[CascadeExamples], slots: int) -> Floats:
    """[folds, slots, 5] regressions of r_k + D_(k+1), last slot first, each without its fold."""
    batches = list(examples)
    starts = np.cumsum([0, *(len(each.reward) for each in batches)])
    slot = np.concatenate([each.rows.impressions.slot for each in batches])
    played = np.concatenate([each.rows.inputs(each.rows.own) for each in batches])
    planned = np.concatenate([each.rows.inputs(each.rows.expected) for each in batches])
    reward, size, fold = (
        np.concatenate([getattr(each, name) for each in batches])
        for name in ("reward", "size", "fold")
    )
    # One more than the index of the row below, so that 0 stands for none.
    below = np.concatenate(
        [
            each.rows.impressions.below(np.arange(start + 1.0, end + 1.0))
            for each, start, end in zip(batches, starts, starts[1:], strict=False)
        ]
    ).astype(np.int64)
    coefficients, from_here = np.zeros((FOLDS, slots, _INPUTS)), np.zeros((FOLDS, len(slot) + 1))
    with one_thread():
        for k in reversed(range(slots)):
            rows = np.flatnonzero(slot == k)
            for held_out in range(FOLDS):
                taught = rows[fold[rows] != held_out]
                target = reward[taught] + from_here[held_out, below[taught]]
                coefficients[held_out, k] = _ridge(played[taught], target, size[taught])
                from_here[held_out, rows + 1] = planned[rows] @ coefficients[held_out, k]
    return coefficients


def _ridge(x: Floats, y: Floats, weight: Floats) -> Floats:
    """The penalty is that of one more row, whatever the inputs' scales."""
    products = x.T @ (x * weight[:, None])
    scale = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
    scaled = products / np.outer(scale, scale) + np.eye(_INPUTS) / max(len(y), 1)
    return np.asarray(np.linalg.solve(scaled, x.T @ (y * weight) / scale) / scale)
