"""Files and folders that appear whole or not at all, and never in place of an input."""

import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.paths import PathLike, is_url


def refuse_overwrite(output: PathLike, inputs: Iterable[object]) -> None:
    """Inputs are never changed: neither a file, nor a folder by what is put into it."""
    target = Path(output).resolve()
    for path in (Path(each) for each in inputs if isinstance(each, str | os.PathLike)):
        if target.exists() and path.exists() and path.samefile(target):
            raise InputError(f"{output} is also an input. Write to another name.")
        if path.is_dir() and target.is_relative_to(path.resolve()):
            raise InputError(f"{output} lies inside the input {path}. Write elsewhere.")


def require_file(path: PathLike) -> None:
    if (target := Path(path)).exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "a device or a pipe"
        raise InputError(f"{path} is {kind}. Name a file to write.")


@contextmanager
def whole_or_absent(path: PathLike) -> Iterator[Path]:
    """A hidden name beside `path` to write to. It becomes `path` if the block succeeds."""
    require_file(path)
    target = Path(path).resolve()
    with writing(path):
        draft = hidden_beside(target)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(
    path: PathLike, own: Collection[str], within: Path | None = None
) -> Iterator[Path]:
    """`whole_or_absent` for a folder. Of an earlier one only the `own` entries are replaced.

    The draft may lie `within` a folder on the same disk, that is cleared even after a kill.
    """
    target = Path(path).resolve()
    with writing(path):
        draft = hidden_beside(within / target.name if within else target)
        old = hidden_beside(target)
        draft.mkdir()
        try:
            yield draft
            if target.exists():
                target.rename(old)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            if old.exists() and not target.exists():
                old.rename(target)
        if old.exists():
            for entry in old.iterdir():
                if entry.name not in own:
                    entry.rename(target / entry.name)
            shutil.rmtree(old)


def hidden_beside(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    require(not is_url(path), f"{path}: outputs go to this machine. Write a file, and upload it.")
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else first_line(error)
        raise InputError(f"{path}: cannot write ({cause}). Fix that or write elsewhere.") from error


def claim_folder(path: PathLike, kind: str, is_ours: bool) -> bool:
    """Refuse a place that holds anything but an earlier output of this kind. True if it has one."""
    folder = Path(path)
    free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(free or is_ours, f"{path} exists and is not a {kind}. Name a new folder.")
    return not free
