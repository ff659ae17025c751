"""The lines of R6A and R6B, where they are plain: ASCII, and in R6B with features in order."""

from typing import NamedTuple

from nbreplay.data.importers.scanning import output, tokens
from nbreplay.data.importers.scanning.output import Scanned
from nbreplay.data.importers.scanning.tokens import BAR, FAILED, Bytes
from nbreplay.kernels.jit import cached_kernel, inlined

_USER = tokens.word("user")
_LATEST_TIME = 9_000_000_000
"""Up to here a float holds a time's microseconds exactly."""


class R6Form(NamedTuple):
    """In R6A a section has all `width` features, with values. In R6B it has some, without."""

    width: int
    has_values: bool


@inlined
def _name_end(data: Bytes, at: int) -> int:
    start = at
    while tokens.SPACE < data[at] < 0x7F and data[at] != BAR:
        at += 1
    return at if at > start and tokens.ends_word(data[at]) else FAILED


@inlined
def _features(data: Bytes, at: int, side: int, form: R6Form, out: Scanned) -> int:
    """Up to the next bar or the line's end. Only R6A's articles have any."""
    found, last, value = 0, 0, 1.0
    at = tokens.after_blanks(data, at)
    while not tokens.ends_word(data[at]):
        at, place = tokens.read_whole(data, at, 3)
        if form.has_values:
            if data[at] != tokens.COLON:
                return FAILED
            at, value = tokens.read_number(data, at + 1, False)
        if not (1 <= place <= form.width and tokens.ends_word(data[at])):
            return FAILED
        # R6A writes its constant, which is feature 1, after the others.
        bit = 1 << place if form.has_values else 0
        if found & bit or (place <= last and not form.has_values):
            return FAILED
        found, last = found | bit, place
        output.add_entry(out, side, place - 1, value)
        at = tokens.after_blanks(data, at)
    if form.has_values:
        return at if found == (2 << form.width) - 2 else FAILED
    return at if side == output.CONTEXT or not last else FAILED


@inlined
def _event(data: Bytes, at: int, form: R6Form, out: Scanned) -> int:
    at, time = tokens.read_whole(data, at, 10)
    if data[at] != tokens.SPACE or time > _LATEST_TIME:
        return FAILED
    shown, shown_end = at + 1, _name_end(data, at + 1)
    if data[shown_end] != tokens.SPACE:
        return FAILED
    at, click = tokens.read_whole(data, shown_end + 1, 1)
    at = tokens.after_blanks(data, at)
    if click > 1 or data[at] != BAR:
        return FAILED
    if not tokens.is_word(data, at + 1, _name_end(data, at + 1), _USER):
        return FAILED
    at, action = _features(data, at + 1 + len(_USER), output.CONTEXT, form, out), output.NONE
    while data[at] == BAR:
        start, end = at + 1, _name_end(data, at + 1)
        if end == FAILED:
            return FAILED
        name = output.add_name(out, data, start, end)
        if not output.add_candidate(out, name):
            return FAILED
        if tokens.is_word(data, start, end, data[shown:shown_end]):
            action = name
        at = _features(data, end, output.ARM, form, out)
        if form.has_values:
            output.end_arm(out)
    if at == FAILED or action == output.NONE:
        return FAILED
    output.set_amount(out, output.MICROSECONDS, time * 1e6)
    output.keep_event(out, action, -float(click), 1 / output.in_event(out, output.CANDIDATES))
    return at + 1


@cached_kernel
def scan_r6(form: R6Form, data: Bytes, at: int, out: Scanned) -> int:
    return output.scan_events(_event, data, at, form, out)
