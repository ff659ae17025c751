"""Adding some new rows to the state, through the one engine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import is_number, numbers
from nbreplay.data.batch import Batch
from nbreplay.data.ids import Vocabulary
from nbreplay.data.log import Log, NoRowsLeftError
from nbreplay.data.overlap import joined, share_rows, sketch
from nbreplay.data.reading.metrics import find_metric
from nbreplay.data.source import Source
from nbreplay.errors import require
from nbreplay.estimators.intervals import Range, reward_range
from nbreplay.estimators.weighting import ActionWeighting
from nbreplay.kernels.hashing import hash_fraction
from nbreplay.monitoring import health
from nbreplay.monitoring.identity import try_policies
from nbreplay.monitoring.model import EarlierModel, can_be_modelled, features_of
from nbreplay.monitoring.result import HealthAlert
from nbreplay.monitoring.scoring import Scorer
from nbreplay.monitoring.sequences import Intervals, recentre
from nbreplay.monitoring.state import Look, Outcome, State, Watched
from nbreplay.policies.specs import settings
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.outcomes import REWARD, keys_of
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import Options
from nbreplay.replay.progress import Advance


@dataclass(frozen=True)
class Stepper:
    """What adds rows. `policies` are as the user gave them."""

    policies: Any
    options: Options

    def add(self, state: State, source: Source, advance: Advance) -> None:
        metrics = [find_metric(source, text) for text in self.options.log.metrics or ()]
        # The limits are checked row by row, so that a message can name the row.
        reading = replace(self.options.log, metrics=[each.name for each in metrics] or None)
        earlier = [] if state.actions is None else state.actions["id"].to_list()
        try:
            log = Log(source, reading, earlier_actions=earlier)
        except NoRowsLeftError:
            if reading.where is None:
                raise
            return
        _require_usable(log)
        _require_new_rows(state, log)
        # Each step numbers its rows from 0, and must not repeat the draws of the one before.
        learning = replace(self.options.learning, seed=state.record.rows)
        engine = Evaluation(log, self.policies, replace(self.options, learning=learning)).engine
        if not state.record.policies:
            _begin(state, engine, {e.name: e.limits for e in metrics if e.limits})
        try_policies(engine, state.trials)
        _add_rows(state, engine, advance)


def _require_usable(log: Log) -> None:
    layout = log.layout
    causes = {
        "it has every outcome, and no logger": layout.is_full_information,
        "its rows are pairs": layout.has_pairs,
        "a judge scores its rows": layout.get("judge") is not None,
        "its propensities are estimated": layout.logging == "estimate",
        "its actions are continuous": layout.continuous is not None,
        "its rows have weights": layout.get("weight") is not None,
        "it has one reward for a whole slate": layout.get("slate_reward") is not None,
        "it has only the propensities of whole slates": not layout.has_slot_propensities,
    }
    for cause, holds in causes.items():
        require(
            not holds,
            f"{log.name} cannot be monitored, because {cause}. A sequence needs each action's own "
            "reward and true propensity. Judge the log once, with `evaluate`.",
        )


def _require_new_rows(state: State, log: Log) -> None:
    """Rows are known by their stored values, since each step encodes features in its own way."""
    named = [*log.layout.named(["event_id", "timestamp", "user"]), *(log.layout.features or ())]
    columns = sorted({name for name in named if not log.source.schema[name].is_nested()})

    def as_stored(batch: Batch) -> Batch:
        values = [batch.propensity, *([] if log.encoder else batch.context.T)]
        for column in batch.frame[columns] if columns else ():
            if is_number(column.dtype):
                values.append(np.nan_to_num(numbers(column)))
            else:
                values.append(hash_fraction(column.cast(pl.String).fill_null("")))
        return replace(batch, context=np.column_stack(values))

    new = sketch(log, as_stored, columns)
    require(
        not (state.sketch and share_rows(state.sketch, new)),
        f"{log.name} holds rows that were added before, under another name, so they would count "
        "twice. Give only the new rows, or start a new --state.",
    )
    state.sketch = joined(state.sketch, new) if state.sketch else new


def _begin(state: State, engine: Engine, limits: Mapping[str, tuple[float, float]]) -> None:
    record, log, rewards = state.record, engine.log, state.record.reward_range
    costs = [0.0, *log.options.priced_action_cost.values()]
    net = Range(rewards.low - max(costs), rewards.high - min(costs))
    record.outcomes = [Outcome(REWARD, rewards, net)]
    keys = list(engine.study.outcomes)
    for column in keys[1:]:
        usual = rewards if column == log.layout.get("reward") else (0.0, 1.0)
        low, high = limits.get(column, usual)
        stated = reward_range(low, low, False, (low, high))
        record.outcomes.append(Outcome(column, stated, stated))
    record.metrics = {e.name: list(map(keys.index, keys_of(log, e))) for e in log.layout.metrics}
    record.policies = [
        Watched(runner.label, settings(runner.policy), runner.traits.is_logger)
        for runner in engine.first_repeats.values()
    ]


def _add_rows(state: State, engine: Engine, advance: Advance) -> None:
    record, log, weighting = state.record, engine.log, engine.study.estimation.weighting
    assert isinstance(weighting, ActionWeighting)
    # Which actions are never played is judged on all rows so far, and not on these few.
    weighting.never[:] = False
    models = []
    if record.max_weight is not None and can_be_modelled(log):
        earlier = state.models if record.features == features_of(log) else []
        models = [EarlierModel(log, each) for each, _ in zip_longest(earlier, record.outcomes)]
    scorer = Scorer(record, log, models)
    for rows in engine.steps([scorer]):
        advance(rows)
    state.models, record.features = [model.stored() for model in models], features_of(log)
    record.rows += log.statistics.rows
    record.skipped += log.statistics.skipped.total()
    record.smallest_propensity = min(record.smallest_propensity, log.statistics.smallest_propensity)
    record.is_uniform &= log.statistics.uniform
    record.has_users |= log.users is not None
    record.has_slates |= log.statistics.longest_impression > 1
    new_actions, rates = _add_actions(state, log, scorer), health.rates_of(scorer, log)
    findings = [
        *health.about_weights(state, log, scorer),
        *health.about_actions(new_actions, log),
        *health.about_rates(state, rates, log),
    ]
    record.alerts += [HealthAlert(kind, record.rows, text) for kind, text in findings]
    record.rates, record.warnings = rates, log.warnings()
    for policy, runner in zip(record.policies, engine.first_repeats.values(), strict=True):
        record.warnings += [f"{runner.label}: {text}" for text in runner.policy.warnings()]
        policy.label = runner.label
    recentre(record)
    intervals, policies = Intervals(state), range(len(record.policies))
    values, differences = map(intervals.value, policies), map(intervals.difference, policies)
    record.looks.append(Look(record.rows, list(values), list(differences)))


def _add_actions(state: State, log: Log, scorer: Scorer) -> pl.Series:
    """Gives the ids that earlier rows did not have, if there were earlier rows."""
    before = state.actions
    known = log.actions if before is None else Vocabulary(before["id"]).extended(log.actions.ids)
    sums = np.zeros((1 + len(scorer.shares), len(known)))
    if before is not None:
        sums[:, : before.height] = before.drop("id").to_numpy().T
    sums[:, known.index(log.actions.ids)] += np.vstack([log.statistics.plays, scorer.shares])
    shares = {str(index): each for index, each in enumerate(sums[1:])}
    state.actions = pl.DataFrame({"id": known.ids, "played": sums[0] > 0, **shares})
    return known.ids[len(known) if before is None else before.height :]
