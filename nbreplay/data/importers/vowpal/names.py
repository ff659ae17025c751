"""The ids of candidates and events."""

from nbreplay.data.importers.lines import ParseError

REPEATED_TAGS = (
    "events give two candidates the same _tag. Each stays a candidate, and the second is named "
    "as in 'news (2)'."
)


def as_id(value: object) -> str | None:
    if isinstance(value, str):
        value.encode()  # Raises UnicodeError for what no log can store.
        return value
    if value is None:
        return None
    if isinstance(value, tuple | list):
        raise ParseError("a _tag or the EventId is not a single value")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def told_apart(names: list[str]) -> list[str]:
    taken, last_copy, distinct = set(names), dict[str, int](), []
    for name in names:
        own, copy = name, last_copy.get(name, 0) + 1
        if copy > 1:
            while (own := f"{name} ({copy})") in taken:
                copy += 1
        last_copy[name] = copy
        distinct.append(own)
    return distinct
