"""The options of an evaluation, declared once. `nbreplay.evaluate` explains each of them.

Each field is a keyword of `evaluate` and a flag. Outside `ExecutionOptions` it is also a key of the
gate. One of type `Any` takes a path or a name, or from Python an object.
"""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any, get_type_hints

import numpy as np

from nbreplay.data.schema.roles import LogOptions
from nbreplay.errors import require
from nbreplay.estimators.registry import DEFAULT_ESTIMATORS
from nbreplay.replay.guardrails import margins_of, metric_of
from nbreplay.storage.arguments import plain
from nbreplay.storage.paths import PathLike, paths_of

MAX_REPEATS = 1000
MAX_JOBS = 256
MAX_HORIZON = 10**10
COMPLETED = "completed"


class Unstated(str):
    """A default that can be told from the same value when the user states it."""


ACCEPTED, RIDGE = Unstated("accepted"), Unstated("ridge")


@dataclass(frozen=True)
class EstimationOptions:
    """The options that say what is estimated, and how."""

    decisions: Any = None
    against: Any = None
    estimators: Sequence[str] = DEFAULT_ESTIMATORS
    reward_model: Any = RIDGE
    reward_range: tuple[float, float] | None = None
    temperature: float | None = None
    position_bias: Sequence[float] | None = None
    guardrails: Mapping[str, float] | None = None
    category: str | None = None
    model_error: float | None = None
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        if self.model_error is not None:
            require(0 <= self.model_error < math.inf, "--model-error must be a number from 0.")
        if self.temperature is not None:
            require(0 <= self.temperature < math.inf, "--temperature must be a number from 0.")


@dataclass(frozen=True)
class LearningOptions:
    """The options that say how learners are trained and run."""

    learn_from: str = ACCEPTED
    horizon: int | None = None
    warm_start: Any = None
    load_policy: Any = None
    frozen: bool = False
    greedy: bool = False
    floor: float = 0.0
    holdout: float | None = None
    holdout_by: str | None = None
    delay: int = 0
    device: str = "cpu"
    accept_quantile: float = 0.0
    seed: int = 0
    repeats: int = 1

    def __post_init__(self) -> None:
        require(0 <= self.accept_quantile <= 1, "--accept-quantile must be from 0 to 1.")
        require(0 <= self.floor <= 1, "--floor must be a share from 0 to 1, such as 0.05.")
        require(0 <= self.delay < 1 << 40, "--delay must be a number of rows, from 0.")
        require(1 <= self.repeats <= MAX_REPEATS, f"--repeats must be from 1 to {MAX_REPEATS:,}.")
        if self.horizon is not None:
            require(
                1 <= self.horizon <= MAX_HORIZON, f"--horizon must be from 1 to {MAX_HORIZON:,}."
            )
            require(
                self.learn_from == COMPLETED or isinstance(self.learn_from, Unstated),
                f"--horizon takes completed replay. Drop --learn-from {self.learn_from}.",
            )
        if self.holdout is None:
            require(self.frozen or not self.greedy, "--greedy needs --frozen or --holdout.")
            require(self.holdout_by is None, "--holdout-by needs --holdout SHARE.")
        else:
            require(self.warm_start is None, "--holdout is its own warm start. Drop --warm-start.")


@dataclass(frozen=True)
class OutputOptions:
    """The options that say what is written."""

    out: Any = None
    force: bool = False
    save_policy: Any = None
    clusters: int | None = None
    explain_actions: int | None = None


@dataclass(frozen=True)
class ExecutionOptions:
    """The options that say how a pass is worked through. No result depends on them."""

    jobs: int | None = None
    scheduler: str | None = None
    checkpoint: PathLike | None = None
    checkpoint_every: float = 30.0
    resume: bool = False
    memory_limit: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            require(1 <= self.jobs <= MAX_JOBS, f"--jobs must be from 1 to {MAX_JOBS}.")
            require(self.scheduler is None, "give --jobs or --scheduler, not both.")
        require(self.checkpoint_every >= 0, "--checkpoint-every must be a number of seconds.")

    @property
    def parallel(self) -> bool:
        return self.scheduler is not None or (self.jobs or 1) > 1


@dataclass(frozen=True)
class Options:
    """All the options of an evaluation, in their groups."""

    estimation: EstimationOptions
    learning: LearningOptions
    log: LogOptions
    output: OutputOptions
    execution: ExecutionOptions

    @classmethod
    def of(cls, **keywords: Any) -> "Options":
        keywords = {name: _checked(name, plain(value)) for name, value in keywords.items()}
        for name in ("decisions", "load_policy"):
            if (given := keywords.get(name)) is not None:
                keywords[name] = list(given) or None if isinstance(given, list | tuple) else [given]
        if guarded := keywords.get("guardrails"):
            metrics = [*(keywords.get("metrics") or ()), *map(metric_of, guarded)]
            keywords["metrics"] = list(dict.fromkeys(metrics))
        if keywords.get("learn_from") == COMPLETED:
            keywords |= _defaults_of_completed_replay(keywords)
        groups = {
            name: group(**{key: keywords.pop(key) for key in names_of(group) if key in keywords})
            for name, group in GROUPS.items()
        }
        if keywords:
            raise TypeError(f"unexpected keyword argument {min(keywords)!r}")
        return cls(**groups)

    def recorded(self) -> dict[str, Any]:
        """Those that a run's contents depend on, in the order of `evaluate`'s keywords."""
        trace = {"clusters": self.output.clusters, "explain_actions": self.output.explain_actions}
        cost = {"action_cost": self.log.action_cost}
        return vars(self.estimation) | cost | vars(self.learning) | vars(self.log) | trace

    @property
    def files(self) -> list[Any]:
        """What is read beside the log: paths, lists of them, tables, or None."""
        several = (*(self.estimation.decisions or ()), *(self.learning.load_policy or ()))
        return [self.log.items, self.learning.warm_start, self.log.user_graph, *several]

    def inputs(self, log: Any) -> list[str]:
        """The paths that no output may replace."""
        return [path for each in (log, *self.files) for path in paths_of(each)]


GROUPS: dict[str, type] = get_type_hints(Options)
OPTION_TYPES = {field.name: field.type for group in GROUPS.values() for field in fields(group)}


def names_of(*groups: type) -> list[str]:
    return [field.name for group in groups for field in fields(group)]


def _defaults_of_completed_replay(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The best world that can be fitted, and shrunk DR as the headline."""
    found: dict[str, Any] = {}
    if isinstance(keywords.get("reward_model", RIDGE), Unstated):
        found["reward_model"] = "auto"
    if keywords.get("estimators", DEFAULT_ESTIMATORS) == DEFAULT_ESTIMATORS:
        found["estimators"] = ("dr-shrink", *DEFAULT_ESTIMATORS)
    return found


def _checked(name: str, value: Any) -> Any:
    """The value as the type that its option is stored as. Objects and lists are checked later."""
    kind = OPTION_TYPES.get(name)
    if value is None and kind not in (int, float):
        return value
    is_number = isinstance(value, numbers.Real | Decimal)
    if kind in (int, int | None):
        require(is_number and value % 1 == 0, f"{name} must be a whole number, not {value!r}.")
        return int(value)
    if kind in (float, float | None):
        require(is_number, f"{name} must be a number, not {value!r}.")
        return value if isinstance(value, int) else float(value)
    if name in ("map", "action_cost", "unit_cost") and value:
        require(isinstance(value, Mapping), f"{name} must be a dict, not {type(value).__name__}.")
    if name == "category":
        return str(value)
    if name == "guardrails":
        return margins_of(value) or None
    if name == "metrics":
        names = list(value) if isinstance(value, list | tuple) else [value]
        require(all(isinstance(each, str) for each in names), "metrics must be columns' names.")
        return names or None
    if name == "position_bias":
        values: list[Any] = list(value) if isinstance(value, list | tuple | np.ndarray) else [None]
        is_numbers = all(isinstance(each, numbers.Real) for each in values)
        require(is_numbers, "position_bias must be a list with a number for each slot.")
        return list(map(float, values))
    if name == "reward_range":
        is_pair = isinstance(value, list | tuple) and len(value) == 2
        require(is_pair, "reward_range must be two numbers: the lowest reward and the highest.")
    return value
