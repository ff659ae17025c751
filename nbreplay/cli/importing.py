from typing import Any

import click

import nbreplay
from nbreplay.cli import options
from nbreplay.cli.output import print_written


@click.group("import")
def importing() -> None:
    """Turn other files into a log."""


@importing.command()
@click.argument("sources", nargs=-1, required=True)
@options.output_option
@options.items_option
@options.on_invalid_option
def obd(**given: Any) -> None:
    """Import an Open Bandit Dataset log, with the item_context.csv beside it."""
    print_written(nbreplay.import_obd(**given))


@importing.command()
@click.argument("sources", nargs=-1, required=True)
@options.output_option
@options.log_options
@options.text_option
@click.option("--decimal-comma", is_flag=True, help="Numbers are written as 0,25.")
@click.option("--time-format", metavar="FORM", help="The timestamps' form, as in '%d/%m/%Y %H:%M'.")
@click.option("--encoding", default="utf-8", help="Such as cp1252 or utf-16. Default: utf-8.")
def table(**given: Any) -> None:
    """Import CSV files, plain or gzipped.

    The log remembers its roles, features and items, so `evaluate` needs no flags for them.
    """
    print_written(nbreplay.import_table(**given))
