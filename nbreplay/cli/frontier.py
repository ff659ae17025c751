import sys
from typing import Any

import click

import nbreplay
from nbreplay.cli import evaluating, options
from nbreplay.cli.grouped_help import GroupedCommand
from nbreplay.cli.output import frame_csv, print_result


@click.command(
    cls=GroupedCommand, short_help="Set quality against cost, and find the cheapest good router."
)
@click.argument("log", nargs=-1, required=True)
@evaluating.cost_options
@click.option(
    "--within",
    "--margin",
    "within",
    type=float,
    metavar="SHARE",
    help="How much of the best single action's quality may be lost. Default: 0.01.",
)
@click.option(
    "--price",
    "prices",
    metavar="P1,P2...",
    multiple=True,
    callback=options.split_numbers,
    help="The rewards that one unit of cost is worth. Default: 11 around the break-even price.",
)
@click.option("-o", "--output", metavar="FILE", help="Write the chosen router to this policy file.")
@click.option("--html", metavar="FILE", help="Write the answer and the chart as one page.")
@click.option("--plot", metavar="FILE", help="Draw the frontier, as .svg, .png or .pdf.")
@evaluating.policy_option
@click.option(
    "--learner",
    "learners",
    metavar="NAME",
    multiple=True,
    callback=options.split_commas,
    help="Those of `learn` that train the router. Default: greedy, unless a --policy learns.",
)
@click.option(
    "--holdout", type=float, metavar="SHARE", help="The rows that judge the choice. Default: 0.3."
)
@evaluating.holdout_by_option
@evaluating.estimator_option
@evaluating.reward_model_option
@evaluating.seed_option
@options.map_option
@options.features_option
@options.items_option
@options.logging_option
@options.where_option
@options.on_invalid_option
@options.user_key_option
@options.format_option
def frontier(log: tuple[str, ...], policies: tuple[str, ...], form: str, **given: Any) -> None:
    """Train a router for each price of cost, and set them beside each single action.

    The cheapest that is nearly as good as the best action is then judged on rows of LOG that had
    no part in choosing it.
    """
    given = {name: value for name, value in given.items() if value is not None}
    found = nbreplay.frontier(log, policies, progress=sys.stderr.isatty(), **given)
    print_result(found, form, frame_csv)
