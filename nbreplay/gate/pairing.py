"""Watches a pass over the log: keeps the policy's choices, and pairs them with the baseline's."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nbreplay.arrays import Array, Floats
from nbreplay.data.batch import Batch
from nbreplay.data.source import ROW
from nbreplay.estimators.differences import PolicyRows, repeats_propensities
from nbreplay.estimators.weighting import Weighed
from nbreplay.gate.baseline import PRECISION, Baseline, BaselineRecord, Choices, rounded
from nbreplay.gate.outcome import Change
from nbreplay.gate.segments import Segment, Segments
from nbreplay.policies.sampling.sampler import Decisions, ReplayPlan
from nbreplay.policies.sampling.slates import SlateChoice
from nbreplay.replay.engine.further import MetricDifference
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import REWARD, keys_of
from nbreplay.replay.engine.runs import AnnotatedBatch, RunOutput

_CHANGES_SHOWN = 10
ByOutcome = Mapping[str, PolicyRows]
Stored = tuple[Array, Array]
"""The drawn action and π of the logged one, as a baseline keeps them."""


class Paired:
    """Some rows' difference from the baseline under each seed, and the baseline's value there.

    Args:
        outcomes: the one to compare, or the two of a ratio.
    """

    def __init__(self, engine: Engine, outcomes: Sequence[str] = (REWARD,)) -> None:
        study, self.outcomes = engine.study, outcomes
        self._means = [study.outcomes[key].mean for key in outcomes]
        self._modelled = (
            study.estimation.compares_by_model and study.estimation.weighting.of_actions
        )
        self._sums = [
            MetricDifference(study, outcomes, self._modelled) for _ in study.settings.seeds
        ]
        self.differences = [each.sums for each in self._sums]
        self._earned, self._events, self.rows = np.zeros(len(outcomes)), 0.0, 0

    def add(self, repeat: int, new: ByOutcome, old: ByOutcome, propensity: Floats) -> None:
        self._sums[repeat].add(new, old, propensity)
        for place, (key, mean) in enumerate(zip(self.outcomes, self._means, strict=True)):
            rows, modelled = old[key].rows, self._modelled and old[key].distribution is not None
            self._earned[place] += rows.size @ rows.scores(mean, modelled)
        self._events += float(rows.size.sum())
        self.rows += len(propensity) * (repeat == 0)

    @property
    def baseline_value(self) -> float:
        top, bottom = [*self._earned.tolist(), self._events][:2]
        return float(top / bottom) if bottom else 0.0


class Pairing:
    """The observer that pairs a policy's decisions with the baseline's.

    A baseline keeps only the drawn action and a rounded π of the logged one. The policy is cut
    down to the same, so that unchanged code differs by exactly 0. Where weights are not those of
    single actions, what is kept as π is the row's weight times its propensity.

    Attributes:
        guarded: by the name of each guardrail's metric.
        changed: the number of rows on which they differ under any seed.
        changes: the first of those.
    """

    needs_all_candidates = True

    def __init__(self, engine: Engine, baseline: Baseline | None, segments: Segments) -> None:
        self._engine, self._baseline, self._segments = engine, baseline, segments
        self.reads = (*segments.reads, *engine.log.layout.named(["event_id"]))
        self.choices = Choices.empty(engine.settings.learning.repeats, engine.log.statistics.rows)
        self.whole, self.parts = Paired(engine), dict[Segment, Paired]()
        self.guarded = {
            metric.name: Paired(engine, keys_of(engine.log, metric))
            for metric in engine.log.layout.metrics
            if metric.name in engine.study.guardrails
        }
        self.changed, self.changes = 0, list[Change]()
        self._rows, runner = hashlib.sha256(), engine.runs[0][0].runner
        self.draws = runner.traits.knows_all_actions and not runner.traits.is_logger
        self._is_logger = runner.traits.is_logger
        self._was_logger = baseline is not None and _is_of_logger(baseline.about)

    @property
    def baseline_value(self) -> float | None:
        """As it was recorded. The logger's is the log's mean, even where an estimate was stored."""
        if self._was_logger:
            return self._engine.log.mean_reward
        return self._baseline.about.value if self._baseline else None

    @property
    def only_repeats_propensities(self) -> bool:
        """Whether just one of the two is the logger, and their difference can show nothing."""
        smallest = self._engine.log.statistics.smallest_propensity
        with_logger = self._is_logger != self._was_logger
        return with_logger and repeats_propensities(self.whole.differences, smallest)

    @property
    def kept_rows(self) -> str:
        return self._rows.hexdigest()[:32]

    def on_warm_start(self, batch: Batch) -> None:
        pass

    def on_batch(self, annotated: AnnotatedBatch, plan: ReplayPlan) -> None:
        self._rows.update(annotated.batch.frame[ROW].to_numpy().astype("<i8").data)
        self._groups = list(self._segments(annotated.batch))
        self._differs = np.zeros(len(annotated.batch), dtype=np.bool_)

    def on_decisions(
        self, annotated: AnnotatedBatch, repeat: int, outputs: Sequence[RunOutput]
    ) -> None:
        batch, out = annotated.batch, outputs[0].decisions
        by_action = self._engine.study.estimation.weighting.of_actions
        kept = out.probability if by_action else outputs[0].rows.weight * batch.propensity
        now = out.chosen, rounded(kept)
        self.choices.chosen[repeat, batch.row], self.choices.probability[repeat, batch.row] = now
        if self._baseline is None:
            return
        stored, at = self._baseline.choices, (repeat % self._baseline.about.repeats, batch.row)
        before = stored.chosen[at], stored.probability[at]
        self._note_changes(batch, repeat, before, now)
        logger, drew = annotated.as_logged, self._baseline.about.draws
        new = logger if self._is_logger else self._rows_of(annotated, out, now, self.draws)
        old = logger if self._was_logger else self._rows_of(annotated, out, before, drew)
        propensity = annotated.headline_events.propensity
        for paired in (self.whole, *self.guarded.values()):
            paired.add(repeat, new, old, propensity)
        for segment, rows in self._groups:
            if segment not in self.parts:
                self.parts[segment] = Paired(self._engine)
            one, other = ({REWARD: each[REWARD].take(rows)} for each in (new, old))
            self.parts[segment].add(repeat, one, other, propensity[rows])

    def _rows_of(
        self, annotated: AnnotatedBatch, out: Decisions, stored: Stored, draws: bool
    ) -> ByOutcome:
        """The rows as a policy met them of which only the stored decisions are known."""
        batch, (chosen, probability) = annotated.batch, stored
        drawn = (np.arange(batch.candidates.shape[1]) == chosen[:, None]).astype(np.float64)
        choice = SlateChoice(batch, annotated.impressions, out._replace(distribution=drawn))
        weighting = self._engine.study.estimation.weighting
        own = annotated.headline_events.propensity if weighting.of_actions else batch.propensity
        weighed = Weighed(probability / own)
        found = annotated.observe(choice, weighting, weighed, cascades={})
        return {key: PolicyRows(rows, drawn if draws else None) for key, rows in found.items()}

    def _note_changes(self, batch: Batch, repeat: int, before: Stored, now: Stored) -> None:
        moved = ~np.isclose(now[1], before[1], rtol=1.5 * PRECISION, atol=1e-6)
        fresh = np.flatnonzero(((now[0] != before[0]) | moved) & ~self._differs)
        self._differs[fresh] = True
        self.changed += len(fresh)
        event = self._engine.log.layout.get("event_id")
        for at in map(int, fresh[:_CHANGES_SHOWN]):
            actions = (self._action(batch, at, each[0][at]) for each in (before, now))
            shares = (float(f"{each[1][at]:.4g}") for each in (before, now))
            name = str(batch.frame[event][at]) if event else None
            self.changes.append(Change(int(batch.frame[ROW][at]), name, repeat, *actions, *shares))
        self.changes = sorted(self.changes, key=lambda change: change.row)[:_CHANGES_SHOWN]

    def _action(self, batch: Batch, row: int, candidate: int) -> Any:
        return (
            None
            if candidate < 0
            else self._engine.log.actions.ids[int(batch.candidates[row, candidate])]
        )


def _is_of_logger(about: BaselineRecord) -> bool:
    """A baseline keeps its policy's label, and a policy's name may be in any letter case."""
    return not about.draws and about.policy.strip().lower() == "logged"
