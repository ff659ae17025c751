"""A policy's value by a judge and by the true labels, and the difference of the two."""

from typing import NamedTuple

from nbreplay.data.batch import Batch
from nbreplay.data.rewards.judge import Correction, Scored
from nbreplay.data.schema.roles import Layout
from nbreplay.estimators.accumulators.base import Accumulator, Parts
from nbreplay.estimators.accumulators.sums import Sums
from nbreplay.estimators.intervals import Range, RunEstimate, Z, padded, padded_half_width
from nbreplay.estimators.observations import Observations


class JudgeFigures(NamedTuple):
    """One run's figures, as in `Judged`.

    Attributes:
        label_error: the standard error of the labels' correction alone.
    """

    score: RunEstimate
    labels_alone: RunEstimate
    bias: RunEstimate
    labels: float
    label_error: float


class JudgeSums(Accumulator):
    """Self-normalised sums of the judge's scores, the labels, the bias and the correction."""

    def __init__(self, correction: Correction, layout: Layout) -> None:
        self._correction, self._layout = correction, layout
        self._sums = {name: Sums(2) for name in ("score", "labels", "bias", "correction")}

    def _parts(self) -> Parts:
        return {"sums": self._sums}

    def add(self, batch: Batch, rows: Observations) -> None:
        scored, mass = Scored.of(batch.frame, self._layout), rows.mass
        terms = {
            "score": (scored.score, mass),
            "labels": (scored.label, mass * scored.weight),
            "bias": (scored.score - self._correction.rewards(scored), mass),
            "correction": (self._correction.of_labels(scored), mass),
        }
        for name, (values, weight) in terms.items():
            self._sums[name].add(rows.units, weight * values, weight)

    def result(self, rewards: Range) -> JudgeFigures | None:
        """`rewards` is the range of the true labels. None if no labelled row has any weight."""
        of_labels = self._sums["labels"]
        if not of_labels.totals[1]:
            return None
        labels = float(of_labels.totals[1] ** 2 / of_labels.products[1, 1])
        (score, score_error), (bias, error) = (self._sums[e].ratio() for e in ("score", "bias"))
        reach = padded_half_width(error, (rewards.high - rewards.low) / labels)
        return JudgeFigures(
            score=RunEstimate(score, Z * score_error, Z * score_error),
            labels_alone=padded(*of_labels.ratio(), 1 / labels, rewards),
            bias=RunEstimate(bias, reach, reach),
            labels=labels,
            label_error=self._sums["correction"].ratio()[1],
        )
