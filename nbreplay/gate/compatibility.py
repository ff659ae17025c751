"""Whether a baseline speaks of this log, read this way. If not, nothing can be compared."""

import json
from typing import Any

from nbreplay.data.schema.roles import CONTINUOUS_ACTION, REWARD_ROLES
from nbreplay.data.sources.fingerprint import digest
from nbreplay.errors import InputError, listing, require
from nbreplay.gate.baseline import UPDATE, BaselineRecord
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.options import Options
from nbreplay.replay.setup.command import plain_options

_OUTCOMES = ("action", "reward", "propensity", "logging_probs")
_OF_SLATES = ("prefix_propensity", "slate_propensity", "logging_scores", "slate_reward")
_OF_LOGGERS = ("logger", "logger_propensities", "category_propensity", CONTINUOUS_ACTION)
_ROLES = (*_OUTCOMES, "weight", "candidates", "position", "impression", *_OF_SLATES, *_OF_LOGGERS)
READING = "shortlists or loggers"
"""The setting by which a baseline says that it was not recorded with `EarlierLogOptions`."""
OTHER_ROWS = f"other rows of the log are replayed than the baseline has. {UPDATE}"


def settings_of(engine: Engine) -> dict[str, Any]:
    """Features, items, a warm start and the seed are left out: they are the policy's to change."""
    log, settings = engine.log, engine.settings
    actions = {str(place): str(action) for place, action in enumerate(log.shape.actions)}
    costs = {str(log.actions.ids[int(at)]): float(log.costs[at]) for at in log.costs.nonzero()[0]}
    if_given = {
        "position_bias": settings.position_bias,
        "logging_temperature": log.layout.get("logging_scores") and log.layout.logging_temperature,
        "continuous": log.layout.continuous and list(log.layout.continuous),
        "bandwidth": settings.bandwidth,
        "model_error": settings.model_error,
        "unit_cost": {str(a): float(c) for a, c in (log.options.unit_cost or {}).items()} or None,
        "price": float(log.options.price) if log.options.price != 1 else None,
        READING: log.is_read_otherwise_than_earlier or None,
    }
    return {name: value for name, value in if_given.items() if value is not None} | {
        "estimators": [spec.label for spec in settings.estimators],
        "reward_model": settings.reward_model.label,
        "reward_range": settings.reward_range and list(map(float, settings.reward_range)),
        "action_cost": costs,
        "learn_from": str(settings.learning.learn_from),
        "accept_quantile": float(settings.learning.accept_quantile),
        "frozen": settings.learning.frozen,
        "delay": settings.learning.delay,
        "logging": log.layout.logging,
        "where": log.options.where,
        "map": {
            role: column for role in (*_ROLES, *REWARD_ROLES) if (column := log.layout.get(role))
        },
        "actions": digest(actions),
    }


def require_same_log(about: BaselineRecord, columns: dict[str, str]) -> None:
    """A column that is new to the log changes no row, so a policy may start to use one."""
    changed = [name for name, before in about.columns.items() if columns.get(name) != before]
    if changed:
        which = "every column" if len(changed) == len(about.columns) else listing(changed, 5)
        raise InputError(
            f"the log has changed since the baseline was recorded (in {which}). Restore the log, "
            f"and give a model's output with --decisions. Or, for a new log: {UPDATE}"
        )


def require_same_settings(about: BaselineRecord, engine: Engine) -> None:
    """A setting that the baseline lacks is newer than it, and counts as its default."""
    now = settings_of(engine)
    defaults: dict[str, Any] = plain_options(Options.of()) | {"action_cost": {}}
    lacking = {name: defaults.get(name) for name in now if name not in about.settings}
    for name, before in (about.settings | lacking).items():
        require(
            now.get(name) == before,
            f"the baseline was recorded with {name} = {json.dumps(before)}, and the check has "
            f"{json.dumps(now.get(name))}. Set it back. Or else: {UPDATE}",
        )
    repeats = engine.settings.learning.repeats
    require(
        not about.learns or repeats == about.repeats,
        f"the baseline has {about.repeats} repeats of a learner, and the check has {repeats}. "
        f"Set it back. Or else: {UPDATE}",
    )
    require(engine.log.statistics.rows == about.rows, OTHER_ROWS)
