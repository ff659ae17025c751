"""The folder of an unfinished run: its checkpoint, and the parts of its trace so far."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from nbreplay.errors import InputError, require
from nbreplay.replay.engine.totals import RunGroup
from nbreplay.replay.options import ExecutionOptions
from nbreplay.storage.access import require_local, writing
from nbreplay.storage.array_file import (
    Arrays,
    FileHeader,
    prefixed,
    read_arrays,
    under,
    write_arrays,
)
from nbreplay.storage.guard import Folder
from nbreplay.storage.layouts import CHECKPOINT_ENTRIES, CHECKPOINTS, LOCK, PARTS
from nbreplay.storage.paths import PathLike

CHECKPOINT_FORMAT = 1
_KIND = "checkpoint"


class GroupProgress(msgspec.Struct):
    """A group of runs, and for each table of the trace the files that it has written so far."""

    group: RunGroup = msgspec.field(name="lane")
    parts: dict[str, list[str]] = {}


class _File(FileHeader):
    identity: dict[str, str]
    rows: float
    groups: list[GroupProgress] = msgspec.field(name="courses")


@dataclass
class Progress:
    """How far each group has come. An empty snapshot is the start."""

    groups: list[GroupProgress]
    snapshots: list[Arrays]


@dataclass(frozen=True)
class Identity:
    """All that a pass's result depends on, by which a checkpoint knows its own run.

    Attributes:
        values: by the words that a message uses for each. These are stored, so they never change.
        defaults: what each option's value would be, had it not been given.
    """

    values: dict[str, str]
    defaults: dict[str, str]

    def plus(self, name: str, value: object, default: object) -> "Identity":
        return Identity(self.values | {name: str(value)}, self.defaults | {name: str(default)})

    def require_same(self, before: Mapping[str, str], what: str) -> None:
        """An option that `before` lacks is newer than it, and counts as its default."""
        lacking = {name: value for name, value in self.defaults.items() if name not in before}
        for name, was in {**before, **lacking}.items():
            if (now := self.values.get(name)) != was:
                values = f" from {was} to {now}" if name.startswith("--") else ""
                raise InputError(
                    f"cannot resume: {name} has changed{values} since {what} was made. Change it "
                    "back, or start again without --resume."
                )


def partial_folder(out: PathLike) -> Path:
    """Where a run is kept until it is whole."""
    place = Path(out)
    place = place.resolve() if place.name in ("", "..") or place.is_symlink() else place
    return place.with_name(f"{place.name}.partial")


def checkpoint_folder(execution: ExecutionOptions, out: PathLike | None) -> Path | None:
    """Where the checkpoints go, if anywhere."""
    if out is not None:
        require(execution.checkpoint is None, "--out keeps its own checkpoints. Drop --checkpoint.")
        return partial_folder(out)
    if execution.checkpoint is None:
        require(not execution.resume, "--resume needs the --out or --checkpoint of the first try.")
        return None
    require_local(execution.checkpoint)
    return Path(execution.checkpoint)


def checkpoint_output(folder: Path | None) -> Folder | None:
    """For the guard. `locked_folder` sees to it that the folder holds nothing but a checkpoint."""
    return None if folder is None else Folder(folder, _KIND, CHECKPOINT_ENTRIES, is_ours=True)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """The folder is this process's alone. Only a failure with a checkpoint leaves it."""
    from filelock import FileLock, Timeout

    with writing(folder):
        ours = not folder.exists() or (folder / LOCK).exists() or not any(folder.iterdir())
        require(ours, f"{folder} exists and holds no checkpoint. Move it, or name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"another process is at work in {folder}. Let it finish.") from error
    finished = False
    try:
        yield
        finished = True
    finally:
        if finished or not any((folder / name).exists() for name in CHECKPOINTS):
            # The checkpoints go first, since they are of no use without their parts.
            for name in CHECKPOINTS:
                (folder / name).unlink(missing_ok=True)
            shutil.rmtree(folder / PARTS, ignore_errors=True)
            for draft in (*folder.glob(".*.part"), *folder.glob(".tmp*")):
                draft.unlink()
            lock.release()
            (folder / LOCK).unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()
        lock.release()


class Checkpoint:
    """The file from which a pass can go on.

    Args:
        name: one of `CHECKPOINTS`, without its ending.
        keeps_end: whether the finished pass is saved too, because more work follows it.

    Attributes:
        listed: the parts of the trace that the file on disk needs.
        rows: how far that file has come.
    """

    def __init__(
        self, folder: Path, name: str, identity: Identity, keeps_end: bool = False
    ) -> None:
        self.keeps_end = keeps_end
        self.folder, self.file, self.identity = folder, folder / f"{name}.safetensors", identity
        self._parts, self.listed, self.rows = folder / PARTS, set[str](), 0.0

    def open(self, resume: bool) -> Progress | None:
        """What there is to go on from. If that is not asked for, it stays until it is overtaken."""
        if not self.file.exists():
            return None
        try:
            about, arrays = read_arrays(self.file, _File, _KIND, CHECKPOINT_FORMAT)
            self.identity.require_same(about.identity, f"the checkpoint in {self.folder}")
        except InputError:
            if resume:
                raise
            return None
        self.rows, self.listed = about.rows, _files(about.groups)
        if not resume:
            return None
        for name in self.listed:
            whole = Path(name).name == name and (self._parts / name).is_file()
            require(whole, f"{self._parts} has lost {name}. Start again, without --resume.")
        snapshots = [under(f"{number}/", arrays) for number in range(len(about.groups))]
        return Progress(about.groups, snapshots)

    def save(self, progress: Progress, rows: float) -> None:
        """`rows` is the groups' mean."""
        if rows <= self.rows:
            return
        arrays: Arrays = {}
        for number, snapshot in enumerate(progress.snapshots):
            arrays |= prefixed(f"{number}/", snapshot)
        about = _File(_KIND, CHECKPOINT_FORMAT, self.identity.values, rows, progress.groups)
        write_arrays(self.file, about, arrays)
        self.rows, self.listed = rows, _files(progress.groups)


def stored_identities(folder: Path) -> list[dict[str, str]]:
    """Those of the checkpoints in a folder."""
    files = [folder / name for name in CHECKPOINTS if (folder / name).is_file()]
    return [read_arrays(file, _File, _KIND, CHECKPOINT_FORMAT)[0].identity for file in files]


def _files(groups: list[GroupProgress]) -> set[str]:
    return {name for group in groups for names in group.parts.values() for name in names}
