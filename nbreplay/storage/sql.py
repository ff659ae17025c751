"""Users' text inside DuckDB's SQL, where it cannot be a parameter."""


def literal(value: object) -> str:
    """As a string."""
    if value is None:
        return "NULL"
    parts = str(value).split("\0")
    return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in parts)


def quoted(name: str) -> str:
    """As the name of a column."""
    return '"' + name.replace('"', '""') + '"'
