"""A plain function or a fitted scikit-learn model, as a fixed policy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from nbreplay.data.log import Log
from nbreplay.data.schema.roles import find_column
from nbreplay.errors import InputError, listing, require
from nbreplay.policies.fixed.ranker import RankerPolicy

CANDIDATE = "candidate"


class _Scoring:
    """A `Ranker` whose columns are known only once the log is open."""

    def __init__(self, function: Callable[[pl.DataFrame], Any]) -> None:
        self.function, self.columns = function, list[str]()

    def score(self, frame: pl.DataFrame) -> Any:
        answer = self.function(frame)
        if isinstance(answer, pl.Expr):
            answer = frame.with_columns(answer.alias(CANDIDATE))[CANDIDATE]
        if isinstance(answer, pl.DataFrame) and answer.width == 1:
            answer = answer.to_series()
        require(
            answer is not None, "it returned nothing. Return a score for each row of the frame."
        )
        return answer


class FunctionPolicy(RankerPolicy):
    """A function of a frame with a row per candidate, and all that is known before the choice."""

    def __init__(self, function: Callable[[pl.DataFrame], Any]) -> None:
        super().__init__(_Scoring(function))

    def start(self, log: Log) -> None:
        hidden = {*log.layout.outcome_columns, log.layout.get("candidates")}
        of_items = _item_columns(log)
        of_log = [
            name
            for name in log.source.whole_columns
            if name not in hidden and not find_column(name, of_items)
        ]
        self.ranker.columns = [*of_log, *of_items]
        super().start(log)


class ModelPolicy(RankerPolicy):
    """A fitted model with scikit-learn's interface, which gets the columns that it was fitted on.

    If one of them describes the action, the model predicts each candidate's reward. The log's
    column of actions then holds the candidate. Otherwise it must be a classifier of actions.
    """

    def __init__(self, model: Any) -> None:
        require(
            hasattr(model, "n_features_in_") or hasattr(model, "feature_names_in_"),
            "the model is not fitted. Call its method fit first.",
        )
        require(
            hasattr(model, "feature_names_in_"),
            "the model was fitted on an array, so its columns have no names. Fit it on a data "
            "frame, or pass a function such as lambda frame: model.predict(frame['a', 'b']).",
        )
        self._model, self._inputs = model, list(map(str, model.feature_names_in_))
        super().__init__(_Scoring(self._predicted_rewards))

    def start(self, log: Log) -> None:
        as_action = [CANDIDATE, *log.layout.named(["action"])]
        self._sources = {n: CANDIDATE if find_column(n, as_action) else n for n in self._inputs}
        per_candidate = [CANDIDATE, *_item_columns(log), *log.layout.named(["arm_features"])]
        if not any(find_column(name, per_candidate) for name in self._sources.values()):
            self._actions, self._classes = log.actions, _class_of_each_action(self._model, log)
            self.ranker = _Scoring(self._class_scores)
        self.ranker.columns = list(self._sources.values())
        super().start(log)

    def _table(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({name: frame[source] for name, source in self._sources.items()})

    def _predicted_rewards(self, frame: pl.DataFrame) -> Any:
        """A classifier's classes are the rewards. Of two, the second is the better one."""
        table, classes = self._table(frame), np.asarray(getattr(self._model, "classes_", ()))
        is_numeric = classes.dtype.kind in "biuf"
        require(
            is_numeric,
            f"its classes {listing(classes.tolist(), 5)} are not rewards. Fit it on numbers, or "
            "pass a function that turns its predictions into scores.",
        )
        if hasattr(self._model, "predict_proba"):
            return self._model.predict_proba(table) @ classes.astype(float)
        if len(classes) == 2 and hasattr(self._model, "decision_function"):
            return self._model.decision_function(table)
        return self._model.predict(table)

    def _class_scores(self, frame: pl.DataFrame) -> Any:
        """An action that is none of its classes scores below all that are."""
        table, own = self._table(frame), self._classes[self._actions.index(frame[CANDIDATE])]
        if hasattr(self._model, "predict_proba"):
            scores = self._model.predict_proba(table)[np.arange(len(own)), own]
        else:
            scores = self._model.predict(table) == np.asarray(self._model.classes_)[own]
        return np.where(own < 0, -1.0, scores)


def _item_columns(log: Log) -> list[str]:
    return [] if log.layout.items is None else log.layout.items.columns[1:]


def _class_of_each_action(model: Any, log: Log) -> Any:
    """Its place among the model's classes, or -1."""
    classes = np.asarray(getattr(model, "classes_", ())).tolist()
    actions = log.actions.index(pl.Series(classes)) if classes else np.array([-1])
    predicts_clicks = classes == [0, 1] and len(log.actions) > 2
    if predicts_clicks or (actions < 0).any():
        raise InputError(
            "none of the model's columns describes the action, and its classes are not the log's "
            "actions, so it cannot tell candidates apart. Fit it with the action among its "
            "columns, or pass a function."
        )
    found = np.full(len(log.actions), -1)
    found[actions] = np.arange(len(actions))
    return found
