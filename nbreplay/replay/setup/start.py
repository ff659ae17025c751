"""The keywords of `nbreplay.evaluate` as one value, and the engine that they describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from nbreplay.data.log import Log
from nbreplay.data.schema.roles import LogOptions
from nbreplay.data.sources.opening import open_source
from nbreplay.errors import listing, require
from nbreplay.estimators.models.registry import parse_reward_model
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS, parse_estimators
from nbreplay.policies.neural.networks.device import check_device
from nbreplay.policies.specs import Spec, decisions_spec, label_of, numbered, parse_specs
from nbreplay.replay.engine.loop import Engine
from nbreplay.replay.engine.runner import LearningOptions
from nbreplay.replay.engine.settings import Settings
from nbreplay.replay.engine.study import Study
from nbreplay.replay.engine.totals import RunGroup
from nbreplay.replay.execution.options import ExecutionOptions
from nbreplay.replay.setup.memory import MemoryBudget
from nbreplay.replay.setup.training import refuse_own_rows, split, with_loaded, with_saved_features
from nbreplay.replay.setup.warm_start import open_warm_start


@dataclass(frozen=True)
class Options:
    """`nbreplay.evaluate` explains each field."""

    decisions: Sequence[Any] | None = None
    against: Any = None
    estimators: Sequence[str] = DEFAULT_ESTIMATORS
    reward_model: Any = "ridge"
    reward_range: tuple[float, float] | None = None
    action_cost: Mapping[Any, float] | None = None
    learn_from: str = "accepted"
    warm_start: Any = None
    load_policy: Sequence[Any] | None = None
    frozen: bool = False
    greedy: bool = False
    holdout: float | None = None
    holdout_by: str | None = None
    delay: int = 0
    device: str = "cpu"
    accept_quantile: float = 0.0
    seed: int = 0
    repeats: int = 1
    map: Mapping[str, str] | None = None
    features: Sequence[str] | None = None
    items: Any = None
    logging: str | None = None
    where: str | None = None
    on_invalid: str = "stop"
    user_key: Sequence[str] | None = None
    user_graph: Any = None
    clusters: int | None = None
    explain_actions: int | None = None

    @property
    def log_options(self) -> LogOptions:
        return LogOptions(
            *(self.map or {}, self.features, self.items, self.logging, self.where),
            *(self.on_invalid, self.action_cost or {}, self.user_key, self.user_graph),
        )

    @property
    def files(self) -> list[Any]:
        """What is read beside the log: paths, lists of them, tables, or None."""
        several = (*(self.decisions or ()), *(self.load_policy or ()))
        return [self.items, self.warm_start, self.user_graph, *several]


def start_engine(
    log: Any,
    specs: Sequence[Spec],
    options: Options,
    detailed: bool,
    budget: MemoryBudget | None = None,
) -> Engine:
    """Everything that can be refused without the log is refused before the log is read."""
    specs, settings = resolve_options(specs, options, detailed)
    source = open_source(log)
    opened = Log(source, with_saved_features(source, options.log_options, specs))
    return build_engine(opened, specs, settings, options, budget)


def resolve_options(
    specs: Sequence[Spec], options: Options, detailed: bool
) -> tuple[list[Spec], Settings]:
    """All the policies, and the options that do not concern the log, checked."""
    specs = with_loaded(specs, options.load_policy or ())
    specs = numbered([*specs, *map(decisions_spec, options.decisions or ())])
    estimator_specs = parse_estimators(options.estimators)
    require(bool(specs), "name at least one --policy. `nbreplay policies` lists them.")
    weighted = any(spec.kind.needs_weights for spec in estimator_specs)
    reference = 0 if weighted and len(specs) > 1 else None
    if (against := options.against) is not None:
        files = [str(each) for each in options.decisions or () if isinstance(each, str | Path)]
        is_file = isinstance(against, str | Path) and str(against) in files
        label = Path(against).name if is_file else label_of(against)
        if label not in [spec.label for spec in specs]:
            specs += parse_specs(against)
        reference = [spec.label for spec in specs].index(label)
    settings = Settings(
        estimators=estimator_specs,
        reward_model=parse_reward_model(options.reward_model, options.device),
        reward_range=options.reward_range,
        against=reference,
        learn_from=options.learn_from,
        accept_quantile=options.accept_quantile,
        seed=options.seed,
        repeats=options.repeats,
        detailed=detailed,
        mode=LearningOptions(
            options.frozen or options.holdout is not None,
            options.greedy,
            options.delay,
            options.device,
        ),
    )
    _check_training(specs, options)
    if options.device != "cpu":
        check_device(options.device)
    return specs, settings


def build_engine(
    opened: Log,
    specs: Sequence[Spec],
    settings: Settings,
    options: Options,
    budget: MemoryBudget | None,
) -> Engine:
    warm = None
    if options.holdout is not None:
        opened, warm = split(opened, options.holdout, options.holdout_by)
    elif options.warm_start is not None:
        warm = open_warm_start(options.warm_start, opened)
    study = Study(opened, specs, settings, warm)
    engine = Engine(
        study,
        RunGroup.everything(study),
        partial((budget or ExecutionOptions().budget()).admit, study),
    )
    for runner in engine.first_repeats.values():
        refuse_own_rows(runner, opened)
    study.model = study.fit_model() if study.modelled else None
    return engine


def _check_training(specs: Sequence[Spec], options: Options) -> None:
    if options.holdout is not None:
        require(options.warm_start is None, "--holdout is its own warm start. Drop --warm-start.")
        return
    require(options.holdout_by is None, "--holdout-by needs --holdout SHARE.")
    blank = [spec.label for spec in specs if spec.learns and not spec.saved]
    require(
        not (options.frozen and blank and options.warm_start is None),
        f"--frozen would freeze {listing(blank)} before it has learned anything. Train it with "
        "--load-policy, --warm-start or --holdout.",
    )
