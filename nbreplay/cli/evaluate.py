import sys
from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.evaluating import (
    decisions_option,
    evaluating_options,
    force_option,
    guardrail_option,
    metric_option,
    policy_option,
    print_forecast,
    run_option,
)
from nbreplay.cli.grouped_help import GroupedCommand
from nbreplay.cli.options import format_option


@click.command(cls=GroupedCommand, short_help="Estimate what policies would have earned on a log.")
@click.argument("log", nargs=-1, required=True)
@policy_option
@decisions_option
@click.option(
    "--against", metavar="SPEC", help="The policy to compare the others with. Default: the first."
)
@metric_option
@guardrail_option
@click.option("--save-policy", metavar="FILE", help="Write the trained policies to this file.")
@click.option(
    "--load-policy", metavar="FILE", multiple=True, help="Go on with the policies in this file."
)
@run_option
@force_option
@click.option(
    "--clusters",
    type=int,
    metavar="K",
    help="Group the run's users by k-means. Default: the log's cluster column, or else 8.",
)
@click.option(
    "--explain-actions",
    type=int,
    metavar="N",
    help="Keep the scores of only each row's N best candidates in the run, to save space.",
)
@click.option(
    "--horizon",
    type=int,
    metavar="N",
    help="Also value learners over N rounds, by completed replay. Past the log it is a simulation.",
)
@evaluating_options
@format_option
def evaluate(
    log: tuple[str, ...], policies: tuple[str, ...], form: str, dry_run: bool, **options: Any
) -> None:
    """Estimate what each policy would have earned on LOG: Parquet files, folders, globs or URLs."""
    from nbreplay.replay.results.result import as_csv

    given = {name: value for name, value in options.items() if value is not None}
    if dry_run:
        print_forecast(nbreplay.dry_run(log, policies, **given), form)
        return
    result = nbreplay.evaluate(log, policies, progress=sys.stderr.isatty(), **given)
    output.print_result(result, form, as_csv)
