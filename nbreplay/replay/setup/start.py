"""From options to an engine that is ready for its pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from nbreplay.data.log import Log
from nbreplay.errors import listing, require, require_choice
from nbreplay.estimators.models.registry import parse_reward_model
from nbreplay.estimators.observations import ACTION
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS, EstimatorSpec, parse_estimators
from nbreplay.policies.naming import with_loaded, with_reference
from nbreplay.policies.neural.networks.device import check_device
from nbreplay.policies.specs import Spec, decisions_spec, numbered, with_temperature
from nbreplay.replay.engine.cascade import fit_cascades, needs_cascade
from nbreplay.replay.engine.feedback import LEARN_FROM
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.settings import Settings
from nbreplay.replay.engine.smoothing import choose_bandwidths
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import RunGroup
from nbreplay.replay.options import ACCEPTED, COMPLETED, RIDGE, LearningOptions, Options, Unstated
from nbreplay.replay.setup.memory import MemoryBudget
from nbreplay.replay.setup.training import (
    open_warm_start,
    refuse_own_rows,
    require_something_to_save,
    require_state,
    split,
)


def resolve_options(specs: Sequence[Spec], options: Options) -> tuple[list[Spec], Settings]:
    """All the policies, and the options that do not concern the log, checked."""
    estimation, learning = options.estimation, options.learning
    specs = with_loaded(specs, learning.load_policy or ())
    specs = numbered([*specs, *map(decisions_spec, estimation.decisions or ())])
    estimators = parse_estimators(estimation.estimators)
    require(bool(specs), "name at least one --policy. `nbreplay policies` lists them.")
    weighted = any(each.kind.needs_weights for each in estimators)
    reference = 0 if weighted and len(specs) > 1 else None
    if estimation.against is not None:
        specs, reference = with_reference(specs, estimation.against)
    if estimation.temperature:
        specs = with_temperature(specs, estimation.temperature)
    model = parse_reward_model(estimation.reward_model, learning.device)
    require_choice("learn_from", learning.learn_from, LEARN_FROM)
    if learning.frozen and learning.holdout is None and learning.warm_start is None:
        _require_trained(specs)
    require(
        not learning.floor or any(spec.learns for spec in specs),
        "--floor is for learners and loaded policies. Name one, or drop it. Your own rankers "
        "explore with --temperature.",
    )
    _check_completed_replay(specs, estimators, options)
    saves = options.output.save_policy is not None
    if saves:
        require_something_to_save(specs, options.output.save_policy)
    if learning.device != "cpu":
        check_device(learning.device)
    # Settings go to workers, so a warm start that is a table in memory stays out of them.
    frozen = learning.frozen or learning.holdout is not None
    learning = replace(learning, frozen=frozen, warm_start=None)
    settings = Settings(estimators, model, estimation.reward_range, reference, learning)
    return specs, replace(
        settings,
        saves=saves,
        usual_estimators=estimation.estimators == DEFAULT_ESTIMATORS,
        position_bias=estimation.position_bias,
        guardrails=estimation.guardrails,
        category=estimation.category,
        model_error=estimation.model_error,
        bandwidth=estimation.bandwidth,
    )


def resolve_frozen(specs: Sequence[Spec], options: Options, command: str) -> tuple[list[Spec], int]:
    """For a command that compares policies which learn no more: all, and the reference's place."""
    specs, settings = resolve_options(specs, options)
    blank = _untrained(specs) if options.learning.holdout is None else []
    require(
        not blank,
        f"{command} takes policies that do not learn, and {listing(blank)} would. Train one with "
        "`learn` or `evaluate --save-policy`, and give its file as --load-policy.",
    )
    require(len(specs) > 1, "name at least one --policy beside that of --against.")
    assert settings.against is not None
    return specs, settings.against


def _check_completed_replay(
    specs: Sequence[Spec], estimators: Sequence[EstimatorSpec], options: Options
) -> None:
    learning = options.learning
    learns = (
        not learning.frozen and learning.holdout is None and any(s.learns_online for s in specs)
    )
    require(
        learns or learning.horizon is None, "--horizon needs a policy that learns from this log."
    )
    if learning.learn_from != COMPLETED:
        return
    own_rules = [each.label for each in estimators if each.kind.feedback_rule]
    require(
        not own_rules,
        f"{listing(own_rules)} teaches by its own rule, and not by completed replay. Run it apart.",
    )
    others = [each.label for each in estimators if each.kind.weighting != ACTION]
    require(
        not others,
        "completed replay takes each slot by itself, with the propensity of its action, and "
        f"{listing(others)} cannot. Run it with --learn-from accepted or all.",
    )
    require(
        not learns or options.output.save_policy is None,
        "--save-policy would keep a learner that was taught simulated rewards. Train the one to "
        "launch with --learn-from all.",
    )


def _untrained(specs: Sequence[Spec]) -> list[str]:
    return [e.label for e in specs if e.learns and not (e.saved or e.traits.has_prior)]


def _require_trained(specs: Sequence[Spec]) -> None:
    blank = _untrained(specs)
    remedy = "Train it with --load-policy, --warm-start or --holdout."
    if loaded := [spec.label for spec in specs if spec.saved]:
        remedy = f"--load-policy gives only {listing(loaded)}. Name that, or leave the other out."
    require(
        not blank,
        f"--frozen would freeze {listing(blank)} before it has learned anything. {remedy}",
    )


def _check_continuous(log: Log, settings: Settings, learning: LearningOptions) -> None:
    stated = {
        "--learn-from": learning.learn_from != ACCEPTED,
        "--accept-quantile": learning.accept_quantile > 0,
        "--warm-start": learning.warm_start is not None,
        "--model-error": settings.model_error is not None,
        "--save-policy": settings.saves,
    }
    flags = [flag for flag, is_given in stated.items() if is_given]
    require(
        not (flags and log.layout.continuous),
        f"{log.name}: continuous actions take no {' or '.join(flags)}. Drop that.",
    )


def _check_without_logger(log: Log, settings: Settings, learning: LearningOptions) -> None:
    is_table = log.layout.is_full_information
    stated = {
        "--learn-from": not isinstance(learning.learn_from, Unstated),
        "--horizon": learning.horizon is not None,
        "--accept-quantile": learning.accept_quantile > 0,
        "--model-error": settings.model_error is not None,
        "--reward-model": is_table and settings.reward_model.label != RIDGE,
    }
    flags = [flag for flag, is_given in stated.items() if is_given]
    kind = "a table with every outcome" if is_table else "a log of pairs"
    require(
        log.layout.has_logger or not flags,
        f"{log.name}: {kind} takes no {' or '.join(flags)}, since every row counts. Drop that.",
    )


def _check_model_error(study: Study) -> None:
    require(
        study.settings.model_error is None or study.estimation.uses_model(ACTION),
        "--model-error needs a reward model. Add dr to --estimator.",
    )


def build_engine(
    log: Log, specs: list[Spec], settings: Settings, learning: LearningOptions, budget: MemoryBudget
) -> Engine:
    _check_continuous(log, settings, learning)
    _check_without_logger(log, settings, learning)
    warm = None
    if learning.holdout is not None:
        log, warm = split(log, learning.holdout, learning.holdout_by)
    elif learning.warm_start is not None:
        warm = open_warm_start(learning.warm_start, log)
    study = Study(log, specs, settings, warm)
    _check_model_error(study)
    engine = Engine(study, RunGroup.everything(study), partial(budget.admit, study))
    for runner in engine.first_repeats.values():
        refuse_own_rows(runner, log)
        if settings.saves:
            require_state(runner)
    choose_bandwidths(study, list(engine.first_repeats.values()))
    study.fit_models()
    for runner in engine.first_repeats.values():
        if needs_cascade(study, runner):
            study.cascades[runner.label] = fit_cascades(study, runner)
    return engine
