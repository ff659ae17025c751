"""What the studies of learning share: the regret of accepted rounds, and means over seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbreplay.experiments.records import OverSeeds
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import Options
from nbreplay.replay.results.records import PolicyResult


class _Regrets:
    reads = ("expected_rewards",)
    needs_all_candidates = True

    def __init__(self) -> None:
        self.pieces: list[list[np.ndarray]] = []

    def on_warm_start(self, batch: object) -> None: ...

    def on_batch(self, annotated: AnnotatedBatch, plan: object) -> None: ...

    def on_decisions(
        self, annotated: AnnotatedBatch, repeat: int, outputs: Sequence[RunOutput]
    ) -> None:
        means = annotated.batch.expected_rewards
        gaps = means.max(axis=1) - annotated.batch.at_logged(means)
        self.pieces.append([gaps[output.decisions.accepted] for output in outputs])


def regrets(log: Any, policies: Any, **options: Any) -> list[tuple[np.ndarray, PolicyResult]]:
    """For each policy, the regret of every round that replay accepted, and its result."""
    options = {"estimators": ["replay"]} | options
    observer = _Regrets()
    result = Evaluation(log, policies, Options.of(**options)).run(
        lambda rows: lambda done: None, [observer]
    )
    each = map(np.concatenate, zip(*observer.pieces, strict=True))
    return list(zip(each, result.results, strict=True))


def mean_and_margin(values: Sequence[float], form: str = ",.0f") -> str:
    """With the half-width of a 95% t interval."""
    mean = OverSeeds.of(values)
    if mean.high is None:
        return format(mean.value, form)
    return f"{mean.value:{form}} ± {mean.high - mean.value:{form}}"
