"""Scores that are linear in the context for each action, with coefficients for each fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nbreplay.data.arrays import Floats, Ints, frozen
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.base import Folds
from nbreplay.jit import entry
from nbreplay.policies.algebra import dot


class Coefficients(NamedTuple):
    """On standardised features: [slots, actions] offsets, [actions, d] slopes, and [e] arms."""

    offset: Floats
    slope: Floats
    arms: Floats


class LinearScores:
    """Scores each row with its own fold's coefficients, at a cost that follows its candidates."""

    def __init__(self, log: Log, fits: Sequence[Coefficients]) -> None:
        offset, slope, arms = map(np.stack, zip(*fits, strict=True))
        # From here on the coefficients apply to raw features, and hold the item table's part.
        (for_context, for_arms), self._folds = log.scalings, Folds(log)
        self._slope, arms = slope / for_context.scale, arms / for_arms.scale
        own = log.own_arm_width
        self._arms = np.ascontiguousarray(arms[:, :own])
        moved = arms[:, own:] @ log.items.T - (arms @ for_arms.center)[:, None]
        self._offset = offset + (moved - self._slope @ for_context.center)[:, None]

    def __call__(self, batch: Batch) -> Floats:
        rows = (
            batch.context,
            batch.arm_lists,
            batch.candidates,
            batch.slot,
            frozen(self._folds(batch)),
        )
        out = np.zeros(batch.candidates.shape)
        linear_scores(*rows, self._offset, self._slope, self._arms, out)
        return out


@entry
def linear_scores(
    context: Floats,
    arm_lists: Floats,
    candidates: Ints,
    slot: Ints,
    fold: Ints,
    offset: Floats,
    slope: Floats,
    arms: Floats,
    out: Floats,
) -> None:
    for i in range(len(out)):
        f = fold[i]
        for b in range(out.shape[1]):
            action = candidates[i, b]
            if action >= 0:
                own = offset[f, slot[i], action] + dot(
                    slope[f, action], context[i], context.shape[1]
                )
                out[i, b] = own + dot(arms[f], arm_lists[i, b], arms.shape[1])
