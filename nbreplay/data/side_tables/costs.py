"""What each action costs, to be taken off its rewards."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from nbreplay.arrays import Floats
from nbreplay.data.ids import Vocabulary
from nbreplay.data.validation import LARGEST
from nbreplay.errors import InputError, nearest, require

OTHERS = "*"


def action_costs(
    stated: Mapping[Any, float], actions: Vocabulary, flag: str = "--action-cost"
) -> Floats:
    """[actions] from costs by id. The id `*` sets that of all others, which is otherwise 0."""
    costs = np.full(len(actions), float(stated.get(OTHERS, 0)))
    for action, cost in stated.items():
        require(abs(cost) < LARGEST, f"{flag}: the cost of {action!r} must be finite.")
        index = actions.index(pl.Series([str(action)]))[0]
        if index >= 0:
            costs[index] = cost
        elif action != OTHERS:
            close = nearest(str(action), actions.ids.cast(pl.String))
            raise InputError(f"{flag}: the log has no action {action!r}. {close}")
    return costs
