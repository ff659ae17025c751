"""Named arrays and a JSON description in one safetensors file, which can hold no code."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from nbreplay.arrays import Array
from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.access import full_disk, require_permission
from nbreplay.storage.atomic import whole_or_absent
from nbreplay.storage.formats import decode
from nbreplay.storage.paths import PathLike

Arrays = dict[str, Array]


class FileHeader(msgspec.Struct):
    """The start of an array file's description."""

    kind: str
    format: int


T = TypeVar("T", bound=FileHeader)


def write_arrays(path: PathLike, about: FileHeader, arrays: Mapping[str, Array]) -> None:
    dense = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    with whole_or_absent(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            save_file(dense, draft, {"nbreplay": msgspec.json.encode(about).decode()})
        except SafetensorError as error:
            raise full_disk(error) or OSError(first_line(error)) from error
        draft.chmod(mode)  # safetensors leaves it readable by its owner alone.


def read_arrays(path: PathLike, schema: type[T], kind: str, newest: int) -> tuple[T, Arrays]:
    require_permission(path)
    require(Path(path).is_file(), f"{path}: no such file. Give the path of a {kind}.")
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("nbreplay", "{}")
            head = msgspec.json.decode(text, type=FileHeader)
            require(head.kind == kind, f"{path} is a {head.kind}. Give a {kind}.")
            about = decode(text, schema, newest, f"{path}: a newer nbreplay wrote it.")
            return about, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path} is not a {kind}, or is damaged ({first_line(error)}). Copy or write it again."
        ) from error


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    return {prefix + name: values for name, values in arrays.items()}


def under(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    return {name.removeprefix(prefix): v for name, v in arrays.items() if name.startswith(prefix)}


def table_bytes(table: pl.DataFrame) -> Array:
    table.write_parquet(buffer := io.BytesIO())
    return np.frombuffer(buffer.getvalue(), np.uint8)


def bytes_table(values: Array) -> pl.DataFrame:
    try:
        return pl.read_parquet(values.tobytes())
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"a table in it is damaged ({first_line(error)}). Copy it again."
        ) from error
