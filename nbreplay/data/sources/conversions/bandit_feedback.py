"""Open Bandit Pipeline's dictionaries, for single actions and for slates, as a log's columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from nbreplay.data.schema.roles import Layout
from nbreplay.errors import require

_NAMES = {"pscore": "propensity", "expected_reward": "expected_rewards"}
_SLATE_ROLES = {
    "slate_id": "impression",
    "pscore_item_position": "propensity",
    "pscore_cascade": "prefix_propensity",
    "pscore": "slate_propensity",
}


def is_bandit_feedback(table: Mapping[str, Any]) -> bool:
    return "n_actions" in table or np.isscalar(table.get("n_unique_action"))


def bandit_feedback(feedback: Mapping[str, Any]) -> tuple[dict[str, Any], Layout]:
    """Keys that are not the library's own become columns if they have an entry per row."""
    given = {key: value for key, value in feedback.items() if value is not None}
    actions = range(int(given.pop("n_actions", None) or given.pop("n_unique_action")))
    rows, items, roles = len(given.get("action", ())), None, {}
    if (features := given.pop("action_context", None)) is not None:
        features = np.asarray(features, dtype=np.float64).reshape(len(actions), -1)
        if features.shape[1] != len(actions) or (features != np.eye(len(actions))).any():
            items = pl.DataFrame({"action": actions, "action_context": features})
    if (odds := given.pop("pi_b", None)) is not None:
        odds = np.asarray(odds).reshape(rows, len(actions), -1)
        slot = np.minimum(given.get("position", 0), odds.shape[2] - 1)
        given["logging_probs"] = odds[np.arange(rows), :, slot]
    if given.keys() & {"slate_id", "pscore_item_position", "pscore_cascade"}:
        given = _with_a_row_per_slot(given)
        roles = {role: key for key, role in _SLATE_ROLES.items() if key in given}
    else:
        given = {_NAMES.get(key, key): value for key, value in given.items()}
    columns = {key: value for key, value in given.items() if np.shape(value)[:1] == (rows,)}
    return columns, Layout(roles, items=items, actions=list(actions), first_position=0)


def _with_a_row_per_slot(given: dict[str, Any]) -> dict[str, Any]:
    """The context has a row for each slate, in the order of their ids."""
    require(
        "slate_id" in given,
        "this is Open Bandit Pipeline's feedback on slates, but it has no slate_id. Add it.",
    )
    slates, slate = np.unique(given["slate_id"], return_inverse=True)
    return {
        key: np.asarray(value)[slate]
        if len(slates) < len(slate) and np.shape(value)[:1] == (len(slates),)
        else value
        for key, value in given.items()
    }
