import sys
from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import format_option, log_options, parse_costs, split_commas


@click.command(short_help="Estimate what policies would have earned on a log.")
@click.argument("log", nargs=-1, required=True)
@click.option(
    "-p",
    "--policy",
    "policies",
    metavar="SPEC",
    multiple=True,
    required=True,
    help="NAME[,key=value...] or file.py:Class. Repeat it for several. See `nbreplay policies`.",
)
@click.option(
    "--against", metavar="SPEC", help="The policy to compare the others with. Default: the first."
)
@click.option(
    "--estimator",
    "estimators",
    metavar="NAME",
    multiple=True,
    callback=split_commas,
    help="The estimators, headline first. Default: dr,snips,ips,replay,dm. Others: sndr, "
    "clipped-ips, clipped-dr, switch-dr, dr-shrink, subgaussian-ips, subgaussian-dr, "
    "empirical-likelihood, cressie-read, dr-replay.",
)
@click.option(
    "--reward-model",
    metavar="MODEL",
    help="For dm and dr: ridge (the default), logistic, mlp, column:COLUMN with a prediction per "
    "candidate, or module:Class with fit and predict.",
)
@click.option(
    "--reward-range",
    type=(float, float),
    metavar="LOW HIGH",
    help="The possible rewards, if the log may not show their extremes.",
)
@click.option(
    "--action-cost",
    metavar="ACTION=COST",
    multiple=True,
    callback=parse_costs,
    help="Take this off the action's rewards. Repeat it; a bare COST is for all other actions.",
)
@click.option(
    "--learn-from",
    type=click.Choice(["accepted", "all"]),
    help="Learn from accepted rows, as online (the default), or from each row once it is scored.",
)
@click.option("--warm-start", metavar="LOG", help="Train learners on this earlier log first.")
@click.option(
    "--accept-quantile",
    type=float,
    metavar="Q",
    help="Accept more rows of a skewed log, at the price of a bias toward the logger.",
)
@click.option("--seed", type=int, help="Default: 0.")
@click.option("--repeats", type=int, help="Run under this many seeds, and take in their spread.")
@log_options
@format_option
def evaluate(log: tuple[str, ...], policies: tuple[str, ...], form: str, **options: Any) -> None:
    """Estimate what each policy would have earned on LOG: Parquet files, folders or globs."""
    from nbreplay.replay import render

    given = {name: value for name, value in options.items() if value is not None}
    result = nbreplay.evaluate(log, policies, progress=sys.stderr.isatty(), **given)
    if form == "json":
        output.print_json(result.to_dict())
    elif form == "table":
        click.echo(render.as_text(result, output.width()))
    else:
        click.echo(render.as_csv(result) if form == "csv" else render.as_markdown(result))
    output.print_warnings(render.warning_lines(result))
