import sys
from contextlib import suppress
from typing import Any

import click

import nbreplay
from nbreplay.cli import evaluating
from nbreplay.cli.grouped_help import GroupedCommand
from nbreplay.cli.options import format_option, log_options, user_key_option
from nbreplay.cli.output import print_result


@click.command(
    cls=GroupedCommand,
    short_help="Judge a growing log each day, with intervals that allow for that.",
)
@click.argument("log", nargs=-1, required=True)
@evaluating.fixed_policy_options
@click.option("--state", metavar="DIR", required=True, help="The folder that keeps the sums.")
@click.option(
    "--max-weight",
    type=float,
    metavar="W",
    help="1 over the logger's smallest possible propensity. It narrows the intervals by far.",
)
@click.option(
    "--reward-range",
    type=(float, float),
    metavar="LOW HIGH",
    help="The possible rewards. Default: 0 to 1.",
)
@click.option(
    "--margin",
    type=float,
    metavar="SHARE",
    help="Let a policy pass that loses less than this share of the value. Default: 0.",
)
@click.option(
    "--window", metavar="TIME", help="How long a reward may take, such as 2h. Newer files wait."
)
@click.option(
    "--warm-start", metavar="LOG", help="An earlier log, for the reward model and --horizon."
)
@click.option(
    "--horizon", type=int, metavar="ROWS", help="Make the intervals narrowest near so many rows."
)
@click.option("--html", metavar="FILE", help="Also write a page with the sequences over time.")
@evaluating.metric_option
@evaluating.guardrail_option
@evaluating.cost_options
@evaluating.price_option
@log_options
@user_key_option
@format_option
def monitor(log: tuple[str, ...], policies: tuple[str, ...], form: str, **options: Any) -> None:
    """Add the new files of LOG to the state, and judge the policies on all rows so far.

    It exits with 0 if all policies pass, 1 if one fails, 3 while the rows cannot decide, and 2 on
    an error, which leaves the state as it was.
    """
    from nbreplay.monitoring.result import as_csv

    given = {name: value for name, value in options.items() if value is not None}
    found = nbreplay.monitor(log, policies, progress=sys.stderr.isatty(), **given)
    with suppress(BrokenPipeError):  # The verdict stands, whether or not anyone reads it.
        print_result(found, form, as_csv)
    click.get_current_context().exit(found.exit_code)
