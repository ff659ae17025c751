"""The reward models by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from nbreplay.data.log import Log
from nbreplay.errors import require, require_choice
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import ColumnModel, RewardModel
from nbreplay.estimators.models.ridge import LogisticModel, RidgeModel
from nbreplay.estimators.models.tabular import TabularModel
from nbreplay.policies.specs import build, label_of, policy_errors


@dataclass(frozen=True)
class ModelSpec:
    """A reward model as it was asked for."""

    label: str
    fit: Callable[[Log, Range], RewardModel]


def _mlp(device: str, log: Log, rewards: Range) -> RewardModel:
    from nbreplay.estimators.models.mlp import MLP

    return TabularModel(log, rewards, MLP(device), "mlp")


def parse_reward_model(model: Any, device: str = "cpu") -> ModelSpec:
    """A name, `column:NAME`, `module:Class[,key=value...]`, or a class or object."""
    label = label_of(model)
    if isinstance(model, str) and model.startswith("column:"):
        return ModelSpec(label, lambda log, _: ColumnModel(log, model.removeprefix("column:")))
    if isinstance(model, str) and ":" not in model:
        fits: dict[str, Any] = {"ridge": RidgeModel, "logistic": LogisticModel}
        fits["mlp"] = partial(_mlp, device)
        require_choice("reward model", model, [*fits, "column:COLUMN", "module:Class"])
        return ModelSpec(label, fits[model])
    with policy_errors(label, kind="reward model"):
        regressor = build(model) if isinstance(model, str | type) else model
        usable = hasattr(regressor, "fit") and hasattr(regressor, "predict")
        require(usable, "it needs the methods fit(X, y) and predict(X).")
    return ModelSpec(label, lambda log, rewards: TabularModel(log, rewards, regressor, label))
