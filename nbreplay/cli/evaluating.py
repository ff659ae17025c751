"""The options that `evaluate` shares with other commands."""

from typing import Any

import click

from nbreplay.cli import output
from nbreplay.cli.options import (
    floor_option,
    log_options,
    parse_costs,
    split_commas,
    split_numbers,
    together,
    user_graph_option,
    user_key_option,
)

estimator_option = click.option(
    "--estimator",
    "estimators",
    metavar="NAME",
    multiple=True,
    callback=split_commas,
    help="The estimators, headline first. Default: dr,snips,ips,replay,dm. Others: sndr, "
    "clipped-ips, clipped-dr, switch-dr, dr-shrink, subgaussian-ips, subgaussian-dr, "
    "empirical-likelihood, cressie-read, dr-replay. For slates: pbm, iips, rips, cascade-dr, "
    "slate-ips and pseudo-inverse, and all but pbm with sn- before them. For many "
    "actions: mips, offcem, sn-mips, sn-offcem. For several loggers: naive-, balanced- or "
    "weighted- before ips or dr, and balanced-snips. auto chooses from the log. A table with every "
    "outcome has only exact.",
)
reward_model_option = click.option(
    "--reward-model",
    metavar="MODEL",
    help="For dm and dr: ridge (the default), logistic, mlp, trees, network, low-rank, "
    "mixed-effects, sparse (the default for sparse features); auto for the best by held-out loss "
    "(the default for worlds); column:COLUMN with a prediction per candidate; or module:Class with "
    "fit and predict. A log of pairs has only bradley-terry.",
)
reward_range_option = click.option(
    "--reward-range",
    type=(float, float),
    metavar="LOW HIGH",
    help="The possible rewards, if the log may not show their extremes.",
)
cost_options = together(
    click.option(
        "--action-cost",
        metavar="ACTION=COST",
        multiple=True,
        callback=parse_costs,
        help="Take this off the action's rewards. Repeat it; a bare COST is for all other actions.",
    ),
    click.option(
        "--unit-cost",
        metavar="ACTION=COST",
        multiple=True,
        callback=parse_costs,
        help="The cost of one unit of the role `costs`, such as a token. Default: 1.",
    ),
)
price_option = click.option(
    "--price",
    type=float,
    help="The reward that one unit of cost is worth. Default: 1. With 0, costs are only the metric "
    "total_cost.",
)
holdout_by_option = click.option(
    "--holdout-by",
    type=click.Choice(["user", "row", "time"]),
    help="What to split. Default: users, if the log has them.",
)
seed_option = click.option("--seed", type=int, help="Default: 0.")
metric_option = click.option(
    "--metric",
    "metrics",
    metavar="COLUMN",
    multiple=True,
    callback=split_commas,
    help="One more outcome to estimate, or a ratio such as revenue/click. Repeat it for several.",
)
guardrail_option = click.option(
    "--guardrail",
    "guardrails",
    metavar="METRIC=MARGIN",
    multiple=True,
    callback=split_commas,
    help="Advise no policy that worsens this metric by over this share, as in revenue=0.02. "
    "Where lower is better, put a minus first: -latency=0.05.",
)
run_option = click.option(
    "--out", metavar="RUN", help="Write the run to this folder, for `report` and `query`."
)
force_option = click.option("--force", is_flag=True, help="Replace the run that is already there.")
temperature_option = click.option(
    "--temperature",
    type=float,
    metavar="T",
    help="Your own rankers draw by the softmax of their scores over T, and not their best.",
)
greedy_option = click.option(
    "--greedy", is_flag=True, help="Frozen learners play their best estimate."
)
policy_option = click.option(
    "-p",
    "--policy",
    "policies",
    metavar="SPEC",
    multiple=True,
    help="NAME[,key=value...] or file.py:Class. Repeat it for several. See `nbreplay policies`.",
)
decisions_option = click.option(
    "--decisions",
    metavar="FILE",
    multiple=True,
    help="One more policy: the scores or choices of a model run elsewhere, by event id or user.",
)
fixed_policy_options = together(
    policy_option,
    decisions_option,
    click.option(
        "--load-policy", metavar="FILE", multiple=True, help="The saved policies in this file too."
    ),
    click.option(
        "--against",
        metavar="SPEC",
        help="The policy to compare the others with, or its file. Default: logged.",
    ),
    greedy_option,
    floor_option,
    temperature_option,
)
evaluating_options = together(
    estimator_option,
    click.option(
        "--category",
        metavar="COLUMN|N",
        help="For mips and offcem: the column with each action's category, or a number of clusters "
        "of the items. Default: the item table's group.",
    ),
    click.option(
        "--model-error",
        type=float,
        metavar="D",
        help="The most by which the reward model is off on actions that the logger never plays.",
    ),
    click.option(
        "--bandwidth",
        type=float,
        metavar="B",
        help="How near a continuous action must be to count. Default: chosen from the log.",
    ),
    click.option(
        "--position-bias",
        metavar="NUMBERS",
        multiple=True,
        callback=split_numbers,
        help="For pbm: how much each slot is looked at, as in 1,0.6,0.4. Default: estimated.",
    ),
    temperature_option,
    reward_model_option,
    reward_range_option,
    cost_options,
    price_option,
    click.option(
        "--learn-from",
        type=click.Choice(["accepted", "all", "completed"]),
        help="Learn from accepted rows, as online (the default); from each once it is scored; or "
        "on all rounds, with a fitted world's rewards where the log has none.",
    ),
    click.option("--warm-start", metavar="LOG", help="Train learners on this earlier log first."),
    click.option(
        "--frozen", is_flag=True, help="Judge learners as they are, without more learning."
    ),
    greedy_option,
    floor_option,
    click.option(
        "--holdout",
        type=float,
        metavar="SHARE",
        help="Train on the other rows, freeze, and judge on this share, such as 0.3.",
    ),
    holdout_by_option,
    click.option("--delay", type=int, metavar="N", help="Rewards reach learners N rows late."),
    click.option(
        "--accept-quantile",
        type=float,
        metavar="Q",
        help="Accept more rows of a skewed log, at the price of a bias toward the logger.",
    ),
    seed_option,
    click.option(
        "--repeats", type=int, help="Run under this many seeds, and take in their spread."
    ),
    log_options,
    user_key_option,
    user_graph_option,
    click.option("--jobs", type=int, metavar="N", help="Work in N processes, of one thread each."),
    click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster."),
    click.option(
        "--device",
        help="Where networks and the mlp reward model run: cpu (the default), cuda, cuda:1...",
    ),
    click.option(
        "--dry-run", is_flag=True, help="Only forecast the memory, time, disk and accepted rows."
    ),
    click.option(
        "--memory-limit",
        metavar="SIZE",
        help="Refuse a run that would take more, such as 8GB. Default: the machine's.",
    ),
    click.option("--resume", is_flag=True, help="Go on from the checkpoint, if there is one."),
    click.option(
        "--checkpoint",
        metavar="FOLDER",
        help="Where to keep checkpoints without --out, which has its own.",
    ),
    click.option("--checkpoint-every", type=float, metavar="SECONDS", help="Default: 30."),
)


def print_forecast(found: Any, form: str) -> None:
    from nbreplay.replay.forecast import forecast_csv

    output.print_result(found, form, forecast_csv)
