"""`auto`: the estimator that cross-validation chooses from the log."""

from collections.abc import Iterator

from nbreplay.arrays import Floats
from nbreplay.estimators.accumulators.base import Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.basic import DR, Estimator
from nbreplay.estimators.intervals import Range, RunEstimate
from nbreplay.estimators.observations import Observations
from nbreplay.estimators.shrunk import SCALES, cross_validated_loss, optimistic, switched
from nbreplay.estimators.weights import Weights

_SHRUNK = {f"dr-shrink,lambda={scale**2:.0f}": (optimistic, scale**2) for scale in SCALES[1:]}
_SHRUNK |= {f"switch-dr,lambda={scale:.0f}": (switched, scale) for scale in SCALES[1:]}


class Auto(Estimator):
    """DR, IPS, DM, or `dr-shrink` or `switch-dr` with some λ: whichever has the least loss.

    Cief, Kveton and Kompan (2025), arXiv:2405.15332, with DR as the validator. Departures: the loss
    is its mean over all splits, in closed form, and there is no one-standard-error rule.

    The interval is DR's, stretched where needed to hold the value.
    """

    needs_model = True

    def __init__(self, rewards: Range) -> None:
        super().__init__(rewards)
        self._unbiased = DR(rewards)
        self._candidates = {name: Sums(3) for name in ("dr", "ips", *_SHRUNK, "dm")}

    def _parts(self) -> Parts:
        return {"unbiased": self._unbiased, "candidates": self._candidates}

    def add(self, rows: Observations) -> None:
        self._unbiased.add(rows)
        unbiased = rows.scores(0.0, modelled=True)
        for name, scores in _scores(rows, unbiased):
            terms = rows.size * (scores - self._origin), rows.size * (unbiased - scores), rows.size
            self._candidates[name].add(rows.units, *terms)

    @property
    def choice(self) -> str:
        return min(self._candidates, key=lambda name: cross_validated_loss(self._candidates[name]))

    def result(self, weights: Weights) -> RunEstimate:
        total, _, events = self._candidates[self.choice].totals.tolist()
        return self._unbiased.result(weights).moved_to(self._origin + total / events, self._rewards)


def _scores(rows: Observations, unbiased: Floats) -> Iterator[tuple[str, Floats]]:
    yield "dr", unbiased
    yield "ips", rows.weight * rows.reward
    yield "dm", rows.direct
    for name, (shrink, threshold) in _SHRUNK.items():
        yield name, rows.direct + shrink(rows.weight, threshold) * rows.error
