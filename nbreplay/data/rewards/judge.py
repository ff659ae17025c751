"""A judge's score on every row and the true reward on a few, as one reward that is unbiased.

Each row's reward becomes f + w·(r − f). Here f is the judge's score on the reward's scale, r the
true label, and w the number of rows that the label stands for, which is 0 without a label. Its
mean is the prediction-powered estimate of Angelopoulos, Bates, Fannjiang, Jordan and Zrnic (2023),
arXiv:2301.09633. Since it is unbiased row by row, DR and every other estimator can take it.

Departures: the labelled rows are among the scored ones, and not a sample beside them. f is a
straight line through the labels, so that a useless judge gets no weight, as under the power tuning
of Angelopoulos, Duchi and Zrnic (2023), arXiv:2311.01453. One line serves all policies.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from nbreplay.arrays import Floats, numbers
from nbreplay.data.batch import Batch
from nbreplay.data.schema.roles import Layout
from nbreplay.data.source import Source
from nbreplay.data.validation import RowValidator
from nbreplay.errors import require

FEWEST_LABELS = 20


class Scored(NamedTuple):
    """Some rows of a judged log. `label` and `weight` are 0 where a row has no label."""

    score: Floats
    label: Floats
    weight: Floats

    @classmethod
    def of(cls, frame: pl.DataFrame, layout: Layout) -> "Scored":
        label = numbers(frame[layout.columns["reward"]])
        has_label, column = ~np.isnan(label), layout.get("label_weight")
        weight = np.where(has_label, numbers(frame[column]) if column else 1.0, 0.0)
        return cls(numbers(frame[layout.columns["judge"]]), np.where(has_label, label, 0.0), weight)


def check_judge_roles(source: Source, layout: Layout) -> None:
    require(
        bool(layout.get("judge")),
        f"{source.name}: the role label_weight is for a judged log. Name the column of the judge's "
        "scores with --map judge=COLUMN.",
    )
    require(
        layout.get("judge") != layout.get("reward"),
        f"{source.name}: the judge and the reward are one column. Name that of the true labels "
        "with --map reward=COLUMN, or take the judge at its word with --map judge=.",
    )
    for role in ("weight", "slate_reward", "side_rewards", "facet_rewards"):
        require(
            not layout.get(role),
            f"{source.name}: a judged log cannot take the role {role}. Ignore its column with "
            f"--map {role}=. If it has the labels' sampling weights, map it to label_weight.",
        )


def check_scores(checks: RowValidator, layout: Layout) -> Scored:
    checks.numbers(layout.columns["judge"])
    reward = layout.columns["reward"]
    checks.finite_or_missing(reward, label := numbers(checks.frame[reward]))
    rows = Scored.of(checks.frame, layout)
    if column := layout.get("label_weight"):
        wrong = ~np.isnan(label) & ~((rows.weight >= 1) & (rows.weight < 1e12))
        remedy = "Give 1 over the probability with which the row was picked to be labelled"
        checks.flag(wrong, column, "is not a number from 1 on a labelled row", remedy)
    return rows


@dataclass(frozen=True)
class Correction:
    """What a log's labels say about its judge.

    Attributes:
        scale: what makes the labels' weights add up to the number of rows.
        largest_weight: after that.
        lowest, highest: of the labels.
    """

    rows: int
    labels: int
    scale: float
    largest_weight: float
    intercept: float
    slope: float
    lowest: float
    highest: float

    @classmethod
    def fit(cls, name: str, layout: Layout, batches: Iterable[Batch]) -> "Correction | None":
        """None if there are no rows. Three numbers of each labelled one are kept in memory."""
        rows, kept = 0, []
        for batch in batches:
            scored, rows = Scored.of(batch.frame, layout), rows + len(batch)
            kept.append(np.stack(scored)[:, scored.weight > 0])
        if not rows:
            return None
        score, label, weight = np.hstack(kept)
        require(
            len(label) >= FEWEST_LABELS,
            f"{name}: column {layout.columns['reward']!r} has {len(label)} true labels among the "
            f"{rows:,} rows in use, and correcting the judge takes at least {FEWEST_LABELS}. Label "
            "more rows, picked at random.",
        )
        mean_score, mean_label = (np.average(each, weights=weight) for each in (score, label))
        spread = weight @ (score - mean_score) ** 2
        varies = score.min() < score.max()
        slope = weight @ ((score - mean_score) * (label - mean_label)) / spread if varies else 0.0
        scale, ends = rows / weight.sum(), (label.min(), label.max())
        if np.isin(label, (0, 1)).all():
            ends = 0, 1
        figures = scale, scale * weight.max(), mean_label - slope * mean_score, slope, *ends
        return cls(rows, len(label), *map(float, figures))

    def calibrated(self, score: Floats) -> Floats:
        """f."""
        return np.clip(self.intercept + self.slope * score, self.lowest, self.highest)

    def of_labels(self, rows: Scored) -> Floats:
        """w·(r − f)."""
        return self.scale * rows.weight * (rows.label - self.calibrated(rows.score))

    def rewards(self, rows: Scored) -> Floats:
        return self.calibrated(rows.score) + self.of_labels(rows)

    def limits(self, low: float, high: float) -> tuple[float, float]:
        """Those of a corrected reward, where the true one lies between these two."""
        weight = self.largest_weight
        return high - weight * (high - low), low + weight * (high - low)
