"""Scores that are linear in the context for each action, with coefficients for each fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints, read_only
from nbreplay.data.batch import Batch
from nbreplay.data.log import Log
from nbreplay.data.widths import offers_many
from nbreplay.estimators.models.base import FoldsOf
from nbreplay.kernels.algebra import two_dots
from nbreplay.kernels.jit import cached_kernel
from nbreplay.kernels.matrices import multiply, padded_zeros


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
        self._by_feature = None
        if (
            offers_many(log.shape.usual_candidates, len(log.actions))
            and not own
            and not log.is_large
        ):
            self._by_feature = padded_zeros(len(fits), slope.shape[2], slope.shape[1])
            self._by_feature[..., : slope.shape[1]] = self._slope.transpose(0, 2, 1)

    def __call__(self, batch: Batch) -> Floats:
        rows = batch.candidates, batch.slot, read_only(self._folds(batch))
        out = np.zeros(batch.candidates.shape)
        if self._by_feature is not None:
            every = padded_zeros(self._by_feature.shape[2])
            _scores_of_all(batch.context, *rows, self._offset, self._by_feature, every, out)
        else:
            linear_scores(
                batch.context, batch.arm_lists, *rows, self._offset, self._slope, self._arms, out
            )
        return out


@cached_kernel
def _scores_of_all(
    context: Floats,
    candidates: Ints,
    slot: Ints,
    fold: Ints,
    offset: Floats,
    slope: Floats,
    every: Floats,
    out: Floats,
) -> None:
    """Where rows offer many of the actions, it is faster to score them all, side by side."""
    for i in range(len(out)):
        multiply(context[i], slope[fold[i]], every)
        own, offered, scores = offset[fold[i], slot[i]], candidates[i], out[i]
        for b in range(len(offered)):
            action = np.uint64(max(offered[b], 0))
            scores[b] = own[action] + every[action] if offered[b] >= 0 else 0.0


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
