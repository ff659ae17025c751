"""Text for a stream whose encoding lacks some of its characters."""

import json
import re
import unicodedata
from typing import TextIO

_SIGNS = {"─": "-", "−": "-", "·": "*", "±": "+/-", "≤": "<=", "≥": ">=", "≠": "!=", "√": "sqrt"}
_SIGNS |= {"′": "'", "’": "'", "⁄": "/", "⌈": "ceil(", "⌉": ")", "⊗": "(x)", "∇": "grad "}


def spelled_for(stream: TextIO, text: str, exact: bool) -> str:
    """Each missing character as plain ones. If `exact`, as the escape that JSON has for it."""

    def fits(part: str) -> bool:
        try:
            part.encode(stream.encoding or "utf-8")
        except UnicodeEncodeError:
            return False
        return True

    def spelled(match: re.Match[str]) -> str:
        if fits(character := match[0]):
            return character
        return json.dumps(character if exact else _plain(character))[1:-1]

    return text if fits(text) else re.sub(r"[^\x00-\x7f]", spelled, text)


def _plain(character: str) -> str:
    """A Greek letter by its name, and any other without its accent or its raised position."""
    parts = unicodedata.normalize("NFKD", character)
    if greek := re.fullmatch(r"GREEK (\w+) LETTER (\w+)", unicodedata.name(parts[0], "")):
        name = greek[2].replace("LAMDA", "LAMBDA")  # Unicode has its own spelling.
        return name.title() if greek[1] == "CAPITAL" else name.lower()
    plain = "".join(_SIGNS.get(part, part) for part in parts if not unicodedata.combining(part))
    return plain if plain.isascii() else character
