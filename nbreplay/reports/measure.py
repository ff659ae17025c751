"""What a run's reports measure: the reward, or one of its metrics."""

from dataclasses import dataclass

import msgspec

from nbreplay.data.schema.roles import find_column
from nbreplay.errors import InputError, listing, require
from nbreplay.replay.trace.manifest import METRIC_PREFIX, Manifest
from nbreplay.storage.sql import literal

_OWN, _SHARED = ("value", "regret"), ("gap", "reach", "unsupported")
"""The trace's columns that each metric has for itself, and those that all metrics share."""


@dataclass(frozen=True)
class Subject:
    """The outcome that a report is about.

    Attributes:
        manifest: the run's, whose `measure` is that of this outcome.
        metric: None for the reward.
        mean: under the logging policy.
    """

    manifest: Manifest
    metric: str | None
    mean: float
    lower_is_better: bool = False

    @classmethod
    def of(cls, manifest: Manifest, metric: str | None) -> "Subject":
        """A minus before a metric's name says that lower is better, as its guardrail may."""
        if metric is None:
            return cls(manifest, None, manifest.result.log.mean_reward)
        columns, logged = manifest.measure.metrics, manifest.result.log.metrics
        has_minus = metric.startswith("-") and find_column(metric, columns) is None
        name = _column(manifest, metric[has_minus:])
        own = {"exact": False, "span": columns[name].span, "against_logger": True}
        measure = msgspec.structs.replace(manifest.measure, **own)
        lower = has_minus or (name in logged and logged[name].lower_is_better)
        return cls(
            msgspec.structs.replace(manifest, measure=measure), name, columns[name].mean, lower
        )

    def trace(self, stored: str) -> str:
        """A query for the view `trace`, from one for the stored table."""
        measure, changed = self.manifest.measure, {}
        if self.metric is not None:
            place, sign = list(measure.metrics).index(self.metric), "-" * self.lower_is_better
            value, regret = (f"{METRIC_PREFIX}{name}_{place}" for name in _OWN)
            changed = {name: METRIC_PREFIX + name for name in _SHARED}
            changed |= {"reward": f"{value} + {regret}", "value": value, "regret": sign + regret}
            changed |= {"logged_regret": "0.0::DOUBLE", "choice_regret": "NULL::DOUBLE"}
        if measure.against_logger and measure.heavy_weights:
            pairs = zip(self.manifest.policies, measure.heavy_weights, strict=True)
            cases = " ".join(
                f"WHEN {literal(name)} THEN '{heavy!r}'::DOUBLE" for name, heavy in pairs
            )
            changed["reach"] = f"greatest({changed.get('reach', 'reach')}, CASE policy {cases} END)"
        if changed:
            replaced = ", ".join(f"{sql} AS {name}" for name, sql in changed.items())
            stored = f"(SELECT * REPLACE ({replaced}) FROM {stored})"
        if measure.metrics:
            own = [f"{name}_{at}" for name in _OWN for at in range(len(measure.metrics))]
            hidden = ", ".join(METRIC_PREFIX + name for name in (*_SHARED, *own))
            stored = f"(SELECT * EXCLUDE ({hidden}) FROM {stored})"
        return stored


def _column(manifest: Manifest, metric: str) -> str:
    columns = manifest.measure.metrics
    if (name := find_column(metric, columns)) is not None:
        return name
    require(
        find_column(metric, manifest.result.log.metrics) is None,
        f"--metric {metric}: a ratio has no value on a single row, so it cannot be split into "
        "groups. Report on its numerator, and on its denominator.",
    )
    others = f"It has {listing(columns)}. For another, evaluate" if columns else "Evaluate"
    raise InputError(f"the run has no metric {metric!r}. {others} again with --metric {metric}.")
