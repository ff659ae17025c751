"""The reward models by name."""

from typing import Any

from nbreplay.data.log import Log
from nbreplay.errors import require_choice
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import ColumnModel, RewardModel
from nbreplay.estimators.models.ridge import RidgeModel


def check_reward_model(model: Any) -> None:
    if not str(model).startswith("column:"):
        require_choice("reward model", model, ("ridge", "column:COLUMN"))


def fit_reward_model(model: Any, log: Log, rewards: Range) -> RewardModel:
    if model == "ridge":
        return RidgeModel(log, rewards)
    return ColumnModel(log, model.removeprefix("column:"))
