"""The reward models by name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nbreplay.data.log import Log
from nbreplay.errors import require, require_choice
from nbreplay.estimators.intervals import Range
from nbreplay.estimators.models.base import ColumnModel, Fitting, RewardModel
from nbreplay.estimators.models.bradley_terry import BradleyTerryModel
from nbreplay.estimators.models.continuous import ContinuousColumn, ContinuousRidge
from nbreplay.estimators.models.examples import Examples
from nbreplay.estimators.models.mixed_effects import MOST_ARM_FEATURES, MixedEffectsModel
from nbreplay.estimators.models.ridge import LogisticModel, RidgeModel
from nbreplay.estimators.models.sparse import SparseModel
from nbreplay.estimators.models.tabular import TabularModel
from nbreplay.estimators.models.trees import TreeModel
from nbreplay.estimators.models.worlds import FLEXIBLE, Fit, Worlds
from nbreplay.policies.specs import build, label_of, policy_errors

AUTO, MIXED, BRADLEY_TERRY, SPARSE = "auto", "mixed-effects", "bradley-terry", "sparse"
Make = Callable[[Log, Range, Fitting | None], RewardModel]
"""A model that is fitted as the `Fitting` says, or else on its own five folds."""


@dataclass(frozen=True)
class ModelSpec:
    """A reward model as it was asked for.

    Attributes:
        make: None for `auto` and the models that need validation rows, which are fitted as worlds.
        column: the one with the user's own predictions.
        without_mixed: whether `auto` leaves out mixed-effects, for a checkpoint that is older.
    """

    label: str
    device: str
    make: Make | None = field(default=None, repr=False)
    column: str | None = None
    without_mixed: bool = False

    @property
    def is_built_in(self) -> bool:
        return self.label in ("ridge", "logistic", "mlp", SPARSE, *FLEXIBLE, AUTO)

    def suited_to(self, log: Log) -> "ModelSpec":
        """On a log of pairs, or with sparse features, the default is the model made for it."""
        if log.layout.has_pairs:
            require(
                self.label in ("ridge", BRADLEY_TERRY),
                f"{log.name}: a log of pairs takes only the reward model {BRADLEY_TERRY}. Drop "
                "--reward-model.",
            )
            return parse_reward_model(BRADLEY_TERRY)
        require(
            self.label != BRADLEY_TERRY,
            f"{log.name}: {BRADLEY_TERRY} is for a log of pairs. Name their columns with --map "
            "action=COLUMN,rival=COLUMN,winner=COLUMN.",
        )
        if log.layout.is_sparse and self.label == "ridge":
            return parse_reward_model(SPARSE)
        if log.layout.is_sparse and self.label not in (SPARSE, AUTO) and not self.column:
            log.require_features(f"--reward-model {self.label}")
        return self

    def fit(self, log: Log, rewards: Range) -> RewardModel:
        if log.layout.continuous:
            return self._fit_continuous(log, rewards)
        return self.make(log, rewards, None) if self.make else Worlds(log, self._kinds(log))

    def _fit_continuous(self, log: Log, rewards: Range) -> RewardModel:
        require(
            self.label == "ridge" or self.column is not None,
            f"{log.name}: continuous actions cannot take --reward-model {self.label}. Use ridge, "
            "or give your own predictions with column:COLUMN.",
        )
        return ContinuousColumn(log, self.column) if self.column else ContinuousRidge(log, rewards)

    def fit_worlds(self, log: Log, repeats: int) -> Worlds:
        reads = ColumnModel(log, self.column).reads if self.column else ()
        return Worlds(log, self._kinds(log), self._candidates(log), repeats, reads)

    def _kinds(self, log: Log) -> dict[str, Fit]:
        if self.label == SPARSE:
            return {SPARSE: SparseModel.once}
        if self.make:
            return {self.label: partial(_fit_once, self.make)}
        candidates = self._candidates(log)
        require(
            self.label in (AUTO, *candidates) or log.users is not None,
            f"{log.name}: --reward-model {self.label} needs users. Name their column with --map "
            "user=COLUMN.",
        )
        require(
            self.label in (AUTO, *candidates),
            f"{log.name}: --reward-model {MIXED} needs from 1 to {MOST_ARM_FEATURES} arm features, "
            f"and the log has {log.arm_width:,}. Use low-rank.",
        )
        return candidates if self.label == AUTO else {self.label: candidates[self.label]}

    def offers_mixed(self, log: Log) -> bool:
        suits = log.users is not None and 0 < log.arm_width <= MOST_ARM_FEATURES
        return suits and not self.without_mixed

    def _candidates(self, log: Log) -> dict[str, Fit]:
        """Those among which `auto` chooses. Of two that are equally good it takes the earlier."""
        sparse: dict[str, Fit] = {SPARSE: SparseModel.once} if log.layout.is_sparse else {}
        if sparse and not log.layout.has_dense_features:
            return sparse
        from nbreplay.estimators.models.two_tower import LowRankModel, NetworkModel

        found: dict[str, Fit] = {
            "ridge": partial(_fit_once, RidgeModel),
            "logistic": partial(_fit_once, LogisticModel),
            "trees": TreeModel,
            "network": partial(NetworkModel, device=self.device),
        }
        if log.users:
            found["low-rank"] = partial(LowRankModel, device=self.device)
        if self.offers_mixed(log):
            found[MIXED] = MixedEffectsModel
        return found | sparse


def _fit_once(make: Make, log: Log, examples: Examples) -> RewardModel:
    return make(log, examples.rewards, Fitting.once(log, examples.training))


def _mlp(device: str, log: Log, rewards: Range, fitting: Fitting | None) -> RewardModel:
    from nbreplay.estimators.models.mlp import MLP

    return TabularModel(MLP(device), "mlp", log, rewards, fitting)


def parse_reward_model(model: Any, device: str = "cpu") -> ModelSpec:
    """A name, `column:NAME`, `module:Class[,key=value...]`, or a class or object."""
    label = str(label_of(model))
    if isinstance(model, str) and model.startswith("column:"):
        column = model.removeprefix("column:")
        return ModelSpec(label, device, lambda log, *_: ColumnModel(log, column), column)
    if isinstance(model, str) and ":" not in model:
        makers: dict[str, Make] = {"ridge": RidgeModel, "logistic": LogisticModel}
        makers["mlp"] = partial(_mlp, device)
        makers[SPARSE] = lambda log, rewards, _: SparseModel.by_folds(log, rewards)
        makers[BRADLEY_TERRY] = lambda log, *_: BradleyTerryModel(log)
        names = [*makers, *FLEXIBLE, AUTO, "column:COLUMN", "module:Class"]
        require_choice("reward model", model, names)
        return ModelSpec(label, device, makers.get(model))
    with policy_errors(label, kind="reward model"):
        regressor = build(model) if isinstance(model, str | type) else model
        usable = hasattr(regressor, "fit") and hasattr(regressor, "predict")
        require(usable, "it needs the methods fit(X, y) and predict(X).")
    return ModelSpec(label, device, partial(TabularModel, regressor, label))
