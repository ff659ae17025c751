"""Which files a user's paths stand for: files, folders and globs, here or at URLs."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from nbreplay.data.source import short_name
from nbreplay.data.sources.folders import Disk, Folders, Store, inside, on_this_machine
from nbreplay.data.sources.table_formats.recognition import table_around, without_version
from nbreplay.data.sources.walk import Walk, is_data
from nbreplay.errors import InputError, require
from nbreplay.storage.paths import PathLike, is_url

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
_WILDCARD = re.compile(r"[*?\[]")
_UNFINISHED = "_temporary"


class ListedFile(NamedTuple):
    """A file's path or URL, and the Hive keys of its folders below the path that was given."""

    path: str
    partitions: dict[str, str]


class FileFinder:
    """Lists the paths of one log, one at a time, and remembers what it left out.

    Args:
        endings: those of data files, in lower case. They decide only which hidden files deserve
            a remark. A file that is not hidden is listed whatever its ending.
    """

    def __init__(
        self, paths: Sequence[PathLike], endings: Collection[str] = PARQUET_ENDINGS
    ) -> None:
        self._endings = endings
        self._given = {Path(path) for path in paths}
        # A shell expands `logs/*` before we see it, and takes in what a writer left behind.
        leftovers = {Path(path) for path in paths if not is_url(path)}
        leftovers = set(filter(self._is_leftover, leftovers))
        self._leftovers = leftovers if leftovers != self._given else set()
        self._hidden = sorted(str(path) for path in self._leftovers if _UNFINISHED in path.parts)
        self._repeated: list[str] = []
        self._broken: list[str] = []
        self._plain_folders: set[str] = set()

    def files(self, path: PathLike) -> list[ListedFile]:
        place = on_this_machine(os.fspath(path))
        if place.startswith(("http://", "https://")):
            return [ListedFile(place, {})]
        if Path(path) in self._leftovers:
            return []
        return self._at_url(place.rstrip("/")) if is_url(place) else self._here(str(Path(place)))

    def remarks(self) -> tuple[str, ...]:
        remarks = []
        if self._hidden:
            remarks.append(
                f"Data in {short_name(self._hidden)} was left out, because names that start with "
                "_ or a dot are passed over. Rename it if it belongs to the log."
            )
        if self._repeated:
            remarks.append(
                "These links lead to another part of the log or to a folder around it, and were "
                f"not followed, so that no file is read twice: {short_name(self._repeated)}."
            )
        if self._broken:
            remarks.append(
                f"These links lead nowhere, and were passed over: {short_name(self._broken)}. "
                "Mend them if they should lead to a part of the log."
            )
        return tuple(remarks)

    def _is_leftover(self, path: Path) -> bool:
        is_marker = path.name.startswith(("_", ".")) and os.path.isfile(path)
        return _UNFINISHED in path.parts or (is_marker and not is_data(str(path), self._endings))

    def _here(self, path: str) -> list[ListedFile]:
        root, pattern = Path(), list(Path(path).parts)
        # A name that exists is itself, even if it has a character of a glob.
        while pattern and os.path.exists(root / pattern[0]):
            root /= pattern.pop(0)
        if pattern and not _WILDCARD.search(pattern[0]):
            raise InputError(_why_absent(path, root / pattern[0]))
        self._require_outside_tables(Disk(), str(root), path)
        if not pattern and root.is_file():
            return [ListedFile(path, {})]
        require(root.is_dir(), _why_absent(path, root))
        return self._walk(Disk(), str(root) if root.parts else "", pattern, path)

    def _at_url(self, url: str) -> list[ListedFile]:
        parts = url.split("/")
        fixed = next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
        root, pattern = "/".join(parts[:fixed]), parts[fixed:]
        try:
            store = Store(root)
        except InputError:
            if pattern:
                raise
            return [ListedFile(url, {})]  # Credentials may allow reading a file, and no listing.
        is_folder = bool(pattern or store.entries(root))
        self._require_outside_tables(store, root if is_folder else without_version(root), url)
        return self._walk(store, root, pattern, url) if is_folder else [ListedFile(url, {})]

    def _require_outside_tables(self, folders: Folders, root: str, given: str) -> None:
        if table := table_around(folders, root, self._plain_folders):
            raise table.refusal(given)

    def _walk(
        self, folders: Folders, root: str, pattern: Sequence[str], given: str
    ) -> list[ListedFile]:
        walk = Walk(folders, pattern, self._endings)
        files = walk.files(root, given)
        require(
            bool(files) or not walk.hidden,
            f"{given}: its only data is in {short_name(walk.hidden)}, and names that start with _ "
            "or a dot are passed over. Give that path itself, or rename it.",
        )
        cause = "no such file" if pattern else "the folder holds no files"
        require(bool(files), f"{given}: {cause}. Give a file, a folder of files or a glob.")
        read_anyway = self._given - self._leftovers
        self._hidden += [path for path in walk.hidden if Path(path) not in read_anyway]
        self._repeated += walk.repeated
        self._broken += walk.broken
        return [ListedFile(file, _hive_keys(file.removeprefix(inside(root, "")))) for file in files]


def _why_absent(given: str, missing: Path) -> str:
    if os.path.islink(missing):
        return (
            f"{missing}: this link leads to {os.readlink(missing)}, which cannot be reached. "
            "Mend the link."
        )
    if os.path.isdir(missing.parent) and not os.access(missing.parent, os.X_OK):
        return f"{given}: permission denied. Make the folder {missing.parent} readable."
    return f"{given}: no such file. Give a file, a folder of files or a glob."


def _hive_keys(below_root: str) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in below_root.split("/")[:-1] if "=" in folder[1:])
    return {unquote(k): unquote(v) for k, v in pairs if v != "__HIVE_DEFAULT_PARTITION__"}
