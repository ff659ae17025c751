from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import database_options


@click.command(short_help="Write runs and their reports to one DuckDB file.")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("-o", "--output", "file", metavar="FILE", required=True, help="The .duckdb to write.")
@database_options
def export(runs: tuple[str, ...], file: str, **options: Any) -> None:
    """Write every view of `query` as a table of one file, for other SQL clients."""
    nbreplay.export(runs, file, **options)
    output.echo(f"Wrote {file}.")
