"""The one check that a command's outputs pass before any work is done."""

import errno
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

from nbreplay.errors import InputError, require
from nbreplay.storage.access import require_file, writing
from nbreplay.storage.inputs import local_inputs, with_contents
from nbreplay.storage.layouts import run_that_owns
from nbreplay.storage.paths import PathLike

Identity = tuple[int, int]
"""A file's device and inode, which all its names share."""


@dataclass(frozen=True)
class Folder:
    """An output that is a folder.

    Attributes:
        kind: what a message calls it.
        entries: the names that are written in it. Other files there are kept.
        is_ours: whether an earlier output of this kind is there. If not, it must be new or empty.
    """

    path: PathLike
    kind: str
    entries: Sequence[str]
    is_ours: bool


Output = PathLike | Folder


def refuse_overwrite(output: PathLike, inputs: Iterable[object]) -> None:
    """`guard_outputs` for a command that writes one file."""
    guard_outputs([output], inputs)


def guard_outputs(outputs: Iterable[Output | None], inputs: Iterable[object]) -> None:
    """Refuse outputs that cannot be written, or would change an input, a run or one another.

    Args:
        outputs: all that the command writes. None is an output that was not asked for.
        inputs: all that it reads, as `local_inputs` takes them.
    """
    if not (asked := [each for each in outputs if each is not None]):
        return
    read = _by_identity(with_contents(local_inputs(inputs)))
    for output in asked:
        name = _name(output)
        with writing(name):
            _spare_inputs(name, read)
            _spare_runs(name)
            if isinstance(output, Folder):
                _claim(output, read.values())
            else:
                require_file(name)
                _spare_code(name)
            _require_writable(_real(name))
    for one, other in permutations(asked, 2):
        require(
            not _collides(_real(_name(one)), other),
            f"the outputs {_name(one)} and {_name(other)} would replace one another. Give each "
            "its own name.",
        )


def _spare_inputs(output: PathLike, read: dict[Identity, Path]) -> None:
    """Inputs are never changed: neither a file, nor a folder by what is put into it."""
    target = _real(output)
    require(_identity(target) not in read, f"{output} is also an input. Write to another name.")
    for identity in map(_identity, target.parents):
        if identity in read:
            raise InputError(f"{output} lies inside the input {read[identity]}. Write elsewhere.")


def _spare_runs(output: PathLike) -> None:
    # A run's file may itself be a link to somewhere else.
    run = run_that_owns(_real(output)) or run_that_owns(Path(os.path.abspath(output)))
    require(run is None, f"{output} is a part of the run {run}. Write to another name.")


def _spare_code(output: PathLike) -> None:
    """A user's class may import any module, so no list of inputs could name them all."""
    target = _real(output)
    require(
        not (target.suffix == ".py" and target.exists()),
        f"{output} is Python source, which no output may replace. Write to another name.",
    )


def _claim(output: Folder, read: Iterable[Path]) -> None:
    folder = _real(output.path)
    free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(
        free or output.is_ours,
        f"{output.path} exists and is not a {output.kind}. Name a new folder.",
    )
    replaced = _by_identity(with_contents(folder / entry for entry in output.entries))
    for path in read if replaced else ():
        require(
            _identity(path) not in replaced,
            f"{output.path} holds an input that would be replaced, {path}. Name another folder.",
        )


def _require_writable(target: Path) -> None:
    for path in (target, *target.parents):
        try:
            path.stat()
        except FileNotFoundError:
            continue
        if path.is_dir():
            if not os.access(path, os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, path)
            return


def _collides(target: Path, other: Output) -> bool:
    place = _real(_name(other))
    if isinstance(other, Folder):
        return target == place or any(target.is_relative_to(place / e) for e in other.entries)
    return target.is_relative_to(place)


def _name(output: Output) -> PathLike:
    return output.path if isinstance(output, Folder) else output


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _identity(path: Path) -> Identity | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _by_identity(paths: Iterable[Path]) -> dict[Identity, Path]:
    return {identity: path for path in paths if (identity := _identity(path))}
