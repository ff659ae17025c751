from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import format_option, log_options
from nbreplay.tables import Table


@click.command(short_help="Describe a log, and find what would make an evaluation wrong.")
@click.argument("log", nargs=-1, required=True)
@click.option(
    "--lift", type=float, default=0.05, help="The relative gain to size the log for. Default: 0.05."
)
@log_options
@format_option
def inspect(form: str, **options: Any) -> None:
    """Describe LOG, and look for wrong propensities, missing support, heavy weights, duplicates,
    time that runs backwards, drift, and features that give the reward away."""
    found = nbreplay.inspect(**options)
    if form == "json":
        output.print_json(found.to_dict())
    elif form == "csv":
        output.echo(found._findings().csv(), exact=True)
    elif form == "markdown":
        output.echo(found._render(Table.markdown))
    else:
        output.echo(found._render(lambda table: table.text(min(output.width(), 120))))
