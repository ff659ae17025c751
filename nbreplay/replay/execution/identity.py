"""All that a pass's result depends on, by which a checkpoint knows its own run."""

import hashlib
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nbreplay.data.reading.user_key import with_unsorted_key
from nbreplay.data.schema.roles import EarlierLogOptions, LogOptions
from nbreplay.data.source import Source
from nbreplay.data.sources.fingerprint import content_digest, digest
from nbreplay.data.sources.in_memory import TableSource
from nbreplay.policies.base import Policy
from nbreplay.policies.fixed.decision_file import FromFile
from nbreplay.policies.fixed.ranker import ListRankerPolicy, RankerPolicy
from nbreplay.policies.registry import built_in_name, find_class
from nbreplay.policies.saved import StoredPolicy
from nbreplay.policies.specs import Spec, replaced_defaults, settings, with_parameters
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.runner import PolicyRunner
from nbreplay.replay.engine.settings import Settings
from nbreplay.replay.execution.checkpoint import Identity, stored_identities
from nbreplay.replay.options import Options
from nbreplay.replay.setup.command import flag_of, plain_options

LOG = "the log"
_SORTED_KEY = "the order of a user's key"
_GAPS = "whether --on-invalid skip keeps rows with missing features"
_READING = "the reading of loggers and large catalogues"
_MIXED = "whether a world may have mixed effects"
_TRIED_ROWS = 1024
_FILES = ("items", "user_graph", "warm_start", "load_policy", "decisions")


def identify(engine: Engine, options: Options) -> Identity:
    """Files count by their contents. Checkpoints store the keys, so their wording never changes."""
    log, warm = engine.log, engine.study.warm
    found = _flags(options) | {"--estimator": [each.label for each in engine.settings.estimators]}
    defaults = _flags(Options.of())
    own_warm = warm.stored if warm and warm.stored is not log.stored else None
    found |= {LOG: _content(log.stored), "--warm-start": _content(own_warm)}
    found["the columns' roles"] = [_roles_in_use(engine), log.layout.features]
    for name, table in (("the items", log.layout.items), ("the user graph", log.layout.user_graph)):
        found[name] = _content(None if table is None else TableSource(table))
    if log.layout.user_key:
        found[_SORTED_KEY] = "by name"
    if log.options.on_invalid == "skip" and any(
        batch.gaps.any() for batch in log.sample(logged_only=True)
    ):
        found[_GAPS], defaults[_GAPS] = True, False
    if log.is_read_otherwise_than_earlier:
        found[_READING] = True
    if engine.settings.reward_model.offers_mixed(log):
        found[_MIXED] = True
    found["the list of policies"] = [runner.label for runner in engine.first_repeats.values()]
    for runner in engine.first_repeats.values():
        resolved = settings(runner.policy)
        for name, value in (resolved | _origins(engine, runner)).items():
            found[f"the {name} of {runner.label!r}"] = value
        if built_in_name(runner.policy):  # A new parameter of a user's class changes its code.
            earlier = dict(runner.policy.earlier_defaults)
            for name, value in (resolved | replaced_defaults(runner.spec.make()) | earlier).items():
                defaults[f"the {name} of {runner.label!r}"] = value
    return Identity(_as_text(found), _as_text(defaults))


def _roles_in_use(engine: Engine) -> dict[str, str]:
    """`slot_propensities` is filled unasked, and a checkpoint may be older than that role."""
    roles, role = dict(engine.log.layout.columns), "slot_propensities"
    if not engine.study.estimation.position_bias and engine.log.layout.propensity_role != role:
        roles.pop(role, None)
    later = ("logger", "logger_propensities", "category_propensity")
    return {role: column for role, column in roles.items() if column or role not in later}


def options_to_resume(options: Options, folder: Path | None) -> LogOptions:
    """Where a checkpoint does not say how the log is read, it is read as its release read it.

    Users' keys are then in the given order, and the options are `EarlierLogOptions`.
    """
    found = options.log
    stored = list(stored_identities(folder)) if folder and options.execution.resume else []
    if not all(_SORTED_KEY in identity for identity in stored):
        found = with_unsorted_key(found)
    if not all(_READING in identity for identity in stored):
        found = EarlierLogOptions(**vars(found))
    return found


def settings_to_resume(settings: Settings, stored: Sequence[Mapping[str, str]]) -> Settings:
    """A pass that began before worlds had mixed effects fits its worlds as it did."""
    if all(_MIXED in each for each in stored):
        return settings
    return replace(settings, reward_model=replace(settings.reward_model, without_mixed=True))


def specs_to_resume(specs: Sequence[Spec], stored: Sequence[Mapping[str, str]]) -> list[Spec]:
    """A policy that began before it had a parameter goes on as it was.

    Args:
        stored: the identities of what is resumed.
    """
    found = []
    for spec in specs:
        policy = spec.make() if stored and spec.learns else None
        own = [each for each in stored if f"the code of {spec.label!r}" in each]
        earlier = {
            name: value
            for name, value in (policy.earlier_defaults if policy else {}).items()
            if name not in spec.stated
            and any(_began_with(each, f"the {name} of {spec.label!r}", value) for each in own)
        }
        found.append(with_parameters(spec, earlier))
    return found


def _began_with(identity: Mapping[str, str], key: str, earlier: object) -> bool:
    """An old checkpoint lacks the key, and holds the earlier value once it has been resumed."""
    return key not in identity or identity[key] == json.dumps(earlier)


def _flags(options: Options) -> dict[str, Any]:
    return {
        flag_of(name): None if value == {} else value
        for name, value in plain_options(options).items()
        if name not in _FILES
    }


def _as_text(values: dict[str, Any]) -> dict[str, str]:
    return {name: v if name == LOG else json.dumps(v, default=str) for name, v in values.items()}


def _content(source: Source | None) -> str | None:
    return None if source is None else content_digest(source)


def made_of(policy: Policy, saved: StoredPolicy | None) -> dict[str, Any]:
    """Digests of the user's code in a policy, and of what it was loaded with."""
    found = dict[str, Any]()
    classes = [type(policy.owner)]
    if isinstance(network := policy.network, str) and ":" in network:
        classes.append(find_class(network))
    theirs = [
        sys.modules.get(c.__module__) for c in classes if not c.__module__.startswith("nbreplay.")
    ]
    files = [Path(file) for each in theirs if (file := getattr(each, "__file__", None))]
    found["code"] = [_hash(file.read_bytes()) for file in files if file.is_file()]
    if saved:
        state = {name: _hash(values.tobytes()) for name, values in saved.state.items()}
        found["saved state"] = digest(state)
    return found


def _origins(engine: Engine, runner: PolicyRunner) -> dict[str, Any]:
    found = made_of(policy := runner.policy, runner.spec.saved)
    if isinstance(policy, FromFile):
        found["contents"] = _content(policy.source)
    if isinstance(policy, RankerPolicy | ListRankerPolicy):
        # Its model may come from any file, so it is known by what it does.
        batch = next(engine.log.batches(features=False, columns=runner.reads, size=_TRIED_ROWS))
        chosen = runner.play(batch, engine.study.rule.plan(batch, 0)).chosen
        found["model"] = _hash(np.asarray(chosen, "<i8").tobytes())
    return found


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
