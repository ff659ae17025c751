"""Scores that are linear in the context for each action, with coefficients for each fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.estimators.models.base import FoldsOf
from nbreplay.kernels.algebra import two_dots
from nbreplay.kernels.jit import cached_kernel


class Coefficients(NamedTuple):
    """Offsets [slots, actions], slopes [actions, d] and arm weights [e], on scaled features."""

    offset: Floats
    slope: Floats
    arms: Floats


class LinearScores:
    """A row's scores by its fold's coefficients, at a cost that follows its candidates."""

    def __init__(self, log: Log, fits: Sequence[Coefficients], folds: FoldsOf) -> None:
        offset, slope, arms = map(np.stack, zip(*fits, strict=True))
        # From here on the coefficients apply to raw features, and hold the item table's part.
        (for_context, for_arms), self._folds = log.scalings, folds
        self._slope, arms = np.ascontiguousarray(slope / for_context.scale), arms / for_arms.scale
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
            read_only(self._folds(batch)),
        )
        out = np.zeros(batch.candidates.shape)
        linear_scores(*rows, self._offset, self._slope, self._arms, out)
        return out


@cached_kernel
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
        f, x, last = fold[i], context[i], out.shape[1] - 1
        for b in range(0, last + 1, 2):
            if candidates[i, b] < 0:
                break
            c = b + 1 if b < last and candidates[i, b + 1] >= 0 else b
            one, other = candidates[i, b], candidates[i, c]
            first, second = two_dots(slope[f, one], slope[f, other], x, len(x))
            if arms.shape[1]:
                own = two_dots(arm_lists[i, b], arm_lists[i, c], arms[f], arms.shape[1])
                first, second = first + own[0], second + own[1]
            out[i, b] = offset[f, slot[i], one] + first
            out[i, c] = offset[f, slot[i], other] + second
