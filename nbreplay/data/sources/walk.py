"""A walk through the folders below one root, for the files that a glob matches."""

import os
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from nbreplay.data.sources.folders import Entry, Folders, Kind, inside, natural_order
from nbreplay.data.sources.table_formats.recognition import Table, table_around, table_at
from nbreplay.errors import InputError
from nbreplay.storage.paths import is_url

_SUMMARIES = ("_metadata", "_common_metadata")
_OURS = re.compile(r"\..*\.[0-9a-f]{8}\.part|_.*\.items-[0-9a-f]{16}\.parquet")
"""A file that nbreplay has not finished writing, or an item table that it keeps beside a log."""


class _Visit(NamedTuple):
    """A file or folder that the walk has reached.

    Attributes:
        matched: the numbers of the glob's parts that can have been used up on the way here.
        table: the table that it lies in.
    """

    path: str
    entry: Entry
    matched: frozenset[int]
    table: Table | None


class Walk:
    """Each file is found once, under its own name if the walk reaches that as well as a link.

    Args:
        pattern: the glob's parts below the root. All that lies in a matching folder matches,
            so an empty pattern takes the whole root.
        endings: those of data files.

    Attributes:
        hidden: the files and folders that hold data, and were passed over for their names.
        repeated: the links that were passed over, since they lead to what the walk has reached.
        broken: the links that lead nowhere, and that the glob would have looked into.
    """

    def __init__(self, folders: Folders, pattern: Sequence[str], endings: Collection[str]) -> None:
        self._folders, self._pattern, self._endings = folders, pattern, endings
        self.hidden: list[str] = []
        self.repeated: list[str] = []
        self.broken: list[str] = []
        self._passed_over: list[_Visit] = []

    def files(self, root: str, given: str) -> list[str]:
        """In natural order. `given` is the user's path, for messages."""
        found, seen = dict[str, str](), set[object]()
        own = deque([_Visit(root, Entry("", Kind.FOLDER), self._skipping({0}), None)])
        links = deque[_Visit]()
        while own or links:
            visit = (own or links).popleft()
            real = self._folders.real_path(visit.path)
            identity = real if visit.entry.kind is Kind.FILE else (real, visit.matched)
            if identity in seen or self._leads_up(visit, real):
                self.repeated.append(visit.path)
                continue
            seen.add(identity)
            if visit.entry.is_link and not visit.table:
                visit = visit._replace(table=table_around(self._folders, visit.path, set()))
            if visit.entry.kind is Kind.FOLDER:
                for below in self._look_into(visit):
                    (links if below.entry.is_link else own).append(below)
            elif visit.table:
                raise visit.table.refusal(given)
            else:
                found[real] = visit.path
        self.hidden = [each.path for each in self._passed_over if self._hides_data(each, found)]
        return sorted(found.values(), key=natural_order)

    def _leads_up(self, visit: _Visit, real: str) -> bool:
        """Whether it is a link to a folder that the link itself lies in."""
        parent = os.path.dirname(visit.path)
        return visit.entry.is_link and real in self._folders.folders_above(parent)

    def _look_into(self, visit: _Visit) -> Iterator[_Visit]:
        entries = self._folders.entries(visit.path)
        table = visit.table or table_at(self._folders, visit.path)
        for entry in sorted(entries, key=lambda entry: natural_order(entry.name)):
            path = inside(visit.path, entry.name)
            matched = self._after(visit.matched, entry, is_hidden(entry))
            if not matched:
                if not table and (otherwise := self._after(visit.matched, entry, hidden=False)):
                    self._passed_over.append(_Visit(path, entry, otherwise, None))
            elif entry.kind is not Kind.BROKEN_LINK:
                yield _Visit(path, entry, matched, table)
            elif len(self._pattern) in matched:
                raise InputError(
                    f"{path}: this link leads to {os.readlink(path)}, which cannot be reached, so "
                    "its data would be left out. Mend the link or remove it."
                )
            else:
                self.broken.append(path)

    def _after(self, matched: frozenset[int], entry: Entry, hidden: bool) -> frozenset[int]:
        """What `matched` becomes with one more name. It is empty where the entry is not wanted.

        A hidden name matches only a part of the glob that starts with the same character.
        """
        end, after = len(self._pattern), set()
        for count in matched:
            part = self._pattern[count] if count < end else "**"
            if hidden and part[0] != entry.name[0]:
                continue
            if part == "**":
                after.add(count)
            elif entry.name == part or fnmatchcase(entry.name, part):
                after.add(count + 1)
        if end in after or (end - 1 in after and self._pattern[-1] == "**"):
            return frozenset({end})
        return frozenset() if entry.kind is Kind.FILE else self._skipping(after)

    def _skipping(self, matched: set[int]) -> frozenset[int]:
        """`**` may stand for no folder at all."""
        for count, part in enumerate(self._pattern):
            if count in matched and part == "**":
                matched.add(count + 1)
        return frozenset(matched)

    def _hides_data(self, hidden: _Visit, found: Collection[str]) -> bool:
        """Whether it is or holds data that the glob would match, and that no link has led to."""
        waiting, seen = [hidden], set[str]()
        while waiting:
            path, entry, matched, _ = waiting.pop()
            real = self._folders.real_path(path)
            if real in seen or real in found:
                continue
            seen.add(real)
            if entry.kind is Kind.FILE and is_data(path, self._endings):
                return True
            with suppress(InputError):
                for each in self._folders.entries(path) if entry.kind is Kind.FOLDER else ():
                    if after := self._after(matched, each, hidden=False):
                        waiting.append(_Visit(inside(path, each.name), each, after, None))
        return False


def is_hidden(entry: Entry) -> bool:
    """A folder such as `_date=2024-01-01` is a Hive partition, and is not hidden."""
    if entry.name.startswith("_"):
        return entry.kind is Kind.FILE or "=" not in entry.name
    return entry.name.startswith(".") or entry.name == "lost+found"


def is_data(path: str, endings: Collection[str]) -> bool:
    """Whether a file holds rows, unlike the markers, checksums and summaries that writers leave."""
    name = os.path.basename(path).lower().removesuffix(".gz").removesuffix(".zst")
    if name in _SUMMARIES or name.startswith("._") or _OURS.fullmatch(name):
        return False
    if name.endswith(tuple(endings)):
        return True
    if is_url(path) or ".parquet" not in endings:
        return False
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"PAR1"
    except OSError:
        return False
