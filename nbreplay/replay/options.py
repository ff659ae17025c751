"""The keywords of `nbreplay.evaluate` as one value, and the engine that they describe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbreplay.data.log import Log
from nbreplay.data.schema import LogOptions
from nbreplay.errors import require
from nbreplay.estimators.models.registry import parse_reward_model
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS, parse_estimators
from nbreplay.policies.decided import decisions_spec
from nbreplay.policies.specs import Spec, label_of, numbered, parse_specs
from nbreplay.replay.engine import Engine
from nbreplay.replay.settings import Settings
from nbreplay.replay.warm_start import open_warm_start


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
    clusters: int | None = None
    explain_actions: int | None = None

    @property
    def log_options(self) -> LogOptions:
        return LogOptions(
            *(self.map or {}, self.features, self.items, self.logging, self.where),
            *(self.on_invalid, self.action_cost or {}, self.user_key),
        )


def start_engine(log: Any, specs: Sequence[Spec], options: Options, detailed: bool) -> Engine:
    """Everything that can be refused without the log is refused before the log is read."""
    specs = numbered([*specs, *map(decisions_spec, options.decisions or ())])
    recipes = parse_estimators(options.estimators)
    require(bool(specs), "name at least one --policy. `nbreplay policies` lists them.")
    weighted = any(recipe.kind.needs_weights for recipe in recipes)
    reference = 0 if weighted and len(specs) > 1 else None
    if (against := options.against) is not None:
        files = [str(each) for each in options.decisions or () if isinstance(each, str | Path)]
        is_file = isinstance(against, str | Path) and str(against) in files
        label = Path(against).name if is_file else label_of(against)
        if label not in [spec.label for spec in specs]:
            specs += parse_specs(against)
        reference = [spec.label for spec in specs].index(label)
    settings = Settings(
        estimators=recipes,
        reward_model=parse_reward_model(options.reward_model),
        reward_range=options.reward_range,
        against=reference,
        learn_from=options.learn_from,
        accept_quantile=options.accept_quantile,
        seed=options.seed,
        repeats=options.repeats,
        detailed=detailed,
    )
    opened = Log(log, options.log_options)
    warm = None if options.warm_start is None else open_warm_start(options.warm_start, opened)
    return Engine(opened, specs, settings, warm)
