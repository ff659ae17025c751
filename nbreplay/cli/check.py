import sys
from contextlib import suppress
from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import format_option


@click.command(short_help="Fail when a policy has become worse than its baseline.")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--config",
    metavar="FILE",
    help="Default: the nearest nbreplay.toml, or pyproject.toml with [tool.nbreplay].",
)
@click.option("--update", is_flag=True, help="Record the baselines.")
@click.option("--exact", is_flag=True, help="Fail on any changed decision, as for a refactoring.")
@click.option(
    "--decisions",
    metavar="FILE",
    help="Judge this output of a model in place of the check's policy.",
)
@click.option("--junit", metavar="FILE", help="Also write the outcome as JUnit XML.")
@click.option("--markdown", metavar="FILE", help="Also write it for a pull request or job summary.")
@format_option
def check(form: str, **options: Any) -> None:
    """Run the configured checks, or those that are named.

    It exits with 0 if all pass, 1 if one fails, 3 if the log cannot decide, and 2 on an error such
    as a changed log or a missing baseline.
    """
    from nbreplay.gate.result import as_csv, warning_lines

    found = nbreplay.check(progress=sys.stderr.isatty(), **options)
    with suppress(BrokenPipeError):  # The verdict stands, whether or not anyone reads it.
        output.print_result(found, form, as_csv)
        output.print_warnings(warning_lines(found))
    click.get_current_context().exit(found.exit_code)
