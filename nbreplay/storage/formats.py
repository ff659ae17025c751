"""Stored descriptions: what they can hold, and the number by which a newer one is refused."""

from typing import TypeVar

import msgspec

from nbreplay.errors import InputError, first_line, require

T = TypeVar("T")


class Versioned(msgspec.Struct):
    """The part of a stored description that every release can read."""

    format: int


def require_storable(what: str, value: object) -> None:
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError as error:
        raise InputError(
            f"{what} cannot be stored, since {error.object!a} is not UTF-8. Rename it."
        ) from error
    except (TypeError, OverflowError) as error:
        raise InputError(
            f"{what} cannot be stored ({first_line(error)}). Give plain numbers or text."
        ) from error


def decode(text: bytes | str, kind: type[T], newest: int, if_newer: str) -> T:
    known = msgspec.json.decode(text, type=Versioned).format <= newest
    require(known, f"{if_newer} Upgrade nbreplay.")
    return msgspec.json.decode(text, type=kind)
