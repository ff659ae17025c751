"""Numbers and hashes from bytes of text.

Whatever reads text gives the place after it, or `FAILED` if the text is not in a plain form. The
text ends in a line feed, which is thus also what `FAILED` points to. So any reading from there
fails too, and a caller may check once after several steps.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from nbreplay.kernels.jit import inlined, kernel

Bytes = NDArray[np.uint8]
FAILED = -1
NEWLINE, TAB, SPACE, COLON, BAR, CARET = b"\n\t :|^"
_MINUS, _PLUS, _POINT, _ZERO, _SMALL_E = b"-+.0e"
_LOWER_CASE = 0x20

EMPTY_HASH = 0xFFFFFFFF
_CRC_TABLE = np.array([zlib.crc32(bytes([b]), EMPTY_HASH) ^ EMPTY_HASH for b in range(256)])
_MOST_DIGITS, _MOST_POWER = 19, 22
_POWERS = np.array([float(10**power) for power in range(_MOST_POWER + 1)])
_EXACT = 2.0**53
LARGEST_VALUE = 1e30


def word(text: str) -> Bytes:
    """A constant that kernels can compare text with."""
    return np.frombuffer(text.encode(), np.uint8).copy()


@inlined
def is_word(data: Bytes, start: int, end: int, expected: Bytes) -> bool:
    if end - start != len(expected):
        return False
    for offset in range(len(expected)):  # noqa: SIM110 (kernels take no generators)
        if data[start + offset] != expected[offset]:
            return False
    return True


@inlined
def hash_byte(state: int, byte: int) -> int:
    """One step of CRC-32."""
    return int(_CRC_TABLE[np.uint8(state ^ byte)] ^ (state >> 8))


@inlined
def hash_bytes(state: int, data: Bytes, start: int, end: int) -> int:
    for at in range(start, end):
        state = hash_byte(state, data[np.uint64(at)])
    return state


@inlined
def highest_unit(number: int) -> int:
    """The power of ten of its first digit."""
    unit = 1
    while 10 * unit <= number:
        unit *= 10
    return unit


@inlined
def hash_digits(state: int, number: int) -> int:
    unit = highest_unit(number)
    while unit:
        state, unit = hash_byte(state, _ZERO + number // unit % 10), unit // 10
    return state


@inlined
def bucket_of(state: int, width: int) -> int:
    """What `lines.bucket` gives for the text that was hashed."""
    return (state ^ EMPTY_HASH) * width >> 32


@inlined
def is_blank(byte: int) -> bool:
    return bool((byte == SPACE) | (byte == TAB))


@inlined
def ends_word(byte: int) -> bool:
    return bool(is_blank(byte) | (byte == BAR) | (byte == NEWLINE))


@inlined
def after_blanks(data: Bytes, at: int) -> int:
    while is_blank(data[at]):
        at += 1
    return at


@inlined
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inlined
def read_whole(data: Bytes, at: int, most_digits: int) -> tuple[int, int]:
    start, number = at, 0
    while _is_digit(data[at]) and at - start <= most_digits:
        number, at = 10 * number + data[at] - _ZERO, at + 1
    return (at, number) if 0 < at - start <= most_digits else (FAILED, 0)


@inlined
def read_number(data: Bytes, at: int, is_json: bool) -> tuple[int, float]:
    """A decimal number of at most 19 digits. JSON wants digits on both sides of a point."""
    is_negative = data[at] == _MINUS
    start = at = at + is_negative
    digits, significant, point = np.uint64(0), 0, -1
    while _is_digit(data[at]) or (data[at] == _POINT and point < 0):
        if data[at] == _POINT:
            point = at
        else:
            digits = np.uint64(10) * digits + np.uint64(data[at] - _ZERO)
            significant += significant > 0 or data[at] != _ZERO
        at += 1
    whole, fraction = (at - start, 0) if point < 0 else (point - start, at - point - 1)
    is_lax = whole == 0 or (point >= 0 and fraction == 0) or (whole > 1 and data[start] == _ZERO)
    if whole + fraction == 0 or significant > _MOST_DIGITS or (is_json and is_lax):
        return FAILED, 0.0
    power = -fraction
    if data[at] | _LOWER_CASE == _SMALL_E:
        sign = data[at + 1]
        at, exponent = read_whole(data, at + 1 + ((sign == _MINUS) | (sign == _PLUS)), 3)
        power += -exponent if sign == _MINUS else exponent
    value = _scaled(digits, power)
    return (at, -value if is_negative else value) if value < LARGEST_VALUE else (FAILED, 0.0)


@kernel
def _scaled(digits: np.uint64, power: int) -> float:
    """The float nearest to digits·10^power, or infinity where it is left to Python.

    Where both factors are exact floats, one operation rounds correctly. Otherwise the quotient is
    kept as the sum of two floats, which has twice the precision.
    """
    high = float(digits)
    if high < _EXACT and abs(power) <= _MOST_POWER:
        return float(high * _POWERS[power] if power >= 0 else high / _POWERS[-power])
    if not -3 * _MOST_POWER <= power <= 0:
        return np.inf
    low = float(np.int64(digits - np.uint64(high)))
    while power < 0:
        step = min(-power, _MOST_POWER)
        quotient = high / _POWERS[step]
        product, error = _exact_product(quotient, _POWERS[step])
        high, low = quotient, (high - product - error + low) / _POWERS[step]
        power += step
    return high + low


@kernel
def _exact_product(one: float, other: float) -> tuple[float, float]:
    """The rounded product, and what the rounding lost, by Dekker's method."""
    (a, b), (c, d), product = _halves(one), _halves(other), one * other
    return product, a * c - product + a * d + b * c + b * d


@kernel
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits each that add up to it."""
    spread = value * (2.0**27 + 1)
    high = spread - (spread - value)
    return high, value - high
