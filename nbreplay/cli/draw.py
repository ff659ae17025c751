from typing import Any

import click

import nbreplay
from nbreplay.cli import evaluating, options
from nbreplay.cli.output import print_written


@click.command(short_help="Draw a bandit log from a table with every outcome.")
@click.argument("table", nargs=-1, required=True)
@options.output_option
@click.option("-p", "--policy", metavar="SPEC", help="The logger. Default: uniform.")
@click.option("--load-policy", metavar="FILE", help="A saved policy as the logger.")
@click.option("--decisions", metavar="FILE", help="A model's scores or choices as the logger.")
@click.option(
    "--floor", type=float, metavar="SHARE", help="Mix this share of uniform choices into it."
)
@evaluating.temperature_option
@evaluating.seed_option
@options.map_option
@options.features_option
@options.items_option
@options.where_option
def draw(**given: Any) -> None:
    """Let a logger choose one action in each row of TABLE, and write only what that one paid.

    Every policy's true value is known from TABLE, so the log can test an estimator.
    """
    print_written(nbreplay.draw(**{k: v for k, v in given.items() if v is not None}))
