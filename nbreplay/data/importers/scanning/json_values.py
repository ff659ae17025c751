"""JSON's syntax, and the features that Vowpal Wabbit makes of a value.

A string that has been read lies at the start of `Scanned.word`, and is given by its length.
"""

import math

import numpy as np

from nbreplay.data.importers.scanning import output, tokens
from nbreplay.data.importers.scanning.output import Scanned
from nbreplay.data.importers.scanning.tokens import COLON, FAILED, Bytes
from nbreplay.kernels.jit import inlined, kernel

CLOSED = -1
"""The length of a key where an object or an array ends."""
NO_FEATURES = -1
"""The side of a value that is only checked."""
QUOTE, OPEN_OBJECT, OPEN_ARRAY, UNDERSCORE = b'"{[_'
_CLOSE_OBJECT, _CLOSE_ARRAY, _COMMA, _BACKSLASH, _SLASH, _EQUALS, _SMALL_U = b"}],\\/=u"
_IN_OBJECT = -1
_TRUE, _FALSE, _NULL, _TEXT = map(tokens.word, ("true", "false", "null", "_text"))
_RESERVED = tokens.word("_label _tag _multi _slot _outcomes __ ")
"""How the keys start that have a meaning, in lower case."""

_ESCAPED, _HEX = np.zeros(256, np.int64), np.full(256, -1)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inlined
def lower_case(byte: int) -> int:
    return byte + 0x20 * (0x41 <= byte <= 0x5A)


@kernel
def is_reserved(key: Bytes, length: int) -> bool:
    matched = 0
    for byte in _RESERVED:
        if byte == tokens.SPACE and matched > 0:
            return True
        if byte == tokens.SPACE:
            matched = 0
        else:
            goes_on = 0 <= matched < length and lower_case(key[matched]) == byte
            matched = matched + 1 if goes_on else -1
    return False


@kernel
def _read_escape(data: Bytes, at: int, out: Bytes, length: int) -> tuple[int, int]:
    """From after the backslash. Surrogates are left to the parser."""
    if data[at] != _SMALL_U:
        out[length] = _ESCAPED[data[at]]
        return at + 1 if out[length] else FAILED, length + 1
    code = 0
    for digit in range(at + 1, at + 5):
        if _HEX[data[digit]] < 0:
            return FAILED, length
        code = 16 * code + _HEX[data[digit]]
    if 0xD800 <= code < 0xE000:
        return FAILED, length
    more, lead = (0, 0) if code < 0x80 else (1, 0xC0) if code < 0x800 else (2, 0xE0)
    out[length] = lead | code >> 6 * more
    for part in range(more):
        out[length + more - part] = 0x80 | (code >> 6 * part) & 0x3F
    return at + 5, length + more + 1


@inlined
def read_string(data: Bytes, at: int, out: Bytes) -> tuple[int, int]:
    if data[at] != QUOTE:
        return FAILED, 0
    at, length = at + 1, 0
    while data[at] != QUOTE:
        byte = data[at]
        if byte < tokens.SPACE:
            return FAILED, 0
        if byte == _BACKSLASH:
            at, length = _read_escape(data, at + 1, out, length)
        else:
            out[np.uint64(length)] = byte
            at, length = at + 1, length + 1
    return at + 1, length


@inlined
def read_scalar(data: Bytes, at: int) -> tuple[int, float]:
    """A number, or 1 for true, 0 for false and NaN for null."""
    if data[at] == _TRUE[0]:
        return _after_literal(data, at, _TRUE), 1.0
    if data[at] == _FALSE[0]:
        return _after_literal(data, at, _FALSE), 0.0
    if data[at] == _NULL[0]:
        return _after_literal(data, at, _NULL), math.nan
    return tokens.read_number(data, at, True)


@inlined
def _after_literal(data: Bytes, at: int, literal: Bytes) -> int:
    end = min(at + len(literal), len(data))
    return end if tokens.is_word(data, at, end, literal) else FAILED


@inlined
def _next(data: Bytes, at: int, opening: int, closing: int) -> tuple[int, int]:
    is_first, at = data[at - 1] == opening and at != FAILED, tokens.after_blanks(data, at)
    if data[at] == closing:
        return at + 1, CLOSED
    if is_first:
        return at, 0
    return tokens.after_blanks(data, at + 1) if data[at] == _COMMA else FAILED, 0


@inlined
def next_entry(data: Bytes, at: int) -> tuple[int, int]:
    """From after an array's bracket or entry to the next entry. It gives 0, or else `CLOSED`."""
    return _next(data, at, OPEN_ARRAY, _CLOSE_ARRAY)


@inlined
def next_key(data: Bytes, at: int, out: Bytes) -> tuple[int, int]:
    """From after an object's brace or value to the next value, whose key it reads."""
    at, length = _next(data, at, OPEN_OBJECT, _CLOSE_OBJECT)
    if length == CLOSED:
        return at, CLOSED
    at, length = read_string(data, at, out)
    at = tokens.after_blanks(data, at)
    return tokens.after_blanks(data, at + 1) if data[at] == COLON else FAILED, length


@kernel
def _add_words(space: int, length: int, side: int, width: int, out: Scanned) -> None:
    """Those of a `_text`, in which a colon or a bar stands for an underscore."""
    start = name = tokens.hash_byte(space, tokens.CARET)
    letters = 0
    for at in range(length + 1):
        byte = out.word[at] if at < length else tokens.SPACE
        if not tokens.is_blank(byte):
            is_special = (byte == COLON) | (byte == tokens.BAR)
            name, letters = tokens.hash_byte(name, UNDERSCORE if is_special else byte), letters + 1
        elif letters:
            output.add_entry(out, side, tokens.bucket_of(name, width), 1.0)
            name, letters = start, 0


@inlined
def _feature(
    data: Bytes, at: int, space: int, place: int, length: int, key: Bytes
) -> tuple[int, int, float]:
    """The hash and the value of a string or a scalar, which has a key or a place in an array."""
    name = tokens.hash_bytes(tokens.hash_byte(space, tokens.CARET), key, 0, length)
    if data[at] == QUOTE:
        at, length = read_string(data, at, key)
        return at, tokens.hash_bytes(tokens.hash_byte(name, _EQUALS), key, 0, length), 1.0
    at, value = read_scalar(data, at)
    return at, name if place == _IN_OBJECT else tokens.hash_digits(name, place), value


@inlined
def add_member(data: Bytes, at: int, length: int, side: int, width: int, out: Scanned) -> int:
    """Add the features of the value whose key has just been read, and of all that it holds.

    `space` is the hash of the namespace, and `place` counts the entries of an array. Nothing
    under a key that starts with an underscore is a feature, but for the words of `_text`.
    """
    key, depth, space, place = out.word, 0, tokens.EMPTY_HASH, _IN_OBJECT
    ignored_from = 0 if side == NO_FEATURES else len(out.stack)
    while True:
        is_text = False
        if length and key[0] == UNDERSCORE and depth < ignored_from:
            if is_reserved(key, length):
                return FAILED
            is_text, ignored_from = tokens.is_word(key, 0, length, _TEXT), depth
        if data[at] == OPEN_OBJECT or data[at] == OPEN_ARRAY:
            is_array, is_entry = data[at] == OPEN_ARRAY, place != _IN_OBJECT
            if depth == len(out.stack) - 1:
                return FAILED
            out.stack[depth, 0], out.stack[depth, 1] = space, place + (is_array and is_entry)
            if not is_entry:
                space = tokens.hash_bytes(tokens.hash_byte(space, _SLASH), key, 0, length)
            elif is_array:
                space = tokens.hash_digits(tokens.hash_byte(space, _SLASH), place)
            at, depth, place = at + 1, depth + 1, 0 if is_array else _IN_OBJECT
        elif is_text and data[at] == QUOTE:
            at, length = read_string(data, at, key)
            _add_words(space, length, side, width, out)
        else:
            at, name, value = _feature(data, at, space, place, length, key)
            if abs(value) > 0 and depth < ignored_from:
                output.add_entry(out, side, tokens.bucket_of(name, width), value)
            place += place != _IN_OBJECT and not math.isnan(value)
        while True:
            if at == FAILED or depth == 0:
                return at
            if depth == ignored_from:
                ignored_from = len(out.stack)
            at, length = next_key(data, at, key) if place == _IN_OBJECT else next_entry(data, at)
            if length != CLOSED:
                break
            depth -= 1
            space, place = out.stack[depth, 0], out.stack[depth, 1]
