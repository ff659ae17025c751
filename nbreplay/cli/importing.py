from collections.abc import Callable
from typing import Any

import click

import nbreplay
from nbreplay.cli import options
from nbreplay.cli.output import print_written

_sources = click.argument("sources", nargs=-1, required=True)
_hash_width = click.option(
    "--hash-width",
    type=int,
    default=128,
    metavar="N",
    help="Hash the context's features, and each candidate's, to N numbers. Default: 128.",
)
_sparse = click.option(
    "--sparse",
    is_flag=True,
    help="Keep each feature apart, for the sparse policies, in place of --hash-width.",
)


def _names_option(flag: str, metavar: str, text: str) -> Callable[[Any], Any]:
    """Names that are parted by commas, or given by repeating the flag."""
    return click.option(
        flag,
        metavar=metavar,
        multiple=True,
        callback=lambda *given: options.split_commas(*given) or (),
        help=text,
    )


@click.group("import")
def importing() -> None:
    """Turn other files into a log."""


@importing.command(short_help="Import a log of the Open Bandit Dataset.")
@_sources
@options.output_option
@options.items_option
@options.on_invalid_option
def obd(**given: Any) -> None:
    """Import an Open Bandit Dataset log, with the item_context.csv beside it."""
    print_written(nbreplay.import_obd(**given))


@importing.command(short_help="Import Vowpal Wabbit's text.")
@_sources
@options.output_option
@click.option(
    "--kind",
    type=click.Choice(["cb", "cb_adf", "eval"]),
    help="An event has one line (cb), several (cb_adf), or one that starts with the action of a "
    "policy to evaluate (eval). Default: as the files show. Files with slots need none.",
)
@_hash_width
@_sparse
@options.on_invalid_option
def vw(**given: Any) -> None:
    """Import Vowpal Wabbit's text for --cb, --cb_adf, --eval, --ccb_explore_adf or --slates.

    Rewards are minus its costs. An event with slots becomes an impression with a row for each.
    """
    print_written(nbreplay.import_vw(**given))


@importing.command(short_help="Import Vowpal Wabbit's or Azure Personalizer's JSON.")
@_sources
@options.output_option
@_hash_width
@_sparse
@options.on_invalid_option
def dsjson(**given: Any) -> None:
    """Import Vowpal Wabbit's --json or --dsjson, or Personalizer's log.

    Rewards are minus the costs. An event with slots, as for --ccb_explore_adf or --slates, becomes
    an impression with a row for each.
    """
    print_written(nbreplay.import_dsjson(**given))


@importing.command()
@_sources
@options.output_option
@options.on_invalid_option
def r6(**given: Any) -> None:
    """Import the Yahoo! Today Module logs, R6A or R6B."""
    print_written(nbreplay.import_r6(**given))


@importing.command(short_help="Import CSV, JSON Lines, Arrow, Parquet or a DuckDB query.")
@click.argument("sources", nargs=-1)
@options.output_option
@click.option(
    "--query", metavar="SQL", help="Import this DuckDB query; SOURCES may name a database."
)
@options.log_options
@click.option("--users", metavar="FILE", help="A table with a row per user, to join in.")
@options.user_graph_option
@click.option(
    "--outcomes",
    metavar="FILE",
    multiple=True,
    help="A table of rewards, to join by event id, or by user and --window.",
)
@click.option("--window", metavar="LENGTH", help="Count outcomes for this long, as in 30m or 7d.")
@click.option("--default-reward", type=float, default=0.0, help="Without an outcome. Default: 0.")
@click.option(
    "--duplicates",
    type=click.Choice(["stop", "first", "last", "sum", "max"]),
    default="stop",
    help="What to make of several outcomes of one event. Default: stop.",
)
@click.option("--slates", is_flag=True, help="Each row lists a slate: write a row per slot.")
@_names_option(
    "--per-slot", "COLUMNS", "With --slates: further columns that have an entry per slot."
)
@_names_option(
    "--full-information",
    "COLUMNS",
    "Every action's outcome is known: the rewards' column of each action. With a row per prompt "
    "and action, the columns that identify the prompt.",
)
@_names_option(
    "--per-action",
    "PATTERNS",
    "With a column per action: further outcomes, with * for the action, as in '*_tokens'.",
)
@click.option("--sort", is_flag=True, help="Put the rows in order of time.")
@options.text_option
@_names_option(
    "--embed",
    "COLUMNS",
    "Columns of text to turn into vectors: of the log, the items or the actions.",
)
@click.option(
    "--embed-model",
    metavar="NAME",
    help="A sentence-transformers model, or its folder. Default: all-MiniLM-L6-v2.",
)
@click.option("--embed-dims", type=int, metavar="N", help="Shrink the vectors to N numbers.")
@click.option("--decimal-comma", is_flag=True, help="Numbers are written as 0,25.")
@click.option("--time-format", metavar="FORM", help="The timestamps' form, as in '%d/%m/%Y %H:%M'.")
@click.option("--encoding", default="utf-8", help="Such as cp1252 or utf-16. Default: utf-8.")
@_names_option(
    "--columns",
    "NAMES",
    "For CSV without a header: the first columns' names. The others are column_3 and so on.",
)
@click.option(
    "--memory-limit",
    metavar="SIZE",
    default="400MB",
    help="Beyond this, joins and sorting work on disk. Default: 400MB.",
)
def table(**given: Any) -> None:
    """Import tables: CSV or TSV, JSON Lines, Arrow IPC or Parquet, told by their endings.

    The log remembers its roles, features and items, so `evaluate` needs no flags for them.
    """
    print_written(nbreplay.import_table(**{k: v for k, v in given.items() if v is not None}))
