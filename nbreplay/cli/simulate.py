from typing import Any

import click

import nbreplay
from nbreplay.cli.options import output_option, text_option
from nbreplay.cli.output import print_written


@click.command()
@click.argument("kind", type=click.Choice(["linear", "nonlinear", "classification"]))
@click.argument("source", required=False)
@output_option
@click.option("--rows", type=int, help="Default: 100,000, or examples times classes.")
@click.option("--actions", type=int, help="Default: 10.")
@click.option("--dim", type=int, help="The context's length, with its constant 1. Default: 20.")
@click.option("--users", type=int, help="Add this many users, each with a taste of their own.")
@click.option("--logging", type=click.Choice(["uniform", "softmax"]), help="Default: uniform.")
@click.option(
    "--rewards",
    type=click.Choice(["clicks", "money"]),
    help="0 or 1 (the default), or skewed amounts that are mostly 0.",
)
@click.option("--mean-reward", type=float, help="About what a uniform policy earns. Default: 0.5.")
@click.option("--label", metavar="COLUMN", help="The class in SOURCE. Default: label.")
@text_option
@click.option("--seed", type=int, help="Default: 0.")
def simulate(**options: Any) -> None:
    """Write a log whose true rewards are known.

    `classification` turns SOURCE, a CSV or Parquet table of labelled examples, into a bandit
    with an action per class.
    """
    print_written(nbreplay.simulate(**{k: v for k, v in options.items() if v is not None}))
