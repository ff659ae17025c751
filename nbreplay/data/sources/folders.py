"""Looking into folders, in one way for this machine and for object stores."""

import os
import re
from collections import defaultdict
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from nbreplay.data.sources.remote_file import matching_urls
from nbreplay.errors import InputError


class Kind(Enum):
    FILE = auto()
    FOLDER = auto()
    BROKEN_LINK = auto()


class Entry(NamedTuple):
    """Something that a folder holds. A link has the kind of what it leads to."""

    name: str
    kind: Kind
    is_link: bool = False


class Disk:
    """The folders of this machine."""

    def entries(self, folder: str) -> list[Entry]:
        """Pipes, sockets and devices are left out."""
        found = []
        try:
            with os.scandir(folder or ".") as entries:
                for entry in entries:
                    if entry.is_symlink() and not os.path.exists(entry):
                        found.append(Entry(entry.name, Kind.BROKEN_LINK, True))
                    elif entry.is_dir() or entry.is_file():
                        kind = Kind.FOLDER if entry.is_dir() else Kind.FILE
                        found.append(Entry(entry.name, kind, entry.is_symlink()))
        except OSError as error:
            raise InputError(
                f"{folder or '.'}: the folder cannot be listed ({error.strerror}), so its data "
                "would be left out. Make it readable, or give a glob that does not match it."
            ) from error
        return found

    def holds(self, folder: str, pattern: str | None) -> bool:
        """Whether a name in the folder matches. Without a pattern, whether the folder exists."""
        if not os.path.isdir(folder):
            return False
        try:
            return not pattern or any(fnmatchcase(name, pattern) for name in os.listdir(folder))
        except OSError:
            return False

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def folders_above(self, path: str) -> list[str]:
        """The path and all its parents, both as written and with links followed."""
        found = []
        for folder in dict.fromkeys((os.path.abspath(path), os.path.realpath(path))):
            found.append(folder)
            while (parent := os.path.dirname(found[-1])) != found[-1]:
                found.append(parent)
        return found


class Store:
    """The folders of an object store. Everything below `root` is listed at once."""

    def __init__(self, root: str) -> None:
        self._root = f"{root}/"
        self._entries = defaultdict[str, set[Entry]](set)
        for url in matching_urls(f"{root}/**/*"):
            folder = root
            *names, file = url.removeprefix(self._root).split("/")
            for name in names:
                self._entries[folder].add(Entry(name, Kind.FOLDER))
                folder = f"{folder}/{name}"
            self._entries[folder].add(Entry(file, Kind.FILE))

    def entries(self, folder: str) -> list[Entry]:
        return list(self._entries.get(folder, ()))

    def holds(self, folder: str, pattern: str | None) -> bool:
        if folder.startswith(self._root):
            names = [entry.name for entry in self.entries(folder)]
        else:
            try:
                names = [url.rpartition("/")[2] for url in matching_urls(f"{folder}/*")]
            except InputError:  # Credentials often reach only a part of a bucket.
                return False
        return any(fnmatchcase(name, pattern or "*") for name in names)

    def real_path(self, path: str) -> str:
        return path

    def folders_above(self, path: str) -> list[str]:
        parts = path.split("/")
        return ["/".join(parts[:end]) for end in range(len(parts), 2, -1)]


Folders = Disk | Store


def inside(folder: str, name: str) -> str:
    """The path of an entry. The working folder is the empty string."""
    return f"{folder.rstrip('/')}/{name}" if folder else name


def natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key under which `part-2` comes before `part-10`."""
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path


def on_this_machine(path: str) -> str:
    """A `file://` URL as a path. Anything else stays as it is."""
    return re.sub(r"^file:(//(localhost)?)?(?=/)", "", path)
