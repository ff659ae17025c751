"""The system's refusals to read or write a file, as messages."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nbreplay.errors import InputError, first_line, require
from nbreplay.storage.paths import PathLike, is_url


def cause_of(error: OSError) -> str:
    """In the system's words, without those that a library has put around them."""
    return os.strerror(error.errno) if error.errno else first_line(error)


def full_disk(error: Exception) -> OSError | None:
    """The system's own error, where a library has only put its words into a message."""
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in str(error):
            return OSError(code, os.strerror(code))
    return None


def require_local(path: PathLike) -> None:
    require(not is_url(path), f"{path}: outputs go to this machine. Write a file, and upload it.")


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    require_local(path)
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot write ({cause_of(error)}). Fix that or write elsewhere."
        ) from error


def require_file(path: PathLike) -> None:
    if (target := Path(path)).exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "a device or a pipe"
        raise InputError(f"{path} is {kind}. Name a file to write.")


def require_permission(*files: PathLike) -> None:
    """Called before a library reads them, so that none is called damaged for want of it."""
    for file in files:
        try:
            if Path(file).is_file():
                Path(file).open("rb").close()
        except PermissionError as error:
            raise InputError(f"{file}: permission denied. Make the file readable.") from error
