"""`import dsjson`: the JSON logs of Vowpal Wabbit and Azure Personalizer."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import msgspec

from nbreplay.data.importers.events import (
    Event,
    Sparse,
    as_paths,
    check_offer,
    import_events,
    line_by_line,
)
from nbreplay.data.importers.lines import ParseError, bucket, number, probability
from nbreplay.data.importers.vw import UNLABELLED, hashed
from nbreplay.data.schema.footer import Written
from nbreplay.errors import first_line
from nbreplay.storage.paths import PathLike

MAX_NESTING = 32
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class _Line(msgspec.Struct):
    cost: float | None = msgspec.field(default=None, name="_label_cost")
    probability: float | None = msgspec.field(default=None, name="_label_probability")
    index: int | None = msgspec.field(default=None, name="_labelIndex")
    action: int | None = msgspec.field(default=None, name="_label_Action")
    never_shown: bool = msgspec.field(default=False, name="_skipLearn")
    event_id: str | int | None = msgspec.field(default=None, name="EventId")
    time: datetime | None = msgspec.field(default=None, name="Timestamp")
    pdrop: float = 0.0
    c: dict[str, Any] = {}


_DECODER = msgspec.json.Decoder(_Line)


def import_dsjson(
    sources: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    hash_width: int = 128,
    on_invalid: str = "stop",
) -> Written:
    """Rewards are minus the costs. The options are those of `nbreplay import dsjson`."""
    form = hashed(partial(line_by_line, _event, width=hash_width), hash_width)
    return import_events(as_paths(sources), output, form, on_invalid)


def _event(text: str, width: int) -> Event | str:
    try:
        line = _DECODER.decode(text)
    except RecursionError as error:
        raise ParseError(_TOO_DEEP) from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ParseError(f"it is no JSON event: {first_line(error).split(' (byte')[0]}") from error
    if line.never_shown:
        return "events marked _skipLearn, which were never shown"
    if line.cost is None and line.probability is None:
        return UNLABELLED
    offers = line.c.get("_multi")
    if not isinstance(offers, list) or not all(isinstance(each, dict) for each in offers):
        raise ParseError("c._multi is not a list of candidates")
    places = {place for place in (line.index, line.action and line.action - 1) if place is not None}
    if len(places) != 1 or not 0 <= (place := places.pop()) < len(offers):
        raise ParseError(
            "_labelIndex and _label_Action name no one candidate", (line.index, line.action)
        )
    if not 0 <= line.pdrop < 1:
        raise ParseError("pdrop is outside [0, 1)", line.pdrop)
    names = [str(each.get("_tag", at)) for at, each in enumerate(offers, 1)]
    check_offer(names, width)
    time = line.time and line.time.replace(tzinfo=line.time.tzinfo or UTC)
    return Event(
        action=names[place],
        reward=0.0 - number(line.cost, "the cost"),
        propensity=probability(line.probability),
        candidates=names,
        context=_features(line.c, "", width),
        arms=[_features(each, "", width) for each in offers],
        weight=1 / (1 - line.pdrop),
        timestamp=None if time is None else (time - _EPOCH) // timedelta(microseconds=1),
        event_id=None if line.event_id is None else str(line.event_id),
    )


def _features(value: dict[str, Any] | list[Any], space: str, width: int, depth: int = 0) -> Sparse:
    """Objects in an array share its namespace. Its numbers are named by their places."""
    if depth > MAX_NESTING:
        raise ParseError(_TOO_DEEP)
    found, named = [], isinstance(value, dict)
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        if each is None or each is False or str(key).startswith("_"):
            continue
        if isinstance(each, dict | list):
            inner = f"{space}/{key}" if named or isinstance(each, list) else space
            found += _features(each, inner, width, depth + 1)
        elif isinstance(each, str):
            found.append((bucket(space, f"{key if named else ''}={each}", width), 1.0))
        else:
            found.append((bucket(space, str(key), width), number(each + 0, "a feature's value")))
    return found


_TOO_DEEP = f"it nests deeper than {MAX_NESTING} levels, which is the limit"
