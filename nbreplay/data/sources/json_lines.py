"""JSON Lines, or one array of objects, as frames. DuckDB parses, and no text is recast."""

import glob
import io
import json
import reprlib
from collections.abc import Collection, Iterator
from typing import Any

import polars as pl
import pyarrow as pa

from nbreplay.data.cells.column_type import MAX_DEPTH
from nbreplay.data.schema.roles import find_column
from nbreplay.errors import InputError, first_line
from nbreplay.storage.access import require_permission
from nbreplay.storage.paths import PathLike
from nbreplay.storage.sql import literal, quoted

MAX_OBJECT_BYTES = 1 << 24
_FRAME_ROWS = 1 << 13
_KEPT = ("boolean", "bigint", "double")
_WRITTEN_AS_TEXT = ("varchar", "uuid", "date", "time", "hugeint", "ubigint")


class JsonFile:
    """A JSON file. Opening it reads all of its objects once, to find the types.

    Args:
        ids: the columns that hold ids, whose digits no float may round.

    Attributes:
        mixed: the columns whose values have several types. They are read as text.
    """

    def __init__(self, path: PathLike, database: Any, ids: Collection[str]) -> None:
        import duckdb

        require_permission(path)
        self._path, self._database, self._errors = path, database, (duckdb.Error, OSError)
        self._read = (
            f"FROM read_json({literal(glob.escape(str(path)))}, format = 'auto', "
            f"hive_partitioning = false, maximum_object_size = {MAX_OBJECT_BYTES}, "
        )
        detect = (
            "records = false, sample_size = -1, field_appearance_threshold = 0, "
            f"map_inference_threshold = -1, maximum_depth = {MAX_DEPTH})"
        )
        try:
            (found,) = database.sql(self._read + detect).types
        except self._errors as error:
            raise self._refusal(error) from error
        if found.id != "struct":
            raise self._refusal(None)
        self._types = {name: _type_to_read(kind) for name, kind in found.children}
        as_ids = {find_column(name, self._types) for name in ids}
        self.mixed = frozenset(
            name
            for name, kind in self._types.items()
            if kind is None or (name in as_ids and "DOUBLE" in kind)
        )

    def frames(self) -> Iterator[pl.DataFrame]:
        columns = ", ".join(
            f"{literal(name)}: {literal('VARCHAR' if name in self.mixed else kind)}"
            for name, kind in self._types.items()
        )
        try:
            rows = self._database.sql(f"{self._read}records = true, columns = {{{columns}}})")
            yield from map(pl.DataFrame, rows.to_arrow_reader(_FRAME_ROWS))
        except self._errors as error:
            raise self._refusal(error) from error

    def _refusal(self, error: Exception | None) -> InputError:
        if "Out of Memory" in str(error):
            return InputError(f"{self._path} needs more memory to be read. Raise --memory-limit.")
        return InputError(f"{self._path}: {_first_fault(self._path) or _whole_file(error)}")


def _type_to_read(kind: Any) -> str | None:
    """DuckDB would take some text for a UUID or a time. None where it found several types."""
    if str(kind) == "JSON":
        return None
    if kind.id == "list":
        entries = _type_to_read(kind.children[0][1])
        return entries and f"{entries}[]"
    if kind.id == "struct":
        fields = {quoted(name): _type_to_read(each) for name, each in kind.children}
        listed = ", ".join(f"{name} {each}" for name, each in fields.items())
        return f"STRUCT({listed})" if all(fields.values()) else None
    if kind.id in _KEPT:
        return str(kind)
    return "VARCHAR" if kind.id.startswith(_WRITTEN_AS_TEXT) else None


def _first_fault(path: PathLike) -> str | None:
    """DuckDB does not say what it could not read, so the lines are gone through again."""
    objects = 0
    try:
        with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_OBJECT_BYTES), ""), 1):
                if not objects and (line.strip() == "{" or line.lstrip().startswith("[")):
                    return None
                if line.strip() and (fault := _fault_of(line)):
                    return f"line {number} {fault}."
                objects += bool(line.strip())
    except UnicodeError:
        return "this is not UTF-8 text, as JSON must be. Save it as that."
    except (OSError, pa.ArrowException) as error:
        return f"it cannot be read ({first_line(error)}). Copy it again."
    return None if objects else "the file is empty. Export it again, with a JSON object a line."


def _fault_of(line: str) -> str | None:
    shown = reprlib.repr(line.strip())
    if len(line) == MAX_OBJECT_BYTES:
        return f"is over {MAX_OBJECT_BYTES >> 20} MB long, which is the limit. Give it line ends"
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        return f"is not valid JSON: {shown}. Fix or remove it"
    if not isinstance(found, dict):
        return f"is not a JSON object: {shown}. Give one object a line"
    return "has a key without a name. Name or remove it" if "" in found else None


def _whole_file(error: Exception | None) -> str:
    if "Duplicate name" in str(error):
        key = str(error).split("Duplicate name ")[1].split(" in struct")[0]
        return f"the key {key} is written in two letter cases. Spell it in one way."
    return (
        "it is neither a JSON object a line nor one whole array of objects. Check that it was not "
        "cut short, and export it as JSON Lines."
    )
