"""Vowpal Wabbit's `--json` and `--dsjson`, where an event is plain.

It is plain where it has one choice, whose label is in the keys that start with `_label_`.
"""

import math
from typing import NamedTuple

from nbreplay.data.importers.scanning import json_values, output, tokens
from nbreplay.data.importers.scanning.json_values import CLOSED, OPEN_ARRAY, OPEN_OBJECT
from nbreplay.data.importers.scanning.output import Scanned
from nbreplay.data.importers.scanning.tokens import FAILED, Bytes, is_word, word
from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.kernels.jit import cached_kernel, inlined, kernel

_MULTI, _TAG, _C, _P, _SKIP = map(word, ("_multi", "_tag", "c", "p", "_skipLearn"))
_DROPPED, _TIMESTAMP, _EVENT_ID = map(word, ("pdrop", "Timestamp", "EventId"))
_COST, _PROBABILITY = word("_label_cost"), word("_label_probability")
_ACTION, _INDEX, _TRUE = map(word, ("_label_action", "_labelindex", "true"))


class JsonForm(NamedTuple):
    """How events are read. One of another kind than this is left to the parser.

    Attributes:
        most: the candidates that an event may have.
        is_utf8: whether the text is known to be that.
    """

    width: int
    most: int
    is_dsjson: bool
    has_candidates: bool
    is_utf8: bool


@inlined
def _is_in_any_case(key: Bytes, length: int, expected: Bytes) -> bool:
    same = 0
    for at in range(length if length == len(expected) else 0):
        same += json_values.lower_case(key[at]) == expected[at]
    return same == len(expected)


@kernel
def _name(data: Bytes, at: int, form: JsonForm, out: Scanned) -> tuple[int, int]:
    """A string that the log keeps, and its number. An empty one is left to the parser."""
    at, length = json_values.read_string(data, at, out.word)
    for offset in range(0 if form.is_utf8 else length):
        if out.word[offset] >= 0x80:
            return FAILED, output.NONE
    return at if length else FAILED, output.add_name(out, out.word, 0, length)


@inlined
def _candidates(data: Bytes, at: int, form: JsonForm, out: Scanned) -> tuple[int, bool]:
    """The list under `_multi`, and whether any of them has a tag."""
    if data[at] != OPEN_ARRAY:
        return FAILED, False
    at, ending = json_values.next_entry(data, at + 1)
    has_tags = False
    while ending != CLOSED:
        if data[at] != OPEN_OBJECT or output.in_event(out, output.ARMS) == form.most:
            return FAILED, False
        at, length = json_values.next_key(data, at + 1, out.word)
        name = output.NONE
        while length != CLOSED and at != FAILED:
            if is_word(out.word, 0, length, _TAG):
                (at, name), has_tags = _name(data, at, form, out), True
            else:
                at = json_values.add_member(data, at, length, output.ARM, form.width, out)
            at, length = json_values.next_key(data, at, out.word)
        output.end_arm(out)
        if name == output.NONE:
            name = output.add_number_as_name(out, output.in_event(out, output.ARMS))
        if not output.add_candidate(out, name):
            return FAILED, False
        at, ending = json_values.next_entry(data, at)
    return at, has_tags


@inlined
def _is_count(value: float, most: int) -> bool:
    return 0 <= value <= most and value == math.floor(value)


@kernel
def _keep(label: tuple[float, float, float, float], has_tags: bool, out: Scanned) -> bool:
    """The label is the cost, the probability, the action and the index, each NaN if not given."""
    (cost, probability, action, index), count = label, output.in_event(out, output.CANDIDATES)
    if math.isnan(cost) or not (math.isnan(action) or _is_count(action, MAX_CANDIDATES)):
        return False
    if not count:
        if math.isnan(action) or not math.isnan(index):
            return False
        name = output.add_number_as_name(out, int(action))
        return output.keep_event(out, name, cost, probability)
    place = action - 1 if math.isnan(index) else index
    if not _is_count(place, count - 1):
        return False
    output.set_field(out, output.PLACE, output.NONE if has_tags else int(place))
    return output.keep_event(out, output.candidate_at(out, int(place)), cost, probability)


@kernel
def _text_field(data: Bytes, at: int, field: int, form: JsonForm, out: Scanned) -> int:
    at, name = _name(data, at, form, out)
    output.set_field(out, field, name)
    return at


@kernel
def _number(data: Bytes, at: int) -> tuple[int, float]:
    """It is not inlined, since an event has few of these, in many places of the code."""
    return tokens.read_number(data, at, True)


@inlined
def _event(data: Bytes, at: int, form: JsonForm, out: Scanned) -> int:
    at, key = tokens.after_blanks(data, at), out.word
    if data[at] != OPEN_OBJECT:
        return at + 1 if data[at] == tokens.NEWLINE else FAILED
    cost = probability = action = index = math.nan
    under_c = has_c = has_multi = has_tags = is_unshown = False
    at += 1
    while True:
        at, length = json_values.next_key(data, at, key)
        in_context = under_c or not form.is_dsjson
        if at == FAILED or (length == CLOSED and not under_c):
            break
        if length == CLOSED:
            under_c = False
        elif in_context and not has_multi and is_word(key, 0, length, _MULTI):
            (at, has_tags), has_multi = _candidates(data, at, form, out), True
        elif not under_c and is_word(key, 0, length, _C):
            under_c = form.is_dsjson and not has_c and data[at] == OPEN_OBJECT
            at, has_c = at + 1 if under_c else FAILED, True
        elif not under_c and _is_in_any_case(key, length, _COST):
            at, cost = _number(data, at)
        elif not under_c and _is_in_any_case(key, length, _PROBABILITY):
            at, probability = _number(data, at)
        elif not under_c and _is_in_any_case(key, length, _ACTION):
            at, action = _number(data, at)
        elif not under_c and _is_in_any_case(key, length, _INDEX):
            at, index = _number(data, at)
        elif not under_c and is_word(key, 0, length, _SKIP):
            is_unshown = data[at] == _TRUE[0]
            at, _ = json_values.read_scalar(data, at)
        elif not in_context and is_word(key, 0, length, _TIMESTAMP):
            at = _text_field(data, at, output.TIME_TEXT, form, out)
        elif not in_context and is_word(key, 0, length, _EVENT_ID):
            at = _text_field(data, at, output.EVENT_ID, form, out)
        elif not in_context and is_word(key, 0, length, _DROPPED):
            at, dropped = _number(data, at)
            output.set_amount(out, output.WEIGHT, 1 / (1 - dropped))
            at = at if 0 <= dropped < 1 else FAILED
        elif not in_context and json_values.is_reserved(key, length):
            return FAILED
        elif not form.is_dsjson and data[at] == OPEN_ARRAY and is_word(key, 0, length, _P):
            return FAILED  # It may be the logger's probabilities, of which the parser warns.
        else:
            side = output.CONTEXT if in_context else json_values.NO_FEATURES
            at = json_values.add_member(data, at, length, side, form.width, out)
    at = tokens.after_blanks(data, at)
    has_id = out.fields[out.used[output.EVENTS], output.EVENT_ID] != output.NONE
    is_of_form = not form.is_dsjson or (has_c and (has_multi or has_id))
    if at == FAILED or data[at] != tokens.NEWLINE or not is_of_form:
        return FAILED
    if is_unshown or (math.isnan(cost) and math.isnan(probability)):
        output.leave_out(out, output.UNSHOWN if is_unshown else output.UNLABELLED)
        return at + 1
    is_of_form = form.has_candidates == (output.in_event(out, output.CANDIDATES) > 0)
    is_kept = is_of_form and _keep((cost, probability, action, index), has_tags, out)
    return at + 1 if is_kept else FAILED


@cached_kernel
def scan_json(form: JsonForm, data: Bytes, at: int, out: Scanned) -> int:
    return output.scan_events(_event, data, at, form, out)
