"""Which of an Iceberg table's metadata files is the current one, where no catalog says it."""

import gzip
import json
import re
from collections import defaultdict
from pathlib import Path

from nbreplay.data.sources.table_formats.recognition import METADATA_ENDINGS, Table
from nbreplay.errors import InputError, listing, require

_REMEDY = "Give the metadata file that the table's catalog names."


def current_metadata(table: Table) -> tuple[Path, list[str]]:
    """The file that was named, or that version-hint.text names, or the last; and any remarks."""
    if Path(table.path).is_file():
        return Path(table.path), []
    folder = Path(table.path, "metadata")
    files = sorted(file for file in folder.iterdir() if file.name.endswith(METADATA_ENDINGS))
    by_number = defaultdict[int, list[Path]](list)
    for file in files:
        if (number := _number(file)) is not None:
            by_number[number].append(file)
    if not (hint := folder / "version-hint.text").exists():
        return _last(table, by_number), []
    hinted = _hinted(hint, files)
    if not by_number or max(by_number) == _number(hinted):
        return hinted, []
    remark = (
        f"{table.path} was read at {hinted.name}, which its version-hint.text names. If the later "
        f"file {by_number[max(by_number)][0]} was committed, give that file instead."
    )
    return hinted, [remark]


def read_metadata(file: Path) -> str:
    data = file.read_bytes()
    return (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode()


def _number(file: Path) -> int | None:
    """Names are like v3.metadata.json, or 00003-<uuid>.metadata.json under a catalog."""
    found = re.match(r"v([0-9]+)\.|([0-9]+)-(?:[0-9a-f]{8}-|\w+\.)", file.name)
    return int(found[1] or found[2]) if found else None


def _hinted(hint: Path, files: list[Path]) -> Path:
    text = hint.read_text().strip()
    for file in files:
        stem = file.name.partition(".")[0]
        if text in (file.name, stem) or stem == f"v{text}":
            return file
    numbered = [file for file in files if text.isdecimal() and _number(file) == int(text)]
    if len(numbered) == 1:
        return numbered[0]
    raise InputError(f"{hint}: {text!r} does not name one of the metadata files. {_REMEDY}")


def _last(table: Table, by_number: dict[int, list[Path]]) -> Path:
    """A commit that lost a race leaves its file behind, and so does a table that was dropped."""
    unknown = f"{table.path}: the current metadata of this Iceberg table cannot be told, because"
    require(bool(by_number), f"{unknown} its files have no version numbers. {_REMEDY}")
    last = by_number[max(by_number)]
    require(
        len(last) == 1,
        f"{unknown} {listing(file.name for file in last)} have the same number. {_REMEDY}",
    )
    rivals = [file for files in by_number.values() if len(files) > 1 for file in files]
    compared = {*last, *rivals, *by_number[min(by_number)]}
    tables = {json.loads(read_metadata(file)).get("table-uuid") for file in compared} - {None}
    require(len(tables) <= 1, f"{unknown} another table was made in the same folder. {_REMEDY}")
    return last[0]
