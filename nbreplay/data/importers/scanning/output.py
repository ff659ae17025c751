"""The arrays that a scanning kernel fills, and the loop that all formats share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nbreplay.arrays import Floats, Ints
from nbreplay.data.importers.scanning.tokens import (
    EMPTY_HASH,
    FAILED,
    Bytes,
    hash_bytes,
    highest_unit,
)
from nbreplay.data.reading.propensities import SMALLEST_PROPENSITY
from nbreplay.kernels.jit import generic_kernel, inlined, kernel

CONTEXT, ARM, ARMS, CANDIDATES, NAMES, EVENTS, UNLABELLED, UNSHOWN = range(8)
"""What `Scanned.used` counts. The first two are the entries of either kind of vector."""
ACTION, PLACE, EVALUATED, EVENT_ID, TIME_TEXT = range(5)
"""The columns of `Scanned.fields`. All but `PLACE` hold the number of a name."""
REWARD, PROPENSITY, WEIGHT, MICROSECONDS = range(4)
NONE = -1
MOST_NAMED = 4096
"""An event with more candidates is left to the parser, since their names are compared in pairs."""
_DEEPEST = 30


class Scanned(NamedTuple):
    """The events of one block.

    Attributes:
        used: how many there are of each thing so far.
        ends: [events + 1, 8] what `used` was when each event began, and after the last.
        fields, amounts: a row for each event.
        indices, values: [2, entries] those of the contexts, and those of the candidates.
        arm_ends: where each candidate's entries start, and where the last ones end.
        candidates: the number of each one's name.
        text, name_ends: the names' bytes, and where each starts and the last one ends.
        hashes, word, stack: scratch space for candidates' names, for a string, and for nesting.
    """

    used: Ints
    ends: Ints
    fields: Ints
    amounts: Floats
    indices: Ints
    values: Floats
    arm_ends: Ints
    candidates: Ints
    text: Bytes
    name_ends: Ints
    hashes: Ints
    word: Bytes
    stack: Ints

    @classmethod
    def room_for(cls, size: int) -> "Scanned":
        """For any text of so many bytes. The system backs a page only once it is written.

        An event takes at least 6 bytes, and a feature or a name 2, or in JSON's `_text` just as
        many. A candidate's name can be its number, of up to 4 digits.
        """
        events, parts = size // 6 + 2, size // 2 + 2
        return cls(
            used=np.zeros(8, np.int64),
            ends=np.zeros((events, 8), np.int64),
            fields=np.zeros((events, 5), np.int64),
            amounts=np.zeros((events, 4)),
            indices=np.zeros((2, parts), np.int64),
            values=np.zeros((2, parts)),
            arm_ends=np.zeros(parts, np.int64),
            candidates=np.zeros(parts, np.int64),
            text=np.zeros(4 * parts, np.uint8),
            name_ends=np.zeros(parts, np.int64),
            hashes=np.zeros(MOST_NAMED, np.int64),
            word=np.zeros(size, np.uint8),
            stack=np.zeros((_DEEPEST, 2), np.int64),
        )


@generic_kernel
def scan_events(
    read_event: Callable[..., int], data: Bytes, at: int, form: Any, out: Scanned
) -> int:
    """Read events up to the first that is not plain or not whole, and give the place of that."""
    for kind in range(len(out.used)):
        out.used[kind] = 0
    while at < len(data):
        event = out.used[EVENTS]
        for field in range(out.fields.shape[1]):
            out.fields[event, field] = NONE
        out.amounts[event, WEIGHT], out.amounts[event, MICROSECONDS] = 1.0, np.nan
        end = read_event(data, at, form, out)
        if end == FAILED:
            break
        at = end
    return at


@inlined
def add_entry(out: Scanned, side: int, index: int, value: float) -> None:
    entry = np.uint64(out.used[side])
    out.indices[np.uint64(side), entry], out.values[np.uint64(side), entry] = index, value
    out.used[side] += 1


@inlined
def end_arm(out: Scanned) -> None:
    out.used[ARMS] += 1
    out.arm_ends[out.used[ARMS]] = out.used[ARM]


@inlined
def _end_name(out: Scanned, end: int) -> int:
    out.used[NAMES] += 1
    out.name_ends[out.used[NAMES]] = end
    return int(out.used[NAMES] - 1)


@inlined
def add_name(out: Scanned, data: Bytes, start: int, end: int) -> int:
    """Gives its number."""
    first = out.name_ends[out.used[NAMES]]
    for offset in range(end - start):
        out.text[first + offset] = data[start + offset]
    return _end_name(out, first + end - start)


@inlined
def add_number_as_name(out: Scanned, number: int) -> int:
    at, unit = out.name_ends[out.used[NAMES]], highest_unit(number)
    while unit:
        out.text[at] = 0x30 + number // unit % 10
        at, unit = at + 1, unit // 10
    return _end_name(out, at)


@inlined
def in_event(out: Scanned, kind: int) -> int:
    """How many the event that is being read has so far."""
    return int(out.used[kind] - out.ends[out.used[EVENTS], kind])


@inlined
def add_candidate(out: Scanned, name: int) -> bool:
    """False if the event may have one of that name already, or has too many."""
    place, repeats = in_event(out, CANDIDATES), 0
    if place == MOST_NAMED:
        return False
    own = hash_bytes(EMPTY_HASH, out.text, out.name_ends[name], out.name_ends[name + 1])
    for other in range(place):
        repeats += out.hashes[other] == own
    out.hashes[place], out.candidates[out.used[CANDIDATES]] = own, name
    out.used[CANDIDATES] += 1
    return repeats == 0


@inlined
def candidate_at(out: Scanned, place: int) -> int:
    return int(out.candidates[out.ends[out.used[EVENTS], CANDIDATES] + place])


@inlined
def set_field(out: Scanned, field: int, value: int) -> None:
    out.fields[out.used[EVENTS], field] = value


@inlined
def set_amount(out: Scanned, amount: int, value: float) -> None:
    out.amounts[out.used[EVENTS], amount] = value


@kernel
def keep_event(out: Scanned, action: int, cost: float, probability: float) -> bool:
    """False, with nothing kept, if the probability is none."""
    if not SMALLEST_PROPENSITY <= probability <= 1:
        return False
    set_field(out, ACTION, action)
    set_amount(out, REWARD, 0.0 - cost)
    set_amount(out, PROPENSITY, probability)
    out.used[EVENTS] += 1
    for kind in range(len(out.used)):
        out.ends[out.used[EVENTS], kind] = out.used[kind]
    return True


@kernel
def leave_out(out: Scanned, reason: int) -> None:
    """Forget what was read of the event, and count it."""
    for kind in range(EVENTS):
        out.used[kind] = out.ends[out.used[EVENTS], kind]
    out.used[reason] += 1
