"""`plan`: evaluate the policies once, and work out what each way of logging would take."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nbreplay.arrays import Floats
from nbreplay.data.reading.layout import laid_out
from nbreplay.data.source import Source
from nbreplay.data.time_span import time_span
from nbreplay.errors import listing, require
from nbreplay.planning.planner import Planner
from nbreplay.planning.result import Plan
from nbreplay.planning.survey import Survey
from nbreplay.policies.fixed.basic import Constant, Uniform
from nbreplay.policies.registry import built_in_name
from nbreplay.policies.saved import MixtureRecord, write_policies
from nbreplay.policies.specs import Spec, parse_specs
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.evaluation import Evaluation
from nbreplay.replay.options import RIDGE, Options
from nbreplay.replay.progress import progress_bar
from nbreplay.replay.results.standings import LOGGED
from nbreplay.replay.setup.start import resolve_frozen
from nbreplay.replay.setup.training import stored_policy
from nbreplay.replay.trace.origins import inputs_of
from nbreplay.storage.arguments import plain_arguments
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.paths import PathLike

_OWN = ("log", "policies", "lift", "budget", "rows_per_day", "output", "progress")
"""The arguments that are no options of an evaluation."""


@plain_arguments
def plan(
    log: Any,
    policies: Any = (),
    *,
    against: Any = LOGGED,
    lift: float = 0.05,
    budget: float | None = None,
    rows_per_day: float | None = None,
    output: PathLike | None = None,
    decisions: Any = None,
    load_policy: Any = None,
    greedy: bool = False,
    floor: float = 0.0,
    temperature: float | None = None,
    holdout: float | None = None,
    holdout_by: str | None = None,
    reward_model: Any = RIDGE,
    reward_range: tuple[float, float] | None = None,
    action_cost: Mapping[Any, float] | None = None,
    map: Mapping[str, str] | None = None,
    features: Sequence[str] | None = None,
    items: Any = None,
    logging: str | None = None,
    logging_temperature: float | None = None,
    where: str | None = None,
    on_invalid: str = "stop",
    user_key: Sequence[str] | None = None,
    continuous: tuple[float, float] | None = None,
    all_items: bool = False,
    unit_cost: Mapping[Any, float] | None = None,
    price: float = 1.0,
    progress: bool = False,
) -> Plan:
    """Say how many rows and days it takes to detect a lift, under several ways to log.

    The arguments that are not explained here are those of `evaluate`. Learners are frozen, so they
    must be loaded, or be trained on the rest of a `holdout`.

    Args:
        against: the baseline, which is the policy in production.
        lift: the gain to detect, as a share of the baseline's value.
        budget: the share of that value which exploring may cost. With it, the best mixture of the
            baseline, the policies and uniform exploration is found.
        rows_per_day: by default, that of the log's times.
        output: a file for the mixture, which `load_policy` serves.

    Raises:
        InputError: with the cause and a remedy.

    Examples:
        >>> log = nbreplay.simulate("linear", "log.parquet", rows=2000, actions=3, dim=4).path
        >>> found = nbreplay.plan(log, "constant,action=0", lift=0.05)
        >>> found.designs[0].kind
        'logger'
    """
    keywords = {name: value for name, value in locals().items() if name not in _OWN}
    keywords["against"] = LOGGED if against is None else against
    options = Options.of(**keywords, estimators=("dr", "ips"))
    _check(lift, budget, rows_per_day, output)
    given, is_added = _with_uniform(policies, options, output is not None)
    guard_outputs([output], inputs_of(log, policies, options))
    frozen = replace(options, learning=replace(options.learning, frozen=True))
    evaluation = Evaluation(log, policies, frozen, given)
    with progress_bar(progress) as begin:
        _require_usable(evaluation.source, options)
        engine = evaluation.engine
        require(
            output is None or engine.log.statistics.slots == 1,
            f"{engine.log.name} holds slates, and a mixture serves single actions. Drop --output.",
        )
        result = evaluation.run(begin, [survey := Survey(engine)])
    rows_per_day = rows_per_day or _rows_per_day(engine)
    uniform = next(at for at, spec in enumerate(engine.study.specs) if _is_uniform(spec))
    others = {survey.baseline, uniform} if is_added else {survey.baseline}
    targets = [index for index in engine.runs if index not in others]
    planner = Planner(survey, result, targets, uniform, lift, rows_per_day)
    designs = list(planner.usual_designs(budget))
    if budget is not None:
        designs.append(
            planner.of_mixture("mixture", "mixture", shares := planner.best_shares(budget))
        )
        if output is not None:
            _write_mixture(output, engine, shares, uniform if is_added else None)
    return Plan(
        baseline=planner.labels[survey.baseline],
        baseline_value=planner.value,
        policies=list(designs[0].rows_by_policy),
        lift=float(lift),
        effect=planner.effect,
        budget=budget,
        rows_per_day=rows_per_day,
        designs=designs,
        file=None if output is None else os.fspath(output),
        warnings=[*result.log.warnings, *planner.about_policies(), *planner.warnings],
    )


def _check(lift: Any, budget: Any, rows_per_day: Any, output: PathLike | None) -> None:
    require(
        isinstance(lift, int | float) and 0 < lift < 10,
        "--lift must be a share. A lift of 5% is 0.05.",
    )
    require(
        budget is None or (isinstance(budget, int | float) and 0 <= budget <= 1),
        "--budget must be a share from 0 to 1. A budget of 3% is 0.03.",
    )
    require(
        rows_per_day is None
        or (isinstance(rows_per_day, int | float) and 0 < rows_per_day < math.inf),
        "--rows-per-day must be a number over 0.",
    )
    require(output is None or budget is not None, "--output is for the mixture. Give a --budget.")


def _is_uniform(spec: Spec) -> bool:
    return isinstance(spec.make(), Uniform)


def _with_uniform(policies: Any, options: Options, is_served: bool) -> tuple[list[Spec], bool]:
    """The given policies, with `uniform` among them, and whether that had to be added."""
    given = parse_specs(policies)
    specs, _ = resolve_frozen(given, options, "plan")
    if is_served:
        others = [spec.label for spec in specs if not _can_be_served(spec)]
        require(
            not others,
            f"--output: {listing(others)} cannot be served from a file. Give saved policies with "
            "--load-policy and --against, or drop --output and mix them by the printed shares.",
        )
    is_added = not any(map(_is_uniform, specs))
    return [*given, *parse_specs("uniform") * is_added], is_added


def _can_be_served(spec: Spec) -> bool:
    policy = spec.make()
    is_built_in = built_in_name(policy) is not None and not policy.network
    return is_built_in and (spec.learns or isinstance(policy, Uniform | Constant))


def _require_usable(source: Source, options: Options) -> None:
    layout = laid_out(source, options.log)[1]
    require(
        layout.continuous is None and not layout.get("slate_reward") and layout.has_logger,
        f"{source.name}: plan needs logged actions from a list, each with its own reward. For "
        "other logs, the advice of `evaluate` says how many rows a decision takes.",
    )


def _rows_per_day(engine: Engine) -> float | None:
    """Those of both sides of a holdout count."""
    span, log = time_span(engine.log.stored, engine.log.options), engine.log
    events = sum(each.statistics.events for each in (log, engine.study.warm) if each)
    return events / span.days if span and span.days else None


def _write_mixture(file: PathLike, engine: Engine, shares: Floats, uniform: int | None) -> None:
    """The file has all policies but a `uniform` that was added, so it can judge its own log."""
    log, learning = engine.log, engine.settings.learning
    runners = dict(engine.first_repeats)
    if uniform is not None:
        del runners[uniform]
    stored = [stored_policy(each, log, engine.study.warm) for each in runners.values()]
    actions = log.shape.actions.to_list()
    mixture = MixtureRecord(
        shares[list(runners)].tolist(), actions, learning.greedy, float(learning.floor)
    )
    write_policies(file, stored, mixture)
