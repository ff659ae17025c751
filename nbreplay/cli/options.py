"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import click

from nbreplay.tables import FORMATS

C = TypeVar("C", bound=Callable[..., Any])


def split_commas(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[str] | None:
    """An option may be repeated, or hold several values with commas between them."""
    return [part.strip() for text in given for part in text.split(",")] or None


def split_numbers(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[float] | None:
    return [
        click.FLOAT(text, option, ctx) for text in split_commas(ctx, option, given) or ()
    ] or None


def parse_mapping(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    pairs = [pair.split("=", 1) for pair in split_commas(ctx, option, given) or ()]
    if any(len(pair) < 2 for pair in pairs):
        raise click.BadParameter("write ROLE=COLUMN, as in action=item_id.")
    return dict(pairs)


def parse_costs(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, float]:
    pairs = (text.rpartition("=") for text in given)
    return {action or "*": click.FLOAT(cost, option, ctx) for action, _, cost in pairs}


def parse_grid(
    ctx: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, Any]:
    axes = {key.strip(): values.split(",") for key, _, values in (t.partition("=") for t in given)}
    if len(axes) < len(given) or any("=" in value for each in axes.values() for value in each):
        raise click.BadParameter("give --grid once for each parameter, as in alpha=0.1,0.5,1.")
    return axes


def together(*options: Callable[[Any], Any]) -> Callable[[C], C]:
    """Several options as one decorator, in this order."""
    return lambda command: reduce(lambda done, option: option(done), reversed(options), command)


format_option = click.option(
    "--format", "form", type=click.Choice(FORMATS), default="table", help="How to print the result."
)
output_option = click.option(
    "-o", "--output", metavar="LOG", required=True, help="The Parquet file to write."
)
items_option = click.option(
    "--items", metavar="FILE", help="A CSV or Parquet table with a row of features per action."
)
on_invalid_option = click.option(
    "--on-invalid",
    type=click.Choice(["stop", "skip"]),
    default="stop",
    help="Stop at the first invalid row (the default), or skip and count them.",
)
text_option = click.option(
    "--text",
    metavar="COLUMNS",
    multiple=True,
    callback=lambda *given: split_commas(*given) or (),
    help="Columns that are categories, though they look like numbers.",
)
user_key_option = click.option(
    "--user-key",
    metavar="COLUMNS",
    multiple=True,
    callback=split_commas,
    help="For a log without users: the columns that together identify one, as in 'user_*'.",
)
user_graph_option = click.option(
    "--user-graph", metavar="FILE", help="A CSV or Parquet list of edges between users."
)
floor_option = click.option(
    "--floor",
    type=float,
    metavar="SHARE",
    help="Mix this share of uniform exploration into learned policies, as it will be served.",
)
map_option = click.option(
    "--map",
    metavar="ROLE=COLUMN",
    multiple=True,
    callback=parse_mapping,
    help="The column for a role, as in action=item_id,reward=click or reward=-cost. ROLE= "
    "drops a role.",
)
features_option = click.option(
    "--features",
    metavar="COLUMNS",
    multiple=True,
    callback=split_commas,
    help="Columns to encode as the context, as in age,'user_*'; or none.",
)
where_option = click.option(
    "--where", metavar="SQL", help="Use only the rows that meet this condition."
)
logging_option = click.option(
    "--logging",
    type=click.Choice(["uniform", "estimate"]),
    help="Without propensities: say that actions were drawn uniformly, or estimate how.",
)
log_options = together(
    map_option,
    features_option,
    items_option,
    click.option(
        "--all-items",
        is_flag=True,
        help="Every item of the table is on offer, also those that the log never shows.",
    ),
    click.option(
        "--continuous",
        type=(float, float),
        metavar="LO HI",
        help="An action is a number in this range, such as a price, and its propensity a density.",
    ),
    logging_option,
    click.option(
        "--logging-temperature",
        type=float,
        metavar="T",
        help="What the logger divided the role logging_scores by, before its softmax. Default: 1.",
    ),
    where_option,
    on_invalid_option,
)


def database_options(command: C) -> C:
    """How to open a run."""
    users = click.option(
        "--users",
        metavar="FILE",
        help="A CSV or Parquet table with a row per user. Its column `cluster` gives the clusters.",
    )
    memory = click.option(
        "--memory-limit", metavar="SIZE", help="Such as 2GB. Beyond it, DuckDB works on disk."
    )
    metric = click.option(
        "--metric",
        metavar="COLUMN",
        help="Measure regret in this metric of the run, and not in the reward. Where lower is "
        "better, put a minus first.",
    )
    return users(metric(memory(command)))
