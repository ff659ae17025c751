"""DuckDB: a connection, its errors as messages, and users' text where it cannot be a parameter."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl

from nbreplay.errors import InputError
from nbreplay.storage.access import full_disk

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def open_database(memory_limit: str | None = None, **config: Any) -> "DuckDBPyConnection":
    """One in memory, which installs nothing, prints nothing, and sees no variable of Python's."""
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False, **config})
    database.execute("SET python_enable_replacements = false")
    # In Jupyter without ipywidgets the bar is off, and DuckDB refuses even to turn it off.
    if database.execute("SELECT current_setting('enable_progress_bar')").fetchone() == (True,):
        database.execute("SET enable_progress_bar = false")
    if memory_limit is not None:
        with sql_errors(f"--memory-limit {memory_limit} is not a usable size. Write it as 2GB."):
            database.execute(f"SET memory_limit = {literal(memory_limit)}")
    return database


def _first_paragraph(error: Exception) -> str:
    told = str(error).split("\n\n")[0].split("\nLINE")[0]
    return " ".join(told.split()).rstrip(".?!")


@contextmanager
def sql_errors(
    message: str,
    cause: Callable[[Exception], str] = _first_paragraph,
    also: tuple[type[Exception], ...] = (pl.exceptions.PolarsError,),
) -> Iterator[None]:
    """An error of DuckDB's, or one of `also`, becomes the message, with its cause at the {}.

    A full disk is no fault of the SQL or the data, so it becomes an OSError.
    """
    import duckdb

    caught: tuple[type[Exception], ...] = (duckdb.Error, *also)
    try:
        yield
    except duckdb.InterruptException as error:
        raise KeyboardInterrupt from error
    except caught as error:
        raise full_disk(error) or InputError(message.replace("{}", cause(error))) from error


def literal(value: object) -> str:
    """As a string."""
    if value is None:
        return "NULL"
    parts = str(value).split("\0")
    return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in parts)


def quoted(name: str) -> str:
    """As the name of a column."""
    return '"' + name.replace('"', '""') + '"'
