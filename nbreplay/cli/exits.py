"""How a command ends. Only a failed policy exits with 1, which Python and click use for errors."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from nbreplay.errors import InputError, first_line
from nbreplay.storage.access import cause_of

ERROR, INTERRUPTED, CLOSED_PIPE = 2, 130, 141


@contextmanager
def exit_codes() -> Iterator[None]:
    """Turn whatever stops a command into one message and an exit code."""
    try:
        yield
    except click.exceptions.Exit:
        raise
    except BrokenPipeError:
        sys.exit(CLOSED_PIPE)
    except BaseException as error:
        with suppress(OSError):
            if isinstance(error, click.ClickException):
                error.show()
            else:
                click.echo(_message(error), err=True)
        sys.exit(INTERRUPTED if isinstance(error, KeyboardInterrupt | click.Abort) else ERROR)
    finally:
        _drop_unwritten()


def _message(error: BaseException) -> str:
    if isinstance(error, InputError):
        return f"error: {error}"
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return f"interrupted: {error}" if error.args else "interrupted"
    if isinstance(error, MemoryError):
        return "error: the memory ran out. Free some, or use fewer rows, features or policies."
    if isinstance(error, OSError) and error.errno:
        file = f"{error.filename}: " if error.filename else ""
        return f"error: {file}{cause_of(error)}. Fix that, and run the command again."
    last = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{last.filename}, line {last.lineno}"
    if isinstance(error, SystemExit):
        return f"error: {place} called exit({error.code!r}) before the command was done. Remove it."
    return (
        f"unexpected error: {type(error).__name__} in {place}: {first_line(error)}. The same call "
        "from Python gives the traceback, for a bug report."
    )


def _drop_unwritten() -> None:
    """Python would try again as it ends, print the failure, and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
