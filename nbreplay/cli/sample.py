from typing import Any

import click

import nbreplay
from nbreplay.cli.options import log_options, output_option, user_key_option
from nbreplay.cli.output import print_written


@click.command(short_help="Cut a log down to a fixed subset that is large enough for the gate.")
@click.argument("log", nargs=-1, required=True)
@output_option
@click.option(
    "--margin", default=0.02, help="The relative loss to be able to decide. Default: 0.02."
)
@click.option(
    "--changed",
    default=1.0,
    metavar="SHARE",
    help="The largest share of decisions that a change will alter. Default: 1.",
)
@click.option("--rows", type=int, help="About this many rows, whatever the margin asks for.")
@log_options
@user_key_option
def sample(**options: Any) -> None:
    """Keep the rows of some of LOG's users, chosen by a hash of their id."""
    print_written(nbreplay.sample(**options))
