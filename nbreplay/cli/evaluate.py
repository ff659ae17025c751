import sys
from typing import Any

import click

import nbreplay
from nbreplay.cli import output
from nbreplay.cli.options import (
    format_option,
    log_options,
    parse_costs,
    split_commas,
    user_graph_option,
    user_key_option,
)


@click.command(short_help="Estimate what policies would have earned on a log.")
@click.argument("log", nargs=-1, required=True)
@click.option(
    "-p",
    "--policy",
    "policies",
    metavar="SPEC",
    multiple=True,
    help="NAME[,key=value...] or file.py:Class. Repeat it for several. See `nbreplay policies`.",
)
@click.option(
    "--decisions",
    metavar="FILE",
    multiple=True,
    help="One more policy: the scores or choices of a model that runs elsewhere, by event id.",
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
@click.option("--save-policy", metavar="FILE", help="Write the trained policies to this file.")
@click.option(
    "--load-policy", metavar="FILE", multiple=True, help="Go on with the policies in this file."
)
@click.option("--frozen", is_flag=True, help="Judge learners as they are, without more learning.")
@click.option("--greedy", is_flag=True, help="Frozen learners play their best estimate.")
@click.option(
    "--holdout",
    type=float,
    metavar="SHARE",
    help="Train on the other rows, freeze, and judge on this share, such as 0.3.",
)
@click.option(
    "--holdout-by",
    type=click.Choice(["user", "row", "time"]),
    help="What to split. Default: users, if the log has them.",
)
@click.option("--delay", type=int, metavar="N", help="Rewards reach learners N rows late.")
@click.option("--device", help="Where networks run: cpu (the default), cuda, cuda:1...")
@click.option(
    "--accept-quantile",
    type=float,
    metavar="Q",
    help="Accept more rows of a skewed log, at the price of a bias toward the logger.",
)
@click.option("--seed", type=int, help="Default: 0.")
@click.option("--repeats", type=int, help="Run under this many seeds, and take in their spread.")
@click.option(
    "--out", metavar="RUN", help="Write the run to this folder, for `report` and `query`."
)
@click.option("--force", is_flag=True, help="Replace the run that is already there.")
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
@log_options
@user_key_option
@user_graph_option
@format_option
def evaluate(log: tuple[str, ...], policies: tuple[str, ...], form: str, **options: Any) -> None:
    """Estimate what each policy would have earned on LOG: Parquet files, folders, globs or URLs."""
    from nbreplay.replay import render

    given = {name: value for name, value in options.items() if value is not None}
    result = nbreplay.evaluate(log, policies, progress=sys.stderr.isatty(), **given)
    if form == "json":
        output.print_json(result.to_dict())
    elif form == "csv":
        click.echo(render.as_csv(result))
    else:
        output.print_pieces(render.result_pieces(result), form)
    output.print_warnings(render.warning_lines(result))
