"""The number that every stored format carries, by which a newer one is refused."""

from typing import TypeVar

import msgspec

from nbreplay.errors import require

T = TypeVar("T")


class Versioned(msgspec.Struct):
    """The part of a stored description that every release can read."""

    format: int


def decode(text: bytes | str, kind: type[T], newest: int, if_newer: str) -> T:
    known = msgspec.json.decode(text, type=Versioned).format <= newest
    require(known, f"{if_newer} Upgrade nbreplay.")
    return msgspec.json.decode(text, type=kind)
