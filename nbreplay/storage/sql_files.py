"""The files that a user's SQL reads and writes, for the guard of outputs."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from nbreplay.errors import InputError
from nbreplay.storage.guard import guard_outputs
from nbreplay.storage.inputs import local_inputs
from nbreplay.storage.paths import PathLike

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_READER = re.compile(r"(read_\w+|_scan) \(( \[)?$")


@contextmanager
def guarding_sql(
    database: "DuckDBPyConnection", sql: str, output: PathLike | None, inputs: Iterable[object] = ()
) -> Iterator[None]:
    """Guard an output, and the targets of COPY, around the block that runs the SQL.

    The files that the SQL names are known before it runs. One that it reaches through a view or a
    computed name is known only afterwards, so the output must be put in place after the block.
    """
    read, copies = _named_files(sql)
    guard_outputs([output, *copies], chain(inputs, read))
    if output is None or not os.path.exists(output):
        yield
        return
    database.execute("CALL enable_logging('FileSystem')")
    yield
    opened = database.execute(
        "SELECT DISTINCT path FROM duckdb_logs_parsed('FileSystem') WHERE op = 'OPEN'"
    ).fetchall()
    database.execute("CALL disable_logging()")
    guard_outputs([output], opened)


def _named_files(sql: str) -> tuple[list[Path], list[str]]:
    """Any string may name a file. Only one that a reader such as read_csv takes names a folder."""
    read: list[Path] = []
    copies: list[str] = []
    before: list[str] = []
    for token in _tokens(sql):
        if (quote := token[:1]) in ("'", '"'):
            text = token[1:-1].replace(quote * 2, quote)
            if before[:1] == ["copy"] and before[-1] == "to":
                copies.append(os.path.expanduser(text))
            elif _READER.search(" ".join(before[-3:])):
                read += local_inputs([text])
            elif Path(text).suffix:
                read += filter(Path.is_file, local_inputs([text]))
        before.append(token.lower())
        if token == ";":
            before.clear()
    return read, copies


def _tokens(sql: str) -> list[str]:
    import duckdb

    try:
        data = sql.encode()  # DuckDB counts in bytes.
    except UnicodeEncodeError as error:
        raise InputError("the SQL is not UTF-8. Write it in that encoding.") from error
    starts = [*duckdb.tokenize(sql), (len(data), None)]
    return [
        data[start:end].decode().strip()
        for (start, kind), (end, _) in pairwise(starts)
        if kind != duckdb.token_type.comment
    ]
