"""Vowpal Wabbit's text for `--cb`, `--eval` and `--cb_adf`, where it is plain.

It is plain where no tab precedes a line's first bar, an event has at most one label, and every
feature's value is a decimal number.
"""

import math
from typing import NamedTuple

from nbreplay.data.importers.scanning import output, tokens
from nbreplay.data.importers.scanning.output import Scanned
from nbreplay.data.importers.scanning.tokens import BAR, COLON, FAILED, NEWLINE, SPACE, TAB, Bytes
from nbreplay.data.reading.shape import MAX_CANDIDATES
from nbreplay.kernels.jit import cached_kernel, inlined, kernel

_SHARED = tokens.word("shared")
_APOSTROPHE = ord("'")


class TextForm(NamedTuple):
    """How the text is read.

    Attributes:
        most: the candidates that an event may have.
        evaluates: whether each label starts with the action of another policy.
        tags_touch_the_bar: false where a word that touches the bar may be an action.
    """

    width: int
    most: int
    evaluates: bool
    tags_touch_the_bar: bool


@inlined
def _hashed_name(data: Bytes, at: int, state: int) -> tuple[int, int]:
    while not (tokens.ends_word(data[at]) or data[at] == COLON):
        state, at = tokens.hash_byte(state, data[at]), at + 1
    return at, state


@inlined
def _value(data: Bytes, at: int) -> tuple[int, float]:
    """The number after a name's colon, or 1."""
    if data[at] != COLON:
        return at, 1.0
    at, value = tokens.read_number(data, at + 1, False)
    return at if tokens.ends_word(data[at]) else FAILED, value


@inlined
def _features(data: Bytes, at: int, side: int, width: int, out: Scanned) -> int:
    """From a line's first bar to the next line."""
    while data[at] == BAR:
        at, space = _hashed_name(data, at + 1, tokens.EMPTY_HASH)
        at, scale = _value(data, at)
        space, unnamed = tokens.hash_byte(space, tokens.CARET), 0
        at = tokens.after_blanks(data, at)
        while not tokens.ends_word(data[at]):
            if data[at] == COLON:
                name, unnamed = tokens.hash_digits(space, unnamed), unnamed + 1
            else:
                at, name = _hashed_name(data, at, space)
            at, value = _value(data, at)
            if abs(scale * value) >= tokens.LARGEST_VALUE:
                return FAILED
            output.add_entry(out, side, tokens.bucket_of(name, width), scale * value)
            at = tokens.after_blanks(data, at)
    return FAILED if at == FAILED else at + 1


@inlined
def _head(data: Bytes, at: int, form: TextForm) -> tuple[int, int, int]:
    """Where a line's words start and end, without its tag, and where its first bar is."""
    bar = at
    while data[bar] != BAR:
        if data[bar] == NEWLINE or data[bar] == TAB:
            return at, at, FAILED
        bar += 1
    start, end = tokens.after_blanks(data, at), bar
    while end > start and data[end - 1] == SPACE:
        end -= 1
    last, has_colon = end, False
    while last > start and data[last - 1] != SPACE:
        last -= 1
        has_colon |= data[last] == COLON
    is_marked = data[last] == _APOSTROPHE
    if last == end or tokens.is_word(data, start, end, _SHARED) or not (is_marked or end == bar):
        return start, end, bar
    if not is_marked and (has_colon or not form.tags_touch_the_bar):
        return at, at, FAILED
    while last > start and data[last - 1] == SPACE:
        last -= 1
    return start, last, bar


@kernel
def _label(data: Bytes, at: int) -> tuple[int, int, float, float]:
    """`action:cost:probability`, or an action alone, whose cost is then NaN."""
    at, action = tokens.read_whole(data, at, 8)
    cost = probability = math.nan
    if data[at] == COLON:
        at, cost = tokens.read_number(data, at + 1, False)
        if data[at] != COLON:
            return FAILED, action, cost, probability
        at, probability = tokens.read_number(data, at + 1, False)
    is_sound = data[at] == SPACE and action <= MAX_CANDIDATES
    return at if is_sound else FAILED, action, cost, probability


@inlined
def _after_blank_line(data: Bytes, at: int) -> int:
    at = tokens.after_blanks(data, at)
    return at + 1 if data[at] == NEWLINE else FAILED


@inlined
def _event_of_one_line(data: Bytes, at: int, form: TextForm, out: Scanned) -> int:
    after = _after_blank_line(data, at)
    if after != FAILED:
        return after
    at, end, bar = _head(data, at, form)
    chosen, cost, probability, evaluates = output.NONE, 0.0, 0.0, form.evaluates
    while at < end:
        at, action, own_cost, own_probability = _label(data, at)
        has_cost = not math.isnan(own_cost)
        if at == FAILED or (has_cost and (evaluates or chosen != output.NONE)):
            return FAILED
        name = output.add_number_as_name(out, action)
        if evaluates:
            output.set_field(out, output.EVALUATED, name)
        elif not output.add_candidate(out, name):
            return FAILED
        if has_cost:
            chosen, cost, probability = name, own_cost, own_probability
        at, evaluates = tokens.after_blanks(data, at), False
    at = _features(data, bar, output.CONTEXT, form.width, out)
    if at == FAILED:
        return FAILED
    if chosen == output.NONE:
        output.leave_out(out, output.UNLABELLED)
        return at
    if output.in_event(out, output.CANDIDATES) == 1:
        out.used[output.CANDIDATES] -= 1  # A label alone offers all actions.
    return at if output.keep_event(out, chosen, cost, probability) else FAILED


@inlined
def _event_of_several_lines(data: Bytes, at: int, form: TextForm, out: Scanned) -> int:
    after = _after_blank_line(data, at)
    if after != FAILED:
        return after
    first, arms, place, cost, probability = at, 0, output.NONE, 0.0, 0.0
    while after == FAILED:
        start, end, bar = _head(data, at, form)
        is_shared = at == first and tokens.is_word(data, start, end, _SHARED)
        if start < end and not is_shared:
            label_end, _, cost, probability = _label(data, start)
            if label_end != end or math.isnan(cost) or place != output.NONE:
                return FAILED
            place = arms
        at = _features(data, bar, output.CONTEXT if is_shared else output.ARM, form.width, out)
        if at == FAILED or at == len(data) or arms == min(form.most, output.MOST_NAMED):
            return FAILED
        if not is_shared:
            output.end_arm(out)
            output.add_candidate(out, output.add_number_as_name(out, arms))
            arms += 1
        after = _after_blank_line(data, at)
    if place == output.NONE:
        output.leave_out(out, output.UNLABELLED)
        return after
    if arms == 1 and probability < 1:
        return FAILED
    output.set_field(out, output.PLACE, place)
    is_kept = output.keep_event(out, output.candidate_at(out, place), cost, probability)
    return after if is_kept else FAILED


@cached_kernel
def scan_lines(form: TextForm, data: Bytes, at: int, out: Scanned) -> int:
    return output.scan_events(_event_of_one_line, data, at, form, out)


@cached_kernel
def scan_blocks(form: TextForm, data: Bytes, at: int, out: Scanned) -> int:
    return output.scan_events(_event_of_several_lines, data, at, form, out)
