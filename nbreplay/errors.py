"""The one exception that means "fix the input", and helpers for its messages."""

import difflib
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """The error for a log, option or policy that cannot be used. It names a cause and a remedy."""


class PolicyError(InputError):
    """The error of a policy that cannot go on at this index of the rows that it was given."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with a word on what was kept."""


def listing(names: Iterable[object], most: int = 20) -> str:
    """Names as one short line, quoted so that odd characters show."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(repr(name) for name in every[:most]) + more


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid names closest to a wrong one."""
    by_lower = {option.lower(): option for option in valid}
    close = difflib.get_close_matches(name.lower(), by_lower, n=3)
    if close:
        return f"Did you mean {' or '.join(repr(by_lower[match]) for match in close)}?"
    return f"Choose from {listing(by_lower.values())}." if by_lower else "There are none."


def first_line(error: BaseException) -> str:
    """What a library said, without its advice for programmers."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_choice(what: str, value: str, valid: Collection[str]) -> None:
    if value not in valid:
        raise InputError(f"unknown {what} {value!r}. {nearest(str(value), valid)}")
