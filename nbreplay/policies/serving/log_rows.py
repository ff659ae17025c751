"""A served decision as rows of a log, with every value checked before it is buffered."""

import math
import reprlib
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from nbreplay.data.features.single_row import is_sequence
from nbreplay.data.ids import id_text
from nbreplay.data.validation import LARGEST
from nbreplay.errors import InputError, require
from nbreplay.policies.serving.decisions import Decision, Slate

Row = dict[str, Any]
NUMBERS, TEXT, BOOLEANS = "numbers", "text", "booleans"


def decision_rows(decision: Decision | Slate, event_id: str) -> list[Row]:
    """A row for each slot."""
    if isinstance(decision, Decision):
        return [_slot_row(decision.action, decision.propensity, decision.probabilities)]
    require(isinstance(decision, Slate), "give a Decision or a Slate, as `act` returns them.")
    slots = zip(decision.actions, decision.propensities, decision.probabilities, strict=True)
    rows = [_slot_row(*slot) for slot in slots]
    for position, (row, prefix) in enumerate(zip(rows, decision.prefix_propensities, strict=True)):
        row |= {"impression": event_id, "position": position + 1, "prefix_propensity": prefix}
    return rows


def _slot_row(action: Any, propensity: float, probabilities: Mapping[Any, float]) -> Row:
    shares = [float(share) for share in probabilities.values()]
    require(
        probabilities.get(action) == propensity and propensity > 0 and abs(sum(shares) - 1) < 1e-4,
        "a decision's probabilities must sum to 1, and give its action its propensity.",
    )
    ids = [action, *probabilities]
    if not all(type(each) is int and abs(each) < 2**63 for each in ids):
        ids = [as_id("an action", each) for each in ids]
    return {
        "action": ids[0],
        "propensity": float(propensity),
        "candidates": ids[1:],
        "logging_probs": shares,
    }


def as_id(what: str, value: Any) -> str:
    """As text. An object such as a UUID is spelled as it prints."""
    text = id_text(value) if isinstance(value, str | Real | np.generic) else str(value)
    if value is None or text is None:
        raise InputError(f"{what} is {value!r}. An id must be a whole number or a string.")
    return _checked_text(what, text)


def as_reward(value: Any) -> float:
    is_usable = isinstance(value, Real | Decimal | np.bool_) and abs(float(value)) < LARGEST
    if not is_usable:
        raise InputError(f"the reward is {reprlib.repr(value)}. Give a finite number.")
    return float(value)


def as_cell(name: str, value: Any) -> tuple[Any, str | None]:
    """A copy of a value that Arrow can store, and its kind in words. A missing one has no kind."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None, None
    if isinstance(value, str):
        return _checked_text(repr(name), value), TEXT
    if isinstance(value, bool):
        return value, BOOLEANS
    if isinstance(value, float | int | Decimal) and -LARGEST < value < LARGEST:
        return value if isinstance(value, int) and abs(value) < 2**53 else float(value), NUMBERS
    if is_sequence(value):
        cells = [as_cell(name, each) for each in value]
        kinds = {kind for _, kind in cells if kind}
        if len(kinds) <= 1:
            return [cell for cell, _ in cells], f"lists of {kinds.pop()}" if kinds else None
    raise InputError(
        f"{name!r} is {reprlib.repr(value)}, which a log cannot hold. Give a finite number, text, "
        "None, or a list of one of those."
    )


def kind_of(stored: pa.DataType) -> str | None:
    """The kind of the values in a column that was written."""
    if pa.types.is_list(stored):
        inner = kind_of(stored.value_type)
        return inner and f"lists of {inner}"
    return {"null": None, "string": TEXT, "bool": BOOLEANS}.get(str(stored), NUMBERS)


def _checked_text(what: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{what} is not valid Unicode. Decode it first.") from error
    return str(text)
