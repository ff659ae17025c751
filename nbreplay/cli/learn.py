import sys
from typing import Any

import click

import nbreplay
from nbreplay.cli import evaluating
from nbreplay.cli.grouped_help import GroupedCommand
from nbreplay.cli.options import (
    floor_option,
    format_option,
    log_options,
    split_commas,
    user_key_option,
)
from nbreplay.cli.output import print_result


@click.command(
    cls=GroupedCommand, short_help="Learn a policy from a log, and judge it on held-out rows."
)
@click.argument("log", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", required=True, help="The policy file to write.")
@click.option(
    "--learner",
    "learners",
    metavar="NAME",
    multiple=True,
    callback=split_commas,
    help="Choose among only these: greedy, dr, ips and smoothing, each also with -linear or "
    "-network after it, tree and sparse. Default: all that suit the log.",
)
@click.option("--depth", type=int, help="The tree's. Default: 2.")
@click.option(
    "--holdout", type=float, metavar="SHARE", help="The rows that judge the policy. Default: 0.3."
)
@evaluating.holdout_by_option
@click.option(
    "--against",
    metavar="SPEC",
    help="The policy to beat. Default: logged; on a table with every outcome, its best action.",
)
@floor_option
@evaluating.guardrail_option
@evaluating.metric_option
@evaluating.cost_options
@evaluating.price_option
@evaluating.estimator_option
@evaluating.reward_model_option
@evaluating.reward_range_option
@evaluating.seed_option
@log_options
@user_key_option
@evaluating.run_option
@evaluating.force_option
@format_option
def learn(log: tuple[str, ...], output: str, form: str, **options: Any) -> None:
    """Learn the best policy that LOG can give, and say whether it beats the logging policy.

    The policy is written either way. `nbreplay.load_policy` serves it, and `evaluate
    --load-policy` judges it on other logs.
    """
    from nbreplay.replay.results.result import as_csv

    given = {name: value for name, value in options.items() if value is not None}
    learned = nbreplay.learn(log, output, progress=sys.stderr.isatty(), **given)
    print_result(learned, form, lambda found: as_csv(found.evaluation))
