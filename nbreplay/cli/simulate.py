from typing import Any

import click

import nbreplay
from nbreplay.cli.options import output_option, split_numbers
from nbreplay.cli.output import print_written
from nbreplay.cli.worlds import world_options

_WORLDS = ("linear", "nonlinear", "classification", "clusters", "ratings")
_SETTINGS = ("facets", "feedback-graph", "graph-search", "continuous", "preferences")


@click.command()
@click.argument("kind", type=click.Choice(_WORLDS + _SETTINGS), metavar="KIND")
@click.argument("source", required=False)
@output_option
@click.option("--rows", type=int, help="Default: 100,000; for clusters and ratings 300,000.")
@click.option("--logging", type=click.Choice(["uniform", "softmax"]), help="Default: uniform.")
@click.option(
    "--fair",
    is_flag=True,
    help="For ratings: features come from users who are never served. It takes any table.",
)
@world_options
@click.option(
    "--facet-weights",
    metavar="W1,W2...",
    multiple=True,
    callback=split_numbers,
    help="Each facet's weight in the final reward. Default: 1,1.",
)
@click.option("--seen-facets", type=int, help="How many facets' rewards are logged. Default: all.")
@click.option("--density", type=float, help="The share of a feedback graph's edges. Default: 0.3.")
@click.option("--seed", type=int, help="Default: 0.")
def simulate(**options: Any) -> None:
    """Write a log whose true rewards are known.

    \b
    KIND is one of:
      linear, nonlinear  rewards that follow a context
      classification     SOURCE, a table of labelled examples, with an action per class
      clusters           users in planted clusters, with their graph
      ratings            SOURCE, the folder of MovieLens or of HetRec's Last.fm set;
                         with --fair also Jester, or any table of users, items and ratings
      facets             an arm in each of several facets, for mufasa
      feedback-graph     playing an action shows its neighbours' rewards too
      graph-search       actions that are graphs, for gnn-ucb
      continuous         actions that are numbers; SOURCE may be a table of the right ones
      preferences        pairs of answers, and which of the two won
    """
    print_written(nbreplay.simulate(**{k: v for k, v in options.items() if v is not None}))
