import sys
from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.evaluating import evaluating_options, print_forecast
from nbreplay.cli.grouped_help import GroupedCommand
from nbreplay.cli.options import format_option, parse_grid


@click.command(
    cls=GroupedCommand, short_help="Find a policy's best parameters, and what they are worth."
)
@click.argument("log", nargs=-1, required=True)
@click.option(
    "-p",
    "--policy",
    "policies",
    metavar="SPEC",
    multiple=True,
    help="The policy to which the grid's parameters are added. Repeat it for several.",
)
@click.option(
    "--grid",
    metavar="KEY=V1,V2",
    multiple=True,
    callback=parse_grid,
    help="A parameter's values. Repeat it for several; all combinations are run.",
)
@click.option(
    "--judge",
    type=float,
    default=0.5,
    metavar="SHARE",
    help="The share of the log that only the winner meets. Default: 0.5. With 0, all rows rank.",
)
@click.option("--against", metavar="SPEC", help="A policy to compare the winner with there.")
@click.option(
    "--plot", metavar="FILE", help="Draw value against each parameter, as .svg, .png or .pdf."
)
@click.option(
    "--versus",
    type=click.Choice(["gini", "bytes", "synchronisations"]),
    help="Plot against the exposure's Gini index, or what a federated policy sends.",
)
@click.option("--out", metavar="FOLDER", help="Write sweep.json and sweep.svg to this folder.")
@click.option("--force", is_flag=True, help="Replace the sweep that is already there.")
@evaluating_options
@format_option
def sweep(
    log: tuple[str, ...], policies: tuple[str, ...], form: str, dry_run: bool, **options: Any
) -> None:
    """Rank every combination of the grid in one pass over part of LOG, and judge the best on the
    rest, since the best of many estimates is too high."""
    from nbreplay.sweeps.outcome import sweep_csv
    from nbreplay.sweeps.sweep import forecast_sweep

    given = {name: value for name, value in options.items() if value is not None}
    if dry_run:
        print_forecast(forecast_sweep(log, policies, **given), form)
        return
    found = nbreplay.sweep(log, policies, progress=sys.stderr.isatty(), **given)
    output.print_result(found, form, sweep_csv)
