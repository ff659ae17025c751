import sys
from typing import Any

import click

import nbreplay
from nbreplay.cli import evaluating
from nbreplay.cli.grouped_help import GroupedCommand
from nbreplay.cli.options import format_option, log_options, user_key_option
from nbreplay.cli.output import frame_csv, print_result


@click.command(
    cls=GroupedCommand, short_help="Say how much traffic a decision takes, and how best to explore."
)
@click.argument("log", nargs=-1, required=True)
@evaluating.fixed_policy_options
@click.option(
    "--lift",
    type=float,
    metavar="SHARE",
    help="The gain over --against that is to be detected. Default: 0.05.",
)
@click.option(
    "--budget",
    type=float,
    metavar="SHARE",
    help="Find the best mixture that gives up at most this share of the reward, such as 0.03.",
)
@click.option("--rows-per-day", type=float, metavar="N", help="Default: by the log's times.")
@click.option("-o", "--output", metavar="FILE", help="Write that mixture as a policy to serve.")
@click.option(
    "--holdout",
    type=float,
    metavar="SHARE",
    help="Train learners on the other rows, freeze them, and plan on this share.",
)
@evaluating.holdout_by_option
@evaluating.reward_model_option
@evaluating.reward_range_option
@evaluating.cost_options
@evaluating.price_option
@log_options
@user_key_option
@format_option
def plan(log: tuple[str, ...], policies: tuple[str, ...], form: str, **options: Any) -> None:
    """Say how many rows and days it takes to detect a lift, on traffic like that of LOG.

    It compares today's logger, ε-greedy exploration, an A/B test and the best mixture, each with
    the reward that it gives up.
    """
    given = {name: value for name, value in options.items() if value is not None}
    print_result(
        nbreplay.plan(log, policies, progress=sys.stderr.isatty(), **given), form, frame_csv
    )
