"""Printing: results go to stdout, and everything else to stderr."""

import json
import logging
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from nbreplay.cli.spelling import spelled_for
from nbreplay.errors import InputError
from nbreplay.storage.access import cause_of
from nbreplay.tables import Section, Table, printable, render_sections

if TYPE_CHECKING:
    from nbreplay.data.schema.footer import Written


def width() -> int:
    """The terminal's; where the output is piped, lines are left whole."""
    return min(shutil.get_terminal_size().columns, 120) if sys.stdout.isatty() else 10_000


def echo(text: str, *, newline: bool = True, exact: bool = False) -> None:
    """Print on stdout. `exact` is for text that a program reads, as in `spelled_for`."""
    try:
        click.echo(spelled_for(sys.stdout, text, exact), nl=newline)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(
            f"standard output: cannot write ({cause_of(error)}). Fix that or send it elsewhere."
        ) from error


def print_json(value: Any) -> None:
    echo(json.dumps(value, indent=2, allow_nan=False))


def print_sections(sections: Sequence[Section], form: str) -> None:
    echo(render_sections(sections, form, width()))


def print_result(found: Any, form: str, as_csv: Callable[[Any], str]) -> None:
    """`found` is a `Printable` with a `to_dict`."""
    if form == "json":
        print_json(found.to_dict())
    elif form == "csv":
        echo(as_csv(found), exact=True)
    else:
        print_sections(found._sections(), form)
    print_warnings(found._warnings())


def frame_csv(found: Any) -> str:
    """For a result whose CSV is its `to_frame`."""
    frame = found.to_frame()
    return Table(frame.columns, frame.rows()).csv()


def print_warnings(lines: Iterable[str]) -> None:
    for line in lines:
        wrapped = textwrap.fill(
            printable(line), width(), subsequent_indent="  ", break_on_hyphens=False
        )
        click.secho(wrapped, err=True, fg="yellow")


def print_written(written: "Written") -> None:
    actions = f"{written.actions:,}" if written.actions else "continuous"
    echo(f"Wrote {written.rows:,} rows with {actions} actions to {written.path}.")
    for note in written.notes:
        echo(printable(note))
    print_warnings(f"warning: {text}" for text in written.warnings)


class Notices(logging.Handler):
    """A handler that prints what the package logs on stderr, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)
